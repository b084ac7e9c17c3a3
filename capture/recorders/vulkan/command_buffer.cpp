#include "capture/recorders/vulkan/command_buffer.h"

#include <algorithm>

#include "capture/recorders/vulkan/device.h"

namespace wg::layer {

CommandBuffer::CommandBuffer(Device& device, VkCommandBuffer handle, const CommandPool& pool, bool is_secondary)
    : device_(device),
      handle_(handle),
      family_(pool.family),
      is_protected_(pool.is_protected),
      is_secondary_(is_secondary) {}

void CommandBuffer::reset() {
  if (recording_) last_item_count_ = recording_->items.size();
  recording_ = nullptr;
  state = {};
  has_start_ = has_unpublished_copies_ = false;
  chosen_labels_.clear();
  snapshots_.forget_all();
}

void CommandBuffer::begin(VkCommandBufferUsageFlags usage) {
  reset();
  if (is_protected_ || !device_.session->is_recording()) return;
  const Readback readback =
      choose_readback(device_, family_, (usage & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0);
  QueryPool* queries = readback == Readback::Host     ? &device_.host_queries
                       : readback == Readback::Copied ? &device_.copied_queries
                                                      : nullptr;
  recording_ = std::make_shared<Recording>(*device_.session, queries, device_.staging, usage);
  recording_->items.reserve(last_item_count_);
}

void CommandBuffer::publish() {
  const bool has_times = recording_->timestamps.copy_out(handle_, *recording_->staging);
  if (std::exchange(has_unpublished_copies_, false) || has_times) recording_->staging->publish(handle_);
}

// One timestamp ends a command and starts the next, so a barrier between them counts towards the second.
void CommandBuffer::start_timing() {
  if (!has_start_) has_start_ = recording_->timestamps.write(handle_, *recording_->staging);
}

uint32_t CommandBuffer::end_timing() {
  has_start_ = has_start_ && recording_->timestamps.write(handle_, *recording_->staging);
  return has_start_ ? recording_->timestamps.count() - 1 : Item::kNone;
}

Snapshots::Context CommandBuffer::snapshot_context() const {
  return {device_.vk, handle_, *recording_->staging, recording_->holds, device_.collector, device_.addresses};
}

// The copies must be recorded now, though a pass gets its number and its outer labels only when it is submitted.
bool CommandBuffer::foresees_snapshots(Kernel& kernel) const {
  const Session& session = *device_.session;
  const spool::Request& request = session.request;
  const int64_t least = session.submitted_passes + recording_->passes;
  const int64_t likely_most = std::max(least, session.submitted_passes + session.waiting_passes);
  if (least > request.last_pass) return false;
  const bool is_likely = likely_most >= request.first_pass;
  const bool is_named = kernel.is_chosen(request) || std::ranges::count(chosen_labels_, true) > 0 ||
                        device_.collector.is_any_label_chosen();
  if (is_likely && is_named) return true;
  // While there is room, allow for its being submitted again, or executed under a primary's label.
  return (is_likely || !recording_->runs_once || is_secondary_) && (is_named || is_secondary_) &&
         !device_.staging.is_half_full();
}

void CommandBuffer::copy_grid(const Indirect& indirect, PassDetail& detail) {
  const Resource* buffer = device_.buffers.peek(indirect.buffer);
  if (buffer != nullptr && buffer->can_copy) detail.grid = recording_->staging->reserve(sizeof(Grid));
  if (!detail.grid) return recording_->losses.add(kUnreadGrid);
  // These join the program's own barriers, which name the stage that reads a grid.
  memory_barrier(device_.vk, handle_, VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, 0, VK_PIPELINE_STAGE_TRANSFER_BIT,
                 VK_ACCESS_TRANSFER_READ_BIT);
  const Staging::Target to = recording_->staging->target(*detail.grid);
  const VkBufferCopy region{indirect.offset, to.offset, sizeof(Grid)};
  device_.vk.CmdCopyBuffer(handle_, indirect.buffer, to.buffer, 1, &region);
  memory_barrier(device_.vk, handle_, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, VK_PIPELINE_STAGE_DRAW_INDIRECT_BIT, 0);
}

void CommandBuffer::before_pass(const Workgroups& workgroups) {
  const auto& [grid, base, indirect] = workgroups;
  Recording& recording = *recording_;
  recording.items.push_back({.kind = Item::Kind::Pass,
                             .origin = static_cast<uint32_t>(recording.session.origins.here()),
                             .launch = device_.launches.find(state, grid, base)});
  Item& item = recording.items.back();
  const Launch& launch = *item.launch;
  ++recording.passes;
  recording.losses.add(launch.losses);
  bool wants_snapshots = false;
  if (recording.session.request.snapshots) {
    ++recording.waiting_passes;
    ++recording.session.waiting_passes;
    wants_snapshots = foresees_snapshots(*launch.kernel);
  }
  if (indirect || wants_snapshots || launch.changes_late) {
    PassDetail& detail = recording.details.emplace_back();
    item.detail = recording.details.size() - 1;
    if (launch.changes_late) {
      detail.late_state = state;
      // Pushed descriptors are changed in place, so later pushes must not reach this state's.
      for (BoundSet& bound : detail.late_state->sets) {
        if (bound.is_pushed) bound.set = bound.set->copy();
      }
    }
    if (indirect) copy_grid(*indirect, detail);
    if (wants_snapshots) snapshots_.before(snapshot_context(), launch, detail);
    recording.has_snapshots |= detail.has_copies;
    if (detail.grid || detail.has_copies) {
      has_start_ = false;
      has_unpublished_copies_ = true;
    }
  }
  start_timing();
}

void CommandBuffer::after_pass() {
  Item& item = recording_->items.back();
  item.timestamp = end_timing();
  if (item.detail == Item::kNone || !recording_->details[item.detail].has_copies) {
    return snapshots_.forget_written(*item.launch);
  }
  snapshots_.after(snapshot_context(), *item.launch, recording_->details[item.detail]);
  has_start_ = false;
}

void CommandBuffer::before_transfer() {
  snapshots_.forget_all();
  start_timing();
}

void CommandBuffer::after_transfer(const Transfer& transfer) {
  recording_->transfers.push_back(transfer);
  recording_->items.push_back(
      {Item::Kind::Transfer, end_timing(), static_cast<uint32_t>(recording_->transfers.size() - 1)});
}

void CommandBuffer::after_secondary(const CommandBuffer& secondary) {
  interrupt();
  const std::shared_ptr<Recording>& inner = secondary.recording_;
  if (!inner) return;
  recording_->losses.add(inner->losses);
  if (inner->items.empty()) return;
  // One that can run again before it is read needs its results moved aside each time.
  const bool is_shared = inner->is_simultaneous && !inner->staging->empty();
  recording_->secondaries.push_back({inner, is_shared ? inner->staging->clone(handle_) : inner->staging});
  recording_->items.push_back(
      {.kind = Item::Kind::Secondary, .detail = static_cast<uint32_t>(recording_->secondaries.size() - 1)});
  recording_->passes += inner->passes;
  recording_->has_snapshots |= inner->has_snapshots;
}

void CommandBuffer::interrupt() {
  has_start_ = false;
  snapshots_.forget_all();
}

void CommandBuffer::open_label(const char* name) {
  if (name == nullptr) name = "";
  const auto start = static_cast<uint32_t>(recording_->labels.size());
  recording_->labels.append(name).push_back('\0');
  recording_->items.push_back({.kind = Item::Kind::OpenLabel, .detail = start});
  const spool::Request& request = recording_->session.request;
  if (request.snapshots) chosen_labels_.push_back(request.chooses_names({name}));
}

void CommandBuffer::close_label() {
  recording_->items.push_back({.kind = Item::Kind::CloseLabel});
  if (!chosen_labels_.empty()) chosen_labels_.pop_back();
}

}  // namespace wg::layer
