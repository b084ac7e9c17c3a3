#version 450
// As scale_to_fp16, without the packing.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
layout(binding = 1) buffer Target { vec2 target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = vec2(0.5, source[i] * argument);
}
