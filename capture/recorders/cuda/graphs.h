// What is known of CUDA graphs before they run. A replay is one call, so each node carries what its own call told.
#pragma once

#include <cupti.h>

#include <mutex>
#include <set>

#include "capture/recorders/cuda/launch.h"
#include "capture/recorders/frameworks/cache.h"

namespace wg::cuda_recorder {

struct Exchange;

struct GraphNode {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
  spool::Id origin = 0;
  int64_t bytes = 0;                         // of a copy or a fill; 0 inside a conditional node
  std::shared_ptr<const KernelCall> call;    // may be null
  int64_t place = -1;                        // among the kernels of its capture, where their values are examined
  int64_t number = 0;                        // from 1, in the outline of its graph
  std::shared_ptr<const Exchange> exchange;  // of one of NCCL's kernels
};

// The kernels that one replay runs.
struct GraphSize {
  int64_t kernel_count = 0;
  bool has_conditions = false;         // whose bodies run any number of kernels more
  bool starts_with_condition = false;  // No kernel comes before the first.
};

CUgraphNodeType type_of(CUgraphNode node);
// Of any version of a kernel node's parameters.
template <typename Parameters>
KernelLaunch launch_of_node(const Parameters& given) {
  KernelLaunch launch{.function = given.func,
                      .grid = {given.gridDimX, given.gridDimY, given.gridDimZ},
                      .block = {given.blockDimX, given.blockDimY, given.blockDimZ},
                      .dynamic_shared_bytes = given.sharedMemBytes,
                      .parameters = given.kernelParams,
                      .extra = given.extra};
  if constexpr (requires { given.kern; }) {
    if (given.func == nullptr) launch.function = reinterpret_cast<CUfunction>(given.kern);
  }
  return launch;
}
// With a null function where the driver does not say. It points into the node.
KernelLaunch launch_of(CUgraphNode node);
// Without the nodes of child graphs.
std::vector<CUgraphNode> outer_nodes_of(CUgraph graph);
// Without the recorder's own kernels, and without those of child graphs.
std::vector<CUgraphNode> programs_nodes_of(CUgraph graph);

// For any number of threads.
class Graphs {
 public:
  // For the nodes that this thread's present call of the driver makes, until the end of that call.
  static void expect_nodes(GraphNode node);
  static void end_call();

  // From CUPTI's callbacks. Instantiating a graph clones its nodes.
  void take_created(const CUpti_GraphData& data);
  void take_cloned(const CUpti_GraphData& data);
  static void take_destroyed(const CUpti_GraphData& data);

  // Around the call that instantiates it. With `modules`, kernels that were not captured get their code too.
  void describe_nodes(CUgraph graph, Catalog& catalog, Modules* modules);
  GraphNode number_node(CUgraphNode node, int64_t number);
  // The recorder's own kernels are not counted.
  void add_executable(CUgraphExec executable, CUgraph graph, bool may_hold_own_kernels);
  void remove_executable(CUgraphExec executable);
  void set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled);
  GraphSize size_of(CUgraphExec executable);
  // Those that have an exchange, in the order in which they were added.
  std::vector<GraphNode> exchanging_nodes_of(CUgraphExec executable);

  // By the id in an activity record. An unknown node is a kernel of which nothing is known.
  GraphNode node(uint64_t id);

 private:
  struct Executable {
    GraphSize size;
    std::set<CUgraphNode> disabled_kernels;
    std::vector<GraphNode> exchanging_nodes;
  };

  void put(CUgraphNode node, GraphNode facts);

  std::mutex mutex_;
  // Records may arrive after their graph has been destroyed, so nodes are forgotten by age.
  frameworks::Cache<GraphNode, 262144> nodes_;
  std::map<CUgraphExec, Executable> executables_;
};

}  // namespace wg::cuda_recorder
