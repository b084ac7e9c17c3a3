#include "capture/analysis/values/fates.h"

#include <span>
#include <utility>

#include "capture/analysis/values/causes.h"

namespace wg::capture {
namespace {

bool is_written_unseen(const SlotFacts& slot) {
  return !slot.after && is_measured(slot) && (slot.is_scratch ? slot.may_be_written() : slot.use.writes == Access::Yes);
}

bool holds(const SlotFacts& slot, Special kind) {
  return std::ranges::any_of(slot.after->runs, [&](const SpecialRun& run) { return tracked_kind(run) == kind; });
}

// A binding that runs on over other tensors does not show that the pass reads this one.
bool surely_reads(const SlotFacts& slot, const Holding& holding) {
  if (slot.is_extent_guess) return !slot.may_be_written() && slot.binding.offset == holding.tensor.begin;
  if (slot.may_be_written() && slot.use.reads != Access::Yes) return false;
  const bool is_stated = slot.view && slot.view->extent_source == Certainty::Stated;
  return is_stated || !slot.may_be_written() || 2 * holding.tensor.size() >= slot.binding.size;
}

}  // namespace

Fates::Fates(const PassFacts& pass, const PassRole& role, const PassFlow& flow, RuleMemory& memory)
    : pass_(pass), role_(role), flow_(flow), memory_(memory) {
  for (const std::vector<SlotRuns>* list : {&flow.faulty_inputs, &flow.intended_inputs}) {
    for (const SlotRuns& input : *list) {
      Holdings holdings;
      for (const SpecialRun& run : input.runs)
        memory.origins.add_holdings(range_of(input.slot->binding, run), input.kind, holdings);
      for (const std::shared_ptr<Holding>& holding : holdings)
        inputs_.push_back({input.slot, holding, list == &flow.intended_inputs, input.first().dtype, input.count()});
    }
  }
  for (const SlotFacts& slot : pass.slots) {
    if (slot.may_be_written() || slot.use.reads == Access::No) continue;
    const MemoryRange range = range_of(slot.binding);
    bool has_expired = false;
    memory.padded.for_each_over(range, [&](const MemoryRange& tensor, const std::weak_ptr<Holding>& padding) {
      const std::shared_ptr<Holding> holding = padding.lock();
      has_expired |= holding == nullptr;
      if (holding && tensor.holds(range) && std::ranges::count(inputs_, holding, &Input::holding) == 0)
        read_beside_.push_back(holding);
    });
    if (has_expired) memory.padded.erase(range);
  }
}

void Fates::forget_in(const SlotFacts& slot) {
  const Binding& binding = slot.binding;
  if (slot.is_compared) return memory_.origins.keep_only(binding, slot.after->value.size(), slot.after->runs);
  if (slot.view && slot.view->has_gaps()) {
    for (const SpecialRun& run : memory_.origins.runs_in(binding)) {
      const bool is_inside =
          slot.view->index_of(run.offset / run.width()) && slot.view->index_of(run.end() / run.width() - 1);
      if (is_inside && run.count <= slot.view->stored_count() && !holds(slot, tracked_kind(run)))
        memory_.origins.erase(binding, run);
    }
    return;
  }
  memory_.origins.keep_only(binding, slot.after->value.size(), slot.after->runs);
}

void Fates::forget_overwritten() {
  for (const SlotFacts& slot : pass_.slots) {
    if (is_written_unseen(slot) && slot.use.writes == Access::Yes) memory_.origins.erase(range_of(slot.binding));
    if (!is_output(slot) || (slot.is_compared && slot.changes.empty())) continue;
    // A poison is there to be overwritten, and what is left of it is no result.
    Holdings old;
    memory_.origins.add_holdings(range_of(slot.binding), Special::Nan, old);
    for (const std::shared_ptr<Holding>& holding : old) {
      const bool is_poison = holding->is_first && holding->may_be_padding && holding->kernel != pass_.kernel &&
                             holding->lineages[0]->source == Lineage::Source::Constant;
      if (is_poison) memory_.lineages.drop(*holding, pass_.pass, pass_.kernel, {.selects = true});
    }
    forget_in(slot);
    if (slot.is_compared || std::ranges::count(flow_.left_alone, &slot, &SlotRuns::slot) > 0) continue;
    memory_.padded.erase(range_of(slot.binding));
    memory_.from_host.erase(range_of(slot.binding));
  }
}

Holdings Fates::causes_of(Special output) const {
  Holdings same;
  Holdings others;
  for (const Input& input : inputs_) {
    if (input.is_intended || !can_cause(input.holding->kind, output)) continue;
    (input.holding->kind == output ? same : others).push_back(input.holding);
  }
  // Where the same kind has always been dropped before, it is the less likely cause.
  const auto is_harmless = [](const std::shared_ptr<Holding>& holding) { return holding->dropped_by != 0; };
  if (std::ranges::all_of(same, is_harmless)) same.insert(same.end(), others.begin(), others.end());
  return same;
}

Holdings Fates::masks_of(Special output) const {
  Holdings masks;
  for (const Input& input : inputs_) {
    if (input.is_intended && input.holding->kind == output) masks.push_back(input.holding);
  }
  return masks;
}

std::shared_ptr<Holding> Fates::hand_on(const Holdings& causes, Holding holding) {
  double read_share = 0;
  for (Input& input : inputs_) {
    if (std::ranges::count(causes, input.holding) == 0) continue;
    Holding& given = *input.holding;
    // Only where a framework says that it is a slice, and counts are exact.
    const bool is_slice = input.slot->before && input.slot->view &&
                          input.slot->view->extent_source == Certainty::Stated && input.count < given.count;
    read_share += is_slice ? static_cast<double>(input.count) / static_cast<double>(given.count) : 1;
    if (!std::exchange(input.is_handed_on, true)) given.read_count += is_slice ? input.count : given.count;
  }
  return memory_.lineages.hand_on(causes, std::move(holding), role_, read_share == 0 ? 1 : read_share);
}

void Fates::drop_beside_new(Holding& holding) {
  memory_.lineages.drop(holding, pass_.pass, pass_.kernel, {.stack = role_.stack, .selects = true});
}

bool Fates::is_side_output(const SlotFacts& slot) const {
  return role_.selects && std::ranges::any_of(pass_.slots, [&](const SlotFacts& other) {
           return is_output(other) && is_float(other.after->value.dtype) && other.after->runs.empty() &&
                  other.binding.size > slot.binding.size;
         });
}

bool Fates::writes_floats_without(Special kind) const {
  return std::ranges::any_of(pass_.slots, [&](const SlotFacts& slot) {
    return is_output(slot) && is_float(slot.after->value.dtype) && (slot.is_compared || !holds(slot, kind));
  });
}

// Such as argmax's, or a quantised tensor. A test for NaN writes zeros and ones.
bool Fates::writes_only_numbers() const {
  const auto writes = [&](auto is_wanted) {
    return std::ranges::any_of(pass_.slots,
                               [&](const SlotFacts& slot) { return is_output(slot) && is_wanted(slot.after->value); });
  };
  const auto holds_floats = [](const Value& value) { return is_float(value.dtype); };
  const auto holds_numbers = [](const Value& value) {
    return bits_of(value.dtype) > 8 || (value.dtype != DType::Bool && (value.stats.min < 0 || value.stats.max > 1));
  };
  return !writes(holds_floats) && writes(holds_numbers);
}

// Whether all that it may follow from goes on in another input.
bool Fates::follows_same_faults(const Holding& holding) const {
  return std::ranges::all_of(holding.lineages, [&](const std::shared_ptr<Lineage>& lineage) {
    return std::ranges::any_of(inputs_, [&](const Input& other) {
      return other.is_handed_on && std::ranges::count(other.holding->lineages, lineage) > 0;
    });
  });
}

// What has no snapshot after the pass may hold whatever the pass was given.
void Fates::fill_unmeasured(Special kind) {
  Holdings causes;
  for (const Input& input : inputs_) {
    if (!input.is_intended && !input.is_handed_on && (input.holding->kind == Special::Nan) == (kind == Special::Nan))
      causes.push_back(input.holding);
  }
  if (causes.empty() || writes_floats_without(kind)) return;
  for (const SlotFacts& slot : pass_.slots) {
    if (!is_written_unseen(slot)) continue;
    // The unused entries of a list of tensors still point at some, which the pass leaves alone.
    Holdings held;
    memory_.origins.add_holdings(range_of(slot.binding), kind, held);
    if (!std::ranges::all_of(held, &Holding::is_scratch)) continue;
    const Holding holding{.kind = kind,
                          .tensor = range_of(slot.binding),
                          .writer = pass_.pass,
                          .scope = role_.scope,
                          .is_scratch = slot.is_scratch};
    memory_.origins.set(slot.binding, {.kind = kind, .size = slot.binding.size, .count = 1},
                        {.holding = hand_on(causes, holding)});
  }
}

// Floats that are copied or worked on as integers may be floats still. A later read as floats tells.
void Fates::carry_bits(const Input& input) {
  const SlotFacts& from = *input.slot;
  const bool reads_bits = from.before && !is_float(from.before->value.dtype);
  for (const SlotFacts& slot : pass_.slots) {
    if (!is_output(slot) || slot.is_compared || is_float(slot.after->value.dtype)) continue;
    const Value& value = slot.after->value;
    const bool only_copies =
        slot.use.has_traced_stores && slot.use.only_copies && value.size() >= input.holding->tensor.size();
    if (!only_copies && !(reads_bits && value.dtype == from.before->value.dtype)) continue;
    const Holding holding{.kind = input.holding->kind,
                          .tensor = range_of(slot.binding),
                          .writer = pass_.pass,
                          .kernel = pass_.kernel,
                          .scope = role_.scope,
                          .is_scratch = true,
                          .share = input.holding->share,
                          .count = input.count,
                          .hash = value.stats.hash};
    memory_.origins.set(slot.binding, {holding.kind, input.dtype, 0, value.size(), input.count, false},
                        {.kind = input.is_intended ? Provenance::Kind::OnPurpose : Provenance::Kind::Fault,
                         .holding = hand_on({input.holding}, holding)});
  }
}

void Fates::settle_inputs() {
  if (role_.checks_scaled_gradients) return memory_.lineages.steps().check_gradients(pass_.pass);
  for (const Input& input : role_.tests_finiteness ? std::span(inputs_) : std::span<Input>()) {
    for (const std::shared_ptr<Lineage>& lineage : input.holding->lineages) {
      if (lineage->tested_by == 0) lineage->tested_by = pass_.pass;
      lineage->is_used_since_test = false;
    }
  }
  for (const Input& input : inputs_) {
    if (!input.is_handed_on) carry_bits(input);
  }
  for (const Special kind : {Special::Nan, Special::Inf}) fill_unmeasured(kind);
  const bool writes_nans = std::ranges::count(flow_.written, Special::Nan, &SlotRuns::kind) > 0;
  for (const Input& input : inputs_) {
    Holding& holding = *input.holding;
    if (input.is_handed_on || !surely_reads(*input.slot, holding)) continue;
    if (holding.kind != Special::Nan && writes_nans && follows_same_faults(holding)) {
      // They have not turned finite, but are lost among the NaNs that they caused before.
      holding.is_handed_on = true;
    } else if (writes_floats_without(holding.kind) || (holding.kind != Special::Nan && writes_only_numbers())) {
      // Infinities can be put in order, and NaNs cannot.
      memory_.lineages.drop(holding, pass_.pass, pass_.kernel, role_);
    } else if (holding.kind == Special::Nan && writes_only_numbers()) {
      holding.reach(Lineage::Reach::Result, true);
    }
  }
  for (const std::shared_ptr<Holding>& holding : read_beside_) {
    if (writes_floats_without(holding->kind))
      memory_.lineages.drop(*holding, pass_.pass, pass_.kernel, {.selects = holding->kind != Special::Nan});
  }
}

}  // namespace wg::capture
