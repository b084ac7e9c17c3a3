// Hooks that time copies and fills, and count their bytes.
#include "capture/recorders/vulkan/hooks/hooks.h"

namespace wg::layer {
namespace {

// The command between two timestamps, with describe(device, arguments...) to say what it was.
template <auto kCall, auto kDescribe, typename... Arguments>
void timed(VkCommandBuffer handle, Arguments... arguments) {
  Device& device = device_of(handle);
  CommandBuffer* commands = recorded(device, handle);
  if (commands != nullptr) guarded(*device.session, [&] { commands->before_transfer(); });
  (device.vk.*kCall)(handle, arguments...);
  if (commands != nullptr) guarded(*device.session, [&] { commands->after_transfer(kDescribe(device, arguments...)); });
}

// 0 where the format's texels have no known size.
int64_t bytes_of(const Device& device, VkImage handle, const VkImageSubresourceLayers& part, const VkExtent3D& extent) {
  const Resource* image = device.images.peek(handle);
  if (image == nullptr) return 0;
  const uint32_t layers =
      part.layerCount == VK_REMAINING_ARRAY_LAYERS ? image->layers - part.baseArrayLayer : part.layerCount;
  return int64_t{planes_of(image->format).bytes[plane_of(part.aspectMask)]} * extent.width * extent.height *
         extent.depth * layers;
}

template <typename Region, typename Measure>
Transfer copy(const char* name, const Region* regions, uint32_t count, Measure measure) {
  int64_t bytes = 0;
  for (const Region& region : std::span(regions, count)) bytes += measure(region);
  return {"copy", name, bytes};
}

// `from` is null for a fill, or for the host's bytes.
Transfer with_move(Transfer transfer, const Device& device, VkBuffer from, VkBuffer to, const VkBufferCopy& region) {
  if (!device.session->request.snapshots) return transfer;
  Move move{device.buffers.find(to), static_cast<int64_t>(region.dstOffset), static_cast<int64_t>(region.size),
            device.buffers.find(from), static_cast<int64_t>(region.srcOffset)};
  if (move.to) transfer.moves.push_back(std::move(move));
  return transfer;
}

constexpr auto copy_buffer = [](const Device& device, VkBuffer from, VkBuffer to, uint32_t count, const auto* regions) {
  Transfer transfer =
      copy("Copy buffer", regions, count, [](const auto& region) { return static_cast<int64_t>(region.size); });
  for (const auto& region : std::span(regions, count))
    transfer = with_move(std::move(transfer), device, from, to, {region.srcOffset, region.dstOffset, region.size});
  return transfer;
};

constexpr auto copy_image = [](const Device& device, VkImage from, VkImageLayout, VkImage, VkImageLayout,
                               uint32_t count, const auto* regions) {
  return copy("Copy image", regions, count,
              [&](const auto& region) { return bytes_of(device, from, region.srcSubresource, region.extent); });
};

constexpr auto upload = [](const Device& device, VkBuffer, VkImage to, VkImageLayout, uint32_t count,
                           const auto* regions) {
  return copy("Copy buffer to image", regions, count,
              [&](const auto& region) { return bytes_of(device, to, region.imageSubresource, region.imageExtent); });
};

constexpr auto download = [](const Device& device, VkImage from, VkImageLayout, VkBuffer, uint32_t count,
                             const auto* regions) {
  return copy("Copy image to buffer", regions, count,
              [&](const auto& region) { return bytes_of(device, from, region.imageSubresource, region.imageExtent); });
};

constexpr auto blit = [](const Device& device, VkImage, VkImageLayout, VkImage to, VkImageLayout, uint32_t count,
                         const auto* regions, VkFilter) {
  return copy("Blit image", regions, count, [&](const auto& region) {
    const auto length = [&](int32_t VkOffset3D::*axis) {
      return static_cast<uint32_t>(std::abs(region.dstOffsets[1].*axis - region.dstOffsets[0].*axis));
    };
    return bytes_of(device, to, region.dstSubresource,
                    {length(&VkOffset3D::x), length(&VkOffset3D::y), length(&VkOffset3D::z)});
  });
};

Transfer copy_buffer2(const Device& device, const VkCopyBufferInfo2* info) {
  return copy_buffer(device, info->srcBuffer, info->dstBuffer, info->regionCount, info->pRegions);
}

Transfer copy_image2(const Device& device, const VkCopyImageInfo2* info) {
  return copy_image(device, info->srcImage, {}, info->dstImage, {}, info->regionCount, info->pRegions);
}

Transfer upload2(const Device& device, const VkCopyBufferToImageInfo2* info) {
  return upload(device, info->srcBuffer, info->dstImage, {}, info->regionCount, info->pRegions);
}

Transfer download2(const Device& device, const VkCopyImageToBufferInfo2* info) {
  return download(device, info->srcImage, {}, info->dstBuffer, info->regionCount, info->pRegions);
}

Transfer blit2(const Device& device, const VkBlitImageInfo2* info) {
  return blit(device, info->srcImage, {}, info->dstImage, {}, info->regionCount, info->pRegions, info->filter);
}

Transfer update(const Device& device, VkBuffer handle, VkDeviceSize offset, VkDeviceSize size, const void*) {
  return with_move({"copy", "Update buffer", static_cast<int64_t>(size)}, device, VK_NULL_HANDLE, handle,
                   {0, offset, size});
}

Transfer fill(const Device& device, VkBuffer handle, VkDeviceSize offset, VkDeviceSize size, uint32_t) {
  if (size == VK_WHOLE_SIZE) {
    const Resource* buffer = device.buffers.peek(handle);
    size = buffer == nullptr ? 0 : (buffer->size - offset) / 4 * 4;
  }
  return with_move({"fill", "Fill buffer", static_cast<int64_t>(size)}, device, VK_NULL_HANDLE, handle,
                   {0, offset, size});
}

// The size of a query's result depends on its pool, so the whole stride counts as written.
Transfer copy_queries(const Device& device, VkQueryPool, uint32_t, uint32_t count, VkBuffer handle, VkDeviceSize offset,
                      VkDeviceSize stride, VkQueryResultFlags flags) {
  const VkDeviceSize word = (flags & VK_QUERY_RESULT_64_BIT) != 0 ? 8 : 4;
  VkDeviceSize size = count * std::max(stride, (flags & VK_QUERY_RESULT_WITH_AVAILABILITY_BIT) != 0 ? 2 * word : word);
  if (const Resource* buffer = device.buffers.peek(handle)) size = std::min<VkDeviceSize>(size, buffer->size - offset);
  return with_move({"copy", "Copy query results", static_cast<int64_t>(size)}, device, VK_NULL_HANDLE, handle,
                   {0, offset, size});
}

Transfer clear(const Device& device, VkImage handle, VkImageLayout, const VkClearColorValue*, uint32_t count,
               const VkImageSubresourceRange* ranges) {
  const Resource* image = device.images.peek(handle);
  int64_t bytes = 0;
  for (const VkImageSubresourceRange& range : std::span(ranges, image == nullptr ? 0 : count)) {
    for (uint32_t level = range.baseMipLevel; level < image->levels && level - range.baseMipLevel < range.levelCount;
         ++level) {
      bytes += bytes_of(device, handle, {range.aspectMask, level, range.baseArrayLayer, range.layerCount},
                        extent_of(*image, 0, level));
    }
  }
  return {"fill", "Clear image", bytes};
}

}  // namespace

Hooks transfer_hooks() {
  return {WG_SHAPED(timed, CmdCopyBuffer, copy_buffer),
          WG_SHAPED(timed, CmdCopyBuffer2, copy_buffer2),
          WG_SHAPED(timed, CmdCopyImage, copy_image),
          WG_SHAPED(timed, CmdCopyImage2, copy_image2),
          WG_SHAPED(timed, CmdCopyBufferToImage, upload),
          WG_SHAPED(timed, CmdCopyBufferToImage2, upload2),
          WG_SHAPED(timed, CmdCopyImageToBuffer, download),
          WG_SHAPED(timed, CmdCopyImageToBuffer2, download2),
          WG_SHAPED(timed, CmdBlitImage, blit),
          WG_SHAPED(timed, CmdBlitImage2, blit2),
          WG_SHAPED(timed, CmdUpdateBuffer, update),
          WG_SHAPED(timed, CmdFillBuffer, fill),
          WG_SHAPED(timed, CmdCopyQueryPoolResults, copy_queries),
          WG_SHAPED(timed, CmdClearColorImage, clear)};
}

}  // namespace wg::layer
