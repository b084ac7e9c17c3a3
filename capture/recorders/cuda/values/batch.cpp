#include "capture/recorders/cuda/values/batch.h"

#include <algorithm>
#include <utility>

namespace wg::cuda_recorder {
namespace {

// Past this, the first tensors would have left the GPU's cache.
constexpr uint64_t kMostProbeBytes = uint64_t{16} << 20;
constexpr size_t kMostSettledSteps = 64;
constexpr size_t kMostWaitingSteps = 256;
constexpr uint64_t kMostKeptScratchBytes = uint64_t{4} << 20;
// A split-k matmul leaves its partial sums in cuBLAS's workspace, and a replay of the next kernel needs them.
constexpr uint64_t kMostKeptInputScratchBytes = uint64_t{64} << 20;
// Older bytes may no longer be in the spool.
constexpr uint64_t kOldestKeptBytes = uint64_t{256} << 20;

bool writes_over(const Step& step, uint64_t begin, uint64_t end) {
  return std::ranges::any_of(step.slots, [&](const Slot& slot) {
    return slot.is_written() && slot.view.address < end && begin < slot.view.end();
  });
}

bool writes_over(const Step& step, const Slot& slot) { return writes_over(step, slot.view.address, slot.view.end()); }

constexpr const char* kFilledAgain = "since a large tensor is only filled once more";

// A compiler that tunes empties the GPU's cache with thousands of these.
bool is_large_fill(const Step& step) {
  constexpr uint64_t kLeastBytes = uint64_t{4} << 20;
  const Slot& slot = step.slots.front();
  return step.slots.size() == 1 && slot.use.reads == Access::No && slot.use.only_copies &&
         slot.view.bytes() >= kLeastBytes;
}

bool needs_before(const Slot& slot, bool may_write_in_part, bool keeps_bytes) {
  // It may hold other tensors, and the pass is judged by what has changed.
  if (slot.extent_source != TypeSource::Stated || may_write_in_part) return true;
  return !slot.region.is_fresh && (slot.use.reads != Access::No || keeps_bytes);
}

}  // namespace

bool Batch::wants(const Slot& slot) const {
  const uint64_t most_bytes = slot.is_written() ? kMostKeptScratchBytes : kMostKeptInputScratchBytes;
  return slot.is_measured() || (slot.is_scratch && context_.request.keeps_bytes && slot.view.bytes() <= most_bytes);
}

// An optimiser or a concatenation launches one kernel several times, each over a part of the same tensors.
bool Batch::repeats_last(const Step& step) const {
  const spool::Request& request = context_.request;
  if (request.keeps_bytes || request.stops_on_fault || !step.call || waiting_.empty() ||
      waiting_.back().call != step.call || waiting_.back().kernel != step.kernel)
    return false;
  const auto loses_input = [&](const Step& earlier) {
    return std::ranges::any_of(earlier.slots,
                               [&](const Slot& slot) { return !slot.is_written() && writes_over(step, slot); });
  };
  return std::ranges::none_of(waiting_, loses_input);
}

bool Batch::endangers_waiting(const Step& step) const {
  bool is_in_series = step.repeats_last;
  for (auto earlier = waiting_.rbegin(); earlier != waiting_.rend(); ++earlier) {
    const auto is_endangered = [&](const Slot& slot) { return writes_over(step, slot); };
    if (!is_in_series && std::ranges::any_of(earlier->slots, is_endangered)) return true;
    is_in_series &= earlier->repeats_last;
  }
  return false;
}

bool Batch::endangers_settled(const Step& step) const {
  if (is_rescuing() && !settled_.empty()) return true;
  return std::ranges::any_of(
      probes_, [&](const ProbePtr& probe) { return writes_over(step, probe->layout.address, probe->end()); });
}

Parcel Batch::prepare(Step& step, bool may_write_in_part) {
  step.repeats_last = repeats_last(step);
  // A failed assertion or a collective that hangs would take with it the results that explain why.
  const bool may_never_end = step.kernel && (step.kernel->may_abort || step.kernel->is_collective);
  bool is_due = !step.unseen.empty() || step.lacks_outputs || (may_never_end && !step.repeats_last) ||
                waiting_.size() >= kMostWaitingSteps || endangers_waiting(step);
  if (is_due) {
    settle_all();
    step.repeats_last = false;
  }
  step_kept_bytes_ = 0;
  if (!step.unseen.empty() || step.lacks_outputs) context_.memory.forget_freshness();
  for (Slot& slot : step.slots) {
    // Anything may write what was allocated outside a graph, before it is replayed.
    if (plan && slot.region.id < plan->first_region_id) slot.region.is_fresh = false;
    if (!slot.is_written()) continue;
    if (step.kernel && slot.is_measured() && needs_before(slot, may_write_in_part, context_.request.keeps_bytes))
      slot.before = measure_before(slot);
    context_.memory.note_write(slot.region);
  }
  is_due |= endangers_settled(step) || probes_.size() >= kJobsPerLaunch || probe_bytes_ >= kMostProbeBytes ||
            settled_.size() >= kMostSettledSteps;
  Parcel parcel = is_due ? take_settled(!may_never_end) : Parcel();
  parcel.graph_origin = plan ? plan->origin : 0;
  if (is_rescuing()) add_shadow_copies(step, parcel);
  return parcel;
}

void Batch::settle_ended() {
  while (!waiting_.empty() && (!waiting_.front().call || waiting_.front().call->has_ended)) {
    settle(std::move(waiting_.front()));
    waiting_.pop_front();
  }
}

void Batch::settle_all() {
  for (Step& step : waiting_) settle(std::move(step));
  waiting_.clear();
}

Parcel Batch::take_all() {
  settle_all();
  return take_settled(false);
}

bool Batch::share_with_earlier(const Step& step, Slot& slot) {
  bool is_in_series = step.repeats_last;
  for (auto earlier = settled_.rbegin(); is_in_series && earlier != settled_.rend(); ++earlier) {
    for (Slot& other : earlier->slots) {
      if (!other.after || other.view.address != slot.view.address || other.view.bytes() != slot.view.bytes()) continue;
      slot.before = other.before;
      slot.after = other.after;
      slot.region.is_fresh = other.region.is_fresh;
      slot.is_shared = other.is_shared = true;
      return true;
    }
    is_in_series = earlier->repeats_last;
  }
  return false;
}

void Batch::forget(const Slot& slot) {
  known().forget(slot.region.start, slot.view.address, slot.view.end());
  if (plan) add_range(plan->written, slot.view.address, slot.view.end());
}

void Batch::settle(Step step) {
  finish_views(step, {context_.allocations, context_.memory, known()});
  step_kept_bytes_ = 0;
  for (Slot& slot : step.slots) {
    if (!step.kernel || !wants(slot) || (slot.is_written() && share_with_earlier(step, slot))) continue;
    if (!slot.is_written()) slot.before = measure_before(slot);
    // It costs nothing where it is known.
    if (const std::optional<Layout> layout = layout_of(slot.view); !slot.before && layout && !slot.region.is_fresh)
      slot.before = find_known(slot.region, *layout);
  }
  if (!step.unseen.empty()) {
    known().clear();
    if (plan) plan->may_write_anywhere = true;
  }
  for (const Slot& slot : step.slots) {
    if (slot.is_written() && !slot.after) forget(slot);
  }
  for (Slot& slot : step.slots) {
    if (!slot.is_written()) continue;
    if (!step.kernel) {
      if (!slot.region.is_block) known().add({slot.region.id, slot.view});
    } else if (!slot.after && wants(slot)) {
      const bool is_fill = is_large_fill(step);
      const bool is_refill = is_fill && slot.before && slot.before->is_of_fill;
      slot.after = measure_now(slot.region, slot.view, slot.type_source, is_refill ? kFilledAgain : nullptr);
      if (slot.after) slot.after->is_of_fill = is_fill;
    }
    // Whatever the code could read there has no meaning.
    if (slot.region.is_fresh && !slot.before) slot.use.reads = Access::No;
  }
  settled_.push_back(std::move(step));
}

ProbePtr Batch::find_known(const Region& region, const Layout& layout) {
  ProbePtr probe = known().find(region, layout);
  if (!probe || plan) return probe;
  const bool is_too_old = probe->keeps_bytes && !context_.is_past_budget &&
                          context_.kept_bytes - probe->kept_before > kOldestKeptBytes + probe->bytes;
  if (is_too_old || (probe->keeps_bytes && context_.is_past_budget)) return nullptr;
  // Another stream's may not be reported before this one's step is.
  return probe->is_sent || (probe->batch == this && std::ranges::count(probes_, probe) > 0) ? probe : nullptr;
}

ProbePtr Batch::make_probe(const Tensor& view, const Layout& layout) {
  auto probe = std::make_shared<Probe>();
  probe->layout = layout;
  probe->bytes = view.bytes();
  probe->dtype = view.dtype;
  probe->batch = this;
  return probe;
}

ProbePtr Batch::measure_now(const Region& region, const Tensor& view, TypeSource type_source,
                            const char* why_no_bytes) {
  const std::optional<Layout> layout = layout_of(view);
  if (!layout) return nullptr;
  ProbePtr probe = make_probe(view, *layout);
  probe->is_in_graph = plan != nullptr;
  if (context_.request.keeps_bytes) {
    if (why_no_bytes != nullptr) {
      probe->why_no_bytes = why_no_bytes;
    } else if (context_.is_past_budget) {
      probe->why_no_bytes = kPastBudget;
    } else if (probe->bytes > static_cast<uint64_t>(spool::Request::kMostBindingBytes) ||
               step_kept_bytes_ + probe->bytes > static_cast<uint64_t>(spool::Request::kMostPassBytes)) {
      probe->why_no_bytes = "since a tensor is larger than 256 MiB, or those of a pass than 512 MiB";
    } else {
      probe->keeps_bytes = true;
      probe->kept_before = context_.kept_bytes;
      context_.kept_bytes += probe->bytes;
      step_kept_bytes_ += probe->bytes;
    }
  }
  probes_.push_back(probe);
  probe_bytes_ += probe->bytes;
  if (!region.is_volatile) known().add({region.id, view, type_source, probe});
  return probe;
}

ProbePtr Batch::measure_before(const Slot& slot) {
  const std::optional<Layout> layout = layout_of(slot.view);
  if (!layout) return nullptr;
  if (ProbePtr probe = find_known(slot.region, *layout)) {
    if (probe->why_no_bytes != kFilledAgain || (slot.use.reads == Access::No && slot.use.only_copies)) return probe;
  }
  const bool is_graph_input = plan && !plan->may_write_anywhere && slot.region.id < plan->first_region_id &&
                              !slot.region.is_volatile && !overlaps(plan->written, slot.view.address, slot.view.end());
  if (!is_graph_input) return measure_now(slot.region, slot.view, slot.type_source);
  ProbePtr probe = make_probe(slot.view, *layout);
  probe->input_place = std::ssize(plan->inputs);
  plan->inputs.push_back({slot.region, slot.view, slot.type_source});
  plan->known.add({slot.region.id, slot.view, slot.type_source, probe});
  return probe;
}

ProbePtr Batch::measure(const GraphPlan::Input& input) {
  step_kept_bytes_ = 0;
  return measure_before({.region = input.region, .view = input.view, .type_source = input.type_source});
}

// The shadow is used round and round. A rescue follows its pass at once, so its copies are still there.
void Batch::add_shadow_copies(Step& step, Parcel& parcel) {
  uint64_t room = device->shadow() != 0 ? Device::kShadowSize / 2 : 0;
  for (Slot& slot : step.slots) {
    const uint64_t size = slot.view.bytes();
    if (!slot.is_written() || !slot.before || size + 32 > room) continue;
    room -= size + 32;
    uint64_t offset = aligned_like(context_.shadow_bytes, slot.view.address);
    if (offset + size > Device::kShadowSize) offset = aligned_like(0, slot.view.address);
    context_.shadow_bytes = offset + size;
    parcel.shadow_copies.push_back({slot.view.address, offset, size});
    slot.shadow = device->shadow() + offset;
  }
}

void Batch::add_rescues(Schedule& schedule, Parcel& parcel) {
  for (Step& step : settled_) {
    RescueJob watching{.first_watched = UINT64_MAX};
    for (const Slot& slot : step.slots) {
      if (!slot.after) continue;
      watching.first_watched = std::min(watching.first_watched, slot.after->serial);
      ++watching.watched_count;
    }
    const auto add = [&](size_t index, bool is_after, uint64_t address) {
      const uint64_t size = step.slots[index].view.bytes();
      if (size > static_cast<uint64_t>(spool::Request::kMostBindingBytes)) return;
      if (step.rescues.empty() || step.rescues.back().parts.size() == kJobsPerLaunch ||
          step.rescues.back().size + size > Device::kMostFlightBytes)
        step.rescues.emplace_back(watching).serial = schedule.serial_count++;
      RescueJob& job = step.rescues.back();
      const uint64_t offset = aligned_like(job.size, address);
      job.parts.push_back({index, is_after, {address, offset, size}});
      job.size = aligned_like(offset + size, 0);
    };
    for (size_t index = 0; watching.watched_count > 0 && index < step.slots.size(); ++index) {
      const Slot& slot = step.slots[index];
      if (slot.before && (!slot.is_written() || slot.shadow != 0))
        add(index, false, slot.is_written() ? slot.shadow : slot.view.address);
      if (slot.after) add(index, true, slot.view.address);
    }
    parcel.rescues.insert(parcel.rescues.end(), step.rescues.begin(), step.rescues.end());
  }
}

// For the probes that are about to get the graph's next serials. Only those that take several blocks gain by it.
Holding Batch::hold_back(bool may_hold) {
  constexpr uint64_t kMostSingleBytes = 16384;
  constexpr uint32_t kMostHeld = 16;
  const auto first = static_cast<uint32_t>(plan->schedule->serial_count);
  Holding holding{.holds_back = may_hold && !is_rescuing() && probe_bytes_ > kMostSingleBytes};
  if (probes_.empty() && may_hold) return holding;
  if (!holding.holds_back || held_.count >= kMostHeld || held_.first + held_.count != first)
    holding.released = std::exchange(held_, {first});
  if (holding.holds_back) held_.count += static_cast<uint32_t>(probes_.size());
  return holding;
}

Parcel Batch::take_settled(bool may_hold) {
  Parcel parcel{.graph_origin = plan ? plan->origin : 0, .holding = plan ? hold_back(may_hold) : Holding()};
  if (probes_.empty() && settled_.empty() && parcel.holding.released.count == 0) return parcel;
  parcel.schedules.push_back(std::make_shared<Schedule>());
  for (const ProbePtr& probe : probes_) {
    const Schedule& filling = plan ? *plan->schedule : *parcel.schedules.back();
    const bool is_full =
        probe->keeps_bytes && aligned_like(filling.byte_count, 15) + probe->bytes > Device::kMostFlightBytes;
    if (!plan) {
      if (is_full) parcel.schedules.push_back(std::make_shared<Schedule>());
      parcel.schedules.back()->add(probe);
      continue;
    }
    if (is_full) {
      probe->keeps_bytes = false;
      probe->why_no_bytes = "since one replay of a CUDA graph keeps at most 256 MiB";
    }
    plan->schedule->add(probe);
    parcel.schedules.back()->probes.push_back(probe);
  }
  Schedule& last = plan ? *plan->schedule : *parcel.schedules.back();
  if (is_rescuing()) add_rescues(last, parcel);
  last.steps.insert(last.steps.end(), std::move_iterator(settled_.begin()), std::move_iterator(settled_.end()));
  settled_.clear();
  probes_.clear();
  probe_bytes_ = 0;
  return parcel;
}

}  // namespace wg::cuda_recorder
