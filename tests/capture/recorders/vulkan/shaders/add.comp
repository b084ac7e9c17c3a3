#version 450
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) writeonly buffer Target { float target[]; };
layout(push_constant) uniform Arguments { float addend; };

void main() { target[gl_GlobalInvocationID.x] = source[gl_GlobalInvocationID.x] + addend; }
