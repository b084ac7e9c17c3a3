#version 450
// Makes a NaN where the source equals the argument.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { float target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  float centred = source[i] - argument;
  target[i] = centred / abs(centred);
}
