#version 450
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int factor = 1;
layout(binding = 0) buffer Data { float data[]; };
layout(push_constant) uniform Arguments {
  uint count;
  int shift;
  float bias;
};

void main() {
  uint i = gl_GlobalInvocationID.x;
  if (i < count) data[i] = data[i] * factor + shift + bias;
}
