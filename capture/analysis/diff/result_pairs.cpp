#include "capture/analysis/diff/result_pairs.h"

#include <algorithm>
#include <unordered_map>

#include "capture/analysis/values/cursor.h"

namespace wg::capture {
namespace {

// Results nearer than this hold the same tensor. Statistics alone agree by chance far more often than elements do.
constexpr double kAlikeByElements = 0.4;
constexpr double kAlikeByStatistics = 0.02;
// How many times further apart than the one before a pair must be to stand out.
constexpr double kStandsOut = 10;
// No operator takes away more of an error than this.
constexpr double kFarBetter = 30;

// Some elements from the start of each result, read when first needed.
class Samples {
 public:
  // Both lists are empty where the bytes were not kept.
  struct Sample {
    HeldValue held;
    std::vector<float> in_memory_order;
    std::vector<float> in_program_order;
  };

  Samples(const Reader& reader, const std::vector<Result>& results)
      : reader_(reader), values_(reader), results_(results) {}

  // It lasts until the next call.
  const Sample& of(size_t result) {
    constexpr size_t kMostRemembered = 8192;
    if (known_.size() > kMostRemembered) known_.clear();
    const auto [entry, is_new] = known_.try_emplace(result);
    Sample& sample = entry->second;
    if (!is_new) return sample;
    sample.held = values_.at(results_[result].place, results_[result].value);
    if (!sample.held.value.has_bytes) return sample;
    sample.in_memory_order = take(sample.held.value, results_[result].count);
    sample.in_program_order = sample.held.is_strided()
                                  ? take(in_program_order(reader_, sample.held).value, results_[result].count)
                                  : sample.in_memory_order;
    return sample;
  }

 private:
  std::vector<float> take(const Value& value, int64_t count) const {
    constexpr int64_t kReach = 32768;
    constexpr int64_t kSampled = 128;
    const int64_t reach = std::min({count, kReach, element_count(value.shape)});
    const Progress progress = no_progress;
    Cursor cursor(reader_, value, progress);
    std::vector<float> elements;
    // An odd step does not keep to one column.
    for (int64_t i = 0; i < reach; i += reach / kSampled | 1) elements.push_back(static_cast<float>(cursor.real(i)));
    return elements;
  }

  const Reader& reader_;
  HeldValues values_;
  const std::vector<Result>& results_;
  std::unordered_map<size_t, Sample> known_;
};

// The sine of the angle between the two, over the elements that are finite in both.
double sine_between(const std::vector<float>& a, const std::vector<float>& b) {
  double aa = 0;
  double ab = 0;
  double bb = 0;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    const double x = a[i];
    const double y = b[i];
    if (!std::isfinite(x) || !std::isfinite(y)) continue;
    aa += x * x;
    ab += x * y;
    bb += y * y;
  }
  if (aa == 0 || bb == 0) return aa == bb ? 0 : 1;
  return ab <= 0 ? 1 : std::sqrt(std::max(0.0, 1 - ab * ab / (aa * bb)));
}

// Each result of the side that has fewer, the "own" side, looks for its partner on the other.
class ResultPairer {
 public:
  ResultPairer(const Readers& readers, const Both<std::vector<Result>>& results, const PassPairs& passes)
      : side_(results[kB].size() <= results[kA].size() ? kB : kA),
        own_(results[side_]),
        others_(results[1 - side_]),
        own_samples_(*readers[side_], own_),
        other_samples_(*readers[1 - side_], others_),
        partners_(own_.size()),
        is_taken_(others_.size()) {
    for (const Both<size_t>& pair : passes.pairs)
      aligned_passes_[passes.steps[side_][pair[side_]].pass] = passes.steps[1 - side_][pair[1 - side_]].pass;
    for (size_t other = 0; other < others_.size(); ++other)
      by_extent_[extent_of(others_[other])].in_order.push_back(other);
    for (auto& entry : by_extent_) {
      Extents& alike = entry.second;
      alike.by_magnitude = alike.in_order;
      std::ranges::stable_sort(alike.by_magnitude, {}, [&](size_t other) { return magnitude_of(others_[other]); });
    }
  }

  void pair_by_content(const Progress& progress) {
    size_t expected = 0;
    for (size_t own = 0; own < own_.size(); ++own) {
      progress(kComparingStage, static_cast<int64_t>(own), std::ssize(own_));
      const std::optional<Partner> best = nearest(own, candidates_for(own, expected), expected);
      if (!best || !best->is_alike()) continue;
      take(own, *best);
      if (own_[own].stats.min < own_[own].stats.max) expected = best->other + 1;
    }
  }

