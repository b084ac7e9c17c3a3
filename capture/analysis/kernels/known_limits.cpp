#include "capture/analysis/kernels/known_limits.h"

#include <algorithm>
#include <set>

#include "capture/analysis/memory/range_map.h"
#include "capture/analysis/values/coverage.h"
#include "capture/analysis/values/slot_reader.h"
#include "capture/store/placements.h"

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

// The slots that a recorder calls fresh. Where it says instead which memory the host can reach, those that lie
// elsewhere and that no earlier pass or copy has written.
std::set<int64_t> unwritten_slots(const Reader& reader, PassFacts pass) {
  constexpr Id kMostEarlierPasses = 2000;
  std::set<int64_t> found;
  for (const SlotFacts& slot : pass.slots) {
    if (slot.is_fresh && !slot.is_scratch) found.insert(slot.binding.slot);
  }
  // With several queues, a later submit may run first.
  if (pass.pass > kMostEarlierPasses || !sees_all_writes(reader) || !reader.losses().empty() ||
      std::ranges::count(reader.queues(), false, &Queue::is_host) > 1)
    return found;
  const BufferPlaces places(reader);
  if (!places.are_all_known()) return found;
  std::erase_if(pass.slots, [&](const SlotFacts& slot) { return places.may_be_mapped(slot.binding.buffer); });
  if (pass.slots.empty()) return found;
  places.move_to_memory(pass);
  const auto note_write = [&](Id buffer, int64_t offset, int64_t size) {
    places.move_to_memory(buffer, offset);
    std::erase_if(pass.slots, [&](const SlotFacts& slot) {
      return range_of(slot.binding).overlaps({buffer, offset, offset + size});
    });
  };
  FactReader facts(reader);
  for (const Transfer& transfer : facts.transfers(0, pass.pass - 1))
    note_write(transfer.to_buffer, transfer.to_offset, transfer.size);
  Id known_passes = 0;
  facts.for_each_pass(1, pass.pass - 1, [&](const PassFacts& earlier) {
    known_passes += earlier.unseen.empty() ? 1 : 0;
    for (const SlotFacts& slot : earlier.slots) {
      if (slot.may_be_written()) note_write(slot.binding.buffer, slot.binding.offset, slot.binding.size);
    }
  });
  if (known_passes < pass.pass - 1) return found;
  for (const SlotFacts& slot : pass.slots) found.insert(slot.binding.slot);
  return found;
}

}  // namespace

void add_known_limits(const Reader& reader, CapturedLaunch& captured) {
  const std::optional<PassFacts> facts = FactReader(reader).facts(captured.pass.id);
  if (!facts) return;
  emulator::Launch& launch = captured.launch;
  const std::set<int64_t> unwritten = unwritten_slots(reader, *facts);
  const auto is_fresh = [&](const emulator::Binding& binding) { return unwritten.contains(binding.slot); };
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
