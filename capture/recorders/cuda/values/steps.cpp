#include "capture/recorders/cuda/values/steps.h"

#include <algorithm>

namespace wg::cuda_recorder {
namespace {

// In the order of Element.
constexpr auto kDtypes = std::to_array<std::string_view>(
    {"f64", "f32", "f16", "bf16", "f8e4m3", "f8e5m2", "i64", "i32", "i16", "i8", "u64", "u32", "u16", "u8", "bool"});

Element element_of(std::string_view dtype) {
  const auto* found = std::ranges::find(kDtypes, dtype);
  return found == kDtypes.end() ? Element::U8 : static_cast<Element>(found - kDtypes.begin());
}

}  // namespace

void Schedule::add(const ProbePtr& probe) {
  probe->serial = serial_count++;
  probes.push_back(probe);
  if (!probe->keeps_bytes) return;
  probe->byte_offset = aligned_like(byte_count, probe->layout.address);
  byte_count = probe->byte_offset + probe->bytes;
}

std::optional<Layout> layout_of(const Tensor& view) {
  struct Axis {
    uint64_t stride;
    uint64_t size;
  };
  Layout layout{.address = view.address, .count = 1, .strides = {1}, .element = element_of(view.dtype)};
  if (view.dtype.empty() && view.width == 4) layout.element = Element::U32;
  int outer = view.rank;  // the axes before it are not yet known to be dense
  for (; outer > 0 && (view.shape[outer - 1] == 1 || static_cast<uint64_t>(view.strides[outer - 1]) == layout.count);
       --outer)
    layout.count *= std::max<int64_t>(view.shape[outer - 1], 1);
  if (outer == 0) return layout;

  std::array<Axis, Tensor::kMostAxes> axes;
  // Unused axes sort last. GCC 12 warns falsely of a sort of part of an array.
  axes.fill({UINT64_MAX, 1});
  size_t count = 0;
  for (int axis = 0; axis < view.rank; ++axis) {
    if (view.shape[axis] > 1 && view.strides[axis] > 0)
      axes[count++] = {static_cast<uint64_t>(view.strides[axis]), static_cast<uint64_t>(view.shape[axis])};
  }
  std::ranges::sort(axes, {}, &Axis::stride);
  size_t merged = 0;
  for (const Axis axis : std::span(axes).first(count)) {
    // An axis that goes on where the last one ends adds no gap, and neither does one that overlaps it.
    Axis& last = axes[merged > 0 ? merged - 1 : 0];
    if (merged > 0 && axis.stride <= last.stride * last.size && axis.stride % last.stride == 0) {
      last.size += (axis.size - 1) * (axis.stride / last.stride);
    } else {
      axes[merged++] = axis;
    }
  }
  if (merged > Layout::kMostAxes) return std::nullopt;
  layout.count = 1;
  layout.axis_count = std::max<uint32_t>(merged, 1);
  for (size_t axis = 0; axis < merged; ++axis) {
    layout.count *= axes[axis].size;
    layout.strides[axis] = axes[axis].stride;
    if (axis + 1 < merged) layout.sizes[axis] = axes[axis].size;
  }
  return layout;
}

bool is_same_layout(const Layout& first, const Layout& second) {
  return first.address == second.address && first.count == second.count && first.element == second.element &&
         std::ranges::equal(first.sizes, second.sizes) && std::ranges::equal(first.strides, second.strides);
}

Tensor flat_tensor(uint64_t address, uint64_t bytes, std::string_view dtype) {
  // Bytes of no known type are taken as words, as the capture shows them.
  Element element = dtype.empty() && bytes % 4 == 0 ? Element::U32 : element_of(dtype);
  if (address % width_of(element) != 0 || bytes < width_of(element)) element = Element::U8;
  // The name has to outlast the caller's.
  const std::string_view name = kDtypes[static_cast<size_t>(element)];
  const auto width = static_cast<int>(width_of(element));
  return {address, name == dtype ? name : "", width, 1, {static_cast<int64_t>(bytes) / width}, {1}};
}

}  // namespace wg::cuda_recorder
