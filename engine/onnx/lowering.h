// What an operator's lowering works with, and the table from operator to lowering.
#pragma once

#include "engine/base/error.h"
#include "engine/graph/builder.h"
#include "engine/onnx/source.h"
#include "engine/onnx/stages.h"

namespace wg {

class GraphLowering;
struct HeldType;

// The model being imported, and what its nodes have asked of it so far.
class ModelState {
 public:
  ModelState(Model& model, const ImportOptions& options) : model_(model), options_(options), stages_(model, options) {}

  Graph& graph() { return model_.graph; }
  int64_t opset() const { return model_.opset; }
  const ImportOptions& options() const { return options_; }
  std::vector<LoweredNode>& lowered() { return model_.lowered; }
  Stages& stages() { return stages_; }
  TensorMap& given() { return model_.inputs; }

  // An empty constant stands for each sequence, whose items are kept here.
  std::map<ValueId, std::vector<ValueId>>& sequences() { return sequences_; }
  int64_t& sequence_items() { return sequence_items_; }
  std::map<const SourceGraph*, std::shared_ptr<GraphLowering>>& bodies() { return bodies_; }
  // How often each random node has been lowered.
  std::map<const SourceNode*, int64_t>& draws() { return draws_; }
  // Notes the ONNX type of a value, if it is one that a wider type holds.
  void note_type(ValueId id, int64_t type_code);
  // Null unless the value is such a one, or only moves the elements of one.
  const HeldType* held_type(ValueId id) const;

 private:
  Model& model_;
  const ImportOptions& options_;
  Stages stages_;
  std::map<ValueId, std::vector<ValueId>> sequences_;
  int64_t sequence_items_ = 0;
  std::map<const SourceGraph*, std::shared_ptr<GraphLowering>> bodies_;
  std::map<const SourceNode*, int64_t> draws_;
  std::map<ValueId, const HeldType*> held_types_;
};

// One node's operands and attributes, with a builder to lower it in.
class Lowering : public Builder {
 public:
  static constexpr ValueId kAbsent = -1;

  Lowering(ModelState& state, const SourceNode& source, std::vector<ValueId> operands, NodeId node);

  int64_t opset() const { return state_.opset(); }

  int64_t operand_count() const { return std::ssize(operands_); }
  bool has(int64_t index) const { return index < operand_count() && operands_[index] != kAbsent; }
  ValueId operator[](int64_t index) const;
  std::vector<ValueId> operands() const;
  // Or kAbsent.
  ValueId optional(int64_t index) const { return has(index) ? (*this)[index] : kAbsent; }
  ValueId tensor_or_sequence(int64_t index) const;
  bool is_sequence(ValueId id) const { return state_.sequences().contains(id); }
  const std::vector<ValueId>& sequence(int64_t index) const;
  ValueId make_sequence(std::vector<ValueId> items);
  // Null unless the value is a constant itself.
  const Constant* constant_at(ValueId id) const { return state_.graph()[id].as<Constant>(); }
  const Value& value_at(ValueId id) const { return state_.graph()[id]; }
  // The value's type in the model, as a TensorProto.DataType.
  int64_t type_code(ValueId id) const;
  // Gives a value that the node has made back, noted as having that type.
  ValueId of_type(ValueId id, int64_t type_code);
  // The same bytes in another type of their width, if the value is a constant or an input that is given and holds a
  // NaN.
  std::optional<ValueId> reread(ValueId id, DType dtype);
  // An operand whose value decides a shape.
  int64_t known_integer(int64_t index);
  Shape known_integers(int64_t index);
  std::vector<double> known_reals(int64_t index);
  Tensor known_tensor(ValueId id, std::string_view decides) { return state_.stages().known_tensor(id, decides); }
  // Runs the rule on the host, between two stages.
  std::vector<Tensor> decide(const std::vector<ValueId>& operands, const Decide& rule) {
    return state_.stages().decide(operands, rule);
  }
  // The attribute "seed", or else a number from --seed. Each turn of a loop gets another.
  uint32_t random_seed();

  // Another operator, as steps of this node.
  ValueId expand(const std::string& op, std::vector<ValueId> operands, SourceAttributes attributes = {});
  std::vector<ValueId> expand_to(int64_t output_count, const std::string& op, std::vector<ValueId> operands,
                                 SourceAttributes attributes);
  // The outputs of the graph in that attribute. Its nodes are named "node/label/inner".
  std::vector<ValueId> call_graph(const std::string& name, std::vector<ValueId> arguments, const std::string& label);
  std::vector<ValueId> call_body(std::vector<ValueId> arguments, int64_t turn) {
    return call_graph("body", std::move(arguments), std::to_string(turn));
  }

  const SourceAttributes& attributes() const { return source_.attributes; }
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
  ValueId zeros(DType dtype, Shape shape) { return broadcast(scalar(dtype, 0), std::move(shape)); }
  // The slice of one element along the axis, without that axis.
  ValueId select(ValueId id, int64_t axis, int64_t position);
  // A step's number as an i64 that kernels read from memory, so that all steps have the same code and compile once.
  ValueId step_number(int64_t step) { return select(integers({step, step}), 0, 0); }
  ValueId stack(std::vector<ValueId> parts, int64_t axis);
  ValueId reversed(ValueId id, int64_t axis);
  ValueId move_axis(ValueId id, int64_t from, int64_t to);
  // Cut or padded with zeros at the end of the axis.
  ValueId resized(ValueId id, int64_t axis, int64_t length);
  // The value's shape, which must have this many axes.
  Shape shape_of_rank(ValueId id, int64_t rank) const;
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
  // Rounded to its own type here, which the reference otherwise puts off: for a value whose last bit decides a tie.
  ValueId rounded(ValueId id);
  // The way back to integers, towards zero.
  ValueId truncated(ValueId real, DType integer_dtype);
  ValueId mean(ValueId id, const Shape& axes, bool keep_axes);

 private:
  ModelState& state_;
  const SourceNode& source_;
  NodeId node_;
  std::vector<ValueId> operands_;
  std::vector<ValueId> captured_;  // what its body reads from outside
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

// Of one loop, or steps of one recurrent node. Each is lowered on its own.
constexpr int64_t kMostTurns = 65536;

// The newest opset that the lowerings were written against.
constexpr int64_t kNewestOpset = 29;

struct Operator {
  std::string_view name;  // "Conv", or with its domain in front: "com.microsoft.Gelu"
  int64_t first_opset;    // the lowering follows the specification from this opset of ONNX's own domain to the newest
  std::function<ValueId(Lowering&)> lower;
  std::string_view note;  // for the user: what it leaves out or needs
  Shape refused_inputs;
  Shape refused_outputs;
  std::vector<std::string> refused_flags;  // attributes that must be 0
};

// The table, by topic.
std::vector<Operator> elementwise_operators();
std::vector<Operator> cast_operators();
std::vector<Operator> training_operators();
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
std::vector<Operator> integer_operators();
std::vector<Operator> bit_operators();
std::vector<Operator> placing_operators();
std::vector<Operator> selection_operators();
std::vector<Operator> sampling_operators();
std::vector<Operator> recurrent_operators();
std::vector<Operator> signal_operators();
std::vector<Operator> random_operators();
std::vector<Operator> loss_operators();
std::vector<Operator> fused_operators();
std::vector<Operator> fused_attention_operators();

// Null if the table lacks it.
const Operator* find_operator(std::string_view name);
// The node's operator as a refusal names it, or nothing if it can be lowered.
std::optional<std::string> describe_unsupported(const SourceNode& source, int64_t opset);

}  // namespace wg
