// Merges the groups of a decoder's step, where a launch costs more than computing a small value again.
#pragma once

#include "engine/plan/plan.h"

namespace wg {

// A matmul of under four rows takes in the norm before it, and a second matmul of the same rows that its store reads.
// Attention of under four queries takes in the rotation of its queries and the joining of its cache. What is taken in
// keeps a group of its own only if something else reads it.
void merge_vector_groups(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits,
                         std::vector<Group>& groups);

// What a matmul's group has taken in, or kNoValue.
ValueId norm_in(const Graph& graph, const Group& group);
ValueId twin_in(const Graph& graph, const Group& group);

// Whether the matmul has so few rows that reading its right operand along k is all that counts.
bool is_vector_matmul(const Graph& graph, const Value& matmul, const Limits& limits);
bool is_decoding_attention(const Graph& graph, const Group& group);

}  // namespace wg
