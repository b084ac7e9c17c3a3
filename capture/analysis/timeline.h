// The passes and labels of one run, and what of them to draw in a viewport.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct Viewport {
  double start_ns = 0;
  double end_ns = 0;
  int pixels = 1;
};

// One pass, or several that are too narrow to tell apart.
struct TimelineBlock {
  size_t lane = 0;  // An index into Timeline::queues().
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t count = 1;
  Id pass = 0;  // The longest of them.
  Id launch = 0;
};

// Immutable. Building one reads the file; its queries do not, and are quick enough to paint from.
class Timeline {
 public:
  Timeline() = default;
  Timeline(const Reader& reader, Id run, const Progress& progress = no_progress);

  int64_t start_ns() const { return start_ns_; }
  int64_t end_ns() const { return end_ns_; }
  const std::vector<int64_t>& queues() const { return queues_; }
  int64_t label_depths() const { return label_depths_; }

  // Neighbours narrower than three pixels fold into counted blocks. A wider pass always has a block to itself.
  std::vector<TimelineBlock> blocks(const Viewport& viewport) const;
  // Those in view; of labels narrower than a pixel, one to a pixel and depth.
  std::vector<Label> labels(const Viewport& viewport) const;
  // The launches with a pass in the range, in order of id.
  std::vector<Id> launches_between(double start_ns, double end_ns) const;
  // The launch's first pass in this run.
  std::optional<TimelineBlock> find_launch(Id launch) const;

 private:
  struct Span {
    int64_t start_ns;
    int64_t end_ns;
    int64_t reach_ns;  // The latest end up to here, which rises even where passes overlap.
    Id pass;
    Id launch;
  };
  static std::span<const Span> between(const std::vector<Span>& lane, double start_ns, double end_ns);

  std::vector<int64_t> queues_;
  std::vector<std::vector<Span>> lanes_;
  std::vector<Label> labels_;
  int64_t label_depths_ = 0;
  int64_t start_ns_ = 0;
  int64_t end_ns_ = 0;
};

}  // namespace wg::capture
