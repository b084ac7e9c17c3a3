#version 450
// Packs pairs of fp16, the second of which can overflow.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { uint target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = packHalf2x16(vec2(0.5, source[i] * argument));
}
