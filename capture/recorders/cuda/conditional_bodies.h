// Finds the replay in which a kernel of a conditional node's body ran. CUPTI gives such a kernel's record late, and
// without the replay's correlation.
#pragma once

#include <cstdint>
#include <map>

namespace wg::cuda_recorder {

// For one thread at a time.
class ConditionalBodies {
 public:
  // A kernel outside the bodies has started, in a replay of a graph that has some.
  void note_start(uint64_t start_ns, uint32_t correlation) {
    constexpr size_t kMostStarts = size_t{1} << 16;
    if (starts_.size() >= kMostStarts) starts_.erase(starts_.begin());
    starts_[start_ns] = correlation;
  }

  // A graph whose body may run before any other kernel of its replay would have that taken for an earlier replay's.
  void stop_guessing() { is_reliable_ = false; }

  // That of the kernel that started last before it. 0 where it is unknown.
  uint32_t correlation_at(uint64_t start_ns) const {
    const auto next = starts_.upper_bound(start_ns);
    return is_reliable_ && next != starts_.begin() ? std::prev(next)->second : 0;
  }

 private:
  std::map<uint64_t, uint32_t> starts_;
  bool is_reliable_ = true;
};

}  // namespace wg::cuda_recorder
