// What an operator's lowering works with, and the table from operator to lowering.
#pragma once

#include "engine/base/error.h"
#include "engine/graph/builder.h"
#include "engine/onnx/source.h"

namespace wg {

// The model being imported, and what its nodes have asked of it so far.
class ModelState {
 public:
  ModelState(Model& model, int64_t opset) : model_(model), opset_(opset), known_(model.inputs) {}

  Graph& graph() { return model_.graph; }
  int64_t opset() const { return opset_; }
  void notice_once(std::string notice);
  // The value, from constants and the inputs that the user gave. Messages say what it decides.
  Tensor known_tensor(ValueId id, std::string_view decides = "a shape");

  // An empty constant stands for each sequence, whose items are kept here.
  std::map<ValueId, std::vector<ValueId>>& sequences() { return sequences_; }

 private:
  Model& model_;
  int64_t opset_;
  TensorMap known_;
  std::map<ValueId, std::vector<ValueId>> sequences_;
};

// One node's operands and attributes, with a builder to lower it in.
class Lowering : public Builder {
 public:
  static constexpr ValueId kAbsent = -1;

  Lowering(ModelState& state, const SourceNode& source, std::vector<ValueId> operands);

  int64_t opset() const { return state_.opset(); }
  void notice(std::string text) { state_.notice_once(std::move(text)); }

  int64_t operand_count() const { return std::ssize(operands_); }
  bool has(int64_t index) const { return index < operand_count() && operands_[index] != kAbsent; }
  ValueId operator[](int64_t index) const;
  std::vector<ValueId> operands() const;
  const std::vector<ValueId>& sequence(int64_t index) const;
  ValueId make_sequence(std::vector<ValueId> items);
  // Null unless the value is a constant itself.
  const Constant* constant_at(ValueId id) const { return state_.graph()[id].as<Constant>(); }
  // An operand whose value decides a shape.
  int64_t known_integer(int64_t index);
  Shape known_integers(int64_t index);
  std::vector<double> known_reals(int64_t index);

  bool has(const std::string& name) const { return source_.attributes.contains(name); }
  // Without a fallback, the attribute is required.
  template <typename Type>
  Type attribute(const std::string& name, std::optional<Type> fallback = std::nullopt) const {
    const auto found = source_.attributes.find(name);
    if (found == source_.attributes.end()) {
      if (!fallback) throw bad_input("the attribute '{}' is missing", name);
      return *fallback;
    }
    const Type* value = std::get_if<Type>(&found->second);
    if (value == nullptr) throw bad_input("the attribute '{}' has the wrong type", name);
    return *value;
  }
  int64_t integer(const std::string& name, int64_t fallback) const { return attribute<int64_t>(name, fallback); }
  bool flag(const std::string& name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(const std::string& name, double fallback) const { return attribute<double>(name, fallback); }
  // A string attribute that must be one of the choices. The first is its default.
  std::string choice(const std::string& name, const std::vector<std::string>& choices) const;
  // A list that older opsets hold in an attribute, and newer ones in an operand.
  std::optional<Shape> list(const std::string& name, int64_t index);
  Shape required_list(const std::string& name, int64_t index);
  // The attribute "axis", as an axis of the first operand.
  int64_t axis(int64_t fallback) const;

  // A lowering returns its first output, and sets the others here.
  int64_t output_count() const { return std::ssize(outputs_); }
  bool wants(int64_t index) const { return index < output_count() && !source_.node.outputs[index].empty(); }
  void set_output(int64_t index, ValueId id) { outputs_.at(index) = id; }
  const std::vector<ValueId>& outputs() const { return outputs_; }

  ValueId integers(const Shape& values);
  // `id op number`, in the type of `id`. The number is not rounded to a narrow float.
  ValueId apply_number(ScalarOp op, ValueId id, double number);
  // The vector, shaped to broadcast along that axis of a tensor of that rank.
  ValueId along(ValueId vector, int64_t axis, int64_t rank);
  // With a new axis of size 1.
  ValueId unsqueeze(ValueId id, int64_t axis);
  std::vector<ValueId> split(ValueId id, int64_t axis, const Shape& sizes);
  // Narrow floats as f32, in which a long sum and its count fit.
  DType wide_dtype(ValueId id) const;
  ValueId widened(ValueId id);
  // As f32 or f64, whichever holds its numbers exactly: for roots, logarithms and fractions of any type.
  ValueId as_real(ValueId id);
  // The way back to integers, towards zero.
  ValueId truncated(ValueId real, DType integer_dtype);
  ValueId mean(ValueId id, const Shape& axes, bool keep_axes);

 private:
  ModelState& state_;
  const SourceNode& source_;
  std::vector<ValueId> operands_;
  std::vector<ValueId> outputs_;
};

// Counts a negative axis from the end. Throws if it is out of range.
int64_t resolve_axis(int64_t axis, int64_t rank);
// Likewise, and throws on a repeated axis.
Shape resolve_axes(Shape axes, int64_t rank);
Shape range(int64_t first, int64_t end);

// The most elements that a lowering may compute on the host for one constant.
constexpr int64_t kTableLimit = int64_t{1} << 26;
void require_table_size(int64_t count);

// The newest opset that the lowerings were written against.
constexpr int64_t kNewestOpset = 29;

struct Operator {
  std::string_view name;  // "Conv", or with its domain in front: "com.microsoft.Gelu"
  int64_t first_opset;    // the lowering follows the specification from this opset of ONNX's own domain to the newest
  std::function<ValueId(Lowering&)> lower;
  std::string_view note;  // for the user: what it leaves out or needs
};

// The table, by topic.
std::vector<Operator> elementwise_operators();
std::vector<Operator> shape_operators();
std::vector<Operator> reduction_operators();
std::vector<Operator> contraction_operators();
std::vector<Operator> resize_operators();
std::vector<Operator> activation_operators();
std::vector<Operator> indexing_operators();
std::vector<Operator> einsum_operators();
std::vector<Operator> attention_operators();
std::vector<Operator> control_operators();
std::vector<Operator> quantised_operators();

// Null if the table lacks it.
const Operator* find_operator(std::string_view name);
// The operator as a refusal names it, or nothing if it can be lowered.
std::optional<std::string> describe_unsupported(const std::string& name, int64_t opset);

}  // namespace wg
