#include "capture/analysis/values/trends.h"

#include <fmt/core.h>

#include <bit>

#include "capture/analysis/values/pass_examiner.h"
#include "capture/analysis/values/site.h"
#include "capture/store/fact_reader.h"
#include "capture/store/value_scans.h"

namespace wg::capture {
namespace {

// Of each kind. What is computed from one such tensor is usually another.
constexpr int kMostWarnings = 5;

double magnitude_of(const TensorStats& stats) { return std::max(-stats.min, stats.max); }

// The smallest normal number of the types that underflow in practice, and 0 for the rest.
double smallest_normal(DType dtype) {
  if (dtype == DType::F16 || dtype == DType::F8E5M2) return 0x1p-14;
  return dtype == DType::F8E4M3 ? 0x1p-6 : 0;
}

// The record highs of one output's magnitude, at most one to an iteration.
class Highs {
 public:
  double peak() const { return peak_; }

  void raise(double magnitude, std::optional<int64_t> iteration) {
    if (!iteration || iteration != iteration_) {
      ++count_;
      previous_ = peak_;
      if (std::has_single_bit(count_)) base_ = std::exchange(next_base_, {magnitude, count_});
    }
    peak_ = magnitude;
    iteration_ = iteration;
  }

  // The base lies a quarter to a half of the way back. So a sum that grows with the square of the time stays under the
  // factor, as does a single spike.
  bool is_growing() const {
    constexpr uint64_t kLeastHighs = 6;
    constexpr double kFactor = 50;
    return count_ >= kLeastHighs && peak_ > kFactor * base_.first && previous_ > kFactor / 5 * base_.first;
  }

  std::string describe() const {
    return fmt::format("Its largest magnitude has reached a new high {} times, from {:.3g} to {:.3g}.",
                       count_ - base_.second, base_.first, peak_);
  }

 private:
  uint64_t count_ = 0;
  double peak_ = 0;
  double previous_ = 0;
  std::optional<int64_t> iteration_;
  std::pair<double, uint64_t> base_;  // A high, and its number.
  std::pair<double, uint64_t> next_base_;
};

class TrendWatcher {
 public:
  TrendWatcher(const Reader& reader, FaultLog& log)
      : reader_(reader),
        log_(log),
        facts_(reader),
        sites_(reader),
        roles_(reader),
        has_scaler_(std::ranges::any_of(reader.kernels(), is_scaler_check)) {}

  void watch(const OutputRow& output) {
    constexpr size_t kMostWatched = 100'000;
    const auto key = std::pair(site_of(output), output.count);
    if (watched_.size() < kMostWatched || watched_.contains(key)) {
      Watched& watched = watched_[key];
      if (output.stats.nan_count == 0) watch_growth(output, watched);
      if (smallest_normal(output.dtype) > 0 && output.stats.nan_count + output.stats.inf_count == 0) {
        watch_limit(output, watched);
        watch_underflow(output, watched);
      }
    }
    previous_ = output;
  }

 private:
  struct Watched {
    Highs highs;
    bool has_grown = false;
    bool has_neared_limit = false;
    bool has_underflowed = false;
    int64_t examined_zeros = 0;  // When its inputs were last looked at.
  };

  SlotSite site_of(const OutputRow& output) const {
    return {reader_.launch(output.launch).kernel, output.stack, output.slot};
  }

  void watch_growth(const OutputRow& output, Watched& watched) {
    const double magnitude = magnitude_of(output.stats);
    if (watched.has_grown || !(magnitude > watched.highs.peak()) || warnings_["growth"] >= kMostWarnings) return;
    // The first high needs no iteration, which spares finding them in a capture where nothing grows.
    watched.highs.raise(magnitude,
                        watched.highs.peak() == 0 ? std::nullopt : sites_.iteration_of(reader_.pass(output.pass)));
    watched.has_grown = watched.highs.is_growing();
    if (watched.has_grown) warn(output, "growth", 0, watched.highs.describe());
  }

  void watch_limit(const OutputRow& output, Watched& watched) {
    const double limit = largest_of(output.dtype);
    // The lowest number is a mask, also with a score added to it.
    const double magnitude = output.stats.min < -0.99 * limit ? output.stats.max : magnitude_of(output.stats);
    // fp8 is scaled so that its largest element just fits.
    const bool is_fitted =
        output.dtype != DType::F16 && magnitude_of(output.stats) == limit && output.rms < limit / 2.5;
    if (watched.has_neared_limit || !(magnitude > limit / 2) || is_fitted || output.stats.min == limit) return;
    watched.has_neared_limit = true;
    const std::optional<PassFacts> pass = facts_.facts(output.pass);
    const auto is_counted = [&](const SlotFacts& slot) { return slot.binding.slot == output.slot && slot.is_compared; };
    // The fault rules count these element by element.
    if (output.dtype == DType::F16 && pass && std::ranges::any_of(pass->slots, is_counted)) return;
    warn(output, "near_limit", 0, fmt::format("{} The largest is {:g}.", describe_nearness(output.dtype), magnitude));
  }

