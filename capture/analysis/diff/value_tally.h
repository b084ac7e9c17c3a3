// Gathers compared tensors into a ValueDiff: counts them, lists them and ranks them.
#pragma once

#include "capture/analysis/diff/values.h"

namespace wg::capture {

class ValueTally {
 public:
  ValueTally(const Readers& readers, double tolerance) : readers_(readers), diff_{.tolerance = tolerance} {}

  // In order of execution.
  void add(const TensorChange& change);
  // For the counts and lists that add() leaves alone.
  ValueDiff& diff() { return diff_; }
  ValueDiff finish();

 private:
  struct Ranked {
    TensorChange change;
    bool is_jump = false;

    bool outranks(const Ranked& other) const;
  };

  Readers readers_;
  ValueDiff diff_;
  size_t room_ = ValueDiff::kMostListed;
  std::map<std::tuple<Id, Id, Id, int64_t>, Ranked> ranked_;  // By A's launch, scope, stack and slot.
};

}  // namespace wg::capture
