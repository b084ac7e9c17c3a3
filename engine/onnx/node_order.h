// The order in which a flat graph's nodes are lowered, and which of them its outputs need.
#pragma once

#include <unordered_map>

#include "engine/onnx/source.h"

namespace wg {

struct SortedGraph : SourceGraph {
  std::vector<size_t> order;
  std::vector<bool> needed;
  // An output that is an input, a weight or a repeat gets a node, so that each output is a value of its own. These are
  // the positions of those nodes, by output.
  std::map<size_t, size_t> output_copies;
  std::unordered_map<std::string, int64_t> reads;  // of each tensor, by the needed nodes and as an output
};

// Throws on a cycle, and on a tensor that is made never or twice.
SortedGraph sort_graph(SourceGraph graph);

// The first node with a name keeps it.
void make_names_unique(std::vector<SourceNode>& nodes);

}  // namespace wg
