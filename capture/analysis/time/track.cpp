#include "capture/analysis/time/track.h"

#include <algorithm>
#include <span>
#include <utility>

#include "capture/store/index_file.h"
#include "capture/store/packing.h"

namespace wg::capture {
namespace {

constexpr size_t kStretch = 128;
// A span may come this many places late, as a recorder's do, and still be stored in order.
constexpr size_t kSlack = 32 * kStretch;

double real(int64_t time_ns) { return static_cast<double>(time_ns); }

// Differences wrap, so any two numbers have one.
int64_t less(int64_t one, int64_t other) {
  return static_cast<int64_t>(static_cast<uint64_t>(one) - static_cast<uint64_t>(other));
}
int64_t plus(int64_t one, int64_t other) {
  return static_cast<int64_t>(static_cast<uint64_t>(one) + static_cast<uint64_t>(other));
}

void require_sound(const Span& span, int64_t subjects) {
  constexpr int64_t kLimit = Unpacker::kLargest / 2;
  Unpacker::require(span.start_ns > -kLimit && span.start_ns < kLimit && span.duration_ns >= 0 &&
                    span.duration_ns < kLimit && span.number > -kLimit && span.number < kLimit && span.subject >= 1 &&
                    span.subject <= subjects);
}

// The numbers of passes mostly count up, and those of events stay the same. Then they need not be stored.
constexpr int64_t kIrregular = -1;
int64_t number_step(std::span<const Span> spans) {
  for (const int64_t step : {0, 1}) {
    const auto breaks = [&](const Span& one, const Span& next) { return less(next.number, one.number) != step; };
    if (std::ranges::adjacent_find(spans, breaks) == spans.end()) return step;
  }
  return kIrregular;
}

class Folder {
 public:
  explicit Folder(const Viewport& viewport)
      : fold_ns_(3 * (viewport.end_ns - viewport.start_ns) / std::max(viewport.pixels, 1)) {}

  bool is_narrow(int64_t duration_ns) const { return real(duration_ns) < fold_ns_; }

  void add(const Track::Fold& next) {
    const bool was_narrow = std::exchange(last_is_narrow_, is_narrow(next.longest.duration_ns));
    if (!was_narrow || !last_is_narrow_ || !is_narrow(next.start_ns - folds.back().start_ns))
      return folds.push_back(next);
    Track::Fold& fold = folds.back();
    fold.end_ns = std::max(fold.end_ns, next.end_ns);
    fold.count += next.count;
    if (next.longest.duration_ns > fold.longest.duration_ns) fold.longest = next.longest;
  }

  std::vector<Track::Fold> folds;

