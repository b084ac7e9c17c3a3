// Lowers a flat graph node by node: a model's once, a loop's body for each turn, and a decoder for each token.
#pragma once

#include <set>

#include "engine/onnx/lowering.h"
#include "engine/onnx/node_order.h"

namespace wg {

class GraphLowering {
 public:
  // Each tensor in `cut` is computed on loading, and becomes an input.
  explicit GraphLowering(SortedGraph graph, std::set<std::string> cut = {})
      : source_(std::move(graph)), cut_(std::move(cut)) {}

  // Gives the outputs for these parameters. The prefix goes before the names of the nodes and their tensors. Weights,
  // and what follows from them alone, are shared with earlier calls.
  std::vector<ValueId> lower(ModelState& state, const std::vector<ValueId>& arguments, const std::string& prefix = "");

 private:
  struct Lowered {
    std::vector<ValueId> operands;
    std::vector<ValueId> outputs;
  };

  void define(ModelState& state, const std::string& name, ValueId id);
  ValueId value_of(ModelState& state, const std::string& name);
  bool holds(ModelState& state, const std::string& condition);
  std::vector<ValueId> lower_node(ModelState& state, size_t index);
  std::vector<ValueId> add_node(ModelState& state, const SourceNode& source, Node node, std::vector<ValueId> operands);

  SortedGraph source_;
  std::set<std::string> cut_;
  std::unordered_map<std::string, ValueId> weights_;
  std::unordered_map<size_t, Lowered> constant_nodes_;
  // These are of the current call.
  std::string prefix_;
  std::unordered_map<std::string, ValueId> values_;
};

}  // namespace wg
