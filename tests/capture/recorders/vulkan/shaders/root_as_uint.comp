#version 450
// Makes NaNs where the source is below the argument, and stores them as integers.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = floatBitsToUint(sqrt(source[i] - argument));
}
