// The few things that a user should know about a capture, each pointing at its evidence.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

struct Finding {
  // A fault's kind, or "more_faults", "checked", "incomplete", "latency", "disturbance", "breakdown", "slow_group",
  // "exit_status", "loss", "notice" or "empty". With no steps, "gpu_time" and "disturbed" take the latency's place.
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

// For a capture with no passes, in sentences.
std::string why_no_passes(const Reader& reader);

// Its name, or else "buffer 3". Empty for the buffer 0.
std::string buffer_name(const Reader& reader, Id buffer);

// The name of the tensor at a launch's slot, or the kernel's name for the slot, or its place, or else "slot 2".
std::string slot_name(const Reader& reader, const Binding& binding);
std::string slot_name(const Reader& reader, Id launch, int64_t slot);

}  // namespace wg::capture
