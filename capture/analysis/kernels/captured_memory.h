// Moves a pass's snapshots to and from the emulator's memory.
#pragma once

#include "capture/analysis/kernels/captured_launch.h"

namespace wg::capture {

// Puts what each slot held before the pass at the address of its binding. Slots that overlap share a region.
// Throws where the bytes of a slot that the pass reads were not kept.
void load_memory(const Reader& reader, CapturedLaunch& captured);

// Whether load_memory() would find all that it needs.
bool has_inputs(const Reader& reader, const Pass& pass);

// A snapshot's bytes, in the order in which they lie in the device's memory.
std::vector<std::byte> read_in_memory_order(const Reader& reader, const Value& value, const MemoryOrder& order);

}  // namespace wg::capture
