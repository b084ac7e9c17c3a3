// An ONNX file and the user's inputs become a statically shaped graph.
#pragma once

#include <functional>
#include <optional>

#include "engine/graph/graph.h"

namespace wg {

// Gives the outputs of a part of the model whose values decide what the rest of it is.
using StageRunner = std::function<std::vector<Tensor>(const Graph& stage, const TensorMap& inputs)>;

struct SourceNode;
// A node as it was lowered. An operand or an output that is left out is negative.
struct LoweredNode {
  NodeId id;
  std::shared_ptr<const SourceNode> source;
  std::vector<ValueId> operands;
  std::vector<ValueId> outputs;
};

// The results of a model's decisions, from the first on.
using Decided = std::vector<std::vector<Tensor>>;

struct ImportOptions {
  std::map<std::string, std::string> input_files;  // --input NAME=FILE
  std::string input_folder;                        // --inputs DIR
  std::map<std::string, int64_t> dims;             // --dim NAME=N
  uint64_t seed = 0;                               // for the inputs not given, and for random operators
  std::vector<std::string> from;                   // --from: nodes or tensors
  std::vector<std::string> to;                     // --to, likewise
  int64_t tokens = 0;                              // --tokens
  StageRunner run_stage;                           // for large stages; the reference runs the others
  Decided decided;                                 // taken as they are
  bool lists_nodes = false;                        // fills Model::lowered
};

// What the host works out from some of a run's tensors: a length, a condition, or the indices that NonZero finds.
using Decide = std::function<std::vector<Tensor>(const std::vector<Tensor>& operands)>;

// One that the graph was specialised to, and that other rounding might change.
struct Decision {
  std::vector<ValueId> operands;
  Decide decide;
  std::vector<Tensor> results;
};

struct Model {
  Graph graph;                       // its outputs are the model's, under their names, and then the decisions' operands
  TensorMap inputs;                  // one for each of graph.inputs, of that value's type and shape
  std::vector<std::string> notices;  // what was assumed, for the user
  size_t output_count = 0;           // of the model's own
  std::vector<Decision> decisions;
  std::vector<NodeId> token_starts;  // with --tokens, the first node of each
  std::vector<LoweredNode> lowered;
  int64_t opset = 0;
};

Model import_model(const std::string& path, const ImportOptions& options);

// Nothing if a run with these outputs bears out the decisions. Otherwise, what to import the model with again.
std::optional<Decided> corrected_decisions(const Model& model, const std::vector<Tensor>& outputs);

// What a model asks for, read without lowering it. Inputs that have a default are left out.
struct ModelInput {
  std::string name;
  DType dtype;
  std::vector<std::string> dims;  // each a number, or a symbol for --dim
};
std::vector<ModelInput> read_model_inputs(const std::string& path);

// The files that --inputs DIR gives to a model, by the input's name. Throws if there are none.
std::map<std::string, std::string> input_files_in(const std::string& folder, const std::string& model_path);

// A .npy file or an ONNX TensorProto.
Tensor read_tensor_file(const std::string& path);

}  // namespace wg
