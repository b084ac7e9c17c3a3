#include "capture/recorders/vulkan/snapshots.h"

#include <algorithm>
#include <numeric>

namespace wg::layer {
namespace {

constexpr size_t kMostFresh = 256;
constexpr VkAccessFlags kAnyAccess = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;

// Puts the layer's copies between two full barriers, so that they are in order with all of the program's commands.
class Copier {
 public:
  explicit Copier(const Snapshots::Context& context) : context_(context) {}
  Copier(const Copier&) = delete;
  Copier& operator=(const Copier&) = delete;
  ~Copier() {
    if (!has_begun_) return;
    memory_barrier(context_.vk, context_.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, kAnyAccess);
  }

  void copy(const Range& range, const Place& place) {
    if (!std::exchange(has_begun_, true)) {
      memory_barrier(context_.vk, context_.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                     VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    }
    const Staging::Target to = context_.staging.target(place);
    if (range.resource->image == VK_NULL_HANDLE) {
      const VkBufferCopy region{static_cast<VkDeviceSize>(range.offset), to.offset,
                                static_cast<VkDeviceSize>(place.size)};
      context_.vk.CmdCopyBuffer(context_.commands, range.resource->buffer, to.buffer, 1, &region);
      return;
    }
    // The descriptor's layout is the one that the image must be in when the pass runs.
    const bool is_general = range.layout == VK_IMAGE_LAYOUT_GENERAL;
    const VkImageLayout layout = is_general ? range.layout : VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    if (!is_general) change_layout(*range.view, range.layout, layout);
    const VkBufferImageCopy region{
        .bufferOffset = to.offset, .imageSubresource = range.view->subresource, .imageExtent = range.view->extent};
    context_.vk.CmdCopyImageToBuffer(context_.commands, range.resource->image, layout, to.buffer, 1, &region);
    if (!is_general) change_layout(*range.view, layout, range.layout);
  }

 private:
  void change_layout(const View& view, VkImageLayout from, VkImageLayout to) const {
    const VkImageSubresourceLayers& part = view.subresource;
    const bool is_disjoint = (view.resource->flags & VK_IMAGE_CREATE_DISJOINT_BIT) != 0;
    const VkImageMemoryBarrier barrier{
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = kAnyAccess,
        .oldLayout = from,
        .newLayout = to,
        .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .image = view.resource->image,
        .subresourceRange = {is_disjoint ? part.aspectMask : VkImageAspectFlags{VK_IMAGE_ASPECT_COLOR_BIT},
                             part.mipLevel, 1, part.baseArrayLayer, part.layerCount}};
    context_.vk.CmdPipelineBarrier(context_.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, nullptr, 0, nullptr, 1, &barrier);
  }

  const Snapshots::Context& context_;
  bool has_begun_ = false;
};

std::optional<Place> reserve(const Snapshots::Context& context, const Range& range, int64_t size) {
  const int alignment = std::lcm(16, range.view ? std::max(1, range.view->texel.bytes) : 1);
  std::optional<Place> place = context.staging.reserve(size, alignment);
  while (!place && context.collector.wait_for_room()) place = context.staging.reserve(size, alignment);
  return place;
}

}  // namespace

void Snapshots::before(const Context& context, const Launch& launch, PassDetail& detail) {
  detail.has_snapshots = true;
  // Where there is not room for all, what the pass writes matters most, and then the small ones.
  std::vector<size_t> order(launch.slots.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(!launch.slots[index].port->is_written, launch.slots[index].range.size, index);
  });

  Copier copier(context);
  int64_t left_bytes = spool::Request::kMostPassBytes;
  for (const size_t index : order) {
    const Slot& slot = launch.slots[index];
    const Range& range = slot.range;
    const int64_t size = std::min({range.size, spool::Request::kMostBindingBytes, left_bytes});
    if (!slot.can_copy) {
      detail.snapshot_losses.add(kUncopyable);
      continue;
    }
    if (size < range.size) detail.snapshot_losses.add(kCut);
    if (size == 0 || (size < range.size && range.resource->image != VK_NULL_HANDLE)) continue;

    const std::optional<Place> fresh = find_fresh(range, size);
    const std::optional<Place> before = fresh ? fresh : reserve(context, range, size);
    const std::optional<Place> after = before && slot.port->is_written ? reserve(context, range, size) : std::nullopt;
    if (!before || (slot.port->is_written && !after)) {
      detail.snapshot_losses.add(kNoRoom);
      continue;
    }
    if (!fresh) {
      copier.copy(range, *before);
      add_fresh(range, *before);
    }
    detail.copies.push_back({index, *before, after});
    left_bytes -= size;
  }
  std::ranges::sort(detail.copies, {}, &SlotCopy::slot);
}

void Snapshots::after(const Context& context, const Launch& launch, const PassDetail& detail) {
  forget_written(launch);
  Copier copier(context);
  for (const SlotCopy& copy : detail.copies) {
    if (!copy.after) continue;
    copier.copy(launch.slots[copy.slot].range, *copy.after);
    add_fresh(launch.slots[copy.slot].range, *copy.after);
  }
}

void Snapshots::forget_written(const Launch& launch) {
  if (!launch.is_complete) forget_all();
  for (const Slot& slot : launch.slots) {
    if (fresh_.empty()) return;
    if (!slot.port->is_written) continue;
    const Resource& resource = *slot.range.resource;
    // An address also leads to what lies before it.
    const int64_t begin = resource.memory_offset + (slot.port->is_address ? 0 : slot.range.offset);
    const int64_t end = resource.memory_offset + slot.range.offset + slot.range.size;
    std::erase_if(fresh_, [&](const Fresh& fresh) {
      return resource.memory == VK_NULL_HANDLE ||
             (fresh.memory == resource.memory && fresh.offset < end && begin < fresh.offset + fresh.place.size);
    });
  }
}

std::optional<Place> Snapshots::find_fresh(const Range& range, int64_t size) const {
  for (const Fresh& fresh : fresh_) {
    const int64_t skipped = range.resource->memory_offset + range.offset - fresh.offset;
    if (fresh.memory == range.resource->memory && skipped >= 0 && skipped + size <= fresh.place.size) {
      return Place{fresh.place.block, fresh.place.offset + skipped, size};
    }
  }
  return std::nullopt;
}

void Snapshots::add_fresh(const Range& range, const Place& place) {
  if (range.resource->memory == VK_NULL_HANDLE) return;
  if (fresh_.size() >= kMostFresh)
    fresh_.erase(std::ranges::min_element(fresh_, {}, [](const Fresh& fresh) { return fresh.place.size; }));
  fresh_.push_back({range.resource->memory, range.resource->memory_offset + range.offset, place});
}

}  // namespace wg::layer
