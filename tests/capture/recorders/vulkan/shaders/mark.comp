#version 450
// Each workgroup sets its own cell of a 4 x 4 x 4 cube.
layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Cells { float cells[]; };

void main() { cells[gl_WorkGroupID.z * 16 + gl_WorkGroupID.y * 4 + gl_WorkGroupID.x] = 1.0; }
