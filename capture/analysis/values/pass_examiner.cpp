#include "capture/analysis/values/pass_examiner.h"

#include <fmt/core.h>

#include "capture/analysis/values/causes.h"
#include "capture/analysis/values/fates.h"
#include "capture/analysis/values/rewrites.h"

namespace wg::capture {
namespace {

using Look = Lineage::Look;
using Source = Lineage::Source;

// The part of the binding that the pass wrote, as far as that is known.
MemoryRange written_range(const SlotRuns& written) {
  const SlotFacts& slot = *written.slot;
  if (!slot.is_compared) return range_of(slot.binding);
  MemoryRange range = range_of(slot.binding, written.first());
  const auto widen = [&](int64_t begin, int64_t end) {
    range.begin = std::min(range.begin, slot.binding.offset + begin);
    range.end = std::max(range.end, slot.binding.offset + end);
  };
  for (const SpecialRun& run : written.runs) widen(run.offset, run.end());
  for (const ByteRange& change : slot.changes) widen(change.offset, change.offset + change.size);
  if (slot.use.written_end >= 0) widen(slot.use.written_begin, slot.use.written_end);
  return range;
}

class PassExaminer {
 public:
  PassExaminer(const PassFacts& pass, const PassRole& role, const PassFlow& flow, RuleMemory& memory)
      : pass_(pass),
        role_(role),
        flow_(flow),
        memory_(memory),
        explainer_(pass, role, flow, memory.origins),
        fates_(pass, role, flow, memory) {}

  // What a measured slot held before the pass, where no pass was seen to write it.
  void adopt_inputs(const SlotFacts& slot) {
    // The allocator has handed the memory to another tensor.
    if (slot.is_fresh && slot.use.reads != Access::No) memory_.origins.erase(range_of(slot.binding));
    if (!slot.view || !slot.view->has_gaps()) {
      std::vector<SpecialRun> held = disguised_runs(slot, memory_.origins, memory_.sees_all_writes);
      held.insert(held.end(), slot.before->runs.begin(), slot.before->runs.end());
      memory_.origins.keep_only(slot.binding, slot.before->value.size(), held);
    }
    std::vector<SlotRuns> unknown;
    for (const SpecialRun& run : slot.before->runs) {
      const bool is_known = memory_.origins.any(slot.binding, run, Provenance::Kind::Fault) ||
                            memory_.origins.any(slot.binding, run, Provenance::Kind::OnPurpose);
      if (run.kind != Special::NearLimit && !is_known && !is_noise(slot, *slot.before, run))
        add_run(unknown, slot, run);
    }
    for (const SlotRuns& input : unknown) {
      if (input.kind == Special::NegativeInf) {
        mark(input, Provenance::Kind::OnPurpose, nullptr);
      } else {
        start_from_input(input);
      }
    }
  }

  PassVerdict examine() {
    for (const SlotFacts* slot : flow_.mistyped)
      doubt(*slot, "its bytes make no sense in the element type that was guessed");
    // Explanations look at what memory held before the pass.
    std::vector<std::pair<const SlotRuns*, Explanation>> explained;
    for (const SlotRuns& written : flow_.written) {
      if (written.kind != Special::NearLimit && !is_old_work(written))
        explained.emplace_back(&written, explainer_.explain(written));
    }
    for (const SlotRuns& unsure : flow_.perhaps_written) doubt_writing(unsure);
    fates_.forget_overwritten();
    for (const auto& [written, explanation] : explained) follow(*written, explanation);
    for (const SlotRuns& written : flow_.written) {
      if (written.kind == Special::NearLimit) warn_of_limit(written);
    }
    fates_.settle_inputs();
    if (!memory_.lineages.latest()) mention_inputs();
    verdict_.wants_bytes =
        (verdict_.makes_fault || verdict_.has_doubt) && memory_.kept_kernels.insert(pass_.kernel).second;
    return verdict_;
  }

 private:
  // A loop writes again what is being followed already.
  bool is_old_work(const SlotRuns& written) const {
    const auto is_followed = [&](const SpecialRun& run) {
      Holdings holdings;
      memory_.origins.add_holdings(range_of(written.slot->binding, run), written.kind, holdings);
      return !holdings.empty();
    };
    return written.is_rewritten && !has_cause(flow_.faulty_inputs, written.kind) &&
           std::ranges::all_of(written.runs, is_followed);
  }

