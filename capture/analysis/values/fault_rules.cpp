#include "capture/analysis/values/fault_rules.h"

#include <fmt/core.h>

#include <cstring>

#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/pass_flow.h"

namespace wg::capture {
namespace {

bool has_any(const std::vector<SlotRuns>& list, Special kind) {
  return std::ranges::count(list, kind, &SlotRuns::kind) > 0;
}

// Inf - Inf is NaN, but no NaN becomes an infinity.
bool can_cause(Special input, Special output) { return output == Special::Nan || input != Special::Nan; }

bool has_cause(const std::vector<SlotRuns>& inputs, Special output) {
  return std::ranges::any_of(inputs, [&](const SlotRuns& input) { return can_cause(input.kind, output); });
}

// A fill kernel takes its value as an argument. Parts of an address can look like a 16-bit -Inf.
bool has_negative_infinity(const std::string& arguments, DType dtype) {
  const auto word_at = [&](size_t offset, size_t size) {
    uint64_t word = 0;
    if (offset % size == 0 && offset + size <= arguments.size()) std::memcpy(&word, &arguments[offset], size);
    return word;
  };
  for (size_t offset = 0; offset < arguments.size(); offset += 2) {
    const uint64_t around = word_at(offset / 8 * 8, 8);
    const bool is_address = around >> 40 != 0 && around >> 47 == 0;
    if (is_address) continue;
    if (word_at(offset, 8) == 0xfff0000000000000 || word_at(offset, 4) == 0xff800000 ||
        (dtype == DType::F16 && word_at(offset, 2) == 0xfc00) || (dtype == DType::BF16 && word_at(offset, 2) == 0xff80))
      return true;
  }
  return false;
}

// Whether finite values come close to the largest of their type, as the neighbours of an overflow do.
bool reaches_limit(const SlotFacts& slot) {
  const std::vector<SpecialRun>& runs = slot.changes.empty() ? slot.after->runs : slot.changed_runs;
  if (std::ranges::count(runs, Special::NearLimit, &SpecialRun::kind) > 0) return true;
  const Value& value = slot.after->value;
  if (!is_float(value.dtype) || value.dtype == DType::F16 || slot.is_extent_guess) return false;
  const double magnitude = std::max(-value.stats.min, value.stats.max);
  return magnitude > largest_of(value.dtype) / 2 && magnitude < largest_of(value.dtype);
}

double share_of_slot(const SlotRuns& runs) {
  return static_cast<double>(runs.count() * runs.first().width()) /
         static_cast<double>(runs.slot->before->value.size());
}

// A mask that is handed on keeps its count, or is repeated, or keeps its share of the elements.
bool can_be_handed_on(const SlotRuns& mask, const SlotRuns& written) {
  return written.count() <= mask.count() || (mask.count() > 1 && written.count() % mask.count() == 0) ||
         share_of_slot(written) <= 2 * share_of_slot(mask) || mask.slot->is_extent_guess;
}

// Why a pass wrote a NaN or an infinity.
enum class Cause {
  EarlierFault,
  UnexplainedInput,
  Mask,
  Sentinel,  // The code does no arithmetic, and stores +Inf as a constant.
  MaskOrOverflow,
  Itself,
};

class PassExaminer {
 public:
  PassExaminer(const PassFacts& pass, RuleMemory& memory)
      : pass_(pass), memory_(memory), flow_(trace_flow(pass, memory.origins)) {}

  PassVerdict examine() {
    for (const SlotFacts* slot : flow_.mistyped)
      verdict_.doubts.push_back({slot, "its bytes make no sense in the element type that was guessed"});
    for (const SlotFacts& slot : pass_.slots) {
      if (slot.after && !slot.changes.empty())
        memory_.origins.keep_only(slot.binding, slot.after->value.size(), slot.after->runs);
    }
    for (const SlotRuns& written : flow_.written) {
      if (written.kind != Special::NearLimit) explain(written);
    }
    for (const SlotRuns& written : flow_.written) {
      if (written.kind == Special::NearLimit) warn_of_limit(written);
    }
    for (const SlotRuns& unsure : flow_.perhaps_written) doubt(unsure);
    memory_.has_found_fault |= verdict_.has_fault();
    if (!memory_.has_found_fault) mention_inputs();
    std::ranges::stable_sort(verdict_.faults, {}, &Fault::moment);
    return std::move(verdict_);
  }

