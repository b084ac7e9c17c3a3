#include "capture/analysis/values/provenance.h"

namespace wg::capture {
namespace {

Special tracked_kind(const SpecialRun& run) { return run.is_nan() ? Special::Nan : run.kind; }

}  // namespace

void ProvenanceMap::erase(Stretches& stretches, int64_t begin, int64_t end) {
  if (begin >= end) return;
  const auto split_at = [&](int64_t place) {
    const auto next = stretches.lower_bound(place);
    if (next == stretches.begin()) return;
    Stretch& previous = std::prev(next)->second;
    if (previous.end <= place) return;
    stretches.emplace_hint(next, place, previous);
    previous.end = place;
  };
  split_at(begin);
  split_at(end);
  stretches.erase(stretches.lower_bound(begin), stretches.lower_bound(end));
}

void ProvenanceMap::set(const Binding& binding, const SpecialRun& run, const Provenance& origin) {
  Stretches& stretches = buffers_[{binding.buffer, tracked_kind(run)}];
  erase(stretches, binding.offset + run.offset, binding.offset + run.end());
  stretches[binding.offset + run.offset] = {binding.offset + run.end(), origin};
}

template <typename Visit>
void ProvenanceMap::for_each_over(const Binding& binding, const SpecialRun& run, const Visit& visit) const {
  const auto found = buffers_.find({binding.buffer, tracked_kind(run)});
  if (found == buffers_.end()) return;
  const Stretches& stretches = found->second;
  const int64_t begin = binding.offset + run.offset;
  auto stretch = stretches.upper_bound(begin);
  if (stretch != stretches.begin() && std::prev(stretch)->second.end > begin) --stretch;
  for (; stretch != stretches.end() && stretch->first < begin + run.size; ++stretch)
    visit(stretch->first, stretch->second);
}

bool ProvenanceMap::any(const Binding& binding, const SpecialRun& run, Provenance::Kind kind) const {
  bool is_found = false;
  for_each_over(binding, run, [&](int64_t, const Stretch& stretch) { is_found |= stretch.origin.kind == kind; });
  return is_found;
}

bool ProvenanceMap::all(const Binding& binding, const SpecialRun& run, Provenance::Kind kind, Id kernel) const {
  int64_t covered_to = binding.offset + run.offset;
  for_each_over(binding, run, [&](int64_t begin, const Stretch& stretch) {
    if (begin <= covered_to && stretch.origin.kind == kind && stretch.origin.kernel == kernel) covered_to = stretch.end;
  });
  return covered_to >= binding.offset + run.end();
}

void ProvenanceMap::keep_only(const Binding& binding, int64_t size, const std::vector<SpecialRun>& remaining) {
  for (const Special kind : {Special::Nan, Special::Inf, Special::NegativeInf}) {
    const auto found = buffers_.find({binding.buffer, kind});
    if (found == buffers_.end()) continue;
    std::vector<SpecialRun> runs;
    std::ranges::copy_if(remaining, std::back_inserter(runs),
                         [&](const SpecialRun& run) { return tracked_kind(run) == kind; });
    std::ranges::sort(runs, {}, &SpecialRun::offset);
    int64_t cleared_to = 0;
    for (const SpecialRun& run : runs) {
      erase(found->second, binding.offset + cleared_to, binding.offset + run.offset);
      cleared_to = std::max(cleared_to, run.end());
    }
    erase(found->second, binding.offset + cleared_to, binding.offset + size);
  }
}

}  // namespace wg::capture
