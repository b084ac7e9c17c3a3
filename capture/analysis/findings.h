// The few things that a user should know about a capture, each pointing at its evidence.
#pragma once

#include "capture/analysis/timing.h"

namespace wg::capture {

struct Finding {
  // A fault's kind, or "more_faults", "checked", "incomplete", "latency", "disturbance", "breakdown", "slow_group",
  // "loss", "notice" or "empty".
  std::string kind;
  Severity severity = Severity::Note;
  std::string title;  // Plain text, as is the detail.
  std::string detail;
  // The evidence, as far as there is any.
  Id pass = 0;
  Id group = 0;
  std::optional<int64_t> slot;
  Moment moment = Moment::After;
  std::optional<int64_t> element;
};

// What most needs attention comes first.
std::vector<Finding> list_findings(const Reader& reader, const Timing& timing);

// The name of the tensor at a launch's slot, or else "slot 2".
std::string slot_name(const Reader& reader, Id launch, int64_t slot);

}  // namespace wg::capture
