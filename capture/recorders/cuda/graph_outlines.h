// Tells the spool of each graph's kernels and of their order, so that a replay is announced by one record.
#pragma once

#include "capture/recorders/cuda/functions.h"
#include "capture/recorders/cuda/graphs.h"

namespace wg::cuda_recorder {

// For any number of threads.
class GraphOutlines {
 public:
  GraphOutlines(spool::Writer& spool, Graphs& graphs, Functions& functions)
      : spool_(spool), graphs_(graphs), functions_(functions) {}

  // Before and after the call that instantiates a graph. The first numbers its nodes, whose clones inherit that.
  void describe(CUgraph graph);
  void add_executable(CUgraphExec executable, CUgraph graph);
  void remove_executable(CUgraphExec executable);
  void set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled);
  // Its nodes have been given other arguments.
  void forget_arguments(CUgraphExec executable);
  // And perhaps other kernels or grids: all from a graph of the same shape, those of a child graph, or one node.
  void update(CUgraphExec executable, CUgraph graph);
  void update_child(CUgraphExec executable, CUgraphNode node, CUgraph child);
  void update_node(CUgraphExec executable, CUgraphNode node, const KernelLaunch& launch);

  // It is sent when it is first needed. 0 for an unknown graph.
  spool::Id id_of(CUgraphExec executable);

 private:
  struct Outline {
    spool::GraphOutline record;
    std::map<CUgraphNode, int64_t> kernel_places;
    std::vector<CUfunction> functions;  // By place.
    // The places of a graph's nodes, in the order in which the driver lists them. Each child graph's are under the
    // place of its node, and the outermost graph's under -1.
    std::map<int64_t, std::vector<int64_t>> listed_places;
    std::map<CUgraphNode, int64_t> child_places;
    bool has_arguments = true;
  };

  // Its first nodes follow those at the places `after`. Returns the places of all its nodes, as they are listed.
  std::vector<int64_t> add_nodes(CUgraph graph, const std::vector<int64_t>& after, Outline& outline);
  int64_t add_node(CUgraphNode node, std::vector<int64_t> after, Outline& outline);
  void update_nodes(CUgraphExec executable, int64_t owner, CUgraph graph);
  void update_place(CUgraphExec executable, int64_t place, const KernelLaunch& launch);
  void withdraw(Outline& outline);

  spool::Writer& spool_;
  Graphs& graphs_;
  Functions& functions_;
  std::mutex mutex_;
  std::map<CUgraph, Outline> described_;
  std::map<CUgraphExec, Outline> executables_;
  spool::Id count_ = 0;
};

}  // namespace wg::cuda_recorder
