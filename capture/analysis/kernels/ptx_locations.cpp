#include "capture/analysis/kernels/ptx_locations.h"

#include <algorithm>

#include "engine/base/scan.h"
#include "engine/cubin/cubin.h"
#include "engine/cubin/lines.h"

namespace wg::capture {
namespace {

// By line from 1: the number of its run of lines with no blank one. All the lines of a run have one location.
std::vector<int> runs_of(std::string_view ptx) {
  std::vector<int> runs{0};
  while (!ptx.empty()) runs.push_back(runs.back() + (scan::trimmed(scan::next_line(ptx)).empty() ? 1 : 0));
  return runs;
}

// By run: the location that most of its machine code has.
std::map<int, uint32_t> locations_of_runs(const CubinLines& lines, const std::vector<int>& runs) {
  struct Votes {
    uint32_t location = 0;
    int count = 0;
  };
  std::map<int, std::map<std::pair<uint32_t, int>, Votes>> votes;
  for (const CubinLines::Row& row : lines.rows) {
    const CubinLines::Location& location = lines.locations[row.location];
    if (location.line <= 0 || row.ptx_line <= 0 || row.ptx_line >= std::ssize(runs)) continue;
    Votes& tally = votes[runs[row.ptx_line]][{location.file, location.line}];
    tally = {row.location, tally.count + 1};
  }
  std::map<int, uint32_t> chosen;
  for (const auto& [run, tallies] : votes)
    chosen[run] =
        std::ranges::max_element(tallies, {}, [](const auto& entry) { return entry.second.count; })->second.location;
  return chosen;
}

}  // namespace

void restore_locations(PtxModule& module, std::string_view ptx, std::string_view cubin, std::string_view symbol) {
  if (module.locations.size() > 1 || cubin_ptx(cubin) != ptx) return;
  const CubinLines lines = cubin_lines(cubin, symbol);
  const std::vector<int> runs = runs_of(ptx);
  const std::map<int, uint32_t> chosen = locations_of_runs(lines, runs);

  for (size_t file = 1; file < lines.files.size(); ++file) module.files[static_cast<int>(file)] = lines.files[file];
  module.locations.clear();
  for (const CubinLines::Location& location : lines.locations)
    module.locations.push_back(
        {static_cast<int>(location.file), location.line, location.inlined_at, location.function});
  for (PtxFunction& function : module.functions) {
    if (function.instructions.empty()) continue;
    const int last_run = runs[function.instructions.back().line];
    for (PtxInstruction& instruction : function.instructions) {
      // One that left no machine code was folded into an instruction after it.
      const auto found = chosen.lower_bound(runs[instruction.line]);
      if (found != chosen.end() && found->first <= last_run) instruction.location = found->second;
    }
  }
}

}  // namespace wg::capture
