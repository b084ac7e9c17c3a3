// Works out the tests that a kernel makes of its arguments. Library kernels hold many modes, such as one that takes
// an array of pointers, and only the one that the arguments choose counts.
#pragma once

#include "capture/recorders/cuda/sass/registers.h"

namespace wg::cuda_recorder::sass {

// The bits of an instruction's operands a, b and c, where they are known.
struct KnownOperands {
  std::optional<uint32_t> a;
  std::optional<uint32_t> b;
  std::optional<uint32_t> c;
};

// Of an instruction whose effect is Bitwise.
std::optional<uint32_t> bitwise_result(const Instruction& instruction, const KnownOperands& operands);
// Sets or forgets each predicate that the instruction writes.
void write_predicates(const Instruction& instruction, const KnownOperands& operands, Registers& registers);

}  // namespace wg::cuda_recorder::sass
