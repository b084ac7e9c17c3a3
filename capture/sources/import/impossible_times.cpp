#include "capture/sources/import/impossible_times.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace wg::capture {
namespace {

struct KernelRun {
  int64_t place = 0;
  int64_t end_ns = 0;
  int64_t correlation = 0;
  int64_t excess_ns = 0;  // By which it outlasts a later kernel.
};

// Takes one stream's kernels in order of start.
class StreamCheck {
 public:
  void add(int64_t start_ns, const KernelRun& run) {
    // Dependent launches and coarse clocks let neighbours overlap a little.
    constexpr int64_t kLeastExcessNs = 20'000;
    constexpr size_t kMostRunning = 64;
    ++count_;
    for (KernelRun& earlier : running_) {
      // The branches of one graph run side by side.
      const bool is_same_launch = run.correlation != 0 && run.correlation == earlier.correlation;
      if (is_same_launch || earlier.end_ns - run.end_ns <= kLeastExcessNs) continue;
      earlier.excess_ns = earlier.end_ns - run.end_ns;
      suspects_.push_back(earlier);
    }
    std::erase_if(running_,
                  [&](const KernelRun& earlier) { return earlier.excess_ns > 0 || earlier.end_ns <= start_ns; });
    if (running_.size() < kMostRunning) running_.push_back(run);
  }

  // Where many kernels cover others, the lane holds several streams, and only an absurd time is wrong.
  void finish(std::vector<int64_t>& places) const {
    constexpr int64_t kAbsurdExcessNs = 500'000'000;
    const bool are_rare = std::ssize(suspects_) <= std::max<int64_t>(2, count_ / 100);
    for (const KernelRun& run : suspects_) {
      if (are_rare || run.excess_ns > kAbsurdExcessNs) places.push_back(run.place);
    }
  }

 private:
  int64_t count_ = 0;
  std::vector<KernelRun> running_;
  std::vector<KernelRun> suspects_;
};

}  // namespace

std::vector<int64_t> ImpossibleTimes::finish() {
  constexpr size_t kMostAtOneTime = 4096;
  std::vector<int64_t> places;
  StreamCheck check;
  // Of those that start together, the longest counts as the first.
  std::vector<Run> together;
  const auto check_those = [&] {
    std::ranges::sort(together, std::greater{}, &Run::end_ns);
    for (const Run& run : together) check.add(run.start_ns, {run.place, run.end_ns, run.correlation});
    together.clear();
  };
  RecordSorter::Key stream{-1, -1};
  runs_.for_each([&](const RecordSorter::Key& key, RecordFields fields) {
    Run run;
    fields(run);
    if (key != stream || run.start_ns != together.front().start_ns || together.size() == kMostAtOneTime) check_those();
    if (std::exchange(stream, key) != key) std::exchange(check, {}).finish(places);
    together.push_back(run);
  });
  check_those();
  check.finish(places);
  std::ranges::sort(places);
  return places;
}

}  // namespace wg::capture
