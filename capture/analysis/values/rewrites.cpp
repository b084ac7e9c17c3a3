#include "capture/analysis/values/rewrites.h"

#include "capture/analysis/values/changes.h"

namespace wg::capture {
namespace {

// Elements. Outputs that happen to keep their value, such as zeros after a ReLU, lie between changed ones.
constexpr int64_t kNear = 64;

int64_t count_like(const Contents& contents, const SpecialRun& like) {
  int64_t count = 0;
  for (const SpecialRun& run : contents.runs) count += run.kind == like.kind ? run.count : 0;
  return count;
}

// Whether another slot that the pass reads holds a run of the same kind and length.
bool mirrors_an_input(const PassFacts& pass, const SlotFacts& slot, const SpecialRun& run) {
  return std::ranges::any_of(pass.slots, [&](const SlotFacts& input) {
    if (&input == &slot || input.use.reads == Access::No || !input.before) return false;
    return std::ranges::any_of(input.before->runs, [&](const SpecialRun& other) {
      return other.kind == run.kind && other.count == run.count && !is_unused_tail(pass, *input.before, other);
    });
  });
}

// One tensor can be split over several slots whose ends are guesses.
int64_t changed_in_pass(const PassFacts& pass) {
  std::vector<ByteRange> changes;
  for (const SlotFacts& slot : pass.slots) changes.insert(changes.end(), slot.changes.begin(), slot.changes.end());
  return changed_bytes(changes);
}

}  // namespace

bool is_unused_tail(const PassFacts& pass, const Contents& contents, const SpecialRun& run) {
  return run.is_solid() && run.end() == contents.value.size() && run.offset / run.width() >= pass.invocations;
}

bool is_far(const PassFacts& pass, const SlotFacts& slot, const SpecialRun& run) {
  const int64_t element = run.offset / run.width();
  if (!slot.is_extent_guess) return element / 1024 >= pass.invocations;
  // Other tensors follow, so only as far as an output of the pass is long can be taken for this one.
  int64_t reach = 4 * pass.invocations;
  for (const SlotFacts& output : pass.slots) {
    if (output.changes.empty() || !output.after) continue;
    const ByteRange& last = output.changes.back();
    reach = std::max(reach, (last.offset + last.size) / size_in_bytes(output.after->value.dtype, 1));
  }
  return element >= reach;
}

bool is_noise(const SlotFacts& slot, const Contents& contents, const SpecialRun& run) {
  constexpr int64_t kReachBytes = 8192;
  if (!slot.is_guess) return false;
  const auto has_odd_nan = [&](int64_t begin, int64_t end) {
    return std::ranges::any_of(contents.runs, [&](const SpecialRun& other) {
      return other.kind == Special::OddNan && other.overlaps(begin, end);
    });
  };
  return run.kind == Special::OddNan ||
         (has_odd_nan(run.offset - kReachBytes, run.end()) && has_odd_nan(run.offset, run.end() + kReachBytes));
}

RewriteJudge::RewriteJudge(const PassFacts& pass, const SlotFacts& slot, const ProvenanceMap& origins)
    : pass_(pass), slot_(slot), origins_(origins), changed_bytes_(changed_bytes(slot.changes)) {}

// Most of what the pass changed held the same as the run before.
bool RewriteJudge::overwrote_a_fill(const SpecialRun& run) const {
  const int64_t overwritten = count_like(*slot_.before, run) - count_like(*slot_.after, run);
  return overwritten > 0 && overwritten >= changed_bytes_ / run.width() / 2;
}

// NaNs of one length at one pitch from the first row on, which are fewer than the elements between them.
bool RewriteJudge::is_row_padding(const SpecialRun& run) const {
  constexpr int64_t kRows = 4;
  const std::vector<SpecialRun>& runs = slot_.after->runs;
  const auto first = std::ranges::find(runs, run.kind, &SpecialRun::kind);
  if (!run.is_nan() || runs.end() - first < kRows) return false;
  const int64_t pitch = first[1].offset - first[0].offset;
  for (int64_t row = 1; row < kRows; ++row) {
    if (first[row].kind != run.kind || first[row].size != first->size ||
        first[row].offset - first[row - 1].offset != pitch)
      return false;
  }
  const int64_t first_end = first->end() - slot_.use.written_begin;
  // With an invocation for each element that the code can write, a column inside the rows is no padding.
  const bool is_dense =
      has_bound() && (slot_.use.written_end - slot_.use.written_begin) / run.width() <= pass_.invocations;
  return (is_dense ? first_end == pitch : first_end <= pitch) && 2 * first->size < pitch;
}

// The run goes on where the code cannot write, so at least that part is stale.
Rewrite RewriteJudge::judge_across_bound(const SpecialRun& run) const {
  const int64_t bound_bytes = slot_.use.written_end - slot_.use.written_begin;
  const int64_t inside_bytes =
      std::min(run.end(), slot_.use.written_end) - std::max(run.offset, slot_.use.written_begin);
  if (!slot_.changes.empty()) return Rewrite::LeftAlone;
  // A bound counts the idle invocations of the last workgroup too.
  const bool is_in_last_workgroup = inside_bytes < divide_up(bound_bytes, pass_.workgroups);
  return run.is_solid() && is_in_last_workgroup ? Rewrite::NotWritten : Rewrite::Unsure;
}

Rewrite RewriteJudge::judge_beside_changes(const SpecialRun& run) const {
  const int64_t near_bytes = kNear * run.width();
  const bool follows_change = slot_.has_change_in(run.offset - near_bytes, run.offset + 1);
  const bool precedes_change = slot_.has_change_in(run.end() - 1, run.end() + near_bytes);
  const bool is_enclosed = follows_change && precedes_change && run.is_located;
  const bool is_short = run.count <= kNear;
  const bool is_inside_bound = run.offset >= slot_.use.written_begin && run.end() <= slot_.use.written_end;
  if (is_inside_bound && mirrors_an_input(pass_, slot_, run)) return Rewrite::Written;
  if (overwrote_a_fill(run))
    return is_enclosed && is_short && !is_row_padding(run) ? Rewrite::Written : Rewrite::OldFill;
  if (is_enclosed) return is_row_padding(run) ? Rewrite::Unsure : Rewrite::Written;
  if (!run.is_solid() || (!follows_change && !precedes_change)) return Rewrite::LeftAlone;

  // It lies at one end of the changes.
  if (has_bound()) return Rewrite::Written;
  if (slot_.is_extent_guess && !slot_.has_change_in(run.offset - 1, run.end() + 1)) return Rewrite::LeftAlone;
  const bool has_covered_its_work = changed_bytes_ / run.width() % pass_.invocations == 0 ||
                                    changed_in_pass(pass_) / run.width() % pass_.invocations == 0;
  if (has_covered_its_work || is_unused_tail(pass_, *slot_.after, run)) return Rewrite::LeftAlone;
  if (is_noise(slot_, *slot_.after, run)) return Rewrite::NotWritten;
  return is_short || (changed_bytes_ / run.width() + run.count) % pass_.invocations == 0 ? Rewrite::Written
                                                                                         : Rewrite::Unsure;
}

// The code writes the slot and nothing changed, so whatever it wrote was there already.
Rewrite RewriteJudge::judge_without_changes(const SpecialRun& run) const {
  if (is_noise(slot_, *slot_.after, run)) return Rewrite::NotWritten;
  if (is_row_padding(run)) return Rewrite::Unsure;
  if (has_bound()) return Rewrite::Written;
  return is_unused_tail(pass_, *slot_.after, run) || is_far(pass_, slot_, run) ? Rewrite::Unsure : Rewrite::Written;
}

Rewrite RewriteJudge::judge(const SpecialRun& run) const {
  const CodeUse& use = slot_.use;
  if (has_bound() && !run.overlaps(use.written_begin, use.written_end)) return Rewrite::NotWritten;
  const bool may_store_any_nan = use.has_traced_stores && use.stores_nan && !slot_.is_guess;
  if ((run.kind == Special::OddNan && !may_store_any_nan) || (slot_.knows_rewrites && run.kind != Special::NearLimit))
    return Rewrite::NotWritten;
  if (origins_.all(slot_.binding, run, Provenance::Kind::OldFill) ||
      origins_.all(slot_.binding, run, Provenance::Kind::LeftAlone, pass_.kernel))
    return Rewrite::NotWritten;

  const bool crosses_bound = has_bound() && (run.offset < use.written_begin || run.end() > use.written_end);
  if (crosses_bound && !overwrote_a_fill(run)) return judge_across_bound(run);
  return slot_.changes.empty() ? judge_without_changes(run) : judge_beside_changes(run);
}

}  // namespace wg::capture