  // A true error is handed on. So a pair is chance if what is next computed from it agrees far better.
  void drop_chance_pairs() {
    // By result: the distance of its pair, or else of the nearest ones after it. NaN where there is none.
    std::vector<double> downstream(own_.size(), NAN);
    const auto pass_of = [](const Result& result) { return result.place.pass; };
    for (size_t own = own_.size(); own-- > 0;) {
      const Id reader = own_[own].first_reader;
      auto next = static_cast<size_t>(std::ranges::lower_bound(own_, reader, {}, pass_of) - own_.begin());
      for (; next < own_.size() && pass_of(own_[next]) == reader; ++next)
        downstream[own] = std::fmax(downstream[own], downstream[next]);
      if (!partners_[own]) continue;
      const double distance = partners_[own]->distance;
      if (distance > kRoundingError && distance > kFarBetter * downstream[own]) {
        is_taken_[partners_[own]->other] = false;
        partners_[own].reset();
      } else {
        downstream[own] = distance;
      }
    }
  }

  // Where values have parted too far to be recognised: after the last pair, before one that stands out, and over a long
  // stretch. Other gaps hold what only one side stores.
  void fill_gaps() {
    constexpr size_t kLongGap = 8;
    Gap gap;  // Its first side is the own one here.
    double last_distance = 0;
    for (const size_t own : paired_results()) {
      const Partner partner = *partners_[own];
      gap.end = {own, partner.other};
      if (gap.length(0) >= kLongGap || partner.distance > kStandsOut * std::max(last_distance, kRoundingError))
        fill(gap, gap.length(0) >= kLongGap ? HUGE_VAL : kFarBetter * partner.distance);
      gap.start = {own + 1, partner.other + 1};
      last_distance = partner.distance;
    }
    gap.end = {own_.size(), others_.size()};
    fill(gap, HUGE_VAL);
  }

  std::vector<ResultPair> pairs() const {
    std::vector<ResultPair> all;
    for (const size_t own : paired_results()) {
      const Partner& partner = *partners_[own];
      ResultPair& pair = all.emplace_back();
      pair.results[side_] = own;
      pair.results[1 - side_] = partner.other;
      pair.basis = partner.is_alike() ? PairedBy::Content : PairedBy::Order;
      if (partner.is_aligned) pair.basis = PairedBy::Scope;
    }
    std::ranges::sort(all, {}, [](const ResultPair& pair) { return pair.results[kA]; });
    return all;
  }

 private:
  struct Partner {
    size_t other = 0;
    double distance = 0;
    bool has_elements = false;  // Whether the distance is of those, and not of statistics alone.
    bool is_aligned = false;

    bool is_alike() const { return distance < (has_elements ? kAlikeByElements : kAlikeByStatistics); }
  };
  // The other side's results of one extent.
  struct Extents {
    std::vector<size_t> in_order;
    std::vector<size_t> by_magnitude;
  };

  static std::pair<int64_t, bool> extent_of(const Result& result) { return {result.count, result.is_float}; }
  static double magnitude_of(const Result& result) {
    return std::isnan(result.stats.max) ? 0 : std::max(-result.stats.min, result.stats.max);
  }

  std::vector<size_t> paired_results() const {
    std::vector<size_t> paired;
    for (size_t own = 0; own < own_.size(); ++own) {
      if (partners_[own]) paired.push_back(own);
    }
    return paired;
  }

  Id aligned_pass(size_t own) const {
    const auto found = aligned_passes_.find(own_[own].place.pass);
    return found == aligned_passes_.end() ? 0 : found->second;
  }

  // Those around the expected place, those of the aligned pass, and those of the nearest magnitudes anywhere.
  std::vector<size_t> candidates_for(size_t own, size_t expected) {
    constexpr ptrdiff_t kAroundPlace = 48;
    constexpr ptrdiff_t kAroundOthers = 4;
    const Extents& alike = by_extent_[extent_of(own_[own])];
    std::vector<size_t> candidates;
    const auto add_around = [&](const std::vector<size_t>& list, auto middle, ptrdiff_t reach) {
      candidates.insert(candidates.end(), middle - std::min(reach, middle - list.begin()),
                        middle + std::min(reach, list.end() - middle));
    };
    add_around(alike.in_order, std::ranges::lower_bound(alike.in_order, expected), kAroundPlace);
    if (const Id pass = aligned_pass(own); pass != 0) {
      const auto pass_of = [&](size_t other) { return others_[other].place.pass; };
      add_around(alike.in_order, std::ranges::lower_bound(alike.in_order, pass, {}, pass_of), kAroundOthers);
    }
    const auto magnitude = [&](size_t other) { return magnitude_of(others_[other]); };
    add_around(alike.by_magnitude, std::ranges::lower_bound(alike.by_magnitude, magnitude_of(own_[own]), {}, magnitude),
               kAroundOthers);
    return candidates;
  }

