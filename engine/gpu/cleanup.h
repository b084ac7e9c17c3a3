// Owns a driver's handles by keeping the calls that release them.
#pragma once

#include <functional>
#include <mutex>
#include <vector>

namespace wg {

// Undoes things in the opposite order to that in which they were made. Any thread may add to it.
class Cleanup {
 public:
  Cleanup() = default;
  Cleanup(const Cleanup&) = delete;
  Cleanup& operator=(const Cleanup&) = delete;
  ~Cleanup() {
    for (; !undos_.empty(); undos_.pop_back()) undos_.back()();
  }

  void add(std::function<void()> undo) {
    const std::lock_guard lock(mutex_);
    undos_.push_back(std::move(undo));
  }

 private:
  std::mutex mutex_;
  std::vector<std::function<void()>> undos_;
};

}  // namespace wg
