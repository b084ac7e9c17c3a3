#include "engine/onnx/operators.h"

#include "engine/onnx/lowering.h"

namespace wg {
namespace {

struct Entry {
  Operator op;
  std::string_view topic;
};

const std::map<std::string_view, Entry>& table() {
  static const auto kTable = [] {
    std::map<std::string_view, Entry> entries;
    const auto add = [&](std::string_view topic, const std::vector<Operator>& operators) {
      for (const Operator& op : operators) entries.emplace(op.name, Entry{op, topic});
    };
    add("elementwise", elementwise_operators());
    add("elementwise", cast_operators());
    add("training", training_operators());
    add("activation", activation_operators());
    add("shape", shape_operators());
    add("indexing", indexing_operators());
    add("reduction", reduction_operators());
    add("contraction", contraction_operators());
    add("contraction", einsum_operators());
    add("attention", attention_operators());
    add("resize", resize_operators());
    add("quantised", quantised_operators());
    add("control", control_operators());
    add("quantised", integer_operators());
    add("bits", bit_operators());
    add("indexing", placing_operators());
    add("selection", selection_operators());
    add("sampling", sampling_operators());
    add("recurrent", recurrent_operators());
    add("signal", signal_operators());
    add("random", random_operators());
    add("loss", loss_operators());
    add("fused", fused_operators());
    add("attention", fused_attention_operators());
    return entries;
  }();
  return kTable;
}

std::optional<int64_t> first_used(const Shape& indices, const std::vector<std::string>& names) {
  for (const int64_t index : indices) {
    if (index < std::ssize(names) && !names[index].empty()) return index;
  }
  return std::nullopt;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second.op;
}

std::optional<std::string> describe_unsupported(const SourceNode& source, int64_t opset) {
  const std::string& name = source.node.op;
  const Operator* op = find_operator(name);
  if (op == nullptr) return name;
  if (opset < op->first_opset && name.find('.') == std::string::npos)
    return fmt::format("{} before opset {}", name, op->first_opset);
  if (const auto index = first_used(op->refused_inputs, source.node.inputs))
    return fmt::format("{} with its input {}", name, *index);
  if (const auto index = first_used(op->refused_outputs, source.node.outputs))
    return fmt::format("{} with its output {}", name, *index);
  const auto integer = [&](const std::string& attribute) {
    const auto found = source.attributes.find(attribute);
    const auto* number = found == source.attributes.end() ? nullptr : std::get_if<int64_t>(&found->second);
    return number == nullptr ? 0 : *number;
  };
  for (const std::string& flag : op->refused_flags) {
    if (integer(flag) != 0) return fmt::format("{} with its attribute '{}'", name, flag);
  }
  for (const char* attribute : {"to", "dtype", "output_dtype"}) {
    const int64_t code = integer(attribute);
    if (code != 0 && !has_dtype(code)) return fmt::format("{} to {}", name, onnx_type_name(code));
  }
  if (name == "Scan" && opset < 9 && first_used({0}, source.node.inputs)) return "Scan with its input 0";
  return std::nullopt;
}

std::vector<OperatorInfo> list_operators() {
  std::vector<OperatorInfo> list;
  for (const auto& [name, entry] : table()) list.push_back({name, entry.topic, entry.op.first_opset, entry.op.note});
  return list;
}

std::string operators_as_markdown() {
  std::string text = "| Operator | Topic | From opset | Note |\n|---|---|---|---|\n";
  for (const OperatorInfo& op : list_operators()) {
    text += fmt::format("| {} | {} | {} | {} |\n", op.name, op.topic, op.first_opset, op.note);
  }
  return text;
}

}  // namespace wg
