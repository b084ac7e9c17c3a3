#include "capture/recorders/vulkan/statistics/changes.h"

#include <algorithm>

namespace wg::layer {
namespace {

using Run = Blocks::Run;
using Stretches = std::vector<Stretch>;

Stretch overlap(const Stretch& a, const Stretch& b) { return {std::max(a.begin, b.begin), std::min(a.end, b.end)}; }
bool is_empty(const Stretch& stretch) { return stretch.begin >= stretch.end; }
Stretch stretch_of(const Run& run) { return {run.begin, run.end}; }

// The parts of `whole` that are in none of `holes`, which are in the order of their beginnings.
Stretches without(Stretch whole, std::span<const Stretch> holes) {
  Stretches parts;
  for (const Stretch& hole : holes) {
    if (is_empty(overlap(whole, hole))) continue;
    if (hole.begin > whole.begin) parts.push_back({whole.begin, hole.begin});
    whole.begin = hole.end;
  }
  if (!is_empty(whole)) parts.push_back(whole);
  return parts;
}

class Comparison {
 public:
  Comparison(const Blocks& before, const Blocks& after, const spool::CodeUse& use)
      : before_(before), after_(after), bound_{use.written_begin, use.written_end} {}

  spool::DeviceChanges run() {
    for (size_t block = 0; block < after_.count(); ++block) {
      if (!std::ranges::equal(before_.totals(block).hash, after_.totals(block).hash)) compare(block);
    }
    for (const auto& runs : runs_) changes_.runs.insert(changes_.runs.end(), runs.begin(), runs.end());
    return std::move(changes_);
  }

 private:
  void add_unchanged(size_t block, Stretches& unchanged) const {
    const int64_t reach = int64_t{BlockSpecials::kNeighbours} * after_.plan().unit_bytes;
    for (const Run& now : after_.listed(block)) {
      for (const Run& old : before_.listed(block)) {
        Stretch same = overlap(stretch_of(now), stretch_of(old));
        if (now.label != old.label || is_empty(same)) continue;
        if (now.begin == old.begin && now.hash_before == old.hash_before) same.begin -= reach;
        if (now.end == old.end && now.hash_after == old.hash_after) same.end += reach;
        unchanged.push_back(same);
      }
    }
  }

  // The neighbours of a run can lie in the next block.
  Stretches unchanged_around(size_t block) const {
    Stretches unchanged;
    for (size_t near = std::max<size_t>(block, 1) - 1; near < std::min(block + 2, after_.count()); ++near) {
      if (after_.totals(near).runs != 0) add_unchanged(near, unchanged);
    }
    std::ranges::sort(unchanged, {}, &Stretch::begin);
    return unchanged;
  }

  void add_range(const Stretch& changed) {
    std::vector<spool::ByteRange>& ranges = changes_.ranges;
    if (ranges.empty() || ranges.back().offset + ranges.back().size != changed.begin) ranges.push_back({changed.begin});
    ranges.back().size = changed.end - ranges.back().offset;
  }

  // Up to `end`, both lists of runs are whole.
  void add_listed_runs(size_t block, int64_t end) {
    for (const Run& now : after_.listed(block)) {
      Stretches old_runs;
      for (const Run& old : before_.listed(block)) {
        if (old.label == now.label) old_runs.push_back(stretch_of(old));
      }
      for (const Stretch& part : without(overlap(stretch_of(now), {0, end}), old_runs))
        after_.append(runs_.at(now.kind()), now.kind(), solid(part));
    }
  }

  // From `begin` on only counts and hashes are known. Fewer elements than before may all be old ones.
  void add_unlisted_runs(size_t block, size_t kind, int64_t begin) {
    Scattered now = after_.from(block, kind, begin);
    const Scattered old = before_.from(block, kind, begin);
    const BlockSpecials::Kind all_now = after_.kind(block, kind);
    const BlockSpecials::Kind all_old = before_.kind(block, kind);
    const bool has_moved = now.bytes == old.bytes && all_now.bytes == all_old.bytes && all_now.hash != all_old.hash &&
                           first_runs_are_alike(block);
    if (now.bytes <= old.bytes && !has_moved) return;
    now.is_located &= old.bytes == 0 || now.stretch.begin < old.stretch.begin;
    if (!has_moved) now.bytes -= old.bytes;
    after_.append(runs_[kind], kind, now);
  }

  bool first_runs_are_alike(size_t block) const {
    return std::ranges::equal(before_.listed(block), after_.listed(block), [](const Run& old, const Run& now) {
      return old.begin == now.begin && old.end == now.end && old.label == now.label;
    });
  }

  void compare(size_t block) {
    const Stretch whole = after_.stretch(block);
    const Stretches unchanged = unchanged_around(block);
    const Stretch bounded = overlap(whole, bound_);
    if (unchanged.empty() && after_.totals(block).runs == 0 && !after_.plan().counts_magnitudes)
      return add_range(is_empty(bounded) ? whole : bounded);
    Stretches changed = without(bounded, unchanged);
    // The code has no bound, or the pass wrote here through another binding.
    if (changed.empty()) changed = without(whole, unchanged);
    // Or only special elements changed, each to another of its kind.
    const bool has_only_specials = changed.empty();
    if (has_only_specials) changed = {whole};
    for (const Stretch& stretch : changed) add_range(stretch);

    const BlockTotals& totals = after_.totals(block);
    if (after_.plan().counts_magnitudes) {
      changes_.magnitudes.sampled += (whole.end - whole.begin) / after_.plan().element->bytes;
      changes_.magnitudes.tiny += totals.tiny;
      changes_.magnitudes.huge += totals.huge;
    }
    if (totals.runs == 0) return;
    const int64_t listed_end = std::min(before_.listed_end(block), after_.listed_end(block));
    if (!has_only_specials) add_listed_runs(block, listed_end);
    for (size_t kind = 0; kind < BlockSpecials::kKinds; ++kind) {
      if (has_only_specials) {
        after_.append(runs_[kind], kind, after_.from(block, kind, 0));
      } else {
        add_unlisted_runs(block, kind, listed_end);
      }
    }
  }

  const Blocks& before_;
  const Blocks& after_;
  const Stretch bound_;  // empty where none is known
  spool::DeviceChanges changes_{.is_compared = true};
  std::array<std::vector<spool::SpecialRun>, BlockSpecials::kKinds> runs_;
};

}  // namespace

spool::DeviceChanges compare_blocks(const Blocks& before, const Blocks& after, const spool::CodeUse& use) {
  return Comparison(before, after, use).run();
}

}  // namespace wg::layer
