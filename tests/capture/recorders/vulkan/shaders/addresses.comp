#version 450
#extension GL_EXT_buffer_reference : require
layout(local_size_x = 16) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float values[]; };
layout(binding = 0) readonly buffer Left { float left[]; };
layout(push_constant) uniform Arguments {
  Floats right;
  Floats target;
};

void main() {
  uint i = gl_GlobalInvocationID.x;
  target.values[i] = left[i] - right.values[i];
}
