// The peaks of two captures' memory, and what holds the difference.
#pragma once

#include "capture/analysis/diff/diff.h"
#include "capture/analysis/memory/holdings.h"

namespace wg::capture {

struct ShareChange {
  std::string name;
  Both<int64_t> bytes{};
};

struct PeakDiff {
  // Of each capture's fullest device, or of its memory plan.
  Both<int64_t> peak_bytes{};
  Both<int64_t> outside_bytes{};  // Beside a pool, at that moment.
  // Those that differ, the largest change first.
  std::vector<ShareChange> kinds;
  std::vector<ShareChange> modules;
};

// Nothing unless both know their memory.
std::optional<PeakDiff> diff_peaks(const Readers& readers, const Progress& progress = no_progress);
std::string summarise(const PeakDiff& diff);

// Fails where B's peak is more than `percent` above A's, alone or with what lies outside its pool, and where only B ran
// out of memory. Never passes a run that ended early.
Gate memory_gate(const Readers& readers, const std::optional<PeakDiff>& diff, double percent);

}  // namespace wg::capture
