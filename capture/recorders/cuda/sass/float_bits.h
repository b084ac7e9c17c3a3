// What integer instructions make of the bits of floats: another float, a part of one, or a format of the kernel's own.
#pragma once

#include "capture/recorders/cuda/sass/instruction.h"

namespace wg::cuda_recorder::sass {

// Of the operands a, b and c.
using OperandTypes = std::array<Types, 3>;

Types types_of_sum(const OperandTypes& operands);
// Of a * b + c, or of a shifted a plus c. `shift` is negative to the right, and nothing unless b is a power of two.
Types types_of_scaled_sum(Types a, std::optional<int> shift, Types c);
Types types_of_bitwise(const Instruction& instruction, OperandTypes operands);

}  // namespace wg::cuda_recorder::sass
