// Choices, loops and sequences, which are settled while importing. The device sees only the nodes that they lead to.
#include <algorithm>

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

// The importer has left it the condition and the results of the branch that was taken.
ValueId lower_if(Lowering& node) {
  for (int64_t i = 0; i < node.output_count(); ++i) node.set_output(i, node.tensor_or_sequence(i + 1));
  return node.outputs()[0];
}

// The items of a sequence that a loop made, along a new axis.
ValueId stacked_turns(Lowering& node, std::vector<ValueId> items, int64_t axis, bool is_reversed, int64_t count) {
  if (is_reversed) std::ranges::reverse(items);
  axis = resolve_axis(axis, node.rank(items[0]) + 1);
  return node.slice(node.stack(std::move(items), axis), axis, 0, count);
}

// Keeps the states that a turn gives, and adds the rest to their series.
void take_turn(std::span<const ValueId> results, std::vector<ValueId>& states,
               std::vector<std::vector<ValueId>>& series) {
  if (results.size() != states.size() + series.size())
    throw bad_input("its body gives {} results for {} outputs", results.size(), states.size() + series.size());
  std::copy_n(results.begin(), states.size(), states.begin());
  for (size_t i = 0; i < series.size(); ++i) series[i].push_back(results[states.size() + i]);
}

std::vector<std::vector<ValueId>> series_after(const Lowering& node, int64_t state_count) {
  if (state_count > node.output_count())
    throw bad_input("it has {} states for {} outputs", state_count, node.output_count());
  return std::vector<std::vector<ValueId>>(node.output_count() - state_count);
}

ValueId with_outputs(Lowering& node, const std::vector<ValueId>& outputs) {
  for (int64_t i = 0; i < node.output_count(); ++i) node.set_output(i, outputs[i]);
  return outputs[0];
}

// The lone element that a value only hands on.
ValueId unmoved(const Lowering& node, ValueId id) {
  while (node.value_at(id).is<View>() && node.value_at(node.value_at(id).inputs[0]).count() == 1)
    id = node.value_at(id).inputs[0];
  return id;
}

ValueId lower_loop(Lowering& node) {
  constexpr std::string_view kDecides = "how often a Loop turns";
  const auto number = [&](ValueId id) { return node.known_tensor(node.reshape(id, {}), kDecides).integer(0); };
  const int64_t most = node.has(0) ? number(node[0]) : INT64_MAX;
  std::vector<ValueId> states;
  for (int64_t i = 2; i < node.operand_count(); ++i) states.push_back(node.tensor_or_sequence(i));
  auto series = series_after(node, std::ssize(states));
  ValueId condition = node.has(1) ? node[1] : node.scalar(DType::Bool, 1);
  const auto turn = [&](int64_t count, std::vector<ValueId>& carried) {
    std::vector<ValueId> arguments{node.step_number(count), condition};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const std::vector<ValueId> results = node.call_body(std::move(arguments), count);
    if (results.empty()) throw bad_input("its body gives no condition");
    condition = results[0];
    take_turn(std::span(results).subspan(1), carried, series);
  };
  int64_t count = 0;
  // As in ONNX Runtime and ONNX's reference, the body's condition ends the loop even where the node has none.
  for (; count < most && number(condition) != 0; ++count) {
    const ValueId before = condition;
    if (count < kMostTurns) turn(count, states);
    const bool never_ends = count == 1 && most > kMostTurns && unmoved(node, condition) == unmoved(node, before);
    if (count == kMostTurns || never_ends) throw bad_input("it turns more than {} times", kMostTurns);
  }
  // A turn that is thrown away gives the series their shapes.
  if (std::vector<ValueId> unused = states; count == 0 && !series.empty()) turn(0, unused);
  for (const std::vector<ValueId>& items : series) states.push_back(stacked_turns(node, items, 0, false, count));
  return with_outputs(node, states);
}

