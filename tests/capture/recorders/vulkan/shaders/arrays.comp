#version 450
// Declared out of order, since slots follow set, binding and element.
layout(local_size_x = 16) in;
layout(set = 1, binding = 3) writeonly buffer Target { float target[]; };
layout(set = 0, binding = 1) readonly buffer Part { float values[]; } parts[3];
layout(set = 1, binding = 0) uniform Weights { vec4 weights; };

void main() {
  uint i = gl_GlobalInvocationID.x;
  target[i] = weights.y * parts[0].values[i] + weights.z * parts[1].values[i] + weights.w * parts[2].values[i];
}