 private:
  Cause cause_of(const SlotRuns& written) const {
    const CodeUse& use = written.slot->use;
    if (has_cause(flow_.faulty_inputs, written.kind) || is_old_fault(written)) return Cause::EarlierFault;
    if (written.kind == Special::NegativeInf) return cause_of_negative_infinity(written);
    // A copy, the host or a pass with no snapshots may have carried an earlier fault here.
    if (has_cause(flow_.unexplained_inputs, written.kind))
      return memory_.has_found_fault ? Cause::EarlierFault : Cause::UnexplainedInput;
    if (written.kind == Special::Inf && has_any(flow_.intended_inputs, Special::Inf))
      return cause_beside_masks(written);
    if (written.kind == Special::Inf && use.has_traced_stores && use.stores_inf && use.only_copies)
      return Cause::Sentinel;
    return Cause::Itself;
  }

  Cause cause_of_negative_infinity(const SlotRuns& written) const {
    const SlotFacts& slot = *written.slot;
    const CodeUse& use = slot.use;
    const DType dtype = written.first().dtype;
    if (use.has_traced_stores && use.only_copies) return Cause::Mask;
    // Code that can store NaN too has a function with a limited domain, such as a logarithm, which also makes -Inf.
    if (use.has_traced_stores && use.stores_negative_inf && use.stores_nan) return Cause::MaskOrOverflow;
    if ((use.has_traced_stores && use.stores_negative_inf) || has_negative_infinity(pass_.argument_bytes, dtype))
      return reaches_limit(slot) ? Cause::MaskOrOverflow : Cause::Mask;
    if (!flow_.intended_inputs.empty()) return cause_beside_masks(written);
    if (has_cause(flow_.unexplained_inputs, written.kind))
      return memory_.has_found_fault ? Cause::EarlierFault : Cause::UnexplainedInput;
    // Unread code or inputs may hold a mask, unless the neighbours show an overflow.
    const bool may_hide_source = !use.has_traced_stores || flow_.has_unsearched_input || !pass_.unseen.empty() ||
                                 has_any(flow_.stale_inputs, Special::NegativeInf);
    return may_hide_source && !reaches_limit(slot) ? Cause::MaskOrOverflow : Cause::Itself;
  }

  // The pass reads infinities that are no known fault.
  Cause cause_beside_masks(const SlotRuns& written) const {
    const bool is_near_limit = reaches_limit(*written.slot);
    const auto fits = [&](const SlotRuns& mask) { return can_be_handed_on(mask, written); };
    if (std::ranges::none_of(flow_.intended_inputs, fits)) return is_near_limit ? Cause::Itself : Cause::MaskOrOverflow;
    // What a pass finds in its own output may be its own work, from the last turn of a loop.
    const auto is_own_work = [&](const SlotRuns& mask) {
      const Binding& input = mask.slot->binding;
      const Binding& output = written.slot->binding;
      return input.buffer == output.buffer && input.offset == output.offset && !mask.slot->is_extent_guess &&
             !memory_.origins.any(input, mask.first(), Provenance::Kind::OnPurpose);
    };
    return is_near_limit || std::ranges::all_of(flow_.intended_inputs, is_own_work) ? Cause::MaskOrOverflow
                                                                                    : Cause::Mask;
  }

  bool is_old_fault(const SlotRuns& written) const {
    return written.is_rewritten && std::ranges::all_of(written.runs, [&](const SpecialRun& run) {
             return memory_.origins.any(written.slot->binding, run, Provenance::Kind::Fault);
           });
  }

