// The parts of `warpglass report --by` that sum passes by where they came from, or by iteration.
#pragma once

#include "app/cli/output.h"
#include "capture/analysis/time/roll_up.h"

namespace wg::cli {

struct BreakdownOptions {
  size_t most_rows = SIZE_MAX;
  bool folds_numbers = false;
};

using JsonMembers = std::vector<std::pair<std::string, Json>>;

// Each print function returns how many rows it left out.
size_t print_roll_up(const capture::Reader& reader, const capture::Timing& timing, capture::RollUpBy by,
                     const BreakdownOptions& options, const Progress& progress);
JsonMembers roll_up_json(const capture::Reader& reader, const capture::Timing& timing, capture::RollUpBy by,
                         const BreakdownOptions& options, const Progress& progress);

// These throw where no iterations are found.
size_t print_iterations(const capture::Reader& reader, const capture::Timing& timing, size_t most_rows,
                        const Progress& progress);
JsonMembers iterations_json(const capture::Reader& reader, const capture::Timing& timing, const Progress& progress);

std::string format_percent(double share);
// Null where there are no samples.
Json to_json(const capture::Distribution& time);

}  // namespace wg::cli
