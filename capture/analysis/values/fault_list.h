// The one way to a capture's faults: those that a source found on the device, and those that its facts show.
#pragma once

#include "capture/analysis/values/coverage.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct FaultList {
  std::vector<Fault> faults;  // With the warnings and the notes, earliest first.
  int64_t unlisted = 0;       // Faults past the first thousand.
  bool are_notes_cut = false;
  Coverage coverage;

  int64_t count(Severity severity) const;
};

FaultList list_faults(const Reader& reader, const Progress& progress = no_progress);

// Brings the `faults` view of a finished capture of the newest format up to date with today's rules.
void cache_faults(const std::string& path, const Progress& progress = no_progress);

}  // namespace wg::capture
