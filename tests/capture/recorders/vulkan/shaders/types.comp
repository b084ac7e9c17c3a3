#version 450
layout(local_size_x = 16) in;
layout(binding = 0) writeonly buffer Signed { int negatives[]; };
layout(binding = 1) writeonly buffer Unsigned { uint masks[]; };
layout(binding = 2) writeonly buffer Vectors { vec4 quads[]; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  negatives[i] = -int(i);
  masks[i] = ~i;  // a NaN, if it were taken for a float
  quads[i] = vec4(0, 1, 2, 3) + 4 * i;
}
