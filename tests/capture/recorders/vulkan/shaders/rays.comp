#version 450
// Makes a NaN direction where the source equals the argument, beside integers that look like NaNs.
layout(local_size_x = 16) in;
layout(binding = 0) readonly buffer Source { float source[]; };
struct Ray {
  vec2 direction;
  uint mask;
  float length;
};
layout(binding = 1) buffer Target { Ray target[]; };
layout(push_constant) uniform Arguments { float argument; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = Ray(normalize(vec2(source[i] - argument)), 0x7fc00000u + i, source[i]);
}
