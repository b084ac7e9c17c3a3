#version 450
// Writes the grid of an indirect dispatch, which the host therefore never sees.
layout(local_size_x = 1) in;
layout(binding = 0) writeonly buffer Grid { uint grid[]; };
layout(push_constant) uniform Arguments { uvec3 size; };

void main() {
  for (int axis = 0; axis < 3; ++axis) grid[4 + axis] = size[axis];
}
