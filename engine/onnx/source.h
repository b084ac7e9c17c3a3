// An ONNX file as plain values, so that protobuf is compiled in one place.
#pragma once

#include <functional>
#include <optional>

#include "engine/onnx/import.h"

namespace wg {

// Stored tensors are decoded, and external ones mapped, only when a needed node reads them.
using StoredTensor = std::function<Tensor()>;

struct SourceGraph;
using Subgraph = std::shared_ptr<const SourceGraph>;

// Sparse tensors, and lists of strings, tensors or graphs, are held as std::monostate.
using SourceAttribute =
    std::variant<std::monostate, int64_t, double, std::string, Shape, std::vector<double>, StoredTensor, Subgraph>;

// A node from a branch is lowered only if this tensor is made, and has this value.
struct Guard {
  std::string condition;
  bool holds;
};

struct SourceNode {
  Node node;  // its name may be empty or repeated, and its op has the domain in front unless that is ONNX's own
  std::map<std::string, SourceAttribute> attributes;
  std::map<std::string, std::string>
      references;        // in a function: the attributes that are the caller's, and its names for them
  std::string overload;  // which of the functions with the op's name it calls
  std::optional<Guard> guard;
};

struct SourceGraph {
  std::map<std::string, StoredTensor> initializers;
  std::vector<SourceNode> nodes;  // in the file's order
  std::vector<std::string> outputs;
};

struct SourceFunction : SourceGraph {
  std::vector<std::string> inputs;
  std::map<std::string, SourceAttribute> defaults;
};

struct SourceInput : ModelInput {
  bool has_rank = true;
  bool has_default = false;  // an initializer of its name, which stands unless the user gives the input
};

struct Source : SourceGraph {
  int64_t opset = 0;
  std::vector<SourceInput> inputs;
  std::map<std::pair<std::string, std::string>, SourceFunction> functions;  // by op and overload
};

Source read_source(const std::string& path);
// The name in a TensorProto file; empty if it has none.
std::string read_tensor_name(const std::string& path);

// The type of a TensorProto.DataType. Throws if there is none.
DType dtype_from_onnx(int64_t code);
int onnx_code_of(DType dtype);

}  // namespace wg
