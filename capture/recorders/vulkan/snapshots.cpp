#include "capture/recorders/vulkan/snapshots.h"

#include <algorithm>
#include <numeric>

namespace wg::layer {
namespace {

constexpr size_t kMostFresh = 256;
constexpr VkAccessFlags kAnyAccess = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;

std::optional<Place> reserve(const Snapshots::Context& context, const Range& range, int64_t size) {
  const int alignment = std::lcm(16, range.view ? std::max(1, range.view->texel.bytes) : 1);
  std::optional<Place> place = context.staging.reserve(size, alignment);
  while (!place && context.collector.wait_for_room()) place = context.staging.reserve(size, alignment);
  return place;
}

// An image that the kernel need not use may be in any layout, so only buffers are held.
bool hold(const Snapshots::Context& context, Resource& resource) {
  if (!resource.memory || resource.memory->is_programs_own) return false;
  const Lifetime::Hold buffer = resource.lifetime.hold();
  const Lifetime::Hold memory = resource.memory->lifetime.hold();
  if (buffer && memory) context.holds.insert({buffer, memory});
  return buffer && memory;
}

Range whole(const std::shared_ptr<Resource>& buffer) { return {.resource = buffer, .size = buffer->size}; }

}  // namespace

// Puts the layer's copies between two full barriers, so that they are in order with all of the program's commands.
class Snapshots::Copier {
 public:
  explicit Copier(const Context& context) : context_(context) {}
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

  const Context& context_;
  bool has_begun_ = false;
};

void Snapshots::copy_before(const Context& context, const Wanted& wanted, int64_t& left_bytes, Copier& copier) {
  const Range& range = wanted.range;
  Copy& copy = *wanted.copy;
  const int64_t size = std::min({range.size, spool::Request::kMostBindingBytes, left_bytes});
  if (size < range.size) copy.gap = &kCut;
  if (size == 0 || (size < range.size && range.resource->image != VK_NULL_HANDLE)) return;
  if (!wanted.can_copy || (wanted.is_optional && !hold(context, *range.resource))) {
    copy.gap = &kUncopyable;
    return;
  }
  const std::optional<Place> fresh = find_fresh(range, size);
  copy.before = fresh ? fresh : reserve(context, range, size);
  if (copy.before && wanted.is_written) copy.after = reserve(context, range, size);
  if (!copy.before || (wanted.is_written && !copy.after)) {
    copy = {.gap = &kNoRoom};
    return;
  }
  left_bytes -= size;
  if (fresh) return;
  copier.copy(range, *copy.before);
  add_fresh(range, *copy.before);
}

void Snapshots::before(const Context& context, const Launch& launch, PassDetail& detail) {
  detail.has_snapshots = true;
  detail.copies.resize(launch.slots.size());
  std::vector<Wanted> all;
  for (const Slot& slot : launch.slots)
    all.push_back({slot.range, slot.port->is_written, slot.can_copy, slot.is_optional, &detail.copies[all.size()]});
  // Where there is not room for all, what the pass writes matters most, and then the small ones.
  const auto urgency = [](const Wanted& wanted) { return std::pair(!wanted.is_written, wanted.range.size); };
  std::ranges::stable_sort(all, {}, urgency);

  if (const spirv::Reflection& reflection = launch.kernel->reflection(); reflection.loads_addresses()) {
    const bool is_written = reflection.writes_through_loaded_address();
    for (const std::shared_ptr<Resource>& buffer : context.addresses.buffers()) detail.reachable.push_back({buffer});
    for (auto& [buffer, copy] : detail.reachable)
      all.push_back({whole(buffer), is_written, buffer->can_copy, true, &copy});
    std::ranges::stable_sort(std::span(all).subspan(launch.slots.size()), {}, urgency);
  }

  Copier copier(context);
  int64_t left_bytes = spool::Request::kMostPassBytes;
  for (const Wanted& wanted : all) {
    copy_before(context, wanted, left_bytes, copier);
    detail.has_copies |= wanted.copy->before.has_value();
  }
}

void Snapshots::after(const Context& context, const Launch& launch, const PassDetail& detail) {
  forget_written(launch);
  Copier copier(context);
  const auto copy_after = [&](const Range& range, const Copy& copy) {
    if (!copy.after) return;
    copier.copy(range, *copy.after);
    add_fresh(range, *copy.after);
  };
  for (size_t slot = 0; slot < launch.slots.size(); ++slot) copy_after(launch.slots[slot].range, detail.copies[slot]);
  for (const auto& [buffer, copy] : detail.reachable) copy_after(whole(buffer), copy);
}

void Snapshots::forget_written(const Launch& launch) {
  if (!fresh_.empty() && !launch.is_complete()) forget_all();
  for (const Slot& slot : launch.slots) {
    if (fresh_.empty()) return;
    if (!slot.port->is_written) continue;
    const Resource& resource = *slot.range.resource;
    // An address also leads to what lies before it.
    const bool is_address = slot.port->kind != spirv::Port::Kind::Descriptor;
    const int64_t begin = resource.memory_offset + (is_address ? 0 : slot.range.offset);
    const int64_t end = resource.memory_offset + slot.range.offset + slot.range.size;
    std::erase_if(fresh_, [&](const Fresh& fresh) {
      return !resource.memory ||
             (fresh.memory == resource.memory.get() && fresh.offset < end && begin < fresh.offset + fresh.place.size);
    });
  }
}

std::optional<Place> Snapshots::find_fresh(const Range& range, int64_t size) const {
  for (const Fresh& fresh : fresh_) {
    const int64_t skipped = range.resource->memory_offset + range.offset - fresh.offset;
    if (fresh.memory == range.resource->memory.get() && skipped >= 0 && skipped + size <= fresh.place.size) {
      return Place{fresh.place.block, fresh.place.offset + skipped, size};
    }
  }
  return std::nullopt;
}

void Snapshots::add_fresh(const Range& range, const Place& place) {
  if (!range.resource->memory) return;
  if (fresh_.size() >= kMostFresh)
    fresh_.erase(std::ranges::min_element(fresh_, {}, [](const Fresh& fresh) { return fresh.place.size; }));
  fresh_.push_back({range.resource->memory.get(), range.resource->memory_offset + range.offset, place});
}

}  // namespace wg::layer