  void follow(const SlotRuns& written, Explanation explanation) {
    switch (explanation) {
      case Explanation::EarlierFault: follow_earlier_fault(written); break;
      case Explanation::UnexplainedInput: blame_inputs(written); break;
      case Explanation::Mask:
        if (written.kind == Special::NegativeInf)
          add_once(written, Severity::Note, "They are -Inf from a constant, an argument or an input, as in a mask.");
        mark_intended(written, nullptr);
        break;
      case Explanation::Sentinel:
        add_once(written, role_.only_moves ? Severity::Note : Severity::Warning,
                 "The pass holds +Inf as a constant, so it may store these on purpose.");
        mark_intended(written, nullptr);
        break;
      case Explanation::MaskOrOverflow:
        verdict_.has_doubt = true;
        mark_intended(written, start(written, Source::Computed, Look::Unsure, "", Moment::After));
        break;
      case Explanation::Itself: {
        const Source source = source_of(written);
        verdict_.makes_fault |= source == Source::Computed || !role_.only_moves;
        mark(written, Provenance::Kind::Fault,
             start(written, source, Look::Fault, explainer_.describe(written), Moment::After));
        break;
      }
    }
  }

  // It may make new ones beside those that it hands on.
  void follow_earlier_fault(const SlotRuns& written) {
    Holdings causes = fates_.causes_of(written.kind);
    const int64_t new_count = count_new(written, causes);
    if (new_count == 0) return spread(written, causes, "It can read some that an earlier pass wrote.");
    if (new_count == written.count()) {
      for (const std::shared_ptr<Holding>& cause : causes) fates_.drop_beside_new(*cause);
      verdict_.makes_fault = true;
      return mark(written, Provenance::Kind::Fault,
                  start(written, Source::Computed, Look::Fault, "Its inputs hold some too, but in other places.",
                        Moment::After));
    }
    const std::string detail =
        fmt::format("Its inputs hold some too, but they explain only {} of the {} that it writes.",
                    written.count() - new_count, written.count());
    const std::shared_ptr<Holding> own = start(written, Source::Computed, Look::Fault, detail, Moment::After);
    Lineage& lineage = *own->lineages.front();
    lineage.own_share = static_cast<double>(new_count) / static_cast<double>(written.count());
    lineage.fault.count = new_count;
    // The first may be one of the others.
    lineage.fault.element.reset();
    lineage.fault.index.reset();
    verdict_.makes_fault = true;
    causes.push_back(own);
    mark(written, Provenance::Kind::Fault, fates_.hand_on(causes, holding_of(written)));
  }

  int64_t count_new(const SlotRuns& written, const Holdings& causes) {
    // After a backward pass that has overflowed, more do.
    const auto is_gradient = [](const std::shared_ptr<Holding>& cause) {
      return std::ranges::any_of(cause->lineages, [](const auto& lineage) { return lineage->role.is_backward; });
    };
    if (explainer_.only_moves(*written.slot) || written.kind == Special::NegativeInf || written.slot->is_shared ||
        std::ranges::any_of(causes, is_gradient))
      return 0;
    if (const std::optional<int64_t> excess = explainer_.count_excess(written)) return *excess;
    return memory_.lineages.count_unusual(site_of(*written.slot), explainer_.key_of_inputs(written), written.count(),
                                          causes);
  }

  Source source_of(const SlotRuns& written) const {
    const SlotFacts& slot = *written.slot;
    const bool is_odd =
        std::ranges::count(written.runs, Special::OddNan, &SpecialRun::kind) == std::ssize(written.runs);
    if (!slot.is_compared && is_odd && !slot.use.stores_nan && slot.use.reads == Access::Yes) return Source::Leftover;
    return explainer_.only_moves(slot) ? Source::Constant : Source::Computed;
  }

  Holding holding_of(const SlotRuns& runs) const {
    return {.kind = runs.kind,
            .tensor = written_range(runs),
            .writer = pass_.pass,
            .kernel = pass_.kernel,
            .scope = role_.scope,
            .is_scratch = fates_.is_side_output(*runs.slot),
            .may_be_padding =
                runs.count() > 1 && (!runs.slot->is_compared || std::ranges::all_of(runs.runs, &SpecialRun::is_solid)),
            .share = share_of_slot(runs),
            .count = runs.count(),
            .hash = (runs.slot->after ? runs.slot->after : runs.slot->before)->value.stats.hash};
  }

  std::shared_ptr<Holding> start(const SlotRuns& runs, Source source, Look look, std::string detail, Moment moment) {
    Holding holding = holding_of(runs);
    if (moment == Moment::Before) {
      holding.tensor = range_of(runs.slot->binding);
      holding.kernel = 0;
      if (runs.slot->before) holding.hash = runs.slot->before->value.stats.hash;
    }
    return memory_.lineages.start({.fault = fault_at(runs, Severity::Fault, std::move(detail), moment),
                                   .site = site_of(*runs.slot),
                                   .kind = runs.kind,
                                   .dtype = runs.first().dtype,
                                   .source = source,
                                   .look = look,
                                   .is_beside_limit = moment == Moment::After && reaches_limit(*runs.slot),
                                   .is_searched = pass_.is_searched(),
                                   .role = role_},
                                  std::move(holding));
  }

