// The flow at a slot of which only statistics were taken. What it held before is known from the passes that wrote it.
#include "capture/analysis/values/pass_flow.h"
#include "capture/analysis/values/rewrites.h"

namespace wg::capture {
namespace {

bool is_stated(const SlotFacts& slot) { return slot.view && slot.view->extent_source == Certainty::Stated; }

bool has_stated_type(const SlotFacts& slot) { return slot.view && slot.view->type_source == Certainty::Stated; }

// An output's old contents are an input only where the pass works in place.
bool is_input(const PassFacts& pass, const SlotFacts& slot) {
  if (slot.is_scratch) return slot.use.reads != Access::No;
  if (!slot.before && has_stated_type(slot) && !is_float(slot.view->dtype)) return false;
  if (slot.use.reads != Access::Maybe) return slot.use.reads == Access::Yes;
  return !slot.is_known_output() || pass.slots.size() == 1;
}

std::vector<SpecialRun> held_before(const SlotFacts& slot, const ProvenanceMap& origins) {
  return slot.before ? slot.before->runs : origins.runs_in(slot.binding);
}

// A strided view passes over what lies between its elements.
bool lies_in_gap(const SlotFacts& slot, const SpecialRun& run) {
  return run.count == 1 && run.size == run.width() && slot.view && slot.view->has_gaps() &&
         !slot.view->index_of(run.offset / run.width());
}

// Working memory holds nothing of use from an earlier operator.
bool is_from_same_operator(const PassFacts& pass, const PassRole& role, const Holdings& holdings) {
  constexpr Id kMostKernels = 16;
  return std::ranges::any_of(holdings, [&](const std::shared_ptr<Holding>& holding) {
    return holding->is_scratch && holding->scope == role.scope && pass.pass - holding->writer <= kMostKernels;
  });
}

// All the runs of the kind, as one. Its count is 0 where there is none.
SpecialRun joined(const std::vector<SpecialRun>& runs, Special kind) {
  SpecialRun all{.kind = kind};
  for (const SpecialRun& run : runs) {
    if (tracked_kind(run) != kind) continue;
    const int64_t begin = all.count == 0 ? run.offset : std::min(all.offset, run.offset);
    all = {kind, run.dtype, begin, std::max(all.end(), run.end()) - begin, all.count + run.count};
  }
  return all;
}

// Whether `after` is what `before` was, or what is left of it.
bool is_left_alone(const SlotFacts& slot, const SpecialRun& before, const SpecialRun& after) {
  if (after.count > before.count || after.offset < before.offset || after.end() > before.end()) return false;
  if (slot.use.reads != Access::No || !is_stated(slot)) return true;
  if (after.count == slot.view->stored_count()) return false;
  // An operator such as index_copy_ writes a part of a tensor without reading it.
  if (slot.before && (after.count == before.count || !slot.is_fresh)) return true;
  // An output is usually written whole. The rest of a fill is a block at one end.
  const bool is_at_an_end = after.offset == before.offset || after.end() == before.end();
  return before.is_solid() && after.is_solid() && is_at_an_end && after.count > 1 && after.count < before.count;
}

}  // namespace

bool is_output(const SlotFacts& slot) {
  if (!slot.after || !slot.may_be_written()) return false;
  if (slot.is_compared || slot.use.writes == Access::Yes) return slot.is_known_output();
  return !slot.before || slot.before->value.stats.hash != slot.after->value.stats.hash;
}

std::vector<SpecialRun> disguised_runs(const SlotFacts& slot, const ProvenanceMap& origins, bool sees_all_writes) {
  if (!slot.before || slot.is_fresh || slot.is_scratch || (slot.view && slot.view->has_gaps())) return {};
  const Value& value = slot.before->value;
  if (is_float(value.dtype) && has_stated_type(slot)) return {};
  // A framework's tensor of integers may have been written unseen, where floats once lay.
  const bool may_be_same_memory = sees_all_writes && !(has_stated_type(slot) && is_stated(slot));
  std::vector<SpecialRun> runs = origins.runs_in(slot.binding);
  std::erase_if(runs, [&](const SpecialRun& run) {
    const auto shows_it = [&](const SpecialRun& seen) {
      return tracked_kind(seen) == tracked_kind(run) && seen.overlaps(run.offset, run.end());
    };
    if (run.dtype == value.dtype || std::ranges::any_of(slot.before->runs, shows_it)) return true;
    Holdings holdings;
    origins.add_holdings(range_of(slot.binding, run), tracked_kind(run), holdings);
    return std::ranges::none_of(holdings, [&](const std::shared_ptr<Holding>& holding) {
      return holding->hash == value.stats.hash || (may_be_same_memory && holding->hash);
    });
  });
  return runs;
}

void trace_measured_input(const PassFacts& pass, const PassRole& role, const SlotFacts& slot,
                          const ProvenanceMap& origins, bool sees_all_writes, PassFlow& flow) {
  if (!is_input(pass, slot)) return;
  std::vector<SpecialRun> runs = held_before(slot, origins);
  std::ranges::copy(disguised_runs(slot, origins, sees_all_writes), std::back_inserter(runs));
  for (const SpecialRun& run : runs) {
    if (run.kind == Special::NearLimit || lies_in_gap(slot, run)) continue;
    if (slot.is_scratch) {
      Holdings holdings;
      origins.add_holdings(range_of(slot.binding, run), tracked_kind(run), holdings);
      if (!is_from_same_operator(pass, role, holdings)) continue;
    }
    if (slot.is_extent_guess && is_far(pass, slot, run)) {
      add_run(flow.stale_inputs, slot, run);
    } else if (origins.any(slot.binding, run, Provenance::Kind::Fault)) {
      add_run(flow.faulty_inputs, slot, run);
    } else if (origins.any(slot.binding, run, Provenance::Kind::OnPurpose)) {
      add_run(flow.intended_inputs, slot, run);
    }
  }
}

void trace_measured_output(const PassFacts& pass, const SlotFacts& slot, const ProvenanceMap& origins,
                           bool sees_all_writes, PassFlow& flow) {
  if (!is_output(slot)) return;
  const std::vector<SpecialRun> before = held_before(slot, origins);
  for (const Special kind : kNonFinite) {
    const SpecialRun after = joined(slot.after->runs, kind);
    if (after.count == 0) continue;
    Holdings earlier;
    origins.add_holdings(range_of(slot.binding, after), kind, earlier);
    // As in a loop whose result nothing reads, or while a compiler times the kernel.
    const bool is_rewritten = earlier.size() == 1 && earlier[0]->is_first && earlier[0]->kernel == pass.kernel &&
                              !earlier[0]->is_handed_on && earlier[0]->dropped_by == 0;
    const auto is_other_cause = [&](const SlotRuns& input) { return input.slot != &slot && input.kind == kind; };
    const bool may_be_new = std::ranges::any_of(flow.faulty_inputs, is_other_cause) ||
                            std::ranges::any_of(flow.intended_inputs, is_other_cause);
    const bool is_own_work = std::ranges::any_of(earlier, [&](const std::shared_ptr<Holding>& holding) {
      return holding->is_first && holding->kernel == pass.kernel && slot.use.reads == Access::No;
    });
    const bool is_old = !may_be_new && !is_own_work && is_left_alone(slot, joined(before, kind), after);
    // The recording began in the middle of a loop, or left passes out.
    const bool may_be_rewritten = !sees_all_writes && !slot.is_fresh && slot.use.reads != Access::Yes &&
                                  slot.use.writes == Access::Yes &&
                                  std::ranges::any_of(earlier, [&](const std::shared_ptr<Holding>& holding) {
                                    return holding->is_first && holding->writer == pass.pass;
                                  });
    for (const SpecialRun& run : slot.after->runs) {
      if (tracked_kind(run) != kind) continue;
      if (is_old && may_be_rewritten) {
        add_run(flow.perhaps_written, slot, run, true);
        add_run(flow.left_alone, slot, run);
      } else if (is_old) {
        add_run(flow.left_alone, slot, run);
      } else if (is_noise(slot, *slot.after, run)) {
        if (std::ranges::count(flow.mistyped, &slot) == 0) flow.mistyped.push_back(&slot);
      } else if (slot.is_extent_guess && !slot.before && is_far(pass, slot, run)) {
        add_run(flow.perhaps_written, slot, run);
      } else {
        add_run(flow.written, slot, run, is_rewritten);
      }
    }
  }
}

}  // namespace wg::capture
