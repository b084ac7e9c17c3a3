#version 450
layout(local_size_x = 16) in;
layout(binding = 0) buffer Part { float values[]; } parts[3];

void main() { parts[0].values[gl_GlobalInvocationID.x] += 1.0; }
