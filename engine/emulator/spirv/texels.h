// How the texels of Vulkan's uncompressed colour formats lie in memory.
#pragma once

#include <optional>
#include <vector>

#include "engine/emulator/numbers.h"

namespace wg::emulator {

struct TexelFormat {
  enum class Encoding { Unorm, Snorm, Uint, Sint, Float };

  struct Channel {
    int first_bit = 0;
    int bits = 0;
  };

  Encoding encoding = Encoding::Unorm;
  std::vector<Channel> channels;  // Red, green, blue, alpha.
  int bytes = 0;
  bool is_packed = false;  // The channels share one 32-bit word.

  bool is_normalised() const { return encoding == Encoding::Unorm || encoding == Encoding::Snorm; }
};

// Of a VkFormat. Nothing for one that the emulator lacks.
std::optional<TexelFormat> texel_format(uint32_t format);

}  // namespace wg::emulator
