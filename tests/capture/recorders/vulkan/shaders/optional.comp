#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 16) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float values[]; };
layout(binding = 0) buffer Data { float data[]; };
layout(push_constant) uniform Arguments {
  Floats extra;
  uint has_extra;
};

void main() {
  uint i = gl_GlobalInvocationID.x;
  data[i] += 1.0;
  if (has_extra != 0) extra.values[i] += data[i];
}