  Partner measure(size_t own, size_t other) {
    constexpr double kWeightOfStatistics = 0.25;
    Partner partner{other, distance_between(own_[own], others_[other])};
    partner.is_aligned = others_[other].place.pass == aligned_pass(own);
    const Samples::Sample& a = own_samples_.of(own);
    if (a.in_memory_order.empty()) return partner;
    const Samples::Sample& b = other_samples_.of(other);
    if (b.in_memory_order.empty()) return partner;
    const double sine = needs_program_order(a.held, b.held) ? sine_between(a.in_program_order, b.in_program_order)
                                                            : sine_between(a.in_memory_order, b.in_memory_order);
    partner.distance = sine + kWeightOfStatistics * partner.distance;
    partner.has_elements = true;
    return partner;
  }

  // Of equally near ones, that of the aligned pass, or else the first from the expected place on.
  std::optional<Partner> nearest(size_t own, const std::vector<size_t>& candidates, size_t expected) {
    const auto rank = [&](const Partner& partner) {
      const double distance = std::max(partner.distance / (partner.is_aligned ? 2 : 1), kRoundingError / 10);
      const size_t away = partner.other >= expected ? partner.other - expected : 4 * (expected - partner.other);
      return std::tuple(distance, !partner.is_aligned, away);
    };
    std::optional<Partner> best;
    for (const size_t other : candidates) {
      const auto products = std::minmax(own_[own].product, others_[other].product);
      const bool is_bias_apart =
          products.first == Result::Product::WithoutBias && products.second == Result::Product::WithBias;
      if (is_taken_[other] || is_bias_apart) continue;
      const Partner partner = measure(own, other);
      if (!best || rank(partner) < rank(*best)) best = partner;
    }
    return best;
  }

  void take(size_t own, const Partner& partner) {
    partners_[own] = partner;
    is_taken_[partner.other] = true;
  }

  // No pair lies further apart than the limit.
  void fill(Gap gap, double limit) {
    constexpr double kSameStatistics = 1e-3;
    for (size_t own = gap.start[0]; own < gap.end[0] && gap.start[1] < gap.end[1]; ++own) {
      // No further ahead than leaves a partner for each of the later ones.
      const size_t reach = divide_up(static_cast<int64_t>(gap.length(1)), static_cast<int64_t>(gap.end[0] - own));
      std::vector<size_t> candidates = candidates_for(own, gap.start[1]);
      std::erase_if(candidates, [&](size_t other) {
        const bool is_near = other < gap.start[1] + 2 * reach - 1 || others_[other].place.pass == aligned_pass(own);
        return other < gap.start[1] || other >= gap.end[1] || !is_near;
      });
      const std::optional<Partner> best = nearest(own, candidates, gap.start[1]);
      const bool lacks_bias = own_[own].product == Result::Product::WithoutBias && best &&
                              others_[best->other].product != Result::Product::WithoutBias;
      if (!best || best->distance > limit || lacks_bias) continue;
      // The same elements in another order are another layout, which is no error.
      const bool is_reordered =
          best->has_elements && distance_between(own_[own], others_[best->other]) < kSameStatistics;
      if (!is_reordered) take(own, *best);
      gap.start[1] = best->other + 1;
    }
  }

  size_t side_;
  const std::vector<Result>& own_;
  const std::vector<Result>& others_;
  Samples own_samples_;
  Samples other_samples_;
  std::unordered_map<Id, Id> aligned_passes_;  // The other side's, by the own side's.
  std::map<std::pair<int64_t, bool>, Extents> by_extent_;
  std::vector<std::optional<Partner>> partners_;  // By own result.
  std::vector<bool> is_taken_;                    // By other result.
};

}  // namespace

std::string_view name_of(PairedBy basis) {
  constexpr std::array kNames{"name", "scope", "content", "order"};
  return kNames.at(static_cast<size_t>(basis));
}

std::vector<ResultPair> pair_results(const Readers& readers, const Both<std::vector<Result>>& results,
                                     const PassPairs& passes, const Progress& progress) {
  ResultPairer pairer(readers, results, passes);
  pairer.pair_by_content(progress);
  pairer.drop_chance_pairs();
  pairer.fill_gaps();
  return pairer.pairs();
}

}  // namespace wg::capture
