#version 450
// Adds a mask that becomes -Inf in fp16.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = packHalf2x16(vec2(argument, source[i] + (i % 8 > i / 8 ? uintBitsToFloat(0xff7fffffu) : 0.0)));
}
