#include "capture/sources/program/iteration_marks.h"

#include "capture/store/stated_iterations.h"

namespace wg::capture {

void IterationMarks::take(const spool::IterationStart& start) {
  starts_[start.first_number] = start.iteration;
  write();
}

void IterationMarks::begin_part() {
  passes_.clear();
  has_marks_ = false;
}

void IterationMarks::take_pass(Id process, int64_t number, Id pass) {
  constexpr size_t kMostPasses = 65536;
  if (number <= 0) return;
  process_ = process;
  last_number_ = number;
  if (!has_marks_ && passes_.size() < kMostPasses) passes_.emplace_hint(passes_.end(), number, pass);
  write();
}

void IterationMarks::write() {
  while (!starts_.empty() && starts_.begin()->first <= last_number_) {
    const auto start = starts_.extract(starts_.begin());
    const auto pass = passes_.lower_bound(start.key());
    if (pass == passes_.end()) continue;
    state_iteration(recording_.writer.next_record(), process_, pass->second, start.mapped());
    recording_.parts.take_numbered_pass(pass->second, start.mapped());
    if (pass == passes_.begin()) continue;
    passes_.clear();
    has_marks_ = true;
  }
}

}  // namespace wg::capture
