// The few things that a user should know about a capture, each pointing at its evidence.
#pragma once

#include "capture/analysis/timing.h"

namespace wg::capture {

enum class Severity { Note, Warning, Fault };
std::string_view name_of(Severity severity);

struct Finding {
  // "incomplete", "non_finite", "latency", "disturbance", "breakdown", "slow_group", "loss", "notice" or "empty".
  std::string kind;
  Severity severity = Severity::Note;
  std::string title;  // Plain text, as is the detail.
  std::string detail;
  // The evidence, as far as there is any.
  Id pass = 0;
  Id group = 0;
  std::optional<int64_t> slot;
  Moment moment = Moment::After;
};

// What most needs attention comes first.
std::vector<Finding> list_findings(const Reader& reader, const Timing& timing);

// The first snapshot of each value that holds a NaN or an infinity, earliest first.
std::vector<Snapshot> first_non_finite(const Reader& reader, size_t limit);

// The name of the tensor at a launch's slot, or else "slot 2".
std::string slot_name(const Reader& reader, Id launch, int64_t slot);

}  // namespace wg::capture
