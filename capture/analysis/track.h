// Spans of time in one row of a timeline, indexed so that the cost of a viewport follows its pixels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wg::capture {

struct Viewport {
  double start_ns = 0;
  double end_ns = 0;
  int pixels = 1;
};

class Track {
 public:
  // One span, or several that are too narrow to tell apart.
  struct Fold {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    int64_t count = 1;
    size_t item = 0;  // That of the longest.
  };

  // In any order. `item` is the caller's own number for the span.
  void add(int64_t start_ns, int64_t duration_ns, size_t item);
  // Comes between the last add() and the first fold().
  void index();
  // Neighbours narrower than three pixels fold together. A wider span always stands alone.
  std::vector<Fold> fold(const Viewport& viewport) const;

 private:
  struct Span {
    int64_t start_ns;
    int64_t duration_ns;
    int64_t reach_ns;  // The latest end up to here, which rises even where spans overlap.
    size_t item;
  };
  static constexpr size_t kStretch = 64;
  size_t longest(size_t first, size_t end) const;

  std::vector<Span> spans_;
  std::vector<size_t> longest_by_stretch_;
};

}  // namespace wg::capture
