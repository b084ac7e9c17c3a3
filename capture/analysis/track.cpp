#include "capture/analysis/track.h"

#include <algorithm>

namespace wg::capture {
namespace {

double real(int64_t time_ns) { return static_cast<double>(time_ns); }

}  // namespace

void Track::add(int64_t start_ns, int64_t duration_ns, size_t item) {
  spans_.push_back({start_ns, std::max<int64_t>(duration_ns, 0), 0, item});
}

void Track::index() {
  if (!std::ranges::is_sorted(spans_, {}, &Span::start_ns)) std::ranges::stable_sort(spans_, {}, &Span::start_ns);
  int64_t reach_ns = INT64_MIN;
  for (size_t i = 0; i < spans_.size(); ++i) {
    spans_[i].reach_ns = reach_ns = std::max(reach_ns, spans_[i].start_ns + spans_[i].duration_ns);
    if (i % kStretch == 0) longest_by_stretch_.push_back(i);
    if (spans_[i].duration_ns > spans_[longest_by_stretch_.back()].duration_ns) longest_by_stretch_.back() = i;
  }
}

size_t Track::longest(size_t first, size_t end) const {
  size_t best = first;
  for (size_t i = first; i < end;) {
    const bool is_whole_stretch = i % kStretch == 0 && i + kStretch <= end;
    const size_t candidate = is_whole_stretch ? longest_by_stretch_[i / kStretch] : i;
    if (spans_[candidate].duration_ns > spans_[best].duration_ns) best = candidate;
    i += is_whole_stretch ? kStretch : 1;
  }
  return best;
}

std::vector<Track::Fold> Track::fold(const Viewport& viewport) const {
  const double fold_ns = 3 * (viewport.end_ns - viewport.start_ns) / std::max(viewport.pixels, 1);
  const auto first_not = [this](size_t from, const auto& holds) -> size_t {
    return std::partition_point(spans_.begin() + static_cast<ptrdiff_t>(from), spans_.end(), holds) - spans_.begin();
  };
  const auto is_narrow = [&](size_t i) { return real(spans_[i].duration_ns) < fold_ns; };
  std::vector<Fold> folds;
  size_t first = first_not(0, [&](const Span& span) { return real(span.reach_ns) < viewport.start_ns; });
  while (first < spans_.size() && real(spans_[first].start_ns) <= viewport.end_ns) {
    const int64_t start_ns = spans_[first].start_ns;
    if (real(start_ns + spans_[first].duration_ns) < viewport.start_ns) {
      ++first;
      continue;
    }
    size_t end = first + 1;
    if (is_narrow(first)) {
      end = first_not(end, [&](const Span& span) {
        return real(span.start_ns - start_ns) < fold_ns && real(span.start_ns) <= viewport.end_ns;
      });
    }
    size_t best = longest(first, end);
    if (best != first && !is_narrow(best)) {
      for (end = first + 1; is_narrow(end);) ++end;
      best = longest(first, end);
    }
    // The reach may be that of an earlier, wide span.
    const Span& last = spans_[end - 1];
    folds.push_back({start_ns, std::min(last.reach_ns, last.start_ns + spans_[best].duration_ns),
                     static_cast<int64_t>(end - first), spans_[best].item});
    first = end;
  }
  return folds;
}

}  // namespace wg::capture
