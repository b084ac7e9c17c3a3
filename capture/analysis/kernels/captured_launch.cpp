#include "capture/analysis/kernels/captured_launch.h"

#include <algorithm>

#include "capture/analysis/kernels/cuda_launch.h"
#include "capture/analysis/kernels/known_limits.h"
#include "capture/analysis/kernels/vulkan_launch.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// Where a buffer's true address is not known, each starts at a multiple of this, which is far above any true one.
constexpr int kBufferBits = 40;
constexpr uint64_t kFirstBuffer = uint64_t{1} << 60;

emulator::Dim3 sides_of(const Extent& extent) {
  const auto side = [](int64_t length) {
    if (length < 0 || length > UINT32_MAX) throw bad_input("a launch with a side of {} cannot be emulated", length);
    return static_cast<uint32_t>(length);
  };
  return {side(extent.x), side(extent.y), side(extent.z)};
}

void choose_code(const Reader& reader, CapturedLaunch& captured) {
  for (Code& code : reader.code(captured.kernel.id)) {
    if (code.stage != "spirv" && code.stage != "ptx") continue;
    captured.stage = std::move(code.stage);
    captured.code = std::move(code.content);
    return;
  }
  throw bad_input("the capture holds neither SPIR-V nor PTX for this kernel");
}

void add_slots(const Reader& reader, CapturedLaunch& captured) {
  std::map<Id, MemoryOrder> orders = read_memory_orders(reader);
  std::map<Id, uint64_t> buffers;
  for (const Binding& binding : reader.bindings(captured.pass)) {
    const auto value_at = [&](Moment moment) {
      const std::optional<Snapshot> snapshot = reader.snapshot(captured.pass.id, binding.slot, moment);
      return snapshot ? std::optional(snapshot->value) : std::nullopt;
    };
    captured.slots.push_back({binding, value_at(Moment::Before), value_at(Moment::After), orders[binding.tensor]});
    std::string name = binding.name.empty() ? fmt::format("slot {}", binding.slot) : binding.name;
    if (binding.tensor != 0) name = reader.tensor(binding.tensor).name;
    const uint64_t start =
        kFirstBuffer + (buffers.try_emplace(binding.buffer, buffers.size()).first->second << kBufferBits);
    captured.launch.bindings.push_back(
        {name, binding.slot, start + binding.offset, static_cast<uint64_t>(binding.size)});
  }
}

}  // namespace

size_t CapturedLaunch::index_of(int64_t slot) const {
  const auto found = std::ranges::find(slots, slot, [](const Slot& one) { return one.binding.slot; });
  if (found == slots.end()) throw bad_input("pass {} has no slot {}", pass.id, slot);
  return found - slots.begin();
}

uint64_t CapturedLaunch::address_of(int64_t slot, int64_t element) const {
  const size_t index = index_of(slot);
  const auto& [binding, before, after, order] = slots[index];
  if (!before && !after) throw bad_input("slot {} of pass {} has no snapshot", slot, pass.id);
  const Value& value = after ? *after : *before;
  if (element < 0 || element >= element_count(value.shape))
    throw bad_input("slot {} of pass {} has {} elements", slot, pass.id, element_count(value.shape));
  const int64_t row = element / order.inner;
  const int64_t place = (row / order.length * order.inner + element % order.inner) * order.length + row % order.length;
  return launch.bindings[index].address + place * bits_of(value.dtype) / 8;
}

CapturedLaunch load_launch(const Reader& reader, Id pass, StandIn stand_in) {
  CapturedLaunch captured{reader.pass(pass), stand_in};
  const Launch& stored = reader.launch(captured.pass.launch);
  captured.kernel = reader.kernel(stored.kernel);
  choose_code(reader, captured);
  emulator::Launch& launch = captured.launch;
  launch.entry = captured.kernel.entry;
  launch.grid = sides_of(stored.grid);
  launch.block = sides_of(captured.kernel.workgroup);
  launch.parameters = reader.arguments(captured.pass).bytes;
  launch.constants = captured.kernel.constants;
  add_slots(reader, captured);
  captured.stage == "spirv" ? load_vulkan_launch(reader, captured) : load_cuda_launch(reader, captured);
  add_known_limits(reader, captured);
  return captured;
}

}  // namespace wg::capture