  // How many more zeros the output has than an input of which it is a narrower copy.
  static int64_t lost_from(const OutputRow& output, DType dtype, int64_t count, const TensorStats& input) {
    const double slack = smallest_normal(output.dtype) / 2 + magnitude_of(input) / 8;
    const bool is_cast = count == output.count && is_float(dtype) && bits_of(dtype) >= bits_of(output.dtype) &&
                         dtype != output.dtype && std::abs(input.min - output.stats.min) <= slack &&
                         std::abs(input.max - output.stats.max) <= slack &&
                         (input.min < 0) == (output.stats.min < 0 || (input.min < 0 && output.stats.max == 0));
    return is_cast ? output.stats.zero_count - input.zero_count : 0;
  }

  int64_t lost_in_cast(const OutputRow& output, Watched& watched) {
    const bool is_worth_a_look = output.stats.zero_count - watched.examined_zeros >= divide_up(output.count, 10);
    if (!is_worth_a_look) return 0;
    watched.examined_zeros = output.stats.zero_count;
    const std::optional<PassFacts> pass = facts_.facts(output.pass);
    if (!pass || std::ranges::count(pass->slots, false, &SlotFacts::may_be_written) != 1) return 0;
    const SlotFacts& input = *std::ranges::find(pass->slots, false, &SlotFacts::may_be_written);
    if (input.before) {
      const Value& value = input.before->value;
      return lost_from(output, value.dtype, element_count(value.shape), value.stats);
    }
    const std::optional<Binding> last =
        previous_.pass == 0 ? std::nullopt : reader_.binding(reader_.pass(previous_.pass), previous_.slot);
    if (!last || range_of(*last) != range_of(input.binding)) return 0;
    return lost_from(output, previous_.dtype, previous_.count, previous_.stats);
  }

  void watch_underflow(const OutputRow& output, Watched& watched) {
    const int64_t zeros = output.stats.zero_count;
    if (watched.has_underflowed || zeros < divide_up(output.count, 20) || warnings_["underflow"] >= kMostWarnings)
      return;
    const double smallest = smallest_normal(output.dtype);
    const std::string_view type = name_of(output.dtype);
    const double magnitude = magnitude_of(output.stats);
    if (const int64_t lost = lost_in_cast(output, watched); lost >= divide_up(output.count, 10)) {
      watched.has_underflowed = true;
      warn(output, "underflow", lost, fmt::format("They are not zero in its input, but are too small for {}.", type));
    } else if (magnitude > 0 && magnitude < smallest && output.count >= 16) {
      watched.has_underflowed = true;
      warn(output, "underflow", zeros,
           fmt::format("They are zero, and the largest of the rest is {:.3g}, where {} loses precision below {:.3g}.",
                       magnitude, type, smallest));
    }
  }

  void warn(const OutputRow& output, const std::string& kind, int64_t count, std::string detail) {
    const Pass pass = reader_.pass(output.pass);
    const std::optional<Binding> binding = reader_.binding(pass, output.slot);
    const PassRole role = roles_.of(pass);
    // A loss scaler keeps gradients near the limit on purpose.
    const bool is_scaled = has_scaler_ && role.is_backward && kind != "underflow";
    if (!binding || !binding->written || is_scaled || role.is_trial || roles_.is_tuning_trial(pass) ||
        (role.only_moves && kind != "growth"))
      return;
    if (warnings_[kind]++ >= kMostWarnings) return;
    log_.add_once(site_of(output), {.kind = kind,
                                    .severity = Severity::Warning,
                                    .pass = output.pass,
                                    .slot = output.slot,
                                    .tensor = name_or_place(*binding),
                                    .count = count,
                                    .detail = std::move(detail)});
  }

  const Reader& reader_;
  FaultLog& log_;
  FactReader facts_;
  PassSites sites_;
  PassRoles roles_;
  bool has_scaler_;
  std::map<std::pair<SlotSite, int64_t>, Watched> watched_;  // By the count of elements too.
  std::map<std::string, int, std::less<>> warnings_;
  OutputRow previous_;
};

}  // namespace

void warn_of_trends(const Reader& reader, FaultLog& log, const Progress& progress) {
  constexpr int64_t kOutputsPerReport = 16384;
  TrendWatcher watcher(reader, log);
  int64_t visited = 0;
  for_each_output(reader, [&](const OutputRow& output) {
    if (++visited % kOutputsPerReport == 0) progress("Looking for trends", visited, 0);
    watcher.watch(output);
  });
}

}  // namespace wg::capture
