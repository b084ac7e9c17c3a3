#version 450
// As fast as the device's memory, in packed halves.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer Source { uvec4 source[]; };
layout(binding = 1) writeonly buffer Target { uvec4 target[]; };

uint next(uint pair) { return packHalf2x16(unpackHalf2x16(pair) * 0.5 + float(gl_LocalInvocationID.x)); }

void main() {
  uvec4 pairs = source[gl_GlobalInvocationID.x];
  target[gl_GlobalInvocationID.x] = uvec4(next(pairs.x), next(pairs.y), next(pairs.z), next(pairs.w));
}
