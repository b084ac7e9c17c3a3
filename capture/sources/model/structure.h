// Writes what is the same in every run of a program, and then the runs' passes and labels.
#pragma once

#include "capture/store/writer.h"
#include "engine/gpu/program.h"

namespace wg::capture {

// Node i of the graph gets the id i + 1.
void write_nodes(Writer& writer, const Graph& graph);

// The module of the node that the group is named after, or else of its first.
std::string module_of(const Graph& graph, const wg::Group& group);

class RunWriter {
 public:
  // Writes the groups with their definitions, and the kernels, buffers, tensors, scopes and launches. A decoder
  // comes with the first node of each token.
  RunWriter(Writer& writer, const Program& program, const DeviceInfo& device,
            const std::vector<NodeId>& token_starts = {});

  // Returns the ids of the run's passes, by step.
  std::vector<Id> add(RunKind kind, const RunTimes& times);

 private:
  // A stretch of steps inside one module, or of one token.
  struct Stretch {
    std::string name;
    int64_t depth;
    size_t first_step;
    size_t last_step;
  };
  void find_stretches(const Program& program, const std::vector<int64_t>& tokens);

  Writer& writer_;
  std::vector<Pass> steps_;  // What a step's passes have in common.
  std::vector<Stretch> stretches_;
  int64_t clock_ns_ = 0;
};

}  // namespace wg::capture
