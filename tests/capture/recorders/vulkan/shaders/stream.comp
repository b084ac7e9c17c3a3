#version 450
// As fast as the device's memory.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Source { vec4 source[]; };
layout(binding = 1) writeonly buffer Target { vec4 target[]; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = source[i] * 0.5 + float(i & 255);
}
