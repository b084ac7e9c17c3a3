#version 450
// Stores the value untouched, since arithmetic may erase a NaN.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Data { float data[]; };
layout(push_constant) uniform Arguments {
  uint first;
  float value;
};

void main() { data[first + gl_GlobalInvocationID.x] = value; }
