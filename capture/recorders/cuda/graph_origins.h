// The origin that each kernel of a CUDA graph had when it was captured or added, for the graph's replays.
#pragma once

#include <cupti.h>

#include <mutex>

#include "capture/recorders/frameworks/cache.h"
#include "capture/recorders/spool/records.h"

namespace wg::cuda_recorder {

// For any number of threads.
class GraphOrigins {
 public:
  // For the nodes that this thread's present call of the driver makes. 0 at the end of that call.
  static void expect_nodes(spool::Id origin);

  // From CUPTI's callbacks. Instantiating a graph clones its nodes.
  void take_created(const CUpti_GraphData& data);
  void take_cloned(const CUpti_GraphData& data);

  // By the id in a kernel's activity record. 0 where it is unknown.
  spool::Id of_node(uint64_t node_id);

 private:
  void add(CUgraphNode node, spool::Id origin);

  std::mutex mutex_;
  // Records may arrive after their graph has been destroyed, so nodes are forgotten by age.
  frameworks::Cache<spool::Id, 262144> origins_;
};

}  // namespace wg::cuda_recorder
