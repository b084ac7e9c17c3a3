// An ONNX file and the user's inputs become a statically shaped graph.
#pragma once

#include "engine/graph/graph.h"

namespace wg {

struct ImportOptions {
  std::map<std::string, std::string> input_files;  // --input NAME=FILE
  std::string input_folder;                        // --inputs DIR
  std::map<std::string, int64_t> dims;             // --dim NAME=N
  uint64_t seed = 0;                               // for the inputs not given
};

struct Model {
  Graph graph;                       // its outputs are the model's, in order, under the model's names
  TensorMap inputs;                  // one for each of graph.inputs, of that value's type and shape
  std::vector<std::string> notices;  // what was assumed, for the user
};

Model import_model(const std::string& path, const ImportOptions& options);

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
