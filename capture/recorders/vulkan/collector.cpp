#include "capture/recorders/vulkan/collector.h"

#include <algorithm>
#include <csignal>

namespace wg::layer {
namespace {

constexpr auto kPollInterval = std::chrono::milliseconds(2);
constexpr int kPollsBeforeIdle = 50;
constexpr int kPollsPerProgress = 50;
constexpr int64_t kRoomPatienceNs = 5'000'000'000;
constexpr int64_t kEndPatienceNs = 1'000'000'000;

// Signals are for the program's own threads, and a new thread inherits this one's mask.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

void pause(std::unique_lock<std::mutex>& lock) {
  lock.unlock();
  std::this_thread::sleep_for(kPollInterval);
  lock.lock();
}

}  // namespace

Collector::Collector(const Driver& driver, Launches& launches) : driver_(driver), results_(driver, launches) {}

Collector::~Collector() {
  if (driver_.session == nullptr) return;
  guarded(*driver_.session, [&] { finish(); });
  for (const auto& queue : queues_) {
    queue->executions.clear();
    queue->marks.clear();
    driver_.vk.DestroyCommandPool(driver_.handle, queue->tail_pool, nullptr);
  }
  for (VkFence fence : fences_) driver_.vk.DestroyFence(driver_.handle, fence, nullptr);
}

void Collector::add_queue(std::shared_ptr<Queue> queue) {
  const std::scoped_lock lock(mutex_);
  queues_.push_back(std::move(queue));
}

bool Collector::is_any_label_chosen() {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(queues_, [](const auto& queue) { return queue->labels.is_chosen(); });
}

VkFence Collector::take_fence() {
  const std::scoped_lock lock(mutex_);
  VkFence fence = VK_NULL_HANDLE;
  if (!spare_fences_.empty()) {
    fence = spare_fences_.back();
    spare_fences_.pop_back();
    return fence;
  }
  const VkFenceCreateInfo create{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  if (driver_.vk.CreateFence(driver_.handle, &create, nullptr, &fence) != VK_SUCCESS) return VK_NULL_HANDLE;
  fences_.push_back(fence);
  return fence;
}

VkCommandBuffer Collector::take_spare_tail(Queue& queue) {
  const std::scoped_lock lock(mutex_);
  if (queue.spare_tails.empty()) return VK_NULL_HANDLE;
  VkCommandBuffer tail = queue.spare_tails.back();
  queue.spare_tails.pop_back();
  return tail;
}

int64_t Collector::expect(Queue& queue, std::vector<Execution> executions, const std::vector<Signal>& signals) {
  const std::scoped_lock lock(mutex_);
  for (const Signal& signal : signals) {
    queue.signals.push_back({signal.semaphore, signal.value, serial_ + signal.serial});
  }
  for (Execution& execution : executions) {
    execution.recording->last_queue = &queue;
    execution.recording->last_serial = execution.serial = ++serial_;
    snapshots_in_flight_ += execution.is_disturbed;
    queue.executions.push_back(std::move(execution));
  }
  return serial_;
}

void Collector::mark(Queue& queue, Mark mark) {
  const std::scoped_lock lock(mutex_);
  queue.marks.push_back(std::move(mark));
  if (is_idle_) wake_.notify_one();
  if (thread_.joinable() || is_stopped_) return;
  const SignalsBlocked blocked;
  thread_ = std::thread([this] { guarded(*driver_.session, [this] { run(); }); });
  pthread_setname_np(thread_.native_handle(), "warpglass");
}

void Collector::cancel(Queue& queue, int64_t first_serial, const Mark& mark) {
  const std::scoped_lock lock(mutex_);
  while (!queue.executions.empty() && queue.executions.back().serial >= first_serial) {
    queue.executions.back().recording->last_queue = nullptr;
    snapshots_in_flight_ -= queue.executions.back().is_disturbed;
    queue.executions.pop_back();
  }
  std::erase_if(queue.signals, [&](const Signal& signal) { return signal.serial >= first_serial; });
  recycle(queue, mark);
}

void Collector::recycle(Queue& queue, const Mark& mark) {
  queue.spare_tails.insert(queue.spare_tails.end(), mark.tails.begin(), mark.tails.end());
  if (mark.fence != VK_NULL_HANDLE && driver_.vk.ResetFences(driver_.handle, 1, &mark.fence) == VK_SUCCESS) {
    spare_fences_.push_back(mark.fence);
  }
}

void Collector::collect() {
  const std::scoped_lock lock(mutex_);
  poll();
  driver_.session->spool.flush();
}

void Collector::settle(const Recording& recording) {
  const std::scoped_lock lock(mutex_);
  Queue* queue = recording.last_queue;
  if (queue == nullptr || queue->finished_serial >= recording.last_serial) return;
  queue->finished_serial = recording.last_serial;
  poll();
}

void Collector::reached(VkSemaphore semaphore, uint64_t value) {
  const std::scoped_lock lock(mutex_);
  for (const auto& queue : queues_) {
    for (const Signal& signal : queue->signals) {
      if (signal.semaphore != semaphore) continue;
      if (signal.value > value) break;
      queue->finished_serial = std::max(queue->finished_serial, signal.serial);
    }
  }
  poll();
}

void Collector::forget(VkSemaphore semaphore) {
  const std::scoped_lock lock(mutex_);
  for (const auto& queue : queues_) {
    std::erase_if(queue->signals, [&](const Signal& signal) { return signal.semaphore == semaphore; });
  }
}

void Collector::lose_device() {
  const std::scoped_lock lock(mutex_);
  poll();
  report_progress(true);
}

void Collector::poll() {
  if (is_lost_) return;
  VkResult status = VK_SUCCESS;
  for (const auto& queue : queues_) {
    while (!queue->marks.empty() && status != VK_ERROR_DEVICE_LOST) {
      const Mark& mark = queue->marks.front();
      status = driver_.vk.GetFenceStatus(driver_.handle, mark.fence);
      if (status != VK_SUCCESS) break;
      queue->finished_serial = std::max(queue->finished_serial, mark.serial);
      recycle(*queue, mark);
      queue->marks.pop_front();
    }
    while (!queue->signals.empty() && queue->signals.front().serial <= queue->finished_serial) {
      queue->signals.pop_front();
    }
  }
  report_finished();
  if (status == VK_ERROR_DEVICE_LOST) report_progress(true);
}

void Collector::report_finished() {
  for (bool has_reported = false;; has_reported = true) {
    Queue* first = nullptr;
    for (const auto& queue : queues_) {
      if (queue->executions.empty() || queue->executions.front().serial > queue->finished_serial) continue;
      if (first == nullptr || queue->executions.front().serial < first->executions.front().serial) first = queue.get();
    }
    if (first == nullptr) {
      if (has_reported) driver_.session->spool.flush();
      return;
    }
    Execution execution = std::move(first->executions.front());
    first->executions.pop_front();
    snapshots_in_flight_ -= execution.is_disturbed;
    results_.report_finished(*first, execution);
    // The program may keep a spent command buffer for long, and the next snapshots need the room.
    Recording& recording = *execution.recording;
    if (recording.runs_once && recording.has_snapshots && !recording.is_simultaneous &&
        execution.serial == recording.last_serial) {
      recording.staging->clear();
      recording.holds.clear();
    }
  }
}

// So that the pass in flight is known, whether the device is lost or the program is killed while it hangs.
void Collector::report_progress(bool is_lost) {
  if (is_lost_) return;
  is_lost_ = is_lost;
  const int64_t time_ns = spool::now_ns();
  for (const auto& queue : queues_) {
    for (Execution& execution : queue->executions) {
      // Values and grids can be read only at the end, and are worth waiting for.
      if (!is_lost && !execution.recording->details.empty()) break;
      if (!results_.report_progress(*queue, execution)) break;
    }
  }
  unfinished_.report(queues_, time_ns, is_lost);
  if (is_lost) driver_.session->spool.add(spool::Notice{"The Vulkan device was lost."});
  driver_.session->spool.flush();
}

bool Collector::wait_for_room() {
  std::unique_lock lock(mutex_);
  const int64_t before = snapshots_in_flight_;
  int64_t oldest = INT64_MAX;
  for (const auto& queue : queues_) {
    if (!queue->executions.empty()) oldest = std::min(oldest, queue->executions.front().serial);
  }
  // Work that outlasted one wait may itself be waiting for the program, and is not waited for again.
  if (before == 0 || is_lost_ || oldest == stalled_serial_) return false;
  for (const int64_t start_ns = spool::now_ns(); spool::now_ns() - start_ns < kRoomPatienceNs;) {
    poll();
    if (snapshots_in_flight_ < before) return true;
    pause(lock);
  }
  stalled_serial_ = oldest;
  return false;
}

bool Collector::is_quiet() const {
  return std::ranges::all_of(queues_, [](const auto& queue) { return queue->marks.empty(); });
}

void Collector::run() {
  std::unique_lock lock(mutex_);
  for (int64_t polls = 1, quiet_polls = 0; !is_stopped_ && !is_lost_; ++polls) {
    quiet_polls = is_quiet() ? quiet_polls + 1 : 0;
    // Waking it would cost every submit of a busy program a system call.
    is_idle_ = quiet_polls > kPollsBeforeIdle;
    if (is_idle_) {
      report_progress(false);
      wake_.wait(lock);
    } else {
      wake_.wait_for(lock, kPollInterval);
    }
    is_idle_ = false;
    poll();
    if (polls % kPollsPerProgress == 0) report_progress(false);
  }
}

void Collector::finish() {
  std::unique_lock lock(mutex_);
  is_stopped_ = true;
  std::thread thread = std::move(thread_);
  lock.unlock();
  wake_.notify_one();
  if (thread.joinable()) thread.join();
  // Even where the program has seen its work end, the fence that follows it can still be on its way.
  wait(kEndPatienceNs);
}

void Collector::wait(int64_t patience_ns) {
  std::unique_lock lock(mutex_);
  for (const int64_t start_ns = spool::now_ns();;) {
    poll();
    if (is_quiet() || is_lost_ || spool::now_ns() - start_ns > patience_ns) break;
    pause(lock);
  }
  report_progress(false);
  driver_.session->spool.flush();
}

}  // namespace wg::layer
