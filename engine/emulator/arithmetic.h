// What the instructions that only compute give, for one lane and for a subgroup.
#pragma once

#include "engine/emulator/instruction.h"

namespace wg::emulator {

class Subgroup;

// Whether each lane's result depends on the instruction and that lane's a, b and c alone.
constexpr bool is_arithmetic(Op op) { return op >= Op::Move && op <= Op::ReverseBits && op != Op::Builtin; }

uint64_t evaluate(const Instruction& instruction, uint64_t a, uint64_t b, uint64_t c);
// What an atomic leaves in memory, or one step of a reduction. `expected` is for CompareExchange.
uint64_t combine(Combine how, Type type, uint64_t held, uint64_t operand, uint64_t expected = 0);
// What an exclusive scan gives its first lane.
uint64_t identity_of(Combine how, Type type);

using Handler = void (*)(Subgroup&, const Instruction&, Mask);
// The fastest loop over lanes for an arithmetic instruction.
Handler handler_of(const Instruction& instruction);

}  // namespace wg::emulator
