#include "capture/recorders/vulkan/statistics/carrier.h"

#include <algorithm>
#include <cstring>

namespace wg::layer {

std::span<const std::byte> Cargo::results(const Staging& staging, const Place& place) const {
  const auto found = received_.find(place);
  return found != received_.end() ? found->second->results : staging.bytes(place);
}

void Cargo::keep_outputs(const Staging& staging) const {
  for (const auto& [place, summary] : outputs_) {
    std::span<const std::byte> results = staging.bytes(place);
    const std::span totals(reinterpret_cast<const BlockTotals*>(results.data()), summary->plan.block_count());
    if (std::ranges::none_of(totals, &BlockTotals::runs)) results = std::as_bytes(totals);
    summary->results.assign(results.data(), results.data() + results.size());
    summary->is_read = true;
  }
}

std::shared_ptr<CarriedSummary> Carrier::find(const Queue& queue, const Reading& reading) {
  // A kernel may write out of its bounds, so even weights are read again now and then.
  constexpr int kMostUses = 64;
  const auto found = known_.find({reading.memory.get(), reading.offset});
  if (found == known_.end() || reading.memory->is_volatile) return nullptr;
  CarriedSummary& summary = *found->second.summary;
  // One queue's runs are read in order.
  const bool serves = (summary.is_read || summary.queue == &queue) && summary.plan.reads_as(*reading.plan) &&
                      summary.use_count++ < kMostUses;
  return serves ? found->second.summary : nullptr;
}

bool Carrier::is_another_busy(const Queue& queue) const {
  return std::ranges::any_of(backlogs_, [&](const auto& entry) {
    return entry.first != &queue && (entry.second.has_unfollowed || !entry.second.last.expired());
  });
}

std::shared_ptr<const Cargo> Carrier::take(const Queue& queue, const Footprint& footprint, const Staging& staging) {
  constexpr size_t kMostKnown = 1024;
  auto cargo = std::make_shared<Cargo>();
  const std::scoped_lock lock(mutex_);
  Backlog& backlog = backlogs_[&queue];
  if (std::exchange(backlog.is_next_held, false)) backlog.last_held = cargo;
  backlog.last = cargo;
  backlog.has_unfollowed = false;

  for (const auto& [reading, grid] : footprint.inputs) {
    std::shared_ptr<CarriedSummary> summary = backlog.last_held.expired() ? find(queue, reading) : nullptr;
    const VkDispatchIndirectCommand workgroups{summary ? 0 : reading.plan->block_count(), 1, 1};
    std::memcpy(staging.writable(grid), &workgroups, sizeof workgroups);
    if (summary) cargo->received_[reading.place] = std::move(summary);
  }
  std::erase_if(known_, [&](const auto& entry) {
    const auto& [memory, offset] = entry.first;
    return memory->lifetime.is_ended() || footprint.may_write(memory, offset, offset + entry.second.summary->plan.size);
  });
  // Another queue's earlier work could write after this one has read.
  if (is_another_busy(queue)) return cargo;
  for (const Reading& reading : footprint.outputs) {
    if (known_.size() >= kMostKnown || cargo->received_.contains(reading.place)) continue;
    const auto summary = std::make_shared<CarriedSummary>();
    summary->plan = *reading.plan;
    summary->queue = &queue;
    cargo->outputs_[reading.place] = summary;
    known_[{reading.memory.get(), reading.offset}] = {reading.memory, summary};
  }
  return cargo;
}

void Carrier::take_unfollowed(const Queue& queue) {
  const std::scoped_lock lock(mutex_);
  backlogs_[&queue].has_unfollowed = true;
  known_.clear();
}

void Carrier::hold(const Queue& queue) {
  const std::scoped_lock lock(mutex_);
  backlogs_[&queue].is_next_held = true;
}

void Carrier::forget_all() {
  const std::scoped_lock lock(mutex_);
  known_.clear();
}

}  // namespace wg::layer
