#include "capture/analysis/values/masks.h"

#include <algorithm>
#include <array>

#include "capture/analysis/kernels/non_finite_sources.h"
#include "capture/analysis/values/slot_reader.h"

namespace wg::capture {
namespace {

// Masks are written as the lowest number of some type, and a score may have been added to that.
bool is_lowest(double operand) {
  return operand <= -0.99 * largest_of(DType::F32) || operand == -largest_of(DType::F16);
}

bool is_on_purpose(const NonFiniteSource& source, const CodeUse& use, bool has_mask_pattern) {
  // CUDA's logarithm also takes its -Inf from a constant.
  if (source.how != NonFiniteSource::How::Computed) return source.count > 1 || !use.stores_nan;
  if (source.value > 0) return false;
  const bool is_log_of_zero = source.operands == std::vector<double>{0};
  return std::ranges::any_of(source.operands, is_lowest) || (is_log_of_zero && has_mask_pattern && source.count > 1);
}

// A mask that follows from the indices and the arguments is the same for any inputs. If it accounts for every infinity
// that the device counted, none is left to be an overflow.
bool is_mask_for_any_inputs(const Reader& reader, const Fault& fault, const SlotFacts& slot, double infinity,
                            bool has_mask_pattern) {
  return std::ranges::all_of(std::array{StandIn::Least, StandIn::Greatest}, [&](StandIn stand_in) {
    const auto sources = non_finite_sources(reader, fault.pass, fault.slot, stand_in);
    if (!sources) return false;
    int64_t masked = 0;
    for (const NonFiniteSource& source : *sources) {
      if (source.value == infinity && is_on_purpose(source, slot.use, has_mask_pattern)) masked += source.count;
    }
    return masked == fault.count;
  });
}

}  // namespace

std::optional<bool> emulate_as_mask(const Reader& reader, Fault& fault, bool is_negative, bool has_mask_pattern) {
  const PassFacts pass = SlotReader(reader).of(reader.pass(fault.pass));
  const SlotFacts* slot = find_slot(pass, fault.slot);
  if (slot == nullptr || !slot->after || (!is_negative && !slot->use.stores_inf)) return std::nullopt;
  const auto sources = non_finite_sources(reader, fault.pass, fault.slot);
  const double infinity = is_negative ? -HUGE_VAL : HUGE_VAL;
  if (!sources) {
    const bool is_mask = is_mask_for_any_inputs(reader, fault, *slot, infinity, has_mask_pattern);
    return is_mask ? std::optional(true) : std::nullopt;
  }

  int64_t seen = 0;
  int64_t overflows = 0;
  int64_t first_offset = INT64_MAX;
  for (const NonFiniteSource& source : *sources) {
    if (source.value != infinity) continue;
    seen += source.count;
    if (is_on_purpose(source, slot->use, has_mask_pattern)) continue;
    overflows += source.count;
    first_offset = std::min(first_offset, source.first_offset);
  }
  // Of a large grid, only a few workgroups are run.
  const bool has_seen_all = seen >= fault.count;
  if (overflows == 0) return has_seen_all ? std::optional(true) : std::nullopt;
  if (has_seen_all && overflows < fault.count) {
    const int64_t element = first_offset * 8 / bits_of(slot->after->value.dtype);
    fault.count = overflows;
    fault.element = element;
    fault.index = index_in(*slot, element);
  }
  return false;
}

}  // namespace wg::capture
