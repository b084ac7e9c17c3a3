#include "capture/analysis/kernels/captured_memory.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"
#include "engine/tensor/transpose.h"

namespace wg::capture {
namespace {

using Slot = CapturedLaunch::Slot;

constexpr int64_t kMostBytes = int64_t{16} << 30;

// A model's pass writes all of its output. A slot that is reached by an address in memory may never be touched.
bool needs_bytes(const Binding& binding, bool has_before) {
  const bool is_only_written = binding.role == "output" || (binding.written && binding.tensor != 0 && !has_before);
  return binding.size > 0 && !is_only_written && binding.location.kind != Location::Kind::Memory;
}

bool has_bytes(const std::optional<Value>& value) { return value && value->has_bytes; }

bool is_stood_in_for(const Slot& slot, StandIn stand_in) {
  return stand_in != StandIn::None && slot.before && !slot.before->has_bytes && bits_of(slot.before->dtype) >= 8;
}

void fill(std::span<std::byte> bytes, const Value& value, StandIn stand_in) {
  const double element = stand_in == StandIn::Least ? value.stats.min : value.stats.max;
  const auto width = static_cast<size_t>(size_in_bytes(value.dtype, 1));
  if (!std::isfinite(element) || bytes.size() < width) return;
  store_real(value.dtype, bytes.data(), 0, element);
  for (size_t done = width; done < bytes.size(); done *= 2)
    std::copy_n(bytes.begin(), std::min(done, bytes.size() - done), bytes.subspan(done).begin());
}

uint64_t kept_size(const Slot& slot, const emulator::Binding& binding, StandIn stand_in) {
  // A model's binding may end in some padding.
  if (slot.binding.tensor != 0) return binding.size;
  if (has_bytes(slot.before) || is_stood_in_for(slot, stand_in))
    return std::min<uint64_t>(slot.before->size(), binding.size);
  if (slot.binding.role != "output") return 0;
  return slot.after ? std::min<uint64_t>(slot.after->size(), binding.size) : binding.size;
}

void add_regions(CapturedLaunch& captured) {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const emulator::Binding& binding = captured.launch.bindings[index];
    const uint64_t size = kept_size(captured.slots[index], binding, captured.stand_in);
    if (size > kMostBytes || binding.address + size < size)
      throw bad_input("'{}' is too large to emulate", binding.name);
    if (size > 0) ranges.emplace_back(binding.address, binding.address + size);
  }
  std::ranges::sort(ranges);
  for (size_t next = 0; next < ranges.size();) {
    auto [first, end] = ranges[next];
    for (; next < ranges.size() && ranges[next].first < end; ++next) end = std::max(end, ranges[next].second);
    captured.launch.memory.add({first, std::vector<std::byte>(end - first)});
  }
}

}  // namespace

std::vector<std::byte> read_in_memory_order(const Reader& reader, const Value& value, const MemoryOrder& order) {
  if (value.size() > kMostBytes) throw bad_input("a snapshot is too large to emulate");
  std::vector<std::byte> bytes(value.size());
  reader.read_bytes(value, 0, bytes);
  if (order.inner == 1) return bytes;
  const Tensor moved = transpose_bytes({value.dtype, value.shape, {bytes, nullptr}}, order.length, order.inner);
  return {moved.bytes.span.begin(), moved.bytes.span.end()};
}

bool has_inputs(const Reader& reader, const Pass& pass) {
  return std::ranges::all_of(reader.bindings(pass), [&](const Binding& binding) {
    const std::optional<Snapshot> before = reader.snapshot(pass.id, binding.slot, Moment::Before);
    return (before && before->value.has_bytes) || !needs_bytes(binding, before.has_value());
  });
}

void load_memory(const Reader& reader, CapturedLaunch& captured) {
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const Slot& slot = captured.slots[index];
    if (has_bytes(slot.before) || is_stood_in_for(slot, captured.stand_in) ||
        !needs_bytes(slot.binding, slot.before.has_value()))
      continue;
    throw bad_input(
        "the capture does not hold the bytes of '{}' at pass {}; make it again with --buffers all, and with --only or "
        "a larger --budget if they did not fit",
        captured.launch.bindings[index].name, captured.pass.id);
  }
  add_regions(captured);
  for (size_t index = 0; index < captured.slots.size(); ++index) {
    const Slot& slot = captured.slots[index];
    const emulator::Binding& binding = captured.launch.bindings[index];
    if (!has_bytes(slot.before) && !is_stood_in_for(slot, captured.stand_in)) continue;
    const std::span<std::byte> place =
        captured.launch.memory.bytes_at(binding.address, std::min<uint64_t>(slot.before->size(), binding.size));
    if (!slot.before->has_bytes) {
      fill(place, *slot.before, captured.stand_in);
    } else if (slot.order.inner == 1) {
      reader.read_bytes(*slot.before, 0, place);
    } else {
      std::copy_n(read_in_memory_order(reader, *slot.before, slot.order).begin(), place.size(), place.begin());
    }
  }
}

}  // namespace wg::capture
