#version 450
layout(local_size_x = 1) in;
layout(binding = 0, r32f) readonly uniform image2D source;
layout(binding = 1, rgba8ui) writeonly uniform uimage2D target;

void main() {
  ivec2 place = ivec2(gl_GlobalInvocationID.xy);
  imageStore(target, place, uvec4(imageLoad(source, place).r, place, 255));
}
