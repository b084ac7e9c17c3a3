// The variants that a group's kernel was chosen from.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct TunedVariant {
  std::string name;
  std::string outcome;       // "timed", "wrong", "failed" or "untried"
  double duration_ns = NAN;  // Of one that ran.
  double noise_ns = NAN;
  std::string reason;  // Why it is wrong or failed.
};

struct TunedGroup {
  Id group = 0;
  Id tuned_group = 0;  // Groups with the same code share the timings of the first.
  bool is_cached = false;
  size_t winner = 0;
  std::vector<TunedVariant> variants;  // In order of promise, and never empty.
};

// In order of group.
std::vector<TunedGroup> read_tunings(const Reader& reader);

}  // namespace wg::capture
