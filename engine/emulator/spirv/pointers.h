// Variables, pointers into them, and the loads and stores that follow those.
#pragma once

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {

// Gives an OpVariable its registers or memory, and its first value.
void lower_variable(SpirvContext& context, const Spirv& at, const std::string& name);

// The launch's bindings for a descriptor variable, by array element.
std::map<uint32_t, uint32_t> bindings_of(const SpirvContext& context, uint32_t variable);
// One object stands for a binding, however many variables name it. `binding` may be kNone.
uint32_t object_of(SpirvContext& context, uint32_t variable, uint32_t binding);
// To the buffer at an element of a descriptor variable, whose type is `block`.
Pointer point_at_buffer(SpirvContext& context, uint32_t variable, uint32_t block, Reg element);

Pointer pointer_of(SpirvContext& context, uint32_t id);
// A load, store or atomic of one scalar at `offset` bytes past a pointer into memory.
Instruction access_through(const Pointer& pointer, Op op, Type type, uint64_t offset = 0);
Regs load(SpirvContext& context, const Pointer& pointer);
void store(SpirvContext& context, const Pointer& pointer, const Regs& value);

// naga keeps an index in range by taking its minimum with the last, which hides an overrun. It does so for buffers
// only on some devices, and this says whether it did.
bool clamps_buffer_indices(const SpirvContext& context);

}  // namespace wg::emulator
