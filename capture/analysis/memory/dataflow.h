// Which group hands which tensor to which: the graph that the Graph view draws.
#pragma once

#include "capture/analysis/time/timing.h"

namespace wg::capture {

struct Dataflow {
  // A group, or else one of the program's inputs or outputs. Weights are left out.
  struct Vertex {
    Id group = 0;
    Id tensor = 0;  // Of a group, the last that it writes; 0 where unknown.
    // What stands for it: the pass that writes the tensor, or else one that reads it.
    Id launch = 0;
    std::optional<int64_t> slot;
  };
  // `from` is less than `to`, so there is no cycle.
  struct Edge {
    size_t from = 0;
    size_t to = 0;
    Id tensor = 0;
  };
  std::vector<Vertex> vertices;  // In order of execution.
  std::vector<Edge> edges;       // In order of `to`, and one to a pair of vertices.
};

// Empty where the capture does not say which tensors its passes use.
Dataflow find_dataflow(const Reader& reader, const Timing& timing);

}  // namespace wg::capture
