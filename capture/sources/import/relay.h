// Hands records to a second thread in batches, so that making them and using them overlap.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

namespace wg::capture {

// Records are used in order. They go back and forth, so that their texts keep their memory.
template <typename Record>
class Relay {
 public:
  explicit Relay(std::function<void(Record&)> use) : use_(std::move(use)), thread_([this] { work(); }) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  // Without finish(), some records may stay unused.
  ~Relay() {
    {
      const std::scoped_lock lock(mutex_);
      is_over_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  // A record to fill, which may hold an earlier one's contents. `bytes` is about the size of its texts.
  // This and finish() throw what the use of a record has thrown.
  Record& next(size_t bytes = 0) {
    if (open_.count == kBatchSize || open_bytes_ > kBatchBytes) hand_over(kMostWaiting);
    open_bytes_ += bytes;
    if (open_.count == open_.records.size()) open_.records.emplace_back();
    return open_.records[open_.count++];
  }

  // Returns once all have been used.
  void finish() { hand_over(0); }

 private:
  static constexpr size_t kBatchSize = 512;
  static constexpr size_t kBatchBytes = size_t{1} << 20;
  static constexpr size_t kMostWaiting = 6;

  struct Batch {
    std::vector<Record> records;
    size_t count = 0;
  };

  void hand_over(size_t most_waiting) {
    std::unique_lock lock(mutex_);
    waiting_.push_back(std::exchange(open_, {}));
    open_bytes_ = 0;
    changed_.notify_all();
    changed_.wait(lock, [&] { return waiting_.size() <= most_waiting || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    if (spare_.empty()) return;
    open_.records = std::move(spare_.back());
    spare_.pop_back();
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (!failure_) {
      changed_.wait(lock, [&] { return !waiting_.empty() || is_over_; });
      if (is_over_) return;
      Batch& batch = waiting_.front();
      std::exception_ptr failure;
      lock.unlock();
      try {
        for (size_t i = 0; i < batch.count; ++i) use_(batch.records[i]);
      } catch (...) {
        failure = std::current_exception();
      }
      lock.lock();
      failure_ = failure;
      // Only a batch that was cut short for its size can hold much memory.
      if (batch.count == kBatchSize) spare_.push_back(std::move(batch.records));
      waiting_.pop_front();
      changed_.notify_all();
    }
  }

  std::function<void(Record&)> use_;
  Batch open_;
  size_t open_bytes_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Batch> waiting_;  // The first is in use.
  std::vector<std::vector<Record>> spare_;
  std::exception_ptr failure_;
  bool is_over_ = false;
  std::thread thread_;
};

}  // namespace wg::capture
