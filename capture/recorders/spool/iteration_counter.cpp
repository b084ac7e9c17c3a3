#include "capture/recorders/spool/iteration_counter.h"

#include <algorithm>

#include "capture/store/iteration_names.h"

namespace wg::spool {

int64_t IterationCounter::highest_possible() const {
  if (!is_learning()) return current_;
  return current_ + 1 + std::max<int64_t>(history_.most_repeats(), step_count_ > 0 ? 1 : 0);
}

void IterationCounter::add_launch(const LaunchKey& launch, const Mark& mark) {
  if (basis_ == Basis::Optimiser || basis_ == Basis::Ranges) return;
  if (step_depth_ > 0) {
    const Caller caller = launch.caller();
    step_ran_model_ |= caller.module != 0 || caller.kind == Caller::Kind::Backward;
  } else if (step_count_ > 0) {
    return go_by_optimiser();
  }
  if (is_learning()) return learn(launch, mark);
  if (!loop_) return;
  if (loop_->begins_iteration(loop_->is_anchor(launch))) ++current_;
  if (loop_->is_over()) basis_ = Basis::Unknown;
}

void IterationCounter::learn(const LaunchKey& launch, const Mark& mark) {
  history_.add(launch.kernel, launch.caller(), mark);
  if (history_.is_full()) return settle();
  if (std::optional<LaunchHistory::Found> found = history_.find_lasting_loop()) go_by(std::move(*found));
}

void IterationCounter::open_range(std::string_view name, const Mark& mark) {
  if (is_optimiser_step(name)) ++step_depth_;
  if (basis_ == Basis::Optimiser) return;
  const std::string_view stem = capture::iteration_stem(name);
  if (stem.empty()) return;
  if (basis_ == Basis::Ranges) {
    current_ += stem == range_stem_ ? 1 : 0;
  } else if (stem == range_stem_) {
    current_ = 0;
    go_by(Basis::Ranges, {first_range_, mark});
  } else if (range_stem_.empty()) {
    range_stem_ = stem;
    first_range_ = mark;
  }
}

void IterationCounter::close_range(std::string_view name, const Mark& mark) {
  if (!is_optimiser_step(name) || step_depth_ == 0 || --step_depth_ > 0) return;
  ++step_count_;
  step_end_ = mark;
  if (basis_ == Basis::Optimiser) {
    current_ += step_count_ % steps_an_iteration_ == 0 ? 1 : 0;
  } else if (basis_ != Basis::Ranges && (step_ran_model_ || !needs_launches())) {
    // A step that is given a closure is the whole iteration, so no launch comes between two.
    go_by_optimiser();
  }
}

void IterationCounter::end_step(const Mark& mark) {
  if (basis_ == Basis::Ranges) return;
  if (basis_ == Basis::Optimiser) {
    ++current_;
    return;
  }
  step_count_ = 1;
  step_end_ = mark;
  go_by_optimiser();
}

void IterationCounter::settle() {
  if (!is_learning()) return;
  if (step_count_ > 0) return go_by_optimiser();
  if (std::optional<LaunchHistory::Found> found = history_.find_any_loop()) return go_by(std::move(*found));
  // Without a loop, all is one iteration.
  go_by(Basis::None, current_ == 0 ? std::vector{Mark()} : std::vector<Mark>());
}

void IterationCounter::go_by_optimiser() {
  steps_an_iteration_ = step_count_;
  current_ = 0;
  go_by(Basis::Optimiser, {Mark(), step_end_});
}

void IterationCounter::go_by(LaunchHistory::Found found) {
  go_by(Basis::LaunchOrder, std::move(found.starts));
  loop_ = found.loop;
  has_modules_ = found.has_modules;
}

void IterationCounter::go_by(Basis basis, std::vector<Mark> starts) {
  basis_ = basis;
  ++learning_count_;
  current_ += std::ssize(starts);
  early_starts_ = std::move(starts);
  history_ = {};
  loop_.reset();
}

}  // namespace wg::spool
