#include "capture/recorders/vulkan/resources.h"

#include <algorithm>

namespace wg::layer {
namespace {

int64_t layer_bytes(const Resource& image, const Planes& planes, int plane, uint32_t level) {
  const VkExtent3D extent = extent_of(image, plane, level);
  return int64_t{planes.bytes[plane]} * extent.width * extent.height * extent.depth;
}

int64_t bytes_before(const Resource& image, const Planes& planes, int plane, uint32_t level) {
  int64_t bytes = 0;
  for (int earlier = 0; earlier <= plane; ++earlier) {
    for (uint32_t index = 0; index < (earlier < plane ? image.levels : level); ++index) {
      bytes += layer_bytes(image, planes, earlier, index) * image.layers;
    }
  }
  return bytes;
}

bool keeps_channels(const VkComponentMapping& channels) {
  const auto is_own = [](VkComponentSwizzle from, VkComponentSwizzle own) {
    return from == VK_COMPONENT_SWIZZLE_IDENTITY || from == own;
  };
  return is_own(channels.r, VK_COMPONENT_SWIZZLE_R) && is_own(channels.g, VK_COMPONENT_SWIZZLE_G) &&
         is_own(channels.b, VK_COMPONENT_SWIZZLE_B) && is_own(channels.a, VK_COMPONENT_SWIZZLE_A);
}

}  // namespace

VkExtent3D extent_of(const Resource& image, int plane, uint32_t level) {
  const Planes planes = planes_of(image.format);
  const auto shrink = [&](uint32_t length, uint32_t shift) {
    return std::max(1U, length >> std::min(31U, level + (plane > 0 ? shift : 0)));
  };
  return {shrink(image.extent.width, planes.shift_x), shrink(image.extent.height, planes.shift_y),
          shrink(image.extent.depth, 0)};
}

std::shared_ptr<Resource> describe_image(const VkImageCreateInfo& create) {
  auto image = std::make_shared<Resource>();
  image->flags = create.flags;
  image->format = create.format;
  image->extent = create.extent;
  image->levels = create.mipLevels;
  image->layers = create.arrayLayers;
  const Planes planes = planes_of(create.format);
  image->size = bytes_before(*image, planes, planes.count - 1, image->levels);
  image->can_copy = (create.usage & VK_IMAGE_USAGE_TRANSFER_SRC_BIT) != 0 && image->size > 0 &&
                    create.samples == VK_SAMPLE_COUNT_1_BIT && (create.flags & VK_IMAGE_CREATE_PROTECTED_BIT) == 0;
  return image;
}

View describe_view(std::shared_ptr<Resource> image, const VkImageViewCreateInfo& create) {
  const VkImageSubresourceRange& range = create.subresourceRange;
  const Planes planes = planes_of(image->format);
  const int plane = plane_of(range.aspectMask);
  View view{.texel = texel_of(create.format)};
  const uint32_t levels =
      range.levelCount == VK_REMAINING_MIP_LEVELS ? image->levels - range.baseMipLevel : range.levelCount;
  if (levels == 1 && keeps_channels(create.components)) view.format = create.format;
  // A YCbCr conversion reads all planes at once, and a slice of a volume is no subresource.
  const bool is_slice = image->extent.depth > 1 && create.viewType != VK_IMAGE_VIEW_TYPE_3D;
  view.can_copy = view.texel.bytes > 0 && view.texel.bytes == planes.bytes[plane] && !is_slice;
  view.size = image->size;
  if (view.can_copy) {
    const uint32_t layers =
        range.layerCount == VK_REMAINING_ARRAY_LAYERS ? image->layers - range.baseArrayLayer : range.layerCount;
    const int64_t bytes = layer_bytes(*image, planes, plane, range.baseMipLevel);
    view.subresource = {range.aspectMask, range.baseMipLevel, range.baseArrayLayer, layers};
    view.extent = extent_of(*image, plane, range.baseMipLevel);
    view.offset = bytes_before(*image, planes, plane, range.baseMipLevel) + bytes * range.baseArrayLayer;
    view.size = bytes * layers;
  }
  view.resource = std::move(image);
  return view;
}

Sampling describe_sampler(const VkSamplerCreateInfo& create) {
  const bool is_plain =
      create.pNext == nullptr && create.compareEnable == VK_FALSE && create.anisotropyEnable == VK_FALSE;
  // With unnormalized coordinates no image has a third axis.
  const bool is_even = create.magFilter == create.minFilter && create.addressModeU == create.addressModeV &&
                       (create.addressModeU == create.addressModeW || create.unnormalizedCoordinates != VK_FALSE);
  const bool is_core = create.magFilter <= VK_FILTER_LINEAR && create.borderColor <= VK_BORDER_COLOR_INT_OPAQUE_WHITE &&
                       create.addressModeU <= VK_SAMPLER_ADDRESS_MODE_CLAMP_TO_BORDER;
  if (!is_plain || !is_even || !is_core) return {};
  return {true, static_cast<uint8_t>(create.magFilter), static_cast<uint8_t>(create.addressModeU),
          static_cast<uint8_t>(create.borderColor), create.unnormalizedCoordinates != VK_FALSE};
}

void Addresses::add(const std::shared_ptr<Resource>& buffer, uint64_t address) {
  const std::scoped_lock lock(mutex_);
  if (buffer->address != 0 || address == 0) return;
  buffer->address = address;
  buffers_.emplace(address, buffer);
  longest_ = std::max<uint64_t>(longest_, buffer->size);
}

void Addresses::remove(const Resource& buffer) {
  const std::scoped_lock lock(mutex_);
  const auto [begin, end] = buffers_.equal_range(buffer.address);
  const auto found = std::find_if(begin, end, [&](const auto& entry) { return entry.second.get() == &buffer; });
  if (found != end) buffers_.erase(found);
}

Range Addresses::find(uint64_t address) const {
  const std::scoped_lock lock(mutex_);
  // Buffers can overlap, so the nearest one may end too soon where an earlier one does not.
  for (auto entry = buffers_.upper_bound(address); entry != buffers_.begin();) {
    const auto& [first, buffer] = *--entry;
    if (address - first >= longest_) break;
    const auto offset = static_cast<int64_t>(address - first);
    if (offset < buffer->size && !buffer->is_gone())
      return {.resource = buffer, .offset = offset, .size = buffer->size - offset};
  }
  return {};
}

std::vector<std::shared_ptr<Resource>> Addresses::buffers() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Resource>> all;
  for (const auto& [address, buffer] : buffers_) {
    if (!buffer->is_gone()) all.push_back(buffer);
  }
  return all;
}

}  // namespace wg::layer
