// The one IR: a list of statically shaped values, each made by a primitive from earlier ones.
#pragma once

#include <map>

#include "engine/base/frame.h"
#include "engine/graph/primitives.h"

namespace wg {

using ValueId = int;
using NodeId = int;

// An operator of the user's model. Names are unique and never empty.
struct Node {
  std::string name;
  std::string op;
  std::string module;  // the PyTorch module's path, where the model tells it
  std::string source;  // "file.py:123", likewise
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Frame> stack;  // the innermost frame first; `source` is one of them
};

struct Value {
  Primitive primitive;
  std::vector<ValueId> inputs;
  DType dtype = DType::F32;
  Shape shape;
  std::string name;           // the model's name for the tensor; empty for a step inside a node
  std::vector<NodeId> nodes;  // those that it was lowered from

  int64_t count() const { return element_count(shape); }
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&primitive);
  }
  template <typename Kind>
  bool is() const {
    return std::holds_alternative<Kind>(primitive);
  }
  bool is(ScalarOp op) const { return is<Elementwise>() && as<Elementwise>()->op == op; }
};

struct Graph {
  std::vector<Node> nodes;
  std::vector<Value> values;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  const Value& operator[](ValueId id) const { return values[id]; }
  ValueId size() const { return static_cast<ValueId>(values.size()); }
};

// Tensors for some of a graph's values.
using TensorMap = std::map<ValueId, Tensor>;

// Whether the value is a View that keeps every element of its input in order.
bool is_reshape(const Graph& graph, const Value& value);

// Throws if a value's order, types, shapes or bounds break its primitive's rules.
void validate_value(const Graph& graph, ValueId id);
void validate(const Graph& graph);

// A line for each value.
std::string print(const Graph& graph);

}  // namespace wg