  std::shared_ptr<Holding> start_from_input(const SlotRuns& input) {
    const SlotFacts& slot = *input.slot;
    const bool is_from_host = memory_.from_host.any_over(range_of(slot.binding, input.first()));
    const bool may_be_output =
        slot.is_compared && slot.may_be_written() && !slot.is_known_output() && !slot.knows_rewrites;
    std::string detail = fmt::format(
        "No pass with snapshots was seen to write them: they come from the host, a copy or a pass that was left out{}.",
        may_be_output ? ", unless this kernel, whose code is unknown, writes them again in a loop" : "");
    if (slot.view && memory_.sees_copies)
      detail =
          "No pass or copy was seen to write them: the memory is uninitialised, or was written before the recording.";
    if (slot.is_fresh) detail = "Nothing has written this memory since it was allocated.";
    if (is_from_host) detail = "They were copied from the host.";
    // The host writes mapped memory unseen, and a plain binding does not say that its memory is fresh.
    const bool may_be_hosts = is_from_host || (!slot.view && !slot.may_be_written() && !slot.is_extent_guess);
    auto holding = start(input, may_be_hosts ? Source::Host : Source::Leftover, Look::Fault, detail, Moment::Before);
    mark(input, Provenance::Kind::Fault, holding);
    return holding;
  }

  void spread(const SlotRuns& written, const Holdings& causes, const char* detail) {
    const std::shared_ptr<Holding> holding = fates_.hand_on(causes, holding_of(written));
    mark(written, Provenance::Kind::Fault, holding);
    if (holding->lineages.empty() || !is_output(*written.slot)) return;
    std::vector<Fault>& spreads = holding->lineages.front()->spreads;
    if (spreads.size() >= FaultLog::kMostListed) return;
    spreads.push_back(fault_at(written, Severity::Note, detail, Moment::After));
    spreads.back().kind = "spread";
  }

  void blame_inputs(const SlotRuns& written) {
    // A copy that was not recorded may have carried an earlier fault here, unless that was seen to end.
    const std::shared_ptr<Holding> latest = memory_.lineages.latest();
    const bool may_be_carried = !memory_.sees_host_reads && !memory_.sees_all_copies && latest &&
                                latest->writer != pass_.pass && !latest->lineages.front()->was_ever_dropped;
    if (may_be_carried && can_cause(latest->kind, written.kind))
      return spread(written, {latest}, "It can read some that an earlier pass wrote.");
    Holdings causes;
    for (const SlotRuns& input : flow_.unexplained_inputs) {
      if (!can_cause(input.kind, written.kind)) continue;
      std::shared_ptr<Holding>& holding = blamed_[&input];
      if (!holding) holding = start_from_input(input);
      causes.push_back(holding);
    }
    verdict_.makes_fault = true;
    spread(written, causes, "Its inputs already hold some.");
  }

  // What may be a mask is followed too, since an overflow among it matters if it reaches anything.
  void mark_intended(const SlotRuns& written, std::shared_ptr<Holding> own) {
    Holdings causes = fates_.masks_of(written.kind);
    if (!causes.empty()) {
      if (own) causes.push_back(own);
      own = fates_.hand_on(causes, holding_of(written));
    }
    mark(written, Provenance::Kind::OnPurpose, own);
  }

  void mark(const SlotRuns& runs, Provenance::Kind kind, const std::shared_ptr<Holding>& holding) {
    for (const SpecialRun& run : runs.runs)
      memory_.origins.set(runs.slot->binding, run, {.kind = kind, .holding = holding});
    if (holding && holding->may_be_padding) memory_.padded.set(holding->tensor, holding);
  }

  void doubt(const SlotFacts& slot, const char* reason) {
    verdict_.has_doubt = true;
    const Fault place{.pass = pass_.pass, .slot = slot.binding.slot, .tensor = name_or_place(slot.binding)};
    memory_.log.add_doubt(site_of(slot), place, reason, pass_.is_searched());
  }

  void doubt_writing(const SlotRuns& unsure) {
    if (unsure.kind == Special::NearLimit) return;
    const Explanation explanation = explainer_.explain(unsure);
    // A measured slot's own old contents are what is in doubt, so they explain nothing.
    const bool is_spread =
        explanation == Explanation::EarlierFault && (unsure.slot->is_compared || !unsure.is_rewritten);
    if (is_spread || explanation == Explanation::Mask || explanation == Explanation::Sentinel) return;
    if (!unsure.is_rewritten) {
      add_once(unsure, Severity::Warning, "They may be another tensor's, since the binding's end is a guess.");
      return doubt(*unsure.slot, "it holds NaN or Inf that may be another tensor's");
    }
    add_once(unsure, Severity::Warning,
             "They lay here before the pass too. It either writes them again, as a loop does, or leaves stale data "
             "alone. Take snapshots from the program's start to tell.");
    doubt(*unsure.slot, "it holds NaN or Inf that may be stale, or may be written again by each pass");
  }

