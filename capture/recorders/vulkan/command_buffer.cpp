#include "capture/recorders/vulkan/command_buffer.h"

#include <algorithm>

#include "capture/recorders/vulkan/device.h"

namespace wg::layer {
namespace {

// A command buffer that was recorded anew after each of this many submits is taken to go on so.
constexpr int kHabit = 3;

}  // namespace

CommandBuffer::CommandBuffer(Device& device, VkCommandBuffer handle, const CommandPool& pool, bool is_secondary)
    : device_(device),
      handle_(handle),
      family_(pool.family),
      is_protected_(pool.is_protected),
      is_secondary_(is_secondary) {}

void CommandBuffer::reset() {
  if (recording_) {
    last_item_count_ = recording_->items.size();
    single_use_streak_ = recording_->submit_count == 1 ? std::min(single_use_streak_ + 1, kHabit) : 0;
  }
  recording_ = nullptr;
  state = {};
  bound.reset();
  has_start_ = has_unpublished_copies_ = false;
  chosen_labels_.clear();
  range_labels_.clear();
  label_depth_ = 0;
  snapshots_ = {};
}

void CommandBuffer::begin(const VkCommandBufferBeginInfo& info) {
  const VkCommandBufferUsageFlags usage = info.flags;
  reset();
  if (is_protected_ || !device_.session->is_recording()) return;
  const Readback readback =
      choose_readback(device_, family_, (usage & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT) != 0);
  QueryPool* queries = readback == Readback::Host     ? &device_.host_queries
                       : readback == Readback::Copied ? &device_.copied_queries
                                                      : nullptr;
  recording_ = std::make_shared<Recording>(*device_.session, queries, device_.staging, usage);
  recording_->items.reserve(last_item_count_);
  const bool is_single_use = !is_secondary_ && (recording_->runs_once || single_use_streak_ == kHabit);
  is_near_part_ = !is_single_use || device_.session->outlook.is_near();
  const bool may_open_range = device_.session->request.part.kind == spool::PartRequest::Kind::Range;
  if (!device_.session->takes_statistics()) return;
  snapshots_ = Snapshots(recording_->footprint.emplace(!is_secondary_ && !recording_->is_simultaneous));
  if (!is_near_part_ && !may_open_range) return;
  recording_->sets.emplace(device_.summariser);
  bound.emplace();
  // It may run inside a query or a condition of its primary's, or with its descriptor heaps.
  const VkCommandBufferInheritanceInfo* inherited = is_secondary_ ? info.pInheritanceInfo : nullptr;
  if (inherited != nullptr && (inherited->pipelineStatistics != 0 || inherited->pNext != nullptr)) forbid_dispatches();
}

void CommandBuffer::forbid_dispatches() {
  if (bound) bound->forbid_dispatches();
}

BoundState::Layout CommandBuffer::hold_layout(VkPipelineLayout handle) {
  const PipelineLayout* layout = device_.pipeline_layouts.peek(handle);
  if (layout == nullptr) forbid_dispatches();
  return {handle, layout == nullptr ? nullptr : layout->lifetime.hold()};
}

void CommandBuffer::publish() {
  const bool has_times = recording_->timestamps.copy_out(handle_, *recording_->staging);
  if (std::exchange(has_unpublished_copies_, false) || has_times) recording_->staging->publish(handle_);
}

void CommandBuffer::end() {
  publish();
  snapshots_.end();
  bound.reset();
  if (!range_labels_.empty()) device_.session->outlook.note_range(false);
}

// One timestamp ends a command and starts the next, so a barrier between them counts towards the second.
void CommandBuffer::start_timing() {
  if (!has_start_ && is_expected()) has_start_ = recording_->timestamps.write(handle_, *recording_->staging);
}

uint32_t CommandBuffer::end_timing() {
  has_start_ = has_start_ && is_expected() && recording_->timestamps.write(handle_, *recording_->staging);
  return has_start_ ? recording_->timestamps.count() - 1 : Item::kNone;
}

Snapshots::Context CommandBuffer::snapshot_context() {
  const bool may_dispatch = bound && bound->allows_dispatches();
  return {device_.vk,
          handle_,
          *recording_,
          device_.collector,
          device_.addresses,
          device_.summariser,
          may_dispatch ? &*bound : nullptr};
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
                             .is_expected = is_expected(),
                             .origin = is_expected() ? static_cast<uint32_t>(recording.session.origins.here()) : 0,
                             .launch = device_.launches.find(state, grid, base)});
  Item& item = recording.items.back();
  const Launch& launch = *item.launch;
  ++recording.passes;
  recording.losses.add(launch.losses);
  bool wants_snapshots = false;
  if (recording.session.request.snapshots && is_expected()) {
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
      for (BoundSet& set : detail.late_state->sets) {
        if (set.is_pushed) set.set = set.set->copy();
      }
    }
    if (indirect && is_expected()) copy_grid(*indirect, detail);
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

void CommandBuffer::before_transfer() { start_timing(); }

void CommandBuffer::after_transfer(Transfer transfer) {
  snapshots_.forget_written(transfer);
  recording_->transfers.push_back(std::move(transfer));
  recording_->items.push_back(
      {Item::Kind::Transfer, is_expected(), end_timing(), static_cast<uint32_t>(recording_->transfers.size() - 1)});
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
  if (recording_->session.outlook.is_chosen(name)) range_labels_.push_back(label_depth_);
  ++label_depth_;
}

void CommandBuffer::close_label() {
  recording_->items.push_back({.kind = Item::Kind::CloseLabel});
  if (!chosen_labels_.empty()) chosen_labels_.pop_back();
  if (label_depth_ > 0) --label_depth_;
  if (range_labels_.empty() || range_labels_.back() != label_depth_) return;
  range_labels_.pop_back();
  recording_->session.outlook.note_range(!is_secondary_);
}

}  // namespace wg::layer
