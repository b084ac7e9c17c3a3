// An ONNX file as plain values, so that protobuf is compiled in one place.
#pragma once

#include <functional>
#include <optional>

#include "engine/onnx/import.h"

namespace wg {

// Stored tensors are decoded, and external ones mapped, only when a needed node reads them.
using StoredTensor = std::function<Tensor()>;

// Graphs, sparse tensors and lists of strings are held as std::monostate.
using SourceAttribute =
    std::variant<std::monostate, int64_t, double, std::string, Shape, std::vector<double>, StoredTensor>;

struct SourceNode {
  Node node;  // its name may be empty or repeated, and its op has the domain in front unless that is ONNX's own
  std::map<std::string, SourceAttribute> attributes;
};

struct SourceInput : ModelInput {
  bool has_rank = true;
};

struct Source {
  int64_t opset = 0;
  std::vector<SourceInput> inputs;  // without those that have initializers
  std::map<std::string, StoredTensor> initializers;
  std::vector<SourceNode> nodes;  // in the file's order
  std::vector<std::string> outputs;
};

Source read_source(const std::string& path);

// The type of a TensorProto.DataType. Throws if there is none.
DType dtype_from_onnx(int64_t code);
int onnx_code_of(DType dtype);

// The engine has no f64.
inline DType computed_dtype(DType dtype) { return dtype == DType::F64 ? DType::F32 : dtype; }

}  // namespace wg
