// Where the labels of a timeline are, by name, and which pass stands for one.
#pragma once

#include <map>

#include "capture/analysis/time/timeline.h"

namespace wg::capture {

struct LabelPlace {
  size_t lane = 0;
  int depth = 0;
  int64_t start_ns = 0;
  int64_t end_ns = 0;

  bool operator==(const LabelPlace&) const = default;
};

// For each name, its first label that starts at `from_ns` or later, or else its last. It reads all labels.
std::map<std::string, LabelPlace> label_places(const Reader& reader, const Timeline& timeline, Id run, int64_t from_ns,
                                               const Progress& progress = no_progress);

// The longest pass of a lane that starts in the time. On the host's lanes, the longest that was launched in it.
std::optional<TimelinePass> longest_pass_in(const Timeline& timeline, size_t lane, int64_t start_ns, int64_t end_ns);

}  // namespace wg::capture
