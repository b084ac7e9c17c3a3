// The static memory plan: places blocks in a few large buffers, reusing a range once its block is no longer needed.
#pragma once

#include <cstdint>
#include <vector>

namespace wg {

// Every block starts at a multiple of this, the largest alignment that Vulkan lets a device ask for.
constexpr int64_t kBlockAlignment = 256;

struct Block {
  int64_t size;
  int first_step;
  int last_step;
  // Set by place_blocks.
  int buffer = 0;
  int64_t offset = 0;
};

// Returns the buffers' sizes. A buffer grows past `buffer_bytes` only for a block that is itself larger.
std::vector<int64_t> place_blocks(std::vector<Block>& blocks, int64_t buffer_bytes);

}  // namespace wg
