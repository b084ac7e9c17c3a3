#include "capture/sources/replay/verdict.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "capture/analysis/diff/rounding.h"

namespace wg::capture {
namespace {

bool is_same(const Tensor& a, const Tensor& b, int64_t element) {
  const int64_t width = bits_of(a.dtype) / 8;
  if (width == 0) return a.real(element) == b.real(element);
  return std::memcmp(&a.bytes.span[element * width], &b.bytes.span[element * width], width) == 0;
}

// `counts(element, differs)` says whether the element enters the error. Stale data in a large buffer must not.
template <typename Counts>
void compare(const Tensor& expected, const Tensor& actual, SlotVerdict& verdict, Counts counts) {
  std::vector<double> wanted;
  std::vector<double> found;
  const bool any_differs = !std::ranges::equal(expected.bytes.span, actual.bytes.span);
  double largest_gap = -1;
  for (int64_t element = 0, count = expected.count(); element < count; ++element) {
    const bool differs = any_differs && !is_same(expected, actual, element);
    if (!counts(element, differs) || !any_differs) continue;
    wanted.push_back(expected.real(element));
    found.push_back(actual.real(element));
    if (!differs) continue;
    verdict.differing.add(element);
    const double gap = std::isnan(wanted.back() - found.back()) ? INFINITY : std::abs(wanted.back() - found.back());
    if (gap <= largest_gap) continue;
    largest_gap = gap;
    verdict.worst = element;
  }
  if (verdict.differing.count == 0) return;
  verdict.expected = expected.real(verdict.worst);
  verdict.actual = actual.real(verdict.worst);
  const Shape shape{std::ssize(wanted)};
  verdict.error =
      relative_l2_error(tensor_from_reals(DType::F64, shape, found), tensor_from_reals(DType::F64, shape, wanted));
}

std::vector<std::byte> gather(ByteSpan memory, const Expectation& expected) {
  const int64_t width = size_in_bytes(expected.values.dtype, 1);
  std::vector<std::byte> bytes(expected.values.bytes.span.size());
  for (int64_t element = 0; element * width < std::ssize(bytes); ++element) {
    const Shape index = unravel(element, expected.values.shape);
    const int64_t place = std::inner_product(index.begin(), index.end(), expected.strides.begin(), int64_t{0});
    std::memcpy(&bytes[element * width], &memory[place * width], width);
  }
  return bytes;
}

std::vector<SlotVerdict> blank_verdicts(const Scene& scene, std::optional<double> tolerance) {
  std::vector<SlotVerdict> verdicts;
  for (size_t index = 0; index < scene.slots.size(); ++index) {
    const Scene::Slot& slot = scene.slots[index];
    if (slot.binding.written && !slot.is_scratch)
      verdicts.push_back({.slot = index, .tolerance = tolerance.value_or(rounding_of(slot.layout.dtype))});
  }
  return verdicts;
}

}  // namespace

std::vector<SlotVerdict> against_capture(const Reader& reader, const Scene& scene, const Outcome& original,
                                         std::optional<double> tolerance) {
  std::vector<SlotVerdict> verdicts = blank_verdicts(scene, tolerance);
  for (SlotVerdict& verdict : verdicts) {
    const Value& captured = scene.slots[verdict.slot].layout;
    const Tensor& actual = original.values[verdict.slot];
    if (!captured.has_bytes) {
      if (compute_stats(actual).hash != captured.stats.hash) verdict.error = NAN;
      continue;
    }
    const std::optional<Value>& before = scene.slots[verdict.slot].before;
    const bool knows_before = scene.has_exact_bindings() || (before && before->has_bytes);
    std::vector<std::byte> bytes(captured.size());
    reader.read_bytes(captured, 0, bytes);
    compare(tensor_from_bytes(captured.dtype, captured.shape, std::move(bytes)), actual, verdict,
            [&](int64_t element, bool differs) {
              // What it leaves alone is known only where the capture holds what was there before.
              return (differs && knows_before) || original.written[verdict.slot][element];
            });
  }
  return verdicts;
}

std::vector<SlotVerdict> against_original(const Scene& scene, const Outcome& original, const Outcome& edited,
                                          std::optional<double> tolerance) {
  std::vector<SlotVerdict> verdicts = blank_verdicts(scene, tolerance);
  for (SlotVerdict& verdict : verdicts) {
    const size_t slot = verdict.slot;
    compare(original.values[slot], edited.values[slot], verdict, [&](int64_t element, bool /*differs*/) {
      const bool by_original = original.written[slot][element];
      const bool by_edit = edited.written[slot][element];
      if (by_original == by_edit || !scene.slots[slot].is_write_only) return by_original || by_edit;
      (by_original ? verdict.unwritten : verdict.stray).add(element);
      return false;
    });
  }
  return verdicts;
}

SlotVerdict against_expectation(const Expectation& expected, const Outcome& outcome, std::optional<double> tolerance) {
  const Tensor& wanted = expected.values;
  SlotVerdict verdict{.slot = expected.slot, .tolerance = tolerance.value_or(rounding_of(wanted.dtype))};
  ByteSpan bytes = outcome.values[expected.slot].bytes.span;
  std::vector<std::byte> gathered;
  if (expected.strides != strides_of(wanted.shape)) bytes = gathered = gather(bytes, expected);
  bytes = bytes.first(wanted.bytes.span.size());
  compare(wanted, {wanted.dtype, wanted.shape, {bytes, nullptr}}, verdict,
          [](int64_t /*element*/, bool /*differs*/) { return true; });
  return verdict;
}

}  // namespace wg::capture
