// Reads what summary.comp wrote of a binding's blocks, and adds it up.
#pragma once

#include <span>

#include "capture/recorders/vulkan/statistics/plan.h"

namespace wg::layer {

// From `begin` to before `end`, in bytes from the binding's start.
struct Stretch {
  int64_t begin = 0;
  int64_t end = 0;
};

// The elements of one kind in a part of a block. They lie anywhere in the stretch, and the last at its end.
struct Scattered {
  Stretch stretch;
  int64_t bytes = 0;
  bool is_located = false;  // The first is at its beginning.
};

// It refers to the plan and the results.
class Blocks {
 public:
  using Run = BlockSpecials::Run;

  Blocks(const SummaryPlan& plan, std::span<const std::byte> results);

  const SummaryPlan& plan() const { return plan_; }
  size_t count() const { return totals_.size(); }
  Stretch stretch(size_t block) const;
  const BlockTotals& totals(size_t block) const { return totals_[block]; }
  BlockSpecials::Kind kind(size_t block, size_t kind) const;
  // The block's first runs, and the place up to which it has no others.
  std::span<const Run> listed(size_t block) const;
  int64_t listed_end(size_t block) const;
  // `begin` is no further than listed_end().
  Scattered from(size_t block, size_t kind, int64_t begin) const;

  // Adds a run, or makes the last one longer.
  void append(std::vector<spool::SpecialRun>& runs, size_t kind, const Scattered& elements) const;
  spool::Summary summary() const;

 private:
  const Element& element_at(int64_t offset) const;
  void add_runs(size_t kind, spool::Summary& summary) const;

  const SummaryPlan& plan_;
  std::span<const BlockTotals> totals_;
  std::span<const BlockSpecials> specials_;
};

inline Scattered solid(const Stretch& stretch) { return {stretch, stretch.end - stretch.begin, true}; }

}  // namespace wg::layer
