// An ONNX file as plain values, so that protobuf is compiled in one place.
#pragma once

#include <functional>
#include <optional>

#include "engine/onnx/import.h"

namespace onnx {
class TensorProto;
}

namespace wg {

// Stored tensors are decoded, and external ones mapped, only when a needed node reads them.
struct StoredTensor {
  std::function<Tensor()> read;
  int type_code;  // of TensorProto.DataType

  Tensor operator()() const { return read(); }
};

struct SourceGraph;
using Subgraph = std::shared_ptr<const SourceGraph>;

// Sparse tensors, and lists of tensors or graphs, are held as std::monostate.
using SourceAttribute = std::variant<std::monostate, int64_t, double, std::string, Shape, std::vector<double>,
                                     std::vector<std::string>, StoredTensor, Subgraph>;
using SourceAttributes = std::map<std::string, SourceAttribute>;

// A node from a branch is lowered only if this tensor is made, and has this value.
struct Guard {
  std::string condition;
  bool holds;
};

struct SourceNode {
  Node node;  // its name may be empty or repeated, and its op has the domain in front unless that is ONNX's own
  SourceAttributes attributes;
  std::map<std::string, std::string>
      references;        // in a function: the attributes that are the caller's, and its names for them
  std::string overload;  // which of the functions with the op's name it calls
  std::optional<Guard> guard;

  // Whether it runs graphs of its own, as a Loop does. An If's branches are inlined instead.
  bool has_bodies() const { return attributes.contains("captured"); }
};

struct SourceGraph {
  std::map<std::string, StoredTensor> initializers;
  std::vector<SourceNode> nodes;  // in the file's order
  std::vector<std::string> outputs;
  std::vector<std::string> parameters;  // the inputs of a function, or of a loop's body
};

struct SourceFunction : SourceGraph {
  SourceAttributes defaults;
};

struct SourceInput : ModelInput {
  bool has_rank = true;
  bool has_default = false;  // an initializer of its name, which stands unless the user gives the input
  std::string refusal;       // why it cannot be given, if it is not a tensor of a supported type
  int type_code = 0;
};

struct Source : SourceGraph {
  int64_t opset = 0;
  std::vector<SourceInput> inputs;
  std::map<std::pair<std::string, std::string>, SourceFunction> functions;  // by op and overload
};

Source read_source(const std::string& path);
// The tensor may share the message's memory.
Tensor read_stored_tensor(const onnx::TensorProto& proto, const std::string& model_path);
// The name in a TensorProto file; empty if it has none.
std::string read_tensor_name(const std::string& path);

// The type that holds a TensorProto.DataType. Throws if there is none.
DType dtype_from_onnx(int64_t code);
bool has_dtype(int64_t code);
// For a type that has none: "type 14 (complex64)".
std::string onnx_type_name(int64_t code);
int onnx_code_of(DType dtype);

}  // namespace wg
