// Writes ONNX models, for shrunk cases, the bundled samples and tests.
#pragma once

#include <map>
#include <variant>

#include "engine/tensor/tensor.h"

namespace wg {

struct NodeSpec;

// The body of a branch, a loop or a function.
struct Body {
  std::vector<NodeSpec> nodes;
  std::vector<std::string> outputs;
  std::vector<std::string> inputs;  // of a loop
};

// In a function, an attribute of its caller.
struct AttributeReference {
  std::string name;
};

using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>, std::vector<std::string>, Tensor,
                               Body, AttributeReference>;

// A size, or a symbol for --dim.
using Dim = std::variant<int64_t, std::string>;

struct NodeSpec {
  std::string op;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
  std::string name;
  std::map<std::string, std::string> metadata;
  std::string domain;
};

// Nothing is checked, so tests can write broken models too.
class ModelWriter {
 public:
  explicit ModelWriter(int64_t opset = 20);
  ~ModelWriter();
  ModelWriter(const ModelWriter&) = delete;
  ModelWriter& operator=(const ModelWriter&) = delete;

  // These return the name of the tensor that they add.
  std::string input(const std::string& name, DType dtype, const std::vector<Dim>& dims);
  std::string initializer(const std::string& name, const Tensor& tensor);
  std::string integers(const std::string& name, const Shape& values);  // an i64 vector
  // f32, uniform within ±scale, and the same on every machine.
  std::string weights(const std::string& name, const Shape& shape, double scale);
  std::string external_initializer(const std::string& name, DType dtype, const Shape& shape,
                                   const std::string& location, int64_t offset = 0);
  // A node whose one output has the node's own name.
  std::string node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
                   const std::map<std::string, Attribute>& attributes = {});

  void add(const NodeSpec& spec);
  void function(const std::string& domain, const std::string& name, const std::vector<std::string>& inputs,
                const Body& body, const std::map<std::string, Attribute>& defaults = {});
  // An output with no stated type.
  void output(const std::string& name);
  void output(const std::string& name, DType dtype, const std::vector<Dim>& dims);
  void save(const std::string& path) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// A TensorProto file, as in ONNX's test cases.
void write_tensor_proto(const std::string& path, const Tensor& tensor);

}  // namespace wg
