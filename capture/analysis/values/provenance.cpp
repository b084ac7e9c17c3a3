#include "capture/analysis/values/provenance.h"

namespace wg::capture {

void ProvenanceMap::set(const Binding& binding, const SpecialRun& run, Provenance origin) {
  origin.run = run;
  map_of(tracked_kind(run)).set(range_of(binding, run), std::move(origin));
}

bool ProvenanceMap::any(const Binding& binding, const SpecialRun& run, Provenance::Kind kind) const {
  bool is_found = false;
  map_of(tracked_kind(run)).for_each_over(range_of(binding, run), [&](const MemoryRange&, const Provenance& origin) {
    is_found |= origin.kind == kind;
  });
  return is_found;
}

bool ProvenanceMap::all(const Binding& binding, const SpecialRun& run, Provenance::Kind kind, Id kernel) const {
  const MemoryRange range = range_of(binding, run);
  int64_t covered_to = range.begin;
  map_of(tracked_kind(run)).for_each_over(range, [&](const MemoryRange& stretch, const Provenance& origin) {
    if (stretch.begin <= covered_to && origin.kind == kind && origin.kernel == kernel) covered_to = stretch.end;
  });
  return covered_to >= range.end;
}

void ProvenanceMap::add_holdings(const MemoryRange& range, Special kind, Holdings& holdings) const {
  map_of(kind).for_each_over(range, [&](const MemoryRange&, const Provenance& origin) {
    if (origin.holding && std::ranges::count(holdings, origin.holding) == 0) holdings.push_back(origin.holding);
  });
}

std::vector<SpecialRun> ProvenanceMap::runs_in(const Binding& binding) const {
  const MemoryRange range = range_of(binding);
  std::vector<SpecialRun> runs;
  for (const Special kind : kNonFinite) {
    map_of(kind).for_each_over(range, [&](const MemoryRange& stretch, const Provenance& origin) {
      SpecialRun& run = runs.emplace_back(origin.run);
      run.offset = std::max(stretch.begin, range.begin) - range.begin;
      run.size = std::min(stretch.end, range.end) - range.begin - run.offset;
      const double share = static_cast<double>(run.size) / static_cast<double>(origin.run.size);
      run.count = std::max<int64_t>(std::llround(share * static_cast<double>(run.count)), 1);
    });
  }
  return runs;
}

bool ProvenanceMap::any_over(const MemoryRange& range) const {
  return std::ranges::any_of(kNonFinite, [&](Special kind) { return map_of(kind).any_over(range); });
}

bool ProvenanceMap::empty() const {
  return std::ranges::all_of(kNonFinite, [&](Special kind) { return map_of(kind).empty(); });
}

void ProvenanceMap::keep_only(const Binding& binding, int64_t size, const std::vector<SpecialRun>& remaining) {
  for (const Special kind : kNonFinite) {
    std::vector<SpecialRun> runs;
    std::ranges::copy_if(remaining, std::back_inserter(runs),
                         [&](const SpecialRun& run) { return tracked_kind(run) == kind; });
    std::ranges::sort(runs, {}, &SpecialRun::offset);
    int64_t cleared_to = binding.offset;
    for (const SpecialRun& run : runs) {
      map_of(kind).erase({binding.buffer, cleared_to, binding.offset + run.offset});
      cleared_to = std::max(cleared_to, binding.offset + run.end());
    }
    map_of(kind).erase({binding.buffer, cleared_to, binding.offset + size});
  }
}

void ProvenanceMap::erase(const Binding& binding, const SpecialRun& run) {
  map_of(tracked_kind(run)).erase(range_of(binding, run));
}

void ProvenanceMap::erase(const MemoryRange& range) {
  for (const Special kind : kNonFinite) map_of(kind).erase(range);
}

void ProvenanceMap::copy(const MemoryRange& source, const MemoryRange& target) {
  for (const Special kind : kNonFinite) map_of(kind).copy(source, target);
}

}  // namespace wg::capture
