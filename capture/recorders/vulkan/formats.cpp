#include "capture/recorders/vulkan/formats.h"

namespace wg::layer {
namespace {

// Formats come in runs that differ only in their number of channels and in how a channel is read.
struct Run {
  VkFormat first;
  VkFormat last;
  int channel_bytes;
  std::string_view channels;  // a digit for each group of `kinds`
  std::string_view kinds;     // unsigned, signed or float
};

constexpr Run kRuns[] = {{VK_FORMAT_R4G4_UNORM_PACK8, VK_FORMAT_R4G4_UNORM_PACK8, 1, "1", "u"},
                         {VK_FORMAT_R4G4B4A4_UNORM_PACK16, VK_FORMAT_A1R5G5B5_UNORM_PACK16, 2, "1", "uuuuuuu"},
                         {VK_FORMAT_R8_UNORM, VK_FORMAT_A8B8G8R8_SRGB_PACK32, 1, "1233444", "uiuiuiu"},
                         {VK_FORMAT_A2R10G10B10_UNORM_PACK32, VK_FORMAT_A2B10G10R10_SINT_PACK32, 4, "11", "uuuuuu"},
                         {VK_FORMAT_R16_UNORM, VK_FORMAT_R16G16B16A16_SFLOAT, 2, "1234", "uiuiuif"},
                         {VK_FORMAT_R32_UINT, VK_FORMAT_R32G32B32A32_SFLOAT, 4, "1234", "uif"},
                         {VK_FORMAT_R64_UINT, VK_FORMAT_R64G64B64A64_SFLOAT, 8, "1234", "uif"},
                         {VK_FORMAT_B10G11R11_UFLOAT_PACK32, VK_FORMAT_E5B9G9R9_UFLOAT_PACK32, 4, "1", "uu"},
                         {VK_FORMAT_R10X6_UNORM_PACK16, VK_FORMAT_R10X6G10X6B10X6A10X6_UNORM_4PACK16, 2, "124", "u"},
                         {VK_FORMAT_R12X4_UNORM_PACK16, VK_FORMAT_R12X4G12X4B12X4A12X4_UNORM_4PACK16, 2, "124", "u"}};

std::string_view dtype_of(char kind, int bytes) {
  constexpr std::string_view kNames[][3] = {
      {"u8", "i8", ""}, {"u16", "i16", "f16"}, {"u32", "i32", "f32"}, {"u64", "i64", "f64"}};
  return kNames[bytes == 8 ? 3 : bytes / 2][std::string_view("uif").find(kind)];
}

}  // namespace

Texel texel_of(VkFormat format) {
  for (const Run& run : kRuns) {
    if (format < run.first || format > run.last) continue;
    const size_t index = format - run.first;
    const int channels = run.channels[index / run.kinds.size()] - '0';
    return {dtype_of(run.kinds[index % run.kinds.size()], run.channel_bytes), channels, channels * run.channel_bytes};
  }
  return {};
}

Planes planes_of(VkFormat format) {
  // Each is followed by 4:2:0 in two planes, 4:2:2 in three and in two, and 4:4:4 in three.
  for (const VkFormat first :
       {VK_FORMAT_G8_B8_R8_3PLANE_420_UNORM, VK_FORMAT_G10X6_B10X6_R10X6_3PLANE_420_UNORM_3PACK16,
        VK_FORMAT_G12X4_B12X4_R12X4_3PLANE_420_UNORM_3PACK16, VK_FORMAT_G16_B16_R16_3PLANE_420_UNORM}) {
    const int index = format - first;
    if (index < 0 || index > 4) continue;
    const int bytes = first == VK_FORMAT_G8_B8_R8_3PLANE_420_UNORM ? 1 : 2;
    const bool is_paired = index % 2 == 1;
    return {is_paired ? 2 : 3, {bytes, is_paired ? 2 * bytes : bytes, bytes}, index < 4, index < 2};
  }
  return {.bytes = {texel_of(format).bytes}};
}

}  // namespace wg::layer
