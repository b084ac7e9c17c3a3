// Time summed by kernel, by kind of group, by module, by operator or by line.
#pragma once

#include "capture/analysis/time/iterations.h"

namespace wg::capture {

enum class RollUpBy { Kernel, Kind, Module, Operator, Line };

// Of the row for the passes that have no such thing.
inline constexpr std::string_view kNoName = "(none)";

struct RollUp {
  std::string name;
  std::vector<size_t> steps;  // Indices into Timing::steps. A launch that several modules make is in each one's row.
  Totals totals;              // Over its passes in the typical run.
  double total_ns = 0;        // Like Timing::total_ns, a sum of medians over the runs.
  double share = 0;
  std::vector<int64_t> iterations_ns;  // In each of the last steady iterations, where any were given.
  std::string root;                    // Of a module: the path of the outermost one around it.
};

struct PassChoice {
  std::function<bool(const Pass&)> is_wanted;  // Left out, all are.
  std::span<const Iteration> iterations;
};

// Slowest first. A pass counts towards its innermost module, operator or line alone, so the rows add up to the whole.
// A backward operator lies in the module of its forward one. Only those three ways read the passes, and heed `choice`.
std::vector<RollUp> roll_up(const Reader& reader, const Timing& timing, RollUpBy by, const PassChoice& choice = {},
                            const Progress& progress = no_progress);

}  // namespace wg::capture
