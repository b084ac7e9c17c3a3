#include "capture/analysis/values/profiles.h"

#include <algorithm>

#include "capture/analysis/time/iterations.h"
#include "capture/analysis/values/cursor.h"
#include "capture/store/slot_history.h"

namespace wg::capture {
namespace {

ProfilePoint point_of(const SlotSample& sample, int64_t place) {
  const TensorStats& stats = sample.stats;
  return {place, stats.min, stats.max, stats.mean, stats.nan_count > 0, stats.inf_count > 0, sample.pass.id};
}

Id process_running(const Reader& reader, const Pass& pass) {
  return pass.queue >= 0 && pass.queue < std::ssize(reader.queues()) ? reader.queues()[pass.queue].process : 0;
}

}  // namespace

std::vector<RankedElement> find_extremes(const Reader& reader, const Value& value, Extreme extreme, size_t count,
                                         const Progress& progress) {
  const auto rank = [extreme](double number) {
    return extreme == Extreme::Largest ? number : (extreme == Extreme::Smallest ? -number : std::abs(number));
  };
  const auto is_before = [&](const RankedElement& one, const RankedElement& other) {
    return std::pair(-rank(one.value), one.element) < std::pair(-rank(other.value), other.element);
  };
  std::vector<RankedElement> heap;  // The least extreme is on top.
  Cursor cursor(reader, value, progress);
  for (int64_t i = 0, end = count == 0 ? 0 : element_count(value.shape); i < end; ++i) {
    const double number = cursor.real(i);
    if (!std::isfinite(number) || (heap.size() == count && rank(number) <= rank(heap.front().value))) continue;
    if (heap.size() == count) {
      std::ranges::pop_heap(heap, is_before);
      heap.pop_back();
    }
    heap.push_back({i, number});
    std::ranges::push_heap(heap, is_before);
  }
  std::ranges::sort(heap, is_before);
  return heap;
}

std::vector<ProfilePoint> profile_line(const Reader& reader, const Value& value, const ElementLine& line, int64_t first,
                                       int64_t end, int64_t most_points, const Progress& progress) {
  first = std::clamp<int64_t>(first, 0, line.count);
  end = std::clamp(end, first, line.count);
  const int64_t per_point = std::max<int64_t>(divide_up(end - first, std::max<int64_t>(most_points, 1)), 1);
  std::vector<ProfilePoint> points;
  Cursor cursor(reader, value, progress);
  for (int64_t start = first; start < end; start += per_point) {
    ProfilePoint& point = points.emplace_back(ProfilePoint{start});
    double largest = -1;
    double sum = 0;
    int64_t finite = 0;
    for (int64_t place = start; place < std::min(start + per_point, end); ++place) {
      const double number = cursor.real(line.origin + place * line.stride);
      const double magnitude = std::isfinite(number) ? std::abs(number) : INFINITY;
      if (magnitude > largest) point.place = place;
      largest = std::max(largest, magnitude);
      point.has_nan |= std::isnan(number);
      point.has_inf |= std::isinf(number);
      if (!std::isfinite(number)) continue;
      point.min = std::fmin(point.min, number);
      point.max = std::fmax(point.max, number);
      sum += number;
      ++finite;
    }
    if (finite > 0) point.mean = sum / double(finite);
  }
  return points;
}

SlotProfile profile_slot(const Reader& reader, Id pass, int64_t slot, Moment moment, std::span<const Id> candidates,
                         const Progress& progress) {
  const std::optional<Snapshot> own = reader.snapshot(pass, slot, moment);
  if (!own) return {};
  const Pass record = reader.pass(own->pass);
  // What a pass only reads is stored once, for either moment.
  std::vector<SlotSample> samples = read_slot_history(reader, record, slot, moment, candidates, progress);
  if (samples.empty())
    samples = read_slot_history(reader, record, slot, moment == Moment::After ? Moment::Before : Moment::After,
                                candidates, progress);
  std::erase_if(samples, [&](const SlotSample& one) {
    return process_running(reader, one.pass) != process_running(reader, record);
  });
  SlotProfile profile;
  if (samples.size() > 1) {
    const IterationNumbers numbers(reader, progress);
    std::map<int64_t, std::vector<const SlotSample*>> turns;
    for (const SlotSample& sample : samples) {
      if (const std::optional<int64_t> iteration = numbers.of(sample.pass)) turns[*iteration].push_back(&sample);
    }
    const auto own_turns = turns.find(numbers.of(record).value_or(-1));
    profile.is_by_iteration = own_turns != turns.end() && turns.size() > 1;
    if (profile.is_by_iteration) {
      const auto turn = static_cast<size_t>(
          std::ranges::count_if(own_turns->second, [&](const SlotSample* one) { return one->pass.id < record.id; }));
      for (const auto& [iteration, those] : turns) {
        if (turn < those.size()) profile.points.push_back(point_of(*those[turn], iteration));
      }
      return profile;
    }
  }
  for (const SlotSample& sample : samples) profile.points.push_back(point_of(sample, sample.pass.id));
  return profile;
}

}  // namespace wg::capture
