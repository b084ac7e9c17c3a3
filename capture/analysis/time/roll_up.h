// Time summed by kernel, by kind of group, by module or by operator.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

enum class RollUpBy { Kernel, Kind, Module, Operator };

struct RollUp {
  std::string name;           // "(none)" for the passes that have no such thing.
  std::vector<size_t> steps;  // Indices into Timing::steps. A launch that several modules make is in each one's row.
  Totals totals;              // Over its passes in the typical run.
  double total_ns = 0;        // Like Timing::total_ns, a sum of medians over the runs.
  double share = 0;
};

// Slowest first. A pass counts towards its innermost module or operator alone, so the rows add up to the whole.
// A backward operator lies in the module of its forward one. Only those two ways read the passes.
std::vector<RollUp> roll_up(const Reader& reader, const Timing& timing, RollUpBy by,
                            const Progress& progress = no_progress);

// By module or operator, over the passes that `is_wanted` chooses.
std::vector<RollUp> roll_up_scopes(const Reader& reader, const Timing& timing, ScopeKind kind,
                                   const std::function<bool(const Pass&)>& is_wanted, const Progress& progress);

}  // namespace wg::capture
