// The generators for each kind of anchor.
#pragma once

#include "engine/kernels/kernel.h"

namespace wg {

GroupSource generate_product(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_attention(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_softmax_or_norm(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_reduce(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_selection(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_scan(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_scatter(const Plan& plan, const Group& group, const Target& target);

// A pass that writes the given value, element by element, to the group's output.
PassSource elementwise_pass(const Plan& plan, const Group& group, const Target& target, ValueId id);

}  // namespace wg
