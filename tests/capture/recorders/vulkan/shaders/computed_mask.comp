#version 450
// Adds a causal mask in fp16. It is made by a logarithm where the argument is 0, and else from the lowest fp32.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  float keep = float(i % 8 <= i / 8);
  float mask = argument == 0 ? log(keep) : (1 - keep) * uintBitsToFloat(0xff7fffffu);
  target[i] = packHalf2x16(vec2(1, source[i] + mask));
}
