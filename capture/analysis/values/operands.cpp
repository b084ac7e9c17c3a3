#include "capture/analysis/values/operands.h"

#include "capture/analysis/values/rewrites.h"
#include "capture/analysis/values/trace.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// A NaN outranks an infinity, which outranks any number.
double weight_of(const ElementValue& value) {
  if (!value.number) return 0;
  constexpr double kAboveNumbers = 1e4;
  if (std::isfinite(*value.number)) return std::log2(1 + std::abs(*value.number));
  return std::isnan(*value.number) ? 2 * kAboveNumbers : kAboveNumbers;
}

bool can_explain(const ElementValue& input, const ElementValue& output) {
  if (output.is_finite()) return input.is_finite();
  return !input.is_finite() && (std::isnan(output.number.value_or(0)) || !std::isnan(input.number.value_or(0)));
}

// Nothing where the group has no definition, too little was kept, or the value comes through a matmul or a reduction.
std::optional<Operand> by_definition(const Reader& reader, const PassFacts& pass, Id tensor, int64_t element,
                                     const ElementValue& value, const Progress& progress) {
  Trace trace;
  try {
    trace = trace_element(reader, tensor, element, progress);
  } catch (const Error& error) {
    if (error.cause() != Cause::BadInput) throw;
    return std::nullopt;
  }
  const auto value_of = [](const TraceLine& line) { return ElementValue{line.value.real(0)}; };
  if (value_of(trace.lines.back()).is_finite() != value.is_finite()) return std::nullopt;
  const TraceLine* line = &trace.lines.back();
  while (line->stored_in == 0) {
    if (line->elements_read > 0) return value.is_finite() ? std::optional(Operand{.node = line->node}) : std::nullopt;
    const TraceLine* next = nullptr;
    for (const size_t operand : line->operands) {
      const TraceLine& candidate = trace.lines[operand];
      if (!can_explain(value_of(candidate), value_of(*line)) || candidate.operation == "constant") continue;
      if (next == nullptr || weight_of(value_of(candidate)) > weight_of(value_of(*next))) next = &candidate;
    }
    if (next == nullptr) return Operand{.node = line->node};
    line = next;
  }
  const auto slot =
      std::ranges::find(pass.slots, line->stored_in, [](const SlotFacts& one) { return one.binding.tensor; });
  if (slot == pass.slots.end()) return std::nullopt;
  return Operand{&*slot, line->element, value_of(*line), true};
}

// The input's element in the place of the output's, where the input has the same shape or is broadcast to it.
std::optional<int64_t> counterpart(const SlotFacts& input, const SlotFacts& output, int64_t element) {
  if (input.view && output.view) {
    const std::optional<Shape> index = output.view->index_of(element);
    const Shape& shape = input.view->shape;
    const Shape& whole = output.view->shape;
    if (index && shape.size() <= whole.size()) {
      Shape own(index->end() - std::ssize(shape), index->end());
      bool fits = true;
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        fits &= shape[axis] == 1 || shape[axis] == whole[whole.size() - shape.size() + axis];
        if (shape[axis] == 1) own[axis] = 0;
      }
      if (fits) return input.view->element_at(own);
    }
  }
  const int64_t count = element_count(input.before->value.shape);
  const bool is_as_long = output.after && count == element_count(output.after->value.shape);
  // A binding's size says little of its tensor's where the recorder compared the bytes.
  return is_as_long || (input.is_compared && element < count) ? std::optional(element) : std::nullopt;
}

Operand by_place(const Reader& reader, const PassFacts& pass, const SlotFacts& output, int64_t element,
                 const ElementValue& value) {
  Operand best;
  for (const SlotFacts& input : pass.slots) {
    if (!is_operand(pass, input) || !input.before) continue;
    const std::optional<int64_t> own = counterpart(input, output, element);
    if (!own) continue;
    const ElementValue held = element_value(reader, *input.before, *own);
    if (!can_explain(held, value) || (best.slot != nullptr && weight_of(held) <= weight_of(best.value))) continue;
    const bool is_copy = output.after && output.after->value.stats.hash == input.before->value.stats.hash;
    best = {&input, own, held, is_copy || (!held.is_finite() && held.is_sure)};
  }
  return best;
}

Operand by_kind(const Reader& reader, const PassFacts& pass, const PassRole& role, const SlotFacts& output, bool is_nan,
                const Progress& progress) {
  Operand found;
  for (const SlotFacts& input : pass.slots) {
    if (!is_operand(pass, input) || !input.before) continue;
    const auto run = std::ranges::find_if(input.before->runs, [&](const SpecialRun& one) {
      // A row that is masked whole is the softmax's fault, and not the mask's.
      const bool is_mask = one.kind == Special::NegativeInf && role.selects && !role.only_moves && !role.is_cast;
      return one.kind != Special::NearLimit && one.is_nan() == is_nan && !is_mask &&
             !is_noise(input, *input.before, one) && !(input.is_extent_guess && is_far(pass, input, one));
    });
    // What the output held elsewhere is the last thing to suspect.
    if (run == input.before->runs.end() || (found.slot != nullptr && found.slot != &output)) continue;
    const std::optional<int64_t> element = first_non_finite(reader, *input.before, is_nan, progress);
    const ElementValue held =
        element ? element_value(reader, *input.before, *element) : ElementValue{is_nan ? NAN : INFINITY, false};
    found = {&input, element, held, input.before->value.stats.nan_count + input.before->value.stats.inf_count == 1};
  }
  return found;
}

}  // namespace

bool is_operand(const PassFacts& pass, const SlotFacts& slot) {
  // cuBLAS is given its output as an addend too, which it reads only if that has a factor.
  if (slot.is_fresh && slot.is_guess && !slot.may_be_written()) return false;
  if (slot.use.reads != Access::Maybe) return slot.use.reads == Access::Yes;
  return !slot.is_known_output() || pass.slots.size() == 1;
}

Operand find_operand(const Reader& reader, const PassFacts& pass, const PassRole& role, const SlotFacts& output,
                     std::optional<int64_t> element, const ElementValue& value, const Progress& progress) {
  if (element && output.binding.tensor != 0) {
    if (const auto operand = by_definition(reader, pass, output.binding.tensor, *element, value, progress))
      return *operand;
  }
  const Operand placed = element ? by_place(reader, pass, output, *element, value) : Operand();
  if (value.is_finite()) return role.multiplies_matrices ? Operand() : placed;
  const bool is_nan = std::isnan(value.number.value_or(0));
  if (placed.slot != nullptr && std::isnan(placed.value.number.value_or(0)) == is_nan) return placed;
  if (is_nan) {
    if (const Operand nan = by_kind(reader, pass, role, output, true, progress); nan.slot != nullptr) return nan;
  }
  if (placed.slot != nullptr && !role.selects) return placed;
  return by_kind(reader, pass, role, output, false, progress);
}

}  // namespace wg::capture
