#include "capture/analysis/time/new_places.h"

#include <algorithm>
#include <array>
#include <utility>

namespace wg::capture {

NewPlaces::NewPlaces(const Reader& reader, const Timeline& timeline) {
  std::map<std::array<int64_t, 4>, size_t> numbers;
  for (const Launch& launch : reader.launches()) {
    const std::array shape{launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z};
    shapes_.push_back(numbers.try_emplace(shape, numbers.size()).first->second);
  }
  places_.resize(numbers.size());
  std::vector<bool> has_run(reader.kernels().size() + 1);
  std::vector<int64_t> first_runs;
  int64_t pass_count = 0;
  timeline.walk_passes([&](const TimelinePass& pass) {
    ++visits_at(pass).all;
    const Id kernel = reader.launch(pass.launch).kernel;
    if (!has_run[kernel]) first_runs.push_back(pass_count);
    has_run[kernel] = true;
    ++pass_count;
  });
  late_kernels_ = first_runs.end() - std::ranges::lower_bound(first_runs, pass_count / 2);
  early_passes_left_ = first_runs.empty() ? 0 : first_runs.back();
  last_shape_ = SIZE_MAX;
}

bool NewPlaces::is_new(const TimelinePass& pass) {
  constexpr int64_t kEarlyPart = 10;
  Visits& visits = visits_at(pass);
  const bool is_early = early_passes_left_-- > 0;
  return ++visits.so_far == 1 || (is_early && visits.so_far <= visits.all / kEarlyPart);
}

NewPlaces::Visits& NewPlaces::visits_at(const TimelinePass& pass) {
  const size_t shape = shapes_[pass.launch - 1];
  return places_[shape][std::exchange(last_shape_, shape)];
}

}  // namespace wg::capture