  void explain(const SlotRuns& written) {
    const Cause cause = cause_of(written);
    switch (cause) {
      case Cause::EarlierFault:
        if (has_cause(flow_.faulty_inputs, written.kind) || !is_old_fault(written))
          add_spread(written, "It can read some that an earlier pass wrote.");
        break;
      case Cause::UnexplainedInput: blame_inputs(written); break;
      case Cause::Mask:
        if (written.kind == Special::NegativeInf)
          add(written, Severity::Note, "They are -Inf from a constant, an argument or an input, as in a mask.");
        break;
      case Cause::Sentinel:
        warn_once(written, "The kernel holds +Inf as a constant, so it may store these on purpose.");
        break;
      case Cause::MaskOrOverflow:
        warn_once(written, "They may be a mask or an overflow: the kernel's code and inputs do not tell which.");
        verdict_.doubts.push_back({written.slot, "its infinities may be a mask or an overflow"});
        break;
      case Cause::Itself: add(written, Severity::Fault, describe_own_fault(written)); break;
    }
    const bool is_fault = cause == Cause::EarlierFault || cause == Cause::UnexplainedInput || cause == Cause::Itself;
    mark(written, is_fault ? Provenance::Kind::Fault : Provenance::Kind::OnPurpose);
  }

  std::string describe_own_fault(const SlotRuns& written) const {
    const CodeUse& use = written.slot->use;
    std::string detail = written.is_rewritten ? "The pass writes again what lay here before it, as a loop does."
                                              : "This pass is the writer.";
    if (written.kind == Special::NegativeInf) detail += " The sign is negative.";
    if (has_cause(flow_.stale_inputs, written.kind)) {
      detail += " Its inputs hold NaN or Inf too, in parts that look unused.";
    } else if (!flow_.intended_inputs.empty()) {
      detail += " Its inputs hold the infinities of a mask.";
    } else if (flow_.has_unsearched_input) {
      detail += " Not all of its inputs could be examined.";
    } else {
      detail += " Nothing in its inputs is the cause.";
    }
    if (written.kind == Special::Inf && use.has_traced_stores && use.stores_inf)
      detail += " Its code also holds +Inf as a constant.";
    if (use.has_traced_stores && use.only_copies) detail += " It only stores constants, arguments or what it loads.";
    return detail;
  }

  void blame_inputs(const SlotRuns& written) {
    for (const SlotRuns& input : flow_.unexplained_inputs) {
      if (!can_cause(input.kind, written.kind) || !blamed_.insert(&input).second) continue;
      const bool may_be_output =
          input.slot->may_be_written() && !input.slot->is_known_output() && !input.slot->knows_rewrites;
      add(input, Severity::Fault,
          fmt::format("No pass with snapshots was seen to write them: they come from the host, a copy or a pass that "
                      "was left out{}.",
                      may_be_output ? ", unless this kernel, whose code is unknown, writes them again in a loop" : ""),
          Moment::Before);
      mark(input, Provenance::Kind::Fault);
    }
    if (written.slot->is_known_output()) add_spread(written, "Its inputs already hold some.");
  }

  void doubt(const SlotRuns& unsure) {
    if (unsure.kind == Special::NearLimit) return;
    const Cause cause = cause_of(unsure);
    if (cause == Cause::EarlierFault || cause == Cause::Mask || cause == Cause::Sentinel) return;
    warn_once(unsure,
              "They lay here before the pass too. It either writes them again, as a loop does, or leaves stale data "
              "alone. Take snapshots from the program's start to tell.");
    verdict_.doubts.push_back(
        {unsure.slot, "it holds NaN or Inf that may be stale, or may be written again by each pass"});
  }

  void warn_of_limit(const SlotRuns& written) {
    const SlotFacts& slot = *written.slot;
    const auto is_overflow = [&](const SpecialRun& run) {
      return !run.is_nan() && memory_.origins.any(slot.binding, run, Provenance::Kind::Fault);
    };
    // A pass that only hands on another's large values is not the place to fix.
    const bool is_copy = slot.use.has_traced_stores && slot.use.only_copies;
    if (!slot.is_known_output() || std::ranges::any_of(slot.after->runs, is_overflow) ||
        (is_copy && has_warned_of_limit()))
      return;
    warn_once(written, fmt::format("They are past half of {:g}, the most that fp16 holds.", largest_of(DType::F16)));
  }

