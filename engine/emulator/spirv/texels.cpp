#include "engine/emulator/spirv/texels.h"

#include <vulkan/vulkan_core.h>

#include <utility>

namespace wg::emulator {
namespace {

using enum TexelFormat::Encoding;

// Vulkan numbers the encodings of one arrangement of channels in a row.
struct Family {
  VkFormat first;
  int channel_count;
  int bits;
  bool has_blue_first = false;
};

constexpr Family kFamilies[] = {
    {VK_FORMAT_R8_UNORM, 1, 8},         {VK_FORMAT_R8G8_UNORM, 2, 8},
    {VK_FORMAT_R8G8B8_UNORM, 3, 8},     {VK_FORMAT_B8G8R8_UNORM, 3, 8, true},
    {VK_FORMAT_R8G8B8A8_UNORM, 4, 8},   {VK_FORMAT_B8G8R8A8_UNORM, 4, 8, true},
    {VK_FORMAT_R16_UNORM, 1, 16},       {VK_FORMAT_R16G16_UNORM, 2, 16},
    {VK_FORMAT_R16G16B16_UNORM, 3, 16}, {VK_FORMAT_R16G16B16A16_UNORM, 4, 16},
    {VK_FORMAT_R32_UINT, 1, 32},        {VK_FORMAT_R32G32_UINT, 2, 32},
    {VK_FORMAT_R32G32B32_UINT, 3, 32},  {VK_FORMAT_R32G32B32A32_UINT, 4, 32},
    {VK_FORMAT_R64_UINT, 1, 64},        {VK_FORMAT_A8B8G8R8_UNORM_PACK32, 4, 8},
};

std::optional<TexelFormat::Encoding> encoding_at(uint32_t step, int bits) {
  // Narrow channels have two scaled encodings after the first two, and 8-bit ones end in sRGB.
  if (bits >= 32) step = step < 3 ? step + 4 : UINT32_MAX;
  switch (step) {
    case 0: return Unorm;
    case 1: return Snorm;
    case 4: return Uint;
    case 5: return Sint;
    case 6: return bits == 8 ? std::nullopt : std::optional(Float);
    default: return std::nullopt;
  }
}

}  // namespace

std::optional<TexelFormat> texel_format(uint32_t format) {
  if (format == VK_FORMAT_A2B10G10R10_UNORM_PACK32 || format == VK_FORMAT_A2B10G10R10_UINT_PACK32) {
    const TexelFormat::Encoding encoding = format == VK_FORMAT_A2B10G10R10_UINT_PACK32 ? Uint : Unorm;
    return TexelFormat{encoding, {{0, 10}, {10, 10}, {20, 10}, {30, 2}}, 4, true};
  }
  for (const Family& family : kFamilies) {
    const std::optional<TexelFormat::Encoding> encoding = encoding_at(format - family.first, family.bits);
    if (!encoding) continue;
    TexelFormat found{*encoding, {}, family.channel_count * family.bits / 8};
    for (int index = 0; index < family.channel_count; ++index)
      found.channels.push_back({index * family.bits, family.bits});
    if (family.has_blue_first) std::swap(found.channels[0], found.channels[2]);
    return found;
  }
  return std::nullopt;
}

}  // namespace wg::emulator
