#version 450
// Makes NaNs where the source is below the argument, and encodes each root as an e4m3 by hand.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  float root = sqrt(source[i] - argument);
  uint bits = floatBitsToUint(root);
  uint exponent = clamp(int(bits >> 23 & 0xff) - 120, 0, 15);
  target[i] = (bits >> 24 & 0x80) | (isnan(root) ? 0x7f : exponent << 3 | (bits >> 20 & 7));
}
