#include "capture/recorders/vulkan/turns.h"

#include <algorithm>
#include <set>
#include <thread>

#include "capture/recorders/vulkan/queue.h"

namespace wg::layer {
namespace {

constexpr int64_t kSubmitPatienceNs = 200'000'000;

uint64_t value_in(const TimelineValues& values, VkSemaphore semaphore) {
  const auto found = values.find(semaphore);
  return found == values.end() ? 0 : found->second;
}

// Another thread may be about to submit it, and a semaphore's signal has to be submitted before its wait.
bool await_submit(const Turn& turn) {
  for (const int64_t start_ns = spool::now_ns(); !turn.is_submitted; std::this_thread::yield()) {
    if (spool::now_ns() - start_ns > kSubmitPatienceNs) return false;
  }
  return true;
}

}  // namespace

Turn::~Turn() {
  if (semaphore != VK_NULL_HANDLE) driver.vk.DestroySemaphore(driver.handle, semaphore, nullptr);
}

void Turns::add_queue(const Queue& queue) {
  const std::scoped_lock lock(mutex_);
  waits_[&queue];
}

void Turns::add_timeline(VkSemaphore semaphore) {
  const std::scoped_lock lock(mutex_);
  timelines_[semaphore];
}

void Turns::forget(VkSemaphore semaphore) {
  const std::scoped_lock lock(mutex_);
  timelines_.erase(semaphore);
  for (auto& [queue, waits] : waits_) waits.erase(semaphore);
}

void Turns::add_wait(const Queue& queue, VkSemaphore semaphore, uint64_t value) {
  const std::scoped_lock lock(mutex_);
  if (!timelines_.contains(semaphore)) return;
  uint64_t& highest = waits_[&queue][semaphore];
  highest = std::max(highest, value);
}

void Turns::add_signals(const Queue& queue, const TimelineValues& signals) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [semaphore, value] : signals) {
    const auto found = timelines_.find(semaphore);
    if (found != timelines_.end() && value > found->second.promised) found->second = {value, &queue};
  }
}

std::shared_ptr<Turn> Turns::make_turn(const Queue& queue) {
  auto turn = std::make_shared<Turn>(driver_, queue);
  std::unique_lock lock(mutex_);
  turn->waits = waits_[&queue];
  // A binary semaphore may not depend on a timeline value whose signal has yet to be submitted.
  turn->is_timeline = !timelines_.empty();
  const auto is_sibling = [&](const auto& entry) {
    return entry.first != &queue && entry.first->family == queue.family;
  };
  if (std::ranges::none_of(waits_, is_sibling)) return turn;
  lock.unlock();
  const VkSemaphoreTypeCreateInfo type{VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, nullptr,
                                       VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo create{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, turn->is_timeline ? &type : nullptr};
  VkSemaphore made = VK_NULL_HANDLE;
  if (driver_.vk.CreateSemaphore(driver_.handle, &create, nullptr, &made) == VK_SUCCESS) turn->semaphore = made;
  return turn;
}

// Not if the turn depends on a signal that is yet to come, since that signal could be waiting for this queue.
bool Turns::can_wait_for(const Turn& turn, const Queue& queue) {
  std::set<const Queue*> seen{&queue};
  for (std::vector<const TimelineValues*> todo{&turn.waits}; !todo.empty();) {
    const TimelineValues& waits = *todo.back();
    todo.pop_back();
    for (const auto& [semaphore, value] : waits) {
      const auto timeline = timelines_.find(semaphore);
      if (timeline == timelines_.end() || value_in(waits_[&queue], semaphore) >= value) continue;
      // The lock keeps the semaphore from being destroyed, and this call does not block.
      uint64_t reached = 0;
      driver_.vk.GetSemaphoreCounterValue(driver_.handle, semaphore, &reached);
      if (reached >= value) continue;
      if (timeline->second.promised < value) return false;
      if (seen.insert(timeline->second.signaller).second) todo.push_back(&waits_[timeline->second.signaller]);
    }
  }
  return true;
}

Turns::Taken Turns::take(LastTurn& last, const Queue& queue, const TimelineValues& signals) {
  Taken taken{.own = make_turn(queue)};
  std::unique_lock lock(mutex_);
  taken.has_overlap = last.has_overlap.lock();
  if (!taken.has_overlap) last.has_overlap = taken.has_overlap = std::make_shared<std::atomic<bool>>(false);
  const std::shared_ptr<Turn> other = last.turn.lock();
  const bool is_elsewhere = other && other->queue != &queue;
  const auto is_awaited = [&](const auto& signal) {
    return timelines_.contains(signal.first) && value_in(other->waits, signal.first) >= signal.second;
  };
  // Where the program has the earlier submit wait for this one, that stays the last to run.
  const bool runs_first = is_elsewhere && std::ranges::any_of(signals, is_awaited);
  if (!runs_first) last.turn = taken.own;
  const bool must_wait = is_elsewhere && !runs_first;
  const bool can_wait = must_wait && other->semaphore != VK_NULL_HANDLE && can_wait_for(*other, queue);
  lock.unlock();
  if (can_wait && await_submit(*other)) taken.awaited = other;
  if (must_wait && !taken.awaited) *taken.has_overlap = true;
  return taken;
}

}  // namespace wg::layer
