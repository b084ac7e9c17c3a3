#include "capture/sources/import/impossible_times.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace wg::capture {
namespace {

struct KernelRun {
  int64_t row = 0;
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
  void finish(std::vector<int64_t>& rows) const {
    constexpr int64_t kAbsurdExcessNs = 500'000'000;
    const bool are_rare = std::ssize(suspects_) <= std::max<int64_t>(2, count_ / 100);
    for (const KernelRun& run : suspects_) {
      if (are_rare || run.excess_ns > kAbsurdExcessNs) rows.push_back(run.row);
    }
  }

 private:
  int64_t count_ = 0;
  std::vector<KernelRun> running_;
  std::vector<KernelRun> suspects_;
};

}  // namespace

int64_t void_impossible_durations(Database& database) {
  std::vector<int64_t> rows;
  StreamCheck check;
  std::pair<int64_t, int64_t> stream{-1, -1};
  for (Statement row =
           database.query("SELECT lane, stream, start, rowid, start + duration, correlation FROM kernel_run "
                          "WHERE NOT disturbed ORDER BY lane, stream, start, duration DESC");
       row.step();) {
    const std::pair current{row.integer(0), row.integer(1)};
    if (std::exchange(stream, current) != current) std::exchange(check, {}).finish(rows);
    check.add(row.integer(2), {row.integer(3), row.integer(4), row.integer(5)});
  }
  check.finish(rows);
  for (const int64_t row : rows)
    database.write("UPDATE kernel_run SET duration = 0, disturbed = 1 WHERE rowid = ?", row);
  return std::ssize(rows);
}

}  // namespace wg::capture
