#include "capture/analysis/values/pass_flow.h"

#include "capture/analysis/values/changes.h"
#include "capture/analysis/values/rewrites.h"

namespace wg::capture {
namespace {

bool overlaps_any(const std::vector<SpecialRun>& runs, const SpecialRun& run) {
  return std::ranges::any_of(runs, [&](const SpecialRun& other) { return other.overlaps(run.offset, run.end()); });
}

// Arithmetic makes few kinds of NaN, and no tensor is full of both tiny and huge numbers.
bool is_mistyped(const SlotFacts& slot) {
  int64_t odd_minus_usual = 0;
  for (const SpecialRun& run : slot.changed_runs) {
    if (run.is_nan()) odd_minus_usual += run.kind == Special::OddNan ? run.count : -run.count;
  }
  const Magnitudes& seen = slot.magnitudes;
  return slot.is_guess && (odd_minus_usual > 0 || std::min(seen.tiny, seen.huge) > seen.sampled / 20);
}

class FlowTracer {
 public:
  FlowTracer(const PassFacts& pass, ProvenanceMap& origins) : pass_(pass), origins_(origins) {
    double changed = 0;
    for (const SlotFacts& slot : pass.slots) changed += static_cast<double>(changed_bytes(slot.changes));
    // A library's kernel may change a counter in its workspace and nothing else.
    shows_no_output_ = changed < static_cast<double>(pass.invocations);
  }

  PassFlow trace() {
    for (const SlotFacts& slot : pass_.slots) {
      if (is_measured(slot)) continue;
      flow_.has_unsearched_input |= slot.use.reads != Access::No && !slot.is_searched();
      const bool is_compared = slot.after && slot.may_be_written();
      if (is_compared && is_mistyped(slot)) {
        flow_.mistyped.push_back(&slot);
      } else if (slot.before) {
        const std::vector<SpecialRun> touched = is_compared ? find_written(slot) : std::vector<SpecialRun>();
        if (slot.use.reads != Access::No) find_given(slot, touched);
      }
    }
    for (const auto& [slot, run, origin] : stale_) origins_.set(slot->binding, run, origin);
    return std::move(flow_);
  }

 private:
  // Returns all the runs that the pass wrote.
  std::vector<SpecialRun> find_written(const SlotFacts& slot) {
    std::vector<SpecialRun> written = slot.changed_runs;
    for (const SpecialRun& run : slot.changed_runs)
      add_run(flow_.written, slot, run, !slot.has_change_in(run.offset, run.end()));
    // Where the code is unknown and the changes show other outputs, an unchanged slot is an input.
    if (!slot.is_known_output() && !shows_no_output_) return written;

    const RewriteJudge judge(pass_, slot, origins_);
    for (const SpecialRun& run : slot.after->runs) {
      const auto is_among_changed = [&](const SpecialRun& changed) {
        return changed.kind == run.kind && changed.overlaps(run.offset, run.end());
      };
      if (std::ranges::any_of(slot.changed_runs, is_among_changed)) continue;
      const Rewrite rewrite = judge.judge(run);
      if (rewrite == Rewrite::Written) written.push_back(run);
      // What is accounted for already needs no second report.
      if (origins_.any(slot.binding, run, Provenance::Kind::Fault)) {
        if (rewrite == Rewrite::Written && !slot.changes.empty()) add_run(flow_.written, slot, run, true);
        continue;
      }
      switch (rewrite) {
        case Rewrite::Written: add_run(flow_.written, slot, run, true); break;
        case Rewrite::Unsure: add_run(flow_.perhaps_written, slot, run, true); break;
        case Rewrite::OldFill: note_stale(slot, run, {Provenance::Kind::OldFill}); break;
        case Rewrite::LeftAlone: note_stale(slot, run, {Provenance::Kind::LeftAlone, pass_.kernel}); break;
        case Rewrite::NotWritten: break;
      }
    }
    return written;
  }

  void note_stale(const SlotFacts& slot, const SpecialRun& run, const Provenance& origin) {
    if (run.kind != Special::NearLimit && !origins_.any(slot.binding, run, Provenance::Kind::OnPurpose))
      stale_.push_back({&slot, run, origin});
  }

  void find_given(const SlotFacts& slot, const std::vector<SpecialRun>& written) {
    // An output's old contents are an input only where the pass works in place.
    const bool is_output = slot.is_known_output();
    if (is_output && slot.use.reads == Access::Maybe && pass_.slots.size() > 1) return;

    for (const SpecialRun& run : slot.before->runs) {
      if (run.kind == Special::NearLimit) continue;
      if (origins_.any(slot.binding, run, Provenance::Kind::Fault)) {
        add_run(flow_.faulty_inputs, slot, run);
      } else if (is_noise(slot, *slot.before, run)) {
        continue;
      } else if (slot.is_extent_guess && is_far(pass_, slot, run)) {
        add_run(flow_.stale_inputs, slot, run);
      } else if (run.kind == Special::NegativeInf || origins_.any(slot.binding, run, Provenance::Kind::OnPurpose)) {
        add_run(flow_.intended_inputs, slot, run);
      } else {
        add_run(seems_unread(slot, run, written) ? flow_.stale_inputs : flow_.unexplained_inputs, slot, run);
      }
    }
  }

  bool seems_unread(const SlotFacts& slot, const SpecialRun& run, const std::vector<SpecialRun>& written) const {
    if (is_unused_tail(pass_, *slot.before, run)) return true;
    if (!slot.is_known_output()) return false;
    const auto holds_it = [&](const SpecialRun& other) {
      return other.offset <= run.offset && run.end() <= other.end();
    };
    if (std::ranges::any_of(written, holds_it)) return false;
    // One binding holds inputs, outputs and unused room.
    return run.count > pass_.invocations || (slot.use.reads == Access::Maybe && !overlaps_any(written, run));
  }

  struct Stale {
    const SlotFacts* slot;
    SpecialRun run;
    Provenance origin;
  };

  const PassFacts& pass_;
  ProvenanceMap& origins_;
  bool shows_no_output_ = false;
  PassFlow flow_;
  std::vector<Stale> stale_;  // Slots can overlap, so these are noted once all have been judged.
};

}  // namespace

void add_run(std::vector<SlotRuns>& list, const SlotFacts& slot, const SpecialRun& run, bool is_rewritten) {
  const auto found = std::ranges::find_if(
      list, [&](const SlotRuns& runs) { return runs.slot == &slot && runs.kind == tracked_kind(run); });
  if (found == list.end()) return list.push_back({&slot, tracked_kind(run), {run}, is_rewritten});
  found->runs.push_back(run);
  found->is_rewritten &= is_rewritten;
}

int64_t SlotRuns::count() const {
  int64_t count = 0;
  for (const SpecialRun& run : runs) count += run.count;
  return count;
}

const SpecialRun& SlotRuns::first() const { return *std::ranges::min_element(runs, {}, &SpecialRun::offset); }

PassFlow trace_flow(const PassFacts& pass, const PassRole& role, ProvenanceMap& origins, bool sees_all_writes) {
  PassFlow flow = FlowTracer(pass, origins).trace();
  for (const SlotFacts& slot : pass.slots) {
    if (is_measured(slot)) trace_measured_input(pass, role, slot, origins, sees_all_writes, flow);
  }
  for (const SlotFacts& slot : pass.slots) {
    if (is_measured(slot)) trace_measured_output(pass, slot, origins, sees_all_writes, flow);
  }
  return flow;
}

}  // namespace wg::capture
