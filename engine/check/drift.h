// Runs the user's model on the reference from the start, only as far as each tensor that is asked for.
#pragma once

#include <optional>
#include <set>

#include "engine/graph/graph.h"

namespace wg {

class ModelReference {
 public:
  // The graph must outlive this. Beside the tensors that will be asked for, only those still to be read are held.
  ModelReference(const Graph& graph, TensorMap inputs, const std::set<std::string>& names);

  // Each name can be taken once. Gives nothing for one that the model lacks.
  std::optional<Tensor> take(const std::string& name);

 private:
  void release(ValueId id);

  const Graph& graph_;
  std::map<std::string, ValueId> wanted_;
  std::vector<int> reads_;  // those still to come; being wanted counts as one
  TensorMap live_;
  ValueId next_ = 0;
};

}  // namespace wg