  bool has_warned_of_limit() const {
    return std::ranges::any_of(memory_.warned, [](const auto& key) { return std::get<2>(key) == Special::NearLimit; });
  }

  // Inputs that hold NaN or Inf of no known origin, though none came out.
  void mention_inputs() {
    const auto mention = [&](const SlotRuns& input, Severity severity, const char* detail) {
      const auto is_mentioned = [&](const SpecialRun& run) {
        return memory_.origins.any(input.slot->binding, run, Provenance::Kind::Mentioned);
      };
      if (std::ranges::all_of(input.runs, is_mentioned) || !is_first_warning(input)) return;
      add(input, severity, detail, Moment::Before);
      if (!input.slot->may_be_written()) mark(input, Provenance::Kind::Mentioned);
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
      if (input.slot->use.reads == Access::Yes && !input.slot->is_extent_guess)
        mention(input, Severity::Note, "They lie in a part that looks unused, and the pass writes none itself.");
    }
  }

  void mark(const SlotRuns& runs, Provenance::Kind kind) {
    for (const SpecialRun& run : runs.runs) memory_.origins.set(runs.slot->binding, run, {kind});
  }

  bool is_first_warning(const SlotRuns& runs) {
    return memory_.warned.emplace(pass_.kernel, runs.slot->binding.slot, runs.kind).second;
  }

  void warn_once(const SlotRuns& runs, std::string detail) {
    if (is_first_warning(runs)) add(runs, Severity::Warning, std::move(detail));
  }

  void add_spread(const SlotRuns& written, std::string detail) {
    Fault note = fault_at(written, Severity::Note, std::move(detail), Moment::After);
    note.kind = "spread";
    merge(std::move(note));
  }

  void add(const SlotRuns& runs, Severity severity, std::string detail, Moment moment = Moment::After) {
    merge(fault_at(runs, severity, std::move(detail), moment));
  }

  Fault fault_at(const SlotRuns& runs, Severity severity, std::string detail, Moment moment) const {
    const SlotFacts& slot = *runs.slot;
    const Value& value = slot.before->value;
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
      fault.index = unravel(*fault.element, value.shape);
    }
    return fault;
  }

  // Infinities of both signs in one slot are one fault.
  void merge(Fault fault) {
    const auto same = std::ranges::find_if(verdict_.faults, [&](const Fault& other) {
      return other.slot == fault.slot && other.moment == fault.moment && other.kind == fault.kind &&
             other.severity == fault.severity;
    });
    if (same == verdict_.faults.end()) return verdict_.faults.push_back(std::move(fault));
    same->count += fault.count;
    if (fault.element && fault.element < same->element) {
      same->element = fault.element;
      same->index = fault.index;
    }
  }

  const PassFacts& pass_;
  RuleMemory& memory_;
  const PassFlow flow_;
  std::set<const SlotRuns*> blamed_;
  PassVerdict verdict_;
};

bool holds_specials(const SlotFacts& slot) {
  return (slot.before && !slot.before->runs.empty()) || (slot.after && !slot.after->runs.empty());
}

}  // namespace

PassVerdict FaultRules::examine(const PassFacts& pass) {
  if (std::ranges::none_of(pass.slots, holds_specials)) return {};
  PassVerdict verdict = PassExaminer(pass, memory_).examine();
  std::vector<Fault> listed;
  for (Fault& fault : verdict.faults) {
    if (++counts_[fault.severity] <= kMostListed) listed.push_back(std::move(fault));
  }
  verdict.faults = std::move(listed);
  return verdict;
}

int64_t FaultRules::unlisted(Severity severity) const {
  const auto found = counts_.find(severity);
  return found == counts_.end() ? 0 : std::max<int64_t>(found->second - kMostListed, 0);
}

}  // namespace wg::capture
