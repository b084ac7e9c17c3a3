// Goes through one rank's time, and tells for each moment whether it computes, only communicates, or idles.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace wg::capture {

enum class Stretch {
  Compute,
  HiddenCommunication,  // It lies within a stretch of computing.
  ExposedCommunication,
  Idle,
};

// A `Span` has `start_ns`, `end_ns` and `is_collective`. `visit(stretch, from_ns, to_ns, span)` gets the span that runs
// then, or for an idle stretch the next one.
template <typename Span, typename Visit>
class Sweep {
 public:
  explicit Sweep(Visit visit) : visit_(std::move(visit)) {}

  // Spans come in the order of their launches, which is nearly that of their starts.
  void add(const Span& span) {
    constexpr size_t kMostOutOfOrder = 32768;
    waiting_.push_back(span);
    if (waiting_.size() == 2 * kMostOutOfOrder) take(kMostOutOfOrder);
  }

  void finish() {
    take(waiting_.size());
    if (has_begun_) run_until(INT64_MAX);
    waiting_ = {};
  }

  // The one that ended last. For use in a visit.
  const Span& latest() const { return computing_until_ns_ > exchanging_until_ns_ ? computing_ : exchanging_; }

 private:
  void take(size_t count) {
    const auto is_earlier = [](const Span& one, const Span& other) { return one.start_ns < other.start_ns; };
    if (!std::is_sorted(waiting_.begin(), waiting_.end(), is_earlier))
      std::stable_sort(waiting_.begin(), waiting_.end(), is_earlier);
    for (size_t index = 0; index < count; ++index) begin(waiting_[index]);
    waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<std::ptrdiff_t>(count));
  }

  void begin(const Span& span) {
    if (!has_begun_) now_ns_ = span.start_ns;
    has_begun_ = true;
    run_until(span.start_ns);
    if (span.start_ns > now_ns_) {
      visit_(Stretch::Idle, now_ns_, span.start_ns, span);
      now_ns_ = span.start_ns;
    }
    int64_t& until_ns = span.is_collective ? exchanging_until_ns_ : computing_until_ns_;
    if (span.end_ns <= until_ns) return;
    until_ns = span.end_ns;
    (span.is_collective ? exchanging_ : computing_) = span;
  }

  void run_until(int64_t time_ns) {
    const int64_t computed_ns = std::max(now_ns_, std::min(time_ns, computing_until_ns_));
    const int64_t exchanged_ns = std::max(now_ns_, std::min(time_ns, exchanging_until_ns_));
    if (computed_ns > now_ns_) visit_(Stretch::Compute, now_ns_, computed_ns, computing_);
    if (const int64_t both_ns = std::min(computed_ns, exchanged_ns); both_ns > now_ns_)
      visit_(Stretch::HiddenCommunication, now_ns_, both_ns, exchanging_);
    if (exchanged_ns > computed_ns) visit_(Stretch::ExposedCommunication, computed_ns, exchanged_ns, exchanging_);
    now_ns_ = std::max(computed_ns, exchanged_ns);
  }

  Visit visit_;
  std::vector<Span> waiting_;
  bool has_begun_ = false;
  int64_t now_ns_ = 0;
  int64_t computing_until_ns_ = INT64_MIN;
  int64_t exchanging_until_ns_ = INT64_MIN;
  Span computing_{};
  Span exchanging_{};
};

}  // namespace wg::capture
