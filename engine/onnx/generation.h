// --tokens: a decoder is lowered once for each token, and fed its own cache and its likeliest token.
#pragma once

#include "engine/onnx/graph_lowering.h"

namespace wg {

// It goes by the names that Optimum and ONNX Runtime's model builder give to a decoder's inputs and outputs.
class Generation {
 public:
  // Takes from the source the inputs that follow from the others, unless they are given, and empties a cache that is
  // not. Throws if the model is no decoder.
  Generation(Source& source, ImportOptions& options);

  // After the other inputs are bound. Gives the tokens as [batch, tokens], and their logits.
  std::vector<ValueId> lower(ModelState& state, Model& model, GraphLowering& decoder);

 private:
  void add_first_inputs(Model& model);
  ValueId feed_back(Builder& builder, const std::vector<ValueId>& outputs, ValueId logits, bool is_last);

  int64_t count_;
  std::vector<std::string> parameters_;
  std::string ids_;
  std::string mask_;
  size_t logits_ = 0;
  std::map<std::string, size_t> caches_;  // the output for each of these inputs
  std::vector<SourceInput> derived_;
  std::map<std::string, ValueId> values_;
};

}  // namespace wg
