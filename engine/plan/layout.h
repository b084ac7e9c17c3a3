// How each matmul is best computed, and the order in memory that this asks of its tensors.
#pragma once

#include "engine/plan/plan.h"

namespace wg {

// An operand that is a stored fp16 tensor, seen through views, widening casts and constant factors.
struct Fp16Operand {
  ValueId stored = kNoValue;
  double factor = 1;
};
std::optional<Fp16Operand> as_fp16(const Plan& plan, const Group& group, ValueId operand);
// The same for any of the plan's unit_dtypes.
std::optional<Fp16Operand> as_unit_operand(const Plan& plan, const Group& group, ValueId operand);

// The first input of a View or an elementwise step, or the second where the first is a constant factor.
ValueId step_towards_storage(const Graph& graph, ValueId id);
// The stored tensor under an operand's views and elementwise steps, of which a decoding's is that of its codes.
ValueId stored_under(const Plan& plan, const Group& group, ValueId operand);
// How far apart in that tensor's memory the operand's first two elements along an axis are.
int64_t step_along(const Plan& plan, const Group& group, ValueId operand, int64_t axis);

// Below this many multiplications a matmul is all latency, however it is done.
constexpr int64_t kLeastWork = 1 << 15;

enum class Method {
  General,
  Fp16,    // On matrix units, which is exact, since both operands are fp16 already, or both bf16.
  Tf32,    // On matrix units, by the user's choice.
  Vector,  // So few rows that reading the right operand is all that counts.
};
// For a group whose anchor is a matmul, attention included.
Method method_of(const Plan& plan, const Group& group, const Limits& limits, bool has_matrix_units);

// Sets Stored::moved. The graph's inputs and outputs keep their order.
void choose_layouts(Plan& plan, const Limits& limits, bool has_matrix_units);

}  // namespace wg
