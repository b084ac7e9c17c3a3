// Cuts a graph into groups.
#pragma once

#include "engine/plan/plan.h"

namespace wg {

// The widest head that the attention kernel's tiles hold.
constexpr int64_t kWidestAttentionHead = 256;

// Fills each group's members, inputs, output and anchors.
std::vector<Group> fuse(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits);

// The values that read each value, leaving out the dead.
std::vector<std::vector<ValueId>> users_of(const Graph& graph);

}  // namespace wg
