#include "engine/onnx/operators.h"

#include <set>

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
    return entries;
  }();
  return kTable;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  const auto found = table().find(name);
  return found == table().end() ? nullptr : &found->second.op;
}

std::optional<std::string> describe_unsupported(const std::string& name, int64_t opset) {
  static const std::set<std::string_view> kLoops{"GRU", "LSTM", "Loop", "RNN", "Scan", "SequenceMap"};
  static const std::set<std::string_view> kDataShaped{"Compress", "NonMaxSuppression", "NonZero", "Unique"};
  if (kLoops.contains(name)) return name + " (a loop)";
  if (kDataShaped.contains(name)) return name + " (its shape depends on the data)";
  const Operator* op = find_operator(name);
  if (op == nullptr) return name;
  if (opset < op->first_opset) return fmt::format("{} before opset {}", name, op->first_opset);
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
