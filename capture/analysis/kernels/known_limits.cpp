#include "capture/analysis/kernels/known_limits.h"

#include <algorithm>

#include "capture/analysis/values/slot_reader.h"

namespace wg::capture {
namespace {

void add_allocation(const Reader& reader, const Binding& stored, emulator::Binding& binding) {
  // One that stops short of its buffer's end, or runs on past it, may lie in memory that is mapped piece by piece.
  if (stored.buffer == 0 || stored.offset + stored.size != reader.buffer(stored.buffer).size) return;
  binding.allocation_address = binding.address - stored.offset;
  binding.allocation_size = stored.offset + stored.size;
}

// Where several pointers lead to one tensor, each may stand for another view of it.
void add_gaps(const SlotFacts& slot, const emulator::Launch& launch, emulator::Binding& binding) {
  if (!slot.view || slot.view->extent_source != Certainty::Stated || slot.view->span() <= slot.view->stored_count() ||
      std::ranges::count(launch.bindings, binding.address, &emulator::Binding::address) > 1)
    return;
  binding.is_gap = [view = *slot.view](uint64_t offset) {
    return !view.index_of(static_cast<int64_t>(offset) / size_in_bytes(view.dtype, 1));
  };
}

}  // namespace

void add_known_limits(const Reader& reader, CapturedLaunch& captured) {
  const std::optional<PassFacts> facts = FactReader(reader).facts(captured.pass.id);
  if (!facts) return;
  emulator::Launch& launch = captured.launch;
  const auto is_fresh = [&](const emulator::Binding& binding) {
    const SlotFacts* slot = find_slot(*facts, binding.slot);
    return slot != nullptr && slot->is_fresh && !slot->is_scratch;
  };
  for (emulator::Binding& binding : launch.bindings) {
    const SlotFacts* slot = find_slot(*facts, binding.slot);
    if (slot == nullptr) continue;
    if (slot->view && slot->view->extent_source == Certainty::Stated) binding.is_size_guessed = false;
    if (binding.is_size_guessed) add_allocation(reader, slot->binding, binding);
    add_gaps(*slot, launch, binding);
    emulator::Memory::Region* region = is_fresh(binding) ? launch.memory.region_at(binding.address, 1) : nullptr;
    if (region == nullptr) continue;
    region->is_initialised = std::ranges::any_of(launch.bindings, [&](const emulator::Binding& other) {
      return region->holds(other.address, 1) && !is_fresh(other);
    });
  }
}

}  // namespace wg::capture