  void warn_of_limit(const SlotRuns& written) {
    const SlotFacts& slot = *written.slot;
    const auto is_overflow = [&](const SpecialRun& run) {
      return !run.is_nan() && memory_.origins.any(slot.binding, run, Provenance::Kind::Fault);
    };
    // A pass that only hands on another's large values is not the place to fix.
    if (!slot.is_known_output() || std::ranges::any_of(slot.after->runs, is_overflow) ||
        (explainer_.only_moves(slot) && memory_.has_warned_of_limit))
      return;
    memory_.has_warned_of_limit = true;
    add_once(written, Severity::Warning, describe_nearness(DType::F16));
  }

  // Inputs that hold NaN or Inf of no known origin, though none came out.
  void mention_inputs() {
    const auto mention = [&](const SlotRuns& input, Severity severity, const char* detail) {
      const auto is_mentioned = [&](const SpecialRun& run) {
        return memory_.origins.any(input.slot->binding, run, Provenance::Kind::Mentioned);
      };
      if (std::ranges::all_of(input.runs, is_mentioned)) return;
      add_once(input, severity, detail, Moment::Before);
      if (!input.slot->may_be_written()) mark(input, Provenance::Kind::Mentioned, nullptr);
    };
    for (const SlotRuns& input : flow_.unexplained_inputs) {
      if (input.slot->is_extent_guess) {
        mention(input, Severity::Note,
                "They may be another tensor's, since the binding's end is a guess. The pass writes none itself.");
      } else {
        mention(input, Severity::Warning,
                "No pass with snapshots was seen to write them. This one can read them, but writes none itself.");
      }
    }
    for (const SlotRuns& input : flow_.stale_inputs) {
      if (input.slot->is_compared && input.slot->use.reads == Access::Yes && !input.slot->is_extent_guess)
        mention(input, Severity::Note, "They lie in a part that looks unused, and the pass writes none itself.");
    }
  }

  SlotSite site_of(const SlotFacts& slot) const { return {pass_.kernel, role_.stack, slot.binding.slot}; }

  void add_once(const SlotRuns& runs, Severity severity, std::string detail, Moment moment = Moment::After) {
    memory_.log.add_once(site_of(*runs.slot), fault_at(runs, severity, std::move(detail), moment));
  }

  Fault fault_at(const SlotRuns& runs, Severity severity, std::string detail, Moment moment) const {
    const SlotFacts& slot = *runs.slot;
    const Value& value = (slot.after ? slot.after : slot.before)->value;
    const SpecialRun& first = runs.first();
    if (slot.is_guess) detail += fmt::format(" The type {} is a guess.", name_of(first.dtype));
    const bool is_struct = first.dtype != value.dtype;
    if (is_struct) detail += fmt::format(" The first is the {} at byte {}.", name_of(first.dtype), first.offset);
    Fault fault{.kind = runs.kind == Special::Nan ? "nan" : (runs.kind == Special::NearLimit ? "near_limit" : "inf"),
                .severity = severity,
                .pass = pass_.pass,
                .slot = slot.binding.slot,
                .moment = moment,
                .tensor = name_or_place(slot.binding),
                .count = runs.count(),
                .detail = std::move(detail)};
    if (first.is_located && first.offset < value.size()) {
      fault.element = first.offset * 8 / bits_of(value.dtype);
      fault.index = slot.view ? slot.view->index_of(*fault.element) : unravel(*fault.element, value.shape);
    }
    return fault;
  }

  const PassFacts& pass_;
  const PassRole& role_;
  const PassFlow& flow_;
  RuleMemory& memory_;
  const Explainer explainer_;
  Fates fates_;
  std::map<const SlotRuns*, std::shared_ptr<Holding>> blamed_;
  PassVerdict verdict_;
};

}  // namespace

std::string describe_nearness(DType dtype) {
  return fmt::format("They are past half of {:g}, the most that {} holds.", largest_of(dtype),
                     dtype == DType::F16 ? "fp16" : name_of(dtype));
}

PassVerdict examine_pass(const PassFacts& pass, const PassRole& role, RuleMemory& memory) {
  const PassFlow no_flow;
  for (const SlotFacts& slot : pass.slots) {
    if (!slot.is_compared && slot.before) PassExaminer(pass, role, no_flow, memory).adopt_inputs(slot);
  }
  const PassFlow flow = trace_flow(pass, role, memory.origins, memory.sees_all_writes);
  return PassExaminer(pass, role, flow, memory).examine();
}

}  // namespace wg::capture
