// What the texels of a Vulkan format are made of.
#pragma once

#include <string_view>

#include "capture/recorders/vulkan/api.h"

namespace wg::layer {

struct Texel {
  std::string_view dtype;  // a packed format is one unsigned integer
  int channels = 0;
  int bytes = 0;  // 0 for a compressed, depth, multi-planar or unknown format
};

Texel texel_of(VkFormat format);

// The planes of an image: one, except in YCbCr formats, whose later planes may be smaller.
struct Planes {
  int count = 1;
  int bytes[3] = {};  // of a texel
  uint32_t shift_x = 0;
  uint32_t shift_y = 0;
};

Planes planes_of(VkFormat format);

inline int plane_of(VkImageAspectFlags aspect) {
  return aspect == VK_IMAGE_ASPECT_PLANE_2_BIT ? 2 : aspect == VK_IMAGE_ASPECT_PLANE_1_BIT ? 1 : 0;
}

}  // namespace wg::layer
