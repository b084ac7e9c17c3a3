// The generators for each kind of anchor.
#pragma once

#include <functional>

#include "engine/kernels/kernel.h"

namespace wg {

// One way to compute a matmul. It refers to the plan, the group and the target.
struct Variant {
  std::string name;
  std::function<PassSource()> write;
};
// For a matmul, a convolution or attention, the best guess first. Empty for any other group.
std::vector<Variant> matmul_variants(const Plan& plan, const Group& group, const Target& target);

GroupSource generate_decoding_attention(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_softmax_or_norm(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_reduce(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_selection(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_scan(const Plan& plan, const Group& group, const Target& target);
GroupSource generate_scatter(const Plan& plan, const Group& group, const Target& target);

// A pass that writes the given value, element by element, to the group's output.
PassSource elementwise_pass(const Plan& plan, const Group& group, const Target& target, ValueId id);
// How many neighbouring elements of the output an invocation takes at once, out of a stretch of that length.
int64_t run_length(const Plan& plan, const Group& group, int64_t length);

}  // namespace wg
