// Time summed by kernel, by kind of group, by module, by operator or by line.
#pragma once

#include "capture/analysis/time/iterations.h"
#include "capture/analysis/time/timing.h"

namespace wg::capture {

// The nested ways tell an operator or a line apart by those around it.
enum class RollUpBy { Kernel, Kind, Module, Operator, Line, NestedOperator, NestedLine };

// Of the row for the passes that have no such thing.
inline constexpr std::string_view kNoName = "(none)";

struct Level {
  std::string path;
  std::string name;  // The part of the path below its parent's.
};

struct RollUp {
  std::string name;
  std::vector<size_t> steps;  // Indices into Timing::steps. A launch that several modules make is in each one's row.
  Totals totals;              // Over its passes in the typical run.
  double total_ns = 0;        // Like Timing::total_ns, a sum of medians over the runs.
  double share = 0;
  std::vector<int64_t> iterations_ns;  // In each of the last steady iterations, where any were given.
  std::vector<Level> levels;           // By module and in the nested ways: the outermost first, and itself last.
};

// How much it weighs in the steady iterations, where a row has their times, or else in all.
double steady_weight(const std::vector<int64_t>& iterations_ns, double total_ns);

struct PassChoice {
  std::function<bool(const Pass&)> is_wanted;  // Left out, all are.
  const Iterations* iterations = nullptr;
};

// Slowest first. A pass counts towards its innermost module, operator or line alone, so the rows add up to the whole.
// A backward operator lies in the module of its forward one. By kernel or kind, `is_wanted` is not heeded.
std::vector<RollUp> roll_up(const Reader& reader, const Timing& timing, RollUpBy by, const PassChoice& choice = {},
                            const Progress& progress = no_progress);

}  // namespace wg::capture
