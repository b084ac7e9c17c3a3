#include "capture/analysis/values/slot_reader.h"

#include "capture/analysis/values/cursor.h"

namespace wg::capture {
namespace {

std::shared_ptr<const Contents> contents_of(const std::optional<Snapshot>& snapshot) {
  if (!snapshot) return nullptr;
  const Value& value = snapshot->value;
  Contents contents{value};
  for (const auto& [kind, count] :
       {std::pair{Special::Nan, value.stats.nan_count}, {Special::Inf, value.stats.inf_count}}) {
    if (count > 0) contents.runs.push_back({kind, value.dtype, 0, value.size(), count, false});
  }
  return std::make_shared<const Contents>(std::move(contents));
}

double number_of(const SpecialRun& run) {
  if (run.is_nan()) return NAN;
  return run.kind == Special::Inf ? HUGE_VAL : -HUGE_VAL;
}

}  // namespace

PassFacts SlotReader::of(const Pass& pass) {
  if (std::optional<PassFacts> facts = facts_.facts(pass.id)) return std::move(*facts);
  PassFacts facts{.pass = pass.id, .kernel = reader_.launch(pass.launch).kernel};
  for (const Binding& binding : reader_.bindings(pass)) {
    SlotFacts slot{
        .binding = binding,
        .use = {binding.role == "output" ? Access::No : Access::Yes, binding.written ? Access::Yes : Access::No},
        .is_compared = false};
    std::optional<Snapshot> before = reader_.snapshot(pass.id, binding.slot, Moment::Before);
    if (!before && !binding.written && binding.tensor != 0) before = reader_.tensor_snapshot(binding.tensor);
    slot.before = contents_of(before);
    if (binding.written) slot.after = contents_of(reader_.snapshot(pass.id, binding.slot, Moment::After));
    facts.slots.push_back(std::move(slot));
  }
  return facts;
}

const SlotFacts* find_slot(const PassFacts& pass, int64_t slot) {
  const auto found = std::ranges::find(pass.slots, slot, [](const SlotFacts& one) { return one.binding.slot; });
  return found == pass.slots.end() ? nullptr : &*found;
}

std::optional<Shape> index_in(const SlotFacts& slot, int64_t element) {
  if (slot.view) return slot.view->index_of(element);
  const Contents* contents = (slot.after ? slot.after : slot.before).get();
  if (contents == nullptr || element >= element_count(contents->value.shape)) return std::nullopt;
  return unravel(element, contents->value.shape);
}

ElementValue element_value(const Reader& reader, const Contents& contents, int64_t element) {
  const Value& value = contents.value;
  if (element >= element_count(value.shape)) return {};
  // A struct is shown as words, so only its runs tell which of them are floats.
  const bool is_struct = !contents.runs.empty() && contents.runs[0].dtype != value.dtype;
  if (value.has_bytes && !is_struct) return {Cursor(reader, value, no_progress).real(element)};
  const int64_t offset = element * bits_of(value.dtype) / 8;
  ElementValue found;
  for (const SpecialRun& run : contents.runs) {
    if (run.kind == Special::NearLimit || !run.overlaps(offset, offset + size_in_bytes(value.dtype, 1))) continue;
    const bool is_at_an_end = run.is_located && (offset == run.offset || offset + run.width() == run.end());
    if (run.is_solid() || is_at_an_end) return {number_of(run)};
    if (!found.number) found = {number_of(run), false};
  }
  if (!found.number && value.stats.min == value.stats.max) found.number = value.stats.min;
  return found;
}

std::optional<int64_t> first_non_finite(const Reader& reader, const Contents& contents, bool is_nan,
                                        const Progress& progress) {
  const Value& value = contents.value;
  const auto run = std::ranges::find_if(
      contents.runs, [&](const SpecialRun& one) { return one.kind != Special::NearLimit && one.is_nan() == is_nan; });
  if (run == contents.runs.end()) return std::nullopt;
  if (run->is_located || run->is_solid()) return run->offset * 8 / bits_of(value.dtype);
  if (!value.has_bytes) return std::nullopt;
  Cursor cursor(reader, value, progress);
  for (int64_t i = 0, count = element_count(value.shape); i < count; ++i) {
    if (is_nan ? std::isnan(cursor.real(i)) : std::isinf(cursor.real(i))) return i;
  }
  return std::nullopt;
}

}  // namespace wg::capture