 private:
  double fold_ns_;
  bool last_is_narrow_ = false;
};

}  // namespace

void Track::add(IndexFile& file, Span span) {
  span.duration_ns = std::max<int64_t>(span.duration_ns, 0);
  waiting_.push_back(span);
  if (waiting_.size() == 2 * kSlack) store_waiting(file, kSlack);
}

void Track::store_waiting(IndexFile& file, size_t count) {
  if (!std::ranges::is_sorted(waiting_, {}, &Span::start_ns)) std::ranges::stable_sort(waiting_, {}, &Span::start_ns);
  for (size_t first = 0; first < count; first += kStretch) {
    const auto spans = std::span(waiting_).subspan(first, std::min(kStretch, count - first));
    const Span& front = spans.front();
    if (!stretches_.empty() && front.start_ns < stretches_.back().last_ns) is_sorted_ = false;
    Stretch stretch{0,
                    0,
                    std::ssize(spans),
                    front.start_ns,
                    spans.back().start_ns,
                    front.end_ns(),
                    front.number,
                    front.number,
                    INT64_MAX,
                    INT64_MIN,
                    front};
    Packer packer;
    const int64_t step = number_step(spans);
    packer(step, step == kIrregular ? 0 : less(front.number, step));
    for (Span before; const Span& span : spans) {
      packer(less(span.start_ns, before.start_ns), span.duration_ns);
      if (step == kIrregular) packer(less(span.number, before.number));
      packer(less(span.correlation, before.correlation), span.subject * 2 + (span.disturbed ? 1 : 0));
      if (&span != &front) stretch.widest_step_ns = std::max(stretch.widest_step_ns, span.start_ns - before.start_ns);
      before = span;
      stretch.end_ns = std::max(stretch.end_ns, span.end_ns());
      stretch.least_number = std::min(stretch.least_number, span.number);
      stretch.greatest_number = std::max(stretch.greatest_number, span.number);
      if (span.duration_ns > stretch.longest.duration_ns) stretch.longest = span;
      if (span.correlation == 0) continue;
      stretch.least_correlation = std::min(stretch.least_correlation, span.correlation);
      stretch.greatest_correlation = std::max(stretch.greatest_correlation, span.correlation);
    }
    if (stretch.least_correlation > stretch.greatest_correlation)
      stretch.least_correlation = stretch.greatest_correlation = 0;
    stretch.offset = file.append(packer.bytes());
    stretch.size = std::ssize(packer.bytes());
    stretches_.push_back(stretch);
  }
  waiting_.erase(waiting_.begin(), waiting_.begin() + static_cast<ptrdiff_t>(count));
}

void Track::finish(IndexFile& file) {
  store_waiting(file, waiting_.size());
  if (!is_sorted_) {
    std::vector<Span> spans;
    waiting_.reserve(stretches_.size() * kStretch);
    for (size_t place = 0; place < stretches_.size(); ++place) {
      read_stretch(file, place, spans);
      waiting_.insert(waiting_.end(), spans.begin(), spans.end());
    }
    stretches_.clear();
    store_waiting(file, waiting_.size());
  }
  waiting_.shrink_to_fit();
  make_searchable();
}

void Track::make_searchable() {
  int64_t latest_ns = INT64_MIN;
  int64_t greatest = INT64_MIN;
  int64_t least = INT64_MAX;
  for (size_t place = 0; place < stretches_.size(); ++place) {
    Stretch& early = stretches_[place];
    Stretch& late = stretches_[stretches_.size() - 1 - place];
    early.latest_end_so_far_ns = latest_ns = std::max(latest_ns, early.end_ns);
    early.greatest_number_so_far = greatest = std::max(greatest, early.greatest_number);
    late.least_number_from_here = least = std::min(least, late.least_number);
  }
}

void Track::list_fields(auto& visit, auto& stretch) {
  auto& span = stretch.longest;
  visit(stretch.offset, stretch.size, stretch.count, stretch.first_ns, stretch.last_ns, stretch.end_ns,
        stretch.least_number, stretch.greatest_number, stretch.least_correlation, stretch.greatest_correlation,
        span.start_ns, span.duration_ns, span.number, span.correlation, span.subject, span.disturbed,
        stretch.widest_step_ns);
}

void Track::pack(Packer& packer) const {
  packer(int64_t{std::ssize(stretches_)});
  for (const Stretch& stretch : stretches_) list_fields(packer, stretch);
}

void Track::unpack(Unpacker& unpacker, int64_t subjects) {
  constexpr int64_t kFields = 17;
  constexpr auto kMostSpans = static_cast<int64_t>(kStretch);
  constexpr int64_t kMostSpanBytes = 51;
  subjects_ = subjects;
  stretches_.resize(unpacker.count(kFields));
  for (Stretch& stretch : stretches_) {
    list_fields(unpacker, stretch);
    require_sound(stretch.longest, subjects);
    Unpacker::require(stretch.count >= 1 && stretch.count <= kMostSpans && stretch.size <= kMostSpans * kMostSpanBytes);
  }
  make_searchable();
}

void Track::read_stretch(const IndexFile& file, size_t place, std::vector<Span>& spans) const {
  const Stretch& stretch = stretches_[place];
  Unpacker unpacker(file.read(stretch.offset, stretch.size));
  spans.resize(stretch.count);
  const int64_t step = unpacker.word();
  for (Span before{.number = unpacker.word()}; Span & span : spans) {
    span.start_ns = plus(before.start_ns, unpacker.word());
    span.duration_ns = unpacker.word();
    span.number = plus(before.number, step == kIrregular ? unpacker.word() : step);
    span.correlation = plus(before.correlation, unpacker.word());
    const int64_t subject = unpacker.word();
    span.subject = subject / 2;
    span.disturbed = subject % 2 != 0;
    require_sound(span, subjects_);
    before = span;
  }
}

size_t Track::first_stretch(const Filter& filter) const {
  const auto is_before = [&](const Stretch& stretch) {
    return real(stretch.latest_end_so_far_ns) < filter.start_ns || stretch.greatest_number_so_far < filter.least_number;
  };
  return std::ranges::partition_point(stretches_, is_before) - stretches_.begin();
}

void Track::for_each(const IndexFile& file, const Filter& filter, const std::function<void(const Span&)>& visit) const {
  const auto may_hold = [&](int64_t start_ns, int64_t end_ns, std::pair<int64_t, int64_t> numbers,
                            std::pair<int64_t, int64_t> correlations) {
    return (filter.correlation == 0 ||
            (correlations.first <= filter.correlation && correlations.second >= filter.correlation)) &&
           real(end_ns) >= filter.start_ns && real(start_ns) <= filter.end_ns &&
           numbers.second >= filter.least_number && numbers.first <= filter.greatest_number;
  };
  std::vector<Span> spans;
  for (size_t place = first_stretch(filter); place < stretches_.size(); ++place) {
    const Stretch& stretch = stretches_[place];
    if (real(stretch.first_ns) > filter.end_ns || stretch.least_number_from_here > filter.greatest_number) break;
    if (!may_hold(stretch.first_ns, stretch.end_ns, {stretch.least_number, stretch.greatest_number},
                  {stretch.least_correlation, stretch.greatest_correlation}))
      continue;
    read_stretch(file, place, spans);
    for (const Span& span : spans) {
      if (may_hold(span.start_ns, span.end_ns(), {span.number, span.number}, {span.correlation, span.correlation}))
        visit(span);
    }
  }
}

std::vector<Track::Fold> Track::fold(const IndexFile& file, const Viewport& viewport) const {
  Folder folder(viewport);
  std::vector<Span> spans;
  for (size_t place = first_stretch({viewport.start_ns}); place < stretches_.size(); ++place) {
    const Stretch& stretch = stretches_[place];
    if (real(stretch.first_ns) > viewport.end_ns) break;
    if (real(stretch.end_ns) < viewport.start_ns) continue;
    if (folder.is_narrow(stretch.longest.duration_ns) && folder.is_narrow(stretch.widest_step_ns) &&
        folder.is_narrow((stretch.last_ns - stretch.first_ns) / 3)) {
      folder.add({stretch.first_ns, stretch.end_ns, stretch.count, stretch.longest});
      continue;
    }
    read_stretch(file, place, spans);
    for (const Span& span : spans) {
      if (real(span.end_ns()) >= viewport.start_ns && real(span.start_ns) <= viewport.end_ns)
        folder.add({span.start_ns, span.end_ns(), 1, span});
    }
  }
  return std::move(folder.folds);
}

}  // namespace wg::capture
