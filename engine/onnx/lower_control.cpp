// Choices and sequences, which are settled while importing and leave no work for the device.
#include <algorithm>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

// The importer has left it the condition and the results of the branch that was taken.
ValueId lower_if(Lowering& node) {
  for (int64_t i = 0; i < node.output_count(); ++i) node.set_output(i, node[i + 1]);
  return node[1];
}

ValueId lower_dropout(Lowering& node) {
  if (node.has(2) && node.known_integer(2) != 0 && (!node.has(1) || node.known_reals(1) != std::vector{0.0})) {
    throw bad_input("in training mode it is random, which is not supported");
  }
  if (node.wants(1)) {
    const ValueId kept = node.scalar(node.opset() < 10 ? node.dtype(node[0]) : DType::Bool, 1);
    node.set_output(1, node.broadcast(kept, node.shape(node[0])));
  }
  return node[0];
}

ValueId lower_split_to_sequence(Lowering& node) {
  const int64_t axis = node.axis(0);
  Shape shape = node.shape(node[0]);
  const int64_t length = shape[axis];
  Shape sizes = node.has(1) ? node.known_integers(1) : Shape{1};
  if (!node.has(1) || node.rank(node[1]) == 0) {
    const int64_t size = sizes[0];
    if (size < 1) throw bad_input("it cannot split into parts of {}", size);
    require_table_size(length / size);
    sizes.assign(length / size, size);
    if (length % size != 0) sizes.push_back(length % size);
  }
  std::vector<ValueId> parts = node.split(node[0], axis, sizes);
  if (!node.has(1) && !node.flag("keepdims", true)) {
    shape.erase(shape.begin() + axis);
    for (ValueId& part : parts) part = node.reshape(part, shape);
  }
  return node.make_sequence(std::move(parts));
}

ValueId lower_sequence_at(Lowering& node) {
  const std::vector<ValueId>& items = node.sequence(0);
  const int64_t count = std::ssize(items);
  const int64_t position = node.known_integer(1);
  if (position < -count || position >= count) throw bad_input("a sequence of {} has no item {}", count, position);
  return items[position < 0 ? position + count : position];
}

ValueId lower_concat_from_sequence(Lowering& node) {
  std::vector<ValueId> parts = node.sequence(0);
  if (parts.empty()) throw bad_input("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis"), node.rank(parts[0]) + (stacks ? 1 : 0));
  if (stacks) {
    for (ValueId& part : parts) part = node.unsqueeze(part, axis);
  }
  return node.concat(std::move(parts), axis);
}

}  // namespace

std::vector<Operator> control_operators() {
  return {
      {"ConcatFromSequence", 11, lower_concat_from_sequence},
      {"Dropout", 7, lower_dropout, "Training mode needs a ratio of 0"},
      {"If", 1, lower_if, "The condition follows from constants, shapes and given inputs"},
      {"SequenceAt", 11, lower_sequence_at},
      {"SequenceConstruct", 11, [](Lowering& node) { return node.make_sequence(node.operands()); }},
      {"SequenceLength", 11,
       [](Lowering& node) { return node.scalar(DType::I64, static_cast<double>(node.sequence(0).size())); }},
      {"SplitToSequence", 11, lower_split_to_sequence},
  };
}

}  // namespace wg
