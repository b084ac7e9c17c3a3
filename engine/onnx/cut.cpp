#include "engine/onnx/cut.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/node_order.h"

namespace wg {
namespace {

// Where a node names the tensor among its outputs; null if none does.
std::string* find_result(Source& source, const std::string& tensor) {
  for (SourceNode& entry : source.nodes) {
    const auto found = std::ranges::find(entry.node.outputs, tensor);
    if (found != entry.node.outputs.end() && !tensor.empty()) return &*found;
  }
  return nullptr;
}

std::vector<std::string> tensors_at(Source& source, const std::string& name, bool starts) {
  const std::string_view flag = starts ? "--from" : "--to";
  for (const SourceNode& entry : source.nodes) {
    const Node& node = entry.node;
    if (node.name != name) continue;
    std::vector<std::string> tensors = starts ? node.inputs : node.outputs;
    std::erase(tensors, "");
    return tensors;
  }
  if (find_result(source, name) == nullptr && std::ranges::count(source.inputs, name, &SourceInput::name) == 0)
    throw bad_input("{} '{}' is neither a node nor a tensor of the model", flag, name);
  return {name};
}

}  // namespace

std::set<std::string> cut_model(Source& source, const ImportOptions& options) {
  if (options.from.empty() && options.to.empty()) return {};
  make_names_unique(source.nodes);
  if (!options.to.empty()) source.outputs.clear();
  for (const std::string& name : options.to) {
    for (const std::string& tensor : tensors_at(source, name, false)) source.outputs.push_back(tensor);
  }
  std::set<std::string> starts;
  const SortedGraph whole = sort_graph(source);
  for (const std::string& name : options.from) {
    const std::vector<std::string> tensors = tensors_at(source, name, true);
    const auto node = std::ranges::find(whole.nodes, name, [](const SourceNode& entry) { return entry.node.name; });
    if (node == whole.nodes.end() ? !whole.reads.contains(name) : !whole.needed[node - whole.nodes.begin()])
      throw bad_input("--from '{}' leads to none of the outputs", name);
    starts.insert(tensors.begin(), tensors.end());
  }
  std::set<std::string> computed;
  for (const std::string& tensor : starts) {
    std::string* result = find_result(source, tensor);
    const auto file = options.input_files.find(tensor);
    if (result == nullptr) continue;
    if (file == options.input_files.end()) {
      computed.insert(tensor);
      continue;
    }
    result->clear();
    source.inputs.push_back({{tensor, read_tensor_file(file->second).dtype}, false});
  }
  return computed;
}

std::vector<std::string> output_names(const std::string& model_path, const ImportOptions& options) {
  if (options.tokens > 0) return {"tokens", "logits"};
  Source source = read_source(model_path);
  if (options.to.empty()) return source.outputs;
  flatten(source);
  cut_model(source, {.to = options.to});
  return source.outputs;
}

}  // namespace wg
