// Modules, operators or lines inside one another, each with its own time and that of all it holds.
#pragma once

#include "capture/analysis/time/roll_up.h"

namespace wg::capture {

struct ModuleTime {
  std::string path;
  std::string name;  // The part of the path below its parent's.
  int64_t depth = 0;
  double self_ns = 0;
  double total_ns = 0;
  Totals totals;  // This and the next are with all that it holds.
  std::vector<int64_t> iterations_ns;
};

// "layers.*.mlp" for "layers.3.mlp".
std::string with_numbers_folded(const std::string& path);

// From a roll-up by module, or a nested one. Each comes before those that it holds, and the slowest of those first.
// With `folds_numbers`, "layers.0" and "layers.1" are one row, "layers.*".
std::vector<ModuleTime> module_tree(const std::vector<RollUp>& modules, bool folds_numbers);

}  // namespace wg::capture
