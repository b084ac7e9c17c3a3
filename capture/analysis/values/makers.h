// Finds the pass that made some NaNs or infinities, where that is not the one in whose snapshots they first show.
#pragma once

#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/lineage.h"

namespace wg::capture {

// Of the passes that read what may be padding, before it was masked out.
struct LaterMakers {
  std::vector<Fault> faults;   // Of those that make their own, when they are run on the CPU.
  std::vector<Fault> unknown;  // The outputs of those that could not be run.
  bool explain_all = false;    // No more got past the mask than those made.
};
LaterMakers find_later_makers(const Reader& reader, const Lineage& lineage, bool may_emulate);

// For some that a pass was given, and that no pass was seen to write: the one that wrote them as another type.
std::optional<Fault> find_writer_of_bits(const Reader& reader, const Fault& arrival);

// Those that the first passes of the gaps store where no snapshot can show them, as far as their inputs were kept.
std::vector<Fault> find_encoded_faults(const Reader& reader, const std::vector<CoverageGap>& gaps);

}  // namespace wg::capture
