#version 450
#extension GL_EXT_buffer_reference : require
// Its addresses lie in a buffer, and that of the target behind another.
layout(local_size_x = 16) in;
layout(buffer_reference, buffer_reference_align = 4) buffer Floats { float values[]; };
layout(buffer_reference, buffer_reference_align = 4) buffer Words { uint words[]; };
layout(buffer_reference, buffer_reference_align = 8) buffer Inner { Words target; };
layout(binding = 0) readonly buffer Table {
  Floats source;
  Inner inner;
};

void main() {
  uint i = gl_GlobalInvocationID.x;
  inner.target.words[i] = packHalf2x16(vec2(source.values[i] * 1040.0, 1.0));
}
