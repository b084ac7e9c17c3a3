// Counts a program's iterations while it runs: by its optimiser's steps, its numbered ranges or its order of launches.
#pragma once

#include <string_view>

#include "capture/recorders/spool/launch_order.h"

namespace wg::spool {

inline bool is_optimiser_step(std::string_view range) { return range.starts_with("Optimizer.step#"); }

// It first has to learn which of those to go by. Then it knows where the iterations so far began.
class IterationCounter {
 public:
  // Each of these comes before the passes that follow the mark.
  void add_launch(const LaunchKey& launch, const Mark& mark);
  void open_range(std::string_view name, const Mark& mark);
  void close_range(std::string_view name, const Mark& mark);
  // The end of an optimiser's step that has no range, since it ran inside a graph.
  void end_step(const Mark& mark);
  // Ends the learning with what is known.
  void settle();

  bool is_learning() const { return basis_ == Basis::Unknown; }
  bool needs_launches() const { return is_learning() || basis_ == Basis::LaunchOrder; }
  bool may_count_layers() const { return basis_ == Basis::LaunchOrder && !has_modules_; }
  // From 1, and 0 before the first. While it learns, the least that the number can be.
  int64_t current() const { return current_; }
  int64_t highest_possible() const;
  // Of the iterations that were found as the learning last ended, up to the current one at that time.
  const std::vector<Mark>& early_starts() const { return early_starts_; }
  // How often that has been.
  int64_t learning_count() const { return learning_count_; }

 private:
  enum class Basis { Unknown, None, LaunchOrder, Ranges, Optimiser };

  void learn(const LaunchKey& launch, const Mark& mark);
  void go_by(Basis basis, std::vector<Mark> starts);
  void go_by(LaunchHistory::Found found);
  void go_by_optimiser();

  Basis basis_ = Basis::Unknown;
  int64_t current_ = 0;
  int64_t learning_count_ = 0;
  std::vector<Mark> early_starts_;
  LaunchHistory history_;
  std::optional<Loop> loop_;
  bool has_modules_ = false;

  std::string range_stem_;  // the name, less its number
  Mark first_range_;

  int step_depth_ = 0;
  bool step_ran_model_ = false;
  int64_t step_count_ = 0;
  int64_t steps_an_iteration_ = 0;  // several optimisers may step one after another
  Mark step_end_;
};

}  // namespace wg::spool
