#include "capture/recorders/vulkan/snapshots.h"

#include <algorithm>
#include <numeric>

#include "capture/recorders/vulkan/launch_code.h"

namespace wg::layer {
namespace {

constexpr size_t kMostFresh = 256;
constexpr VkAccessFlags kAnyAccess = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT;

// Under `--buffers stats`, bindings and passes this small are still copied, which costs the device less than a
// dispatch.
constexpr int64_t kSmallBindingBytes = int64_t{4} << 10;
constexpr int64_t kSmallPassBytes = int64_t{64} << 10;
// On a software driver each workgroup takes long to start, and a copy crosses no bus.
constexpr int64_t kSmallSoftwarePassBytes = int64_t{4} << 20;
// A kernel's first pass is copied too, up to this size, so that `check` can run it again if it writes NaN or Inf.
constexpr int64_t kFirstPassBytes = int64_t{4} << 20;

std::optional<Place> reserve(const Snapshots::Context& context, int64_t size, int64_t alignment) {
  Staging& staging = *context.recording.staging;
  std::optional<Place> place = staging.reserve(size, alignment);
  while (!place && context.collector.wait_for_room()) place = staging.reserve(size, alignment);
  return place;
}

std::optional<Place> reserve_copy(const Snapshots::Context& context, const Range& range, int64_t size) {
  return reserve(context, size, std::lcm(16, range.view ? std::max(1, range.view->texel.bytes) : 1));
}

int64_t bound_bytes(const Launch& launch) {
  int64_t bytes = 0;
  for (const Slot& slot : launch.slots) bytes += slot.range.size;
  return bytes;
}

// An image that the kernel need not use may be in any layout, so only buffers are held.
bool hold(const Snapshots::Context& context, Resource& resource) {
  if (!resource.memory || resource.memory->is_programs_own) return false;
  const Lifetime::Hold buffer = resource.lifetime.hold();
  const Lifetime::Hold memory = resource.memory->lifetime.hold();
  if (buffer && memory) context.recording.holds.insert({buffer, memory});
  return buffer && memory;
}

Range whole(const std::shared_ptr<Resource>& buffer) { return {.resource = buffer, .size = buffer->size}; }

}  // namespace

// Puts the layer's copies and dispatches between two full barriers, so that they are in order with all of the program's
// commands, and then binds again what the program had bound.
class Snapshots::Reader {
 public:
  explicit Reader(const Context& context) : context_(context) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    if (has_dispatched_)
      guarded(context_.recording.session, [&] { context_.bound->restore(context_.vk, context_.commands); });
    if (!has_begun_) return;
    memory_barrier(context_.vk, context_.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                   VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, kAnyAccess);
  }

  [[nodiscard]] bool summarise(const Range& range, const SummaryPlan& plan, const Place& place,
                               const std::optional<Place>& grid = {}) {
    VkDescriptorSet set = context_.recording.sets->take();
    if (set == VK_NULL_HANDLE) return false;
    begin();
    has_dispatched_ = true;
    const Staging& staging = *context_.recording.staging;
    context_.summariser.record(context_.commands, set, range, plan, staging.target(place),
                               grid ? std::optional(staging.target(*grid)) : std::nullopt);
    return true;
  }

