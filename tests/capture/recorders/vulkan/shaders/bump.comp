#version 450
layout(local_size_x = 16) in;
layout(binding = 0) buffer Data { float data[]; };
layout(push_constant) uniform Arguments { float addend; };

void main() { data[gl_GlobalInvocationID.x] += addend; }
