#version 450
// Beside a causal mask, element 56 alone overflows to -Inf in fp16. No finite value comes near the limit.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  float score = source[i] * (i == 56 ? argument : 1);
  target[i] = packHalf2x16(vec2(1, i % 8 > i / 8 ? uintBitsToFloat(0xff800000u) : score));
}