  void copy(const Range& range, const Place& place) {
    begin();
    const Staging::Target to = context_.recording.staging->target(place);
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
  void begin() {
    if (std::exchange(has_begun_, true)) return;
    memory_barrier(context_.vk, context_.commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
                   VK_PIPELINE_STAGE_TRANSFER_BIT | VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, kAnyAccess);
  }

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
  bool has_dispatched_ = false;
};

void Snapshots::copy_before(const Context& context, const Wanted& wanted, int64_t& left_bytes, Reader& reader) {
  const Range& range = wanted.range;
  Copy& copy = *wanted.copy;
  const int64_t size = std::min({range.size, spool::Request::kMostBindingBytes, left_bytes});
  if (size < range.size) copy.gap = &kCut;
  if (size == 0 || (size < range.size && range.resource->image != VK_NULL_HANDLE)) return;
  if (!wanted.can_copy || (wanted.is_optional && !hold(context, *range.resource))) {
    copy.gap = &kUncopyable;
    return;
  }
  const std::optional<Place> fresh = find_fresh_copy(range, size);
  copy.before = fresh ? fresh : reserve_copy(context, range, size);
  if (copy.before && wanted.is_written) copy.after = reserve_copy(context, range, size);
  if (!copy.before || (wanted.is_written && !copy.after)) {
    copy.before = copy.after = std::nullopt;
    copy.gap = &kNoRoom;
    return;
  }
  left_bytes -= size;
  if (fresh) return;
  reader.copy(range, *copy.before);
  add_fresh(range, *copy.before);
}

// Nothing unless an earlier submit could have taken these statistics.
std::optional<Place> Snapshots::reserve_grid(const Context& context, const Range& range,
                                             const SummaryPlan& plan) const {
  const Memory* memory = range.resource->memory.get();
  const int64_t begin = range.resource->memory_offset + range.offset;
  if (footprint_ == nullptr || !footprint_->may_carry(memory, plan.size) ||
      footprint_->may_write(memory, begin, begin + plan.size))
    return std::nullopt;
  Staging& staging = *context.recording.staging;
  const std::optional<Place> grid = staging.reserve(sizeof(VkDispatchIndirectCommand));
  return grid && staging.writable(*grid) != nullptr ? grid : std::nullopt;
}

void Snapshots::summarise_before(const Context& context, const Wanted& wanted, Reader& reader) {
  const Range& range = wanted.range;
  const SummaryPlan& plan = *wanted.plan;
  if (!context.summariser.prepare(range, plan) || (wanted.is_optional && !hold(context, *range.resource))) return;
  const auto reserve_summary = [&] { return reserve(context, plan.result_bytes(), Summariser::kAlignment); };
  const std::optional<Place> fresh = find_fresh_summary(range, plan);
  const std::optional<Place> before = fresh ? fresh : reserve_summary();
  const std::optional<Place> after = wanted.is_written ? reserve_summary() : std::nullopt;
  if (!before || (wanted.is_written && !after)) return;
  if (!fresh) {
    const std::optional<Place> grid = reserve_grid(context, range, plan);
    if (!reader.summarise(range, plan, *before, grid)) return;
    add_fresh(range, *before, &plan);
    if (grid) footprint_->inputs.push_back({fresh_.back(), *grid});
  }
  wanted.copy->summary_before = before;
  wanted.copy->summary_after = after;
}

std::vector<Snapshots::Wanted> Snapshots::list_wanted(const Context& context, const Launch& launch,
                                                      PassDetail& detail) {
  const spirv::Reflection& reflection = launch.kernel->reflection();
  const int64_t small_bytes = context.summariser.is_software() ? kSmallSoftwarePassBytes : kSmallPassBytes;
  // Addresses that lie in buffers can be read only from their bytes.
  const bool summarises =
      context.bound != nullptr && !reflection.loads_addresses() && bound_bytes(launch) > small_bytes;
  detail.copies.resize(launch.slots.size());
  std::vector<Wanted> all;
  for (const Slot& slot : launch.slots) {
    const size_t index = all.size();
    const SummaryPlan* plan =
        summarises && slot.range.size > kSmallBindingBytes ? code_of(launch).plan_of(index) : nullptr;
    all.push_back({slot.range, slot.port->is_written, slot.can_copy, slot.is_optional, &detail.copies[index], plan});
  }
  // Where there is not room for all, what the pass writes matters most, and then the small ones.
  const auto urgency = [](const Wanted& wanted) { return std::pair(!wanted.is_written, wanted.range.size); };
  std::ranges::stable_sort(all, {}, urgency);

  if (reflection.loads_addresses()) {
    const bool is_written = reflection.writes_through_loaded_address();
    for (const std::shared_ptr<Resource>& buffer : context.addresses.buffers()) detail.reachable.push_back({buffer});
    for (auto& [buffer, copy] : detail.reachable)
      all.push_back({whole(buffer), is_written, buffer->can_copy, true, &copy});
    std::ranges::stable_sort(std::span(all).subspan(launch.slots.size()), {}, urgency);
  }
  return all;
}

void Snapshots::before(const Context& context, const Launch& launch, PassDetail& detail) {
  detail.has_snapshots = true;
  const std::vector<Wanted> all = list_wanted(context, launch, detail);
  Reader reader(context);
  for (const Wanted& wanted : all) {
    if (wanted.plan != nullptr) summarise_before(context, wanted, reader);
  }
  const bool is_first = !launch.kernel->has_had_snapshots.exchange(true);
  const bool copies_all =
      context.recording.session.request.stops_on_fault || (is_first && bound_bytes(launch) <= kFirstPassBytes);
  int64_t left_bytes = spool::Request::kMostPassBytes;
  for (const Wanted& wanted : all) {
    if (copies_all || !wanted.copy->summary_before) copy_before(context, wanted, left_bytes, reader);
    detail.has_copies |= wanted.copy->before || wanted.copy->summary_before;
  }
}

void Snapshots::after(const Context& context, const Launch& launch, PassDetail& detail) {
  forget_written(launch);
  Reader reader(context);
  const auto copy_after = [&](const Range& range, const Copy& copy) {
    if (!copy.after) return;
    reader.copy(range, *copy.after);
    add_fresh(range, *copy.after);
  };
  for (size_t slot = 0; slot < launch.slots.size(); ++slot) {
    const Range& range = launch.slots[slot].range;
    Copy& copy = detail.copies[slot];
    copy_after(range, copy);
    if (!copy.summary_after) continue;
    const SummaryPlan* plan = code_of(launch).plan_of(slot);
    if (reader.summarise(range, *plan, *copy.summary_after)) {
      add_fresh(range, *copy.summary_after, plan);
    } else {
      copy = {.gap = &kNoRoom};
    }
  }
  for (const auto& [buffer, copy] : detail.reachable) copy_after(whole(buffer), copy);
}

void Snapshots::forget_all() {
  fresh_.clear();
  if (footprint_ != nullptr) footprint_->add_write_anywhere();
}

void Snapshots::forget(const Resource& resource, int64_t begin, int64_t end) {
  if (!resource.memory) return forget_all();
  begin += resource.memory_offset;
  end += resource.memory_offset;
  if (footprint_ != nullptr) footprint_->add_write(resource.memory.get(), begin, end);
  std::erase_if(fresh_, [&](const Reading& fresh) {
    return fresh.memory == resource.memory && fresh.offset < end && begin < fresh.offset + fresh.size;
  });
}

void Snapshots::forget_written(const Launch& launch) {
  if (fresh_.empty() && footprint_ == nullptr) return;
  if (!launch.is_complete()) return forget_all();
  for (const Slot& slot : launch.slots) {
    if (!slot.port->is_written) continue;
    // An address also leads to what lies before it.
    const bool is_address = slot.port->kind != spirv::Port::Kind::Descriptor;
    forget(*slot.range.resource, is_address ? 0 : slot.range.offset, slot.range.offset + slot.range.size);
  }
}

void Snapshots::forget_written(const Transfer& transfer) {
  if (transfer.moves.empty()) forget_all();
  for (const Move& move : transfer.moves) forget(*move.to, move.to_offset, move.to_offset + move.size);
}

void Snapshots::end() {
  for (Reading& fresh : std::exchange(fresh_, {})) {
    if (fresh.plan != nullptr && footprint_ != nullptr && footprint_->may_carry(fresh.memory.get(), fresh.size))
      footprint_->outputs.push_back(std::move(fresh));
  }
}

std::optional<Place> Snapshots::find_fresh_copy(const Range& range, int64_t size) const {
  for (const Reading& fresh : fresh_) {
    const int64_t skipped = range.resource->memory_offset + range.offset - fresh.offset;
    if (fresh.plan == nullptr && fresh.memory == range.resource->memory && skipped >= 0 &&
        skipped + size <= fresh.place.size) {
      return Place{fresh.place.block, fresh.place.offset + skipped, size};
    }
  }
  return std::nullopt;
}

std::optional<Place> Snapshots::find_fresh_summary(const Range& range, const SummaryPlan& plan) const {
  for (const Reading& fresh : fresh_) {
    if (fresh.plan != nullptr && fresh.memory == range.resource->memory &&
        fresh.offset == range.resource->memory_offset + range.offset && fresh.plan->reads_as(plan))
      return fresh.place;
  }
  return std::nullopt;
}

void Snapshots::add_fresh(const Range& range, const Place& place, const SummaryPlan* plan) {
  if (!range.resource->memory) return;
  if (fresh_.size() >= kMostFresh) fresh_.erase(std::ranges::min_element(fresh_, {}, &Reading::size));
  fresh_.push_back({range.resource->memory, range.resource->memory_offset + range.offset,
                    plan != nullptr ? plan->size : place.size, place, plan});
}

}  // namespace wg::layer
