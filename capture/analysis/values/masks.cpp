#include "capture/analysis/values/masks.h"

#include <algorithm>

#include "capture/analysis/kernels/non_finite_sources.h"

namespace wg::capture {
namespace {

// Masks are written as the lowest number of some type, and a score may have been added to that.
bool is_lowest(double operand) {
  return operand <= -0.99 * largest_of(DType::F32) || operand == -largest_of(DType::F16);
}

bool is_on_purpose(const NonFiniteSource& source, bool has_mask_pattern) {
  if (source.how != NonFiniteSource::How::Computed || std::ranges::any_of(source.operands, is_lowest)) return true;
  const bool is_log_of_zero = source.operands == std::vector<double>{0};
  return is_log_of_zero && has_mask_pattern && source.count > 1;
}

}  // namespace

std::optional<bool> emulate_as_mask(const Reader& reader, const Fault& fault, bool has_mask_pattern) {
  const auto sources = non_finite_sources(reader, fault.pass, fault.slot);
  if (!sources) return std::nullopt;
  int64_t explained = 0;
  for (const NonFiniteSource& source : *sources) {
    if (!(source.value < 0)) continue;
    if (!is_on_purpose(source, has_mask_pattern)) return false;
    explained += source.count;
  }
  // Of a large grid, only a few workgroups are run.
  return explained >= fault.count ? std::optional(true) : std::nullopt;
}

}  // namespace wg::capture
