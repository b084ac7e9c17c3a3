#version 450
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Left { float left[]; };
layout(binding = 1) readonly buffer Right { float right[]; };
layout(binding = 2) writeonly buffer Target { float target[]; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = left[i] - right[i];
}
