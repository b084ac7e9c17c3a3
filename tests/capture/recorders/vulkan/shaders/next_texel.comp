#version 450
// The last column reads past the image's edge, and uses what it gets.
layout(local_size_x = 1) in;
layout(binding = 0, r32f) readonly uniform image2D source;
layout(binding = 1, rgba8ui) writeonly uniform uimage2D target;

void main() {
  ivec2 place = ivec2(gl_GlobalInvocationID.xy);
  float unused = imageLoad(source, place - 1).r;
  imageStore(target, place, uvec4(imageLoad(source, place + ivec2(1, 0)).r, place, place.x > 999 ? unused : 255));
}
