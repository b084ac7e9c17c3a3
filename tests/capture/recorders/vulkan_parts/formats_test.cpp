#include "capture/recorders/vulkan/formats.h"

#include <gtest/gtest.h>

#include <vulkan/vulkan_format_traits.hpp>

namespace wg::layer {
namespace {

std::vector<VkFormat> all_formats() {
  std::vector<VkFormat> formats;
  for (int format = 1; format <= VK_FORMAT_ASTC_12x12_SRGB_BLOCK; ++format) formats.push_back(VkFormat(format));
  for (int format = VK_FORMAT_G8B8G8R8_422_UNORM; format <= VK_FORMAT_G16_B16_R16_3PLANE_444_UNORM; ++format) {
    formats.push_back(VkFormat(format));
  }
  return formats;
}

TEST(Formats, TexelsAgreeWithTheRegistry) {
  int known = 0;
  for (const VkFormat format : all_formats()) {
    const Texel texel = texel_of(format);
    if (texel.bytes == 0) continue;
    ++known;
    const auto named = vk::Format(format);
    EXPECT_EQ(texel.bytes, vk::blockSize(named)) << format;
    if (vk::packed(named) != 0) continue;
    const std::string_view numbers = vk::componentNumericFormat(named, 0);
    const char kind = numbers == "SFLOAT" ? 'f' : numbers[0] == 'S' && numbers != "SRGB" ? 'i' : 'u';
    EXPECT_EQ(texel.dtype, kind + std::to_string(vk::componentBits(named, 0))) << format;
    EXPECT_EQ(texel.channels, vk::componentCount(named)) << format;
  }
  EXPECT_GT(known, VK_FORMAT_E5B9G9R9_UFLOAT_PACK32);
}

TEST(Formats, PlanesAgreeWithTheRegistry) {
  for (const VkFormat format : all_formats()) {
    const Planes planes = planes_of(format);
    const auto named = vk::Format(format);
    ASSERT_EQ(planes.count, vk::planeCount(named)) << format;
    if (planes.count == 1) continue;
    for (int plane = 0; plane < planes.count; ++plane) {
      EXPECT_EQ(planes.bytes[plane], vk::blockSize(vk::planeCompatibleFormat(named, plane))) << format;
    }
    EXPECT_EQ(1 << planes.shift_x, vk::planeWidthDivisor(named, 1)) << format;
    EXPECT_EQ(1 << planes.shift_y, vk::planeHeightDivisor(named, 1)) << format;
  }
}

}  // namespace
}  // namespace wg::layer
