// Runs a model a second time, with each node alone in a kernel, to see the tensors that fusion keeps out of memory.
// Each fp16 tensor is rounded to fp16, except that an element too large for it is kept. So an overflow does not hide
// the ones after it.
#pragma once

#include <set>

#include "engine/check/origins.h"
#include "engine/gpu/program.h"

namespace wg {

struct NodeFindings {
  std::vector<Origin> origins;  // in running order
  // The nodes whose results hold a NaN, an unintended Inf or an overflow, whether made there or handed on.
  std::set<NodeId> affected;
  // Those of them whose bad elements all end at a Where that does not choose them.
  std::set<NodeId> discarded;
};

// The device must have room for a second program, so the first should have been unloaded.
NodeFindings run_node_by_node(const Program& program, const DeviceInfo& device, const Progress& progress);

}  // namespace wg