std::vector<ValueId> scan(Lowering& node, std::vector<ValueId> states, int64_t first_turn) {
  const auto input_count = node.attribute<int64_t>("num_scan_inputs");
  if (input_count < 1 || input_count > std::ssize(states)) throw bad_input("it cannot scan {} inputs", input_count);
  const auto setting = [&](const std::string& name, size_t index) {
    const auto values = node.attribute<Shape>(name, Shape());
    return index < values.size() ? values[index] : 0;
  };
  std::vector<ValueId> inputs(states.end() - input_count, states.end());
  states.resize(states.size() - input_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = node.move_axis(inputs[i], setting("scan_input_axes", i), 0);
    if (setting(node.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      inputs[i] = node.reversed(inputs[i], 0);
    if (node.shape(inputs[i])[0] != node.shape(inputs[0])[0]) throw bad_input("its inputs differ in length");
  }
  const int64_t count = node.shape(inputs[0])[0];
  if (count > kMostTurns) throw bad_input("it turns more than {} times", kMostTurns);
  auto series = series_after(node, std::ssize(states));
  // With nothing to scan, a turn on zeros gives the series their shapes.
  std::vector<ValueId> carried = states;
  for (int64_t turn = 0; turn < std::max<int64_t>(count, 1); ++turn) {
    std::vector<ValueId> arguments = carried;
    for (const ValueId input : inputs)
      arguments.push_back(node.take(count == 0 ? node.resized(input, 0, 1) : input, node.step_number(turn), 0));
    take_turn(node.call_body(std::move(arguments), first_turn * count + turn), carried, series);
  }
  if (count > 0) states = carried;
  for (size_t i = 0; i < series.size(); ++i)
    states.push_back(stacked_turns(node, series[i], setting("scan_output_axes", i),
                                   setting("scan_output_directions", i) != 0, count));
  return states;
}

// Before opset 9, each operand has a batch axis in front.
ValueId lower_scan(Lowering& node) {
  if (node.opset() >= 9) return with_outputs(node, scan(node, node.operands(), 0));
  const int64_t batch = node.shape(node[1])[resolve_axis(0, node.rank(node[1]))];
  if (batch < 1 || batch > kMostTurns) throw bad_input("it has a batch of {}", batch);
  std::vector<ValueId> outputs;
  auto series = series_after(node, 0);
  for (int64_t item = 0; item < batch; ++item) {
    std::vector<ValueId> operands;
    for (int64_t i = 1; i < node.operand_count(); ++i) operands.push_back(node.select(node[i], 0, item));
    take_turn(scan(node, operands, item), outputs, series);
  }
  for (const std::vector<ValueId>& items : series) outputs.push_back(node.stack(items, 0));
  return with_outputs(node, outputs);
}

ValueId lower_sequence_map(Lowering& node) {
  const int64_t count = std::ssize(node.sequence(0));
  std::vector<ValueId> outputs;
  auto series = series_after(node, 0);
  for (int64_t turn = 0; turn < count; ++turn) {
    std::vector<ValueId> arguments;
    for (int64_t i = 0; i < node.operand_count(); ++i) {
      const bool is_sequence = node.is_sequence(node.tensor_or_sequence(i));
      if (is_sequence && std::ssize(node.sequence(i)) != count) throw bad_input("its sequences differ in length");
      arguments.push_back(is_sequence ? node.sequence(i)[turn] : node[i]);
    }
    take_turn(node.call_body(std::move(arguments), turn), outputs, series);
  }
  for (const std::vector<ValueId>& items : series) outputs.push_back(node.make_sequence(items));
  return with_outputs(node, outputs);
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

// The position that an operand names in the first one, or else `last`, which is the highest allowed.
int64_t item_position(Lowering& node, int64_t index, int64_t last) {
  const int64_t count = std::ssize(node.sequence(0));
  const int64_t position = node.has(index) ? node.known_integer(index) : last;
  if (position < -count || position > last) throw bad_input("a sequence of {} has no item {}", count, position);
  return position < 0 ? position + count : position;
}

ValueId lower_sequence_at(Lowering& node) {
  const std::vector<ValueId>& items = node.sequence(0);
  return items[item_position(node, 1, std::ssize(items) - 1)];
}

ValueId lower_sequence_insert(Lowering& node) {
  std::vector<ValueId> items = node.sequence(0);
  items.insert(items.begin() + item_position(node, 2, std::ssize(items)), node[1]);
  return node.make_sequence(std::move(items));
}

ValueId lower_sequence_erase(Lowering& node) {
  std::vector<ValueId> items = node.sequence(0);
  items.erase(items.begin() + item_position(node, 1, std::ssize(items) - 1));
  return node.make_sequence(std::move(items));
}

ValueId first_operand(Lowering& node) { return node.tensor_or_sequence(0); }

ValueId lower_concat_from_sequence(Lowering& node) {
  std::vector<ValueId> parts = node.sequence(0);
  if (parts.empty()) throw bad_input("the sequence is empty");
  const bool stacks = node.flag("new_axis");
  const int64_t axis = resolve_axis(node.attribute<int64_t>("axis"), node.rank(parts[0]) + (stacks ? 1 : 0));
  return stacks ? node.stack(std::move(parts), axis) : node.concat(std::move(parts), axis);
}

}  // namespace

std::vector<Operator> control_operators() {
  return {
      {"ConcatFromSequence", 11, lower_concat_from_sequence},
      {"If", 1, lower_if},
      {"Loop", 1, lower_loop},
      {"Optional", 15, first_operand, "Needs an element"},
      {"OptionalGetElement", 15, first_operand},
      {"OptionalHasElement", 15, [](Lowering& node) { return node.scalar(DType::Bool, node.has(0) ? 1 : 0); }},
      {"Scan", 8, lower_scan, "In opset 8, no `sequence_lens`"},
      {"SequenceAt", 11, lower_sequence_at},
      {"SequenceConstruct", 11, [](Lowering& node) { return node.make_sequence(node.operands()); }},
      {"SequenceEmpty", 11, [](Lowering& node) { return node.make_sequence({}); }},
      {"SequenceErase", 11, lower_sequence_erase},
      {"SequenceInsert", 11, lower_sequence_insert},
      {"SequenceLength", 11,
       [](Lowering& node) { return node.scalar(DType::I64, static_cast<double>(node.sequence(0).size())); }},
      {"SequenceMap", 17, lower_sequence_map},
      {"SplitToSequence", 11, lower_split_to_sequence},
  };
}

}  // namespace wg
