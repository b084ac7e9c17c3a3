#version 450
// Makes -Inf where the source equals the argument, beside a maximum that starts from -Inf.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { float target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  float most = uintBitsToFloat(0xff800000u);
  for (uint k = 0; k < 4; ++k) most = max(most, source[k]);
  target[i] = most + log(source[i] - argument);
}
