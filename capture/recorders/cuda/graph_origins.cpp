#include "capture/recorders/cuda/graph_origins.h"

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

thread_local spool::Id expected_origin = 0;

uint64_t id_of(CUgraphNode node) {
  uint64_t id = 0;
  NV(cuptiGetGraphNodeId)(node, &id);
  return id;
}

}  // namespace

void GraphOrigins::expect_nodes(spool::Id origin) { expected_origin = origin; }

void GraphOrigins::take_created(const CUpti_GraphData& data) { add(data.node, expected_origin); }

void GraphOrigins::take_cloned(const CUpti_GraphData& data) { add(data.node, of_node(id_of(data.originalNode))); }

void GraphOrigins::add(CUgraphNode node, spool::Id origin) {
  if (origin == 0) return;
  const uint64_t id = id_of(node);
  const std::scoped_lock lock(mutex_);
  origins_.put(id, origin);
}

spool::Id GraphOrigins::of_node(uint64_t node_id) {
  if (node_id == 0) return 0;
  const std::scoped_lock lock(mutex_);
  const spool::Id* origin = origins_.find(node_id);
  return origin != nullptr ? *origin : 0;
}

}  // namespace wg::cuda_recorder
