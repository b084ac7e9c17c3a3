// What the generators of attention share.
#pragma once

#include "engine/kernels/matmul.h"

namespace wg {

struct AttentionAxes {
  Axis batch, query, key, head, value_head;

  AttentionAxes(const Graph& graph, const Group& group);
};

// score(batch, q, k, raw_score), for the steps before the softmax. The raw score is first multiplied by the factor.
void write_score_hook(PassWriter& pass, const AttentionAxes& axes, double factor);
// weight(batch, q, k, probability), for the steps after it.
void write_weight_hook(PassWriter& pass, const AttentionAxes& axes);
// Both of them.
void write_softmax_hooks(PassWriter& pass, const AttentionAxes& axes, double score_factor);

}  // namespace wg
