#include "capture/sources/model/fp16_model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>

#include "capture/sources/model/loading.h"
#include "engine/base/error.h"
#include "engine/base/pending_file.h"
#include "engine/base/text.h"
#include "engine/onnx/mixed_precision.h"
#include "engine/onnx/source.h"
#include "engine/reference/numbers.h"

namespace wg::capture {
namespace {

std::vector<Tensor> rounded_outputs(const Model& model) {
  std::vector<ValueId> outputs = model.graph.outputs;
  outputs.resize(model.output_count);
  return evaluate_rounded(model.graph, model.inputs, outputs);
}

// The largest relative L2 error of an output. A decision that comes out otherwise makes another model.
double output_error(const Model& model, const std::vector<Tensor>& trial, const std::vector<Tensor>& exact) {
  double error = 0;
  size_t next = 0;
  for (; next < model.output_count; ++next) error = std::max(error, relative_l2_error(trial[next], exact[next]));
  for (const Decision& decision : model.decisions) {
    const auto decided_by = [&](const std::vector<Tensor>& outputs) {
      std::vector<Tensor> operands;
      for (const ValueId id : decision.operands)
        operands.push_back(convert(outputs[next + operands.size()], model.graph[id].dtype));
      return decision.decide(operands);
    };
    const auto is_same = [](const Tensor& a, const Tensor& b) { return relative_l2_error(a, b) == 0; };
    if (!std::ranges::equal(decided_by(trial), decided_by(exact), is_same)) return HUGE_VAL;
    next += decision.operands.size();
  }
  return error;
}

// Language models give their special tokens far larger values than others, and random tokens are never special. Those
// have the first or the last numbers of a vocabulary, so each of these is tried at the end of seeded token ids.
std::vector<TensorMap> with_special_tokens(const Fp16Options& options, const Model& model) {
  const ImportOptions& import = options.import;
  std::map<std::string, std::string> files = import.input_files;
  if (!import.input_folder.empty()) files.merge(input_files_in(import.input_folder, options.model_path));
  std::vector<TensorMap> samples;
  for (const auto& [id, tensor] : model.inputs) {
    const std::string& name = model.graph[id].name;
    if (!name.ends_with("input_ids") || files.contains(name) || !is_signed_integer(tensor.dtype) || tensor.count() == 0)
      continue;
    for (const int64_t token : {0, 1, 2, -1}) {
      std::vector<int64_t> ids = numbers_of<int64_t>(tensor);
      ids.back() = token;
      samples.emplace_back(model.inputs)[id] = tensor_from_integers(tensor.dtype, tensor.shape, ids);
    }
  }
  return samples;
}

std::string first_result(const wg::Node& node) {
  const auto found = std::ranges::find_if(node.outputs, [](const std::string& name) { return !name.empty(); });
  return found == node.outputs.end() ? "" : *found;
}

// Why the node is no candidate; empty if it is one.
std::string reason_to_keep(const Fp16Options& options, const std::set<std::string>& own_nodes, const wg::Node& node) {
  if (!has_fp16_form(node.op)) return "operator";
  if (!own_nodes.contains(node.op + " " + first_result(node))) return "nested";
  return matches_any_glob(options.keep_fp32, node.name) ? "asked" : "";
}

}  // namespace

Fp16Model write_fp16_model(const Fp16Options& options, const Progress& progress) {
  std::error_code ignored;
  if (std::filesystem::equivalent(options.model_path, options.output_path, ignored))
    throw bad_input("the output {} is the model itself", options.output_path);
  if (!options.force && std::filesystem::exists(options.output_path, ignored))
    throw bad_input("{} exists; --force replaces it", options.output_path);
  if (std::filesystem::is_directory(options.output_path, ignored))
    throw bad_input("{} is a folder", options.output_path);
  if (PendingFile(options.output_path).descriptor() < 0)
    throw bad_input("cannot write {}: {}", options.output_path, std::strerror(errno));
  progress("Reading the model", 0, 1);
  const DeviceInfo device = choose_device("cpu");
  LoadOptions loading{options.model_path, options.import};
  loading.import.lists_nodes = true;
  const Model model = import_for(device, loading, progress);
  const Graph& graph = model.graph;
  require_matches(graph, "--keep-fp32", options.keep_fp32);
  std::set<std::string> own_nodes;
  for (const SourceNode& entry : read_source(options.model_path).nodes)
    own_nodes.insert(entry.node.op + " " + first_result(entry.node));

  MixedPrecision mixed;
  std::map<NodeId, std::string> reasons;
  std::vector<NodeWidth> widths(graph.nodes.size(), NodeWidth::Fixed);
  for (const LoweredNode& lowered : model.lowered) {
    const wg::Node& node = graph.nodes[lowered.id];
    bool has_floats = false;
    for (const auto* ids : {&lowered.operands, &lowered.outputs}) {
      for (const ValueId id : *ids) {
        if (id < 0 || graph[id].dtype != DType::F32) continue;
        mixed.f32_tensors.insert(graph[id].name);
        has_floats = !node.op.starts_with("Constant") && node.op != "Shape" && node.op != "Size";
      }
    }
    if (has_floats && (reasons[lowered.id] = reason_to_keep(options, own_nodes, node)).empty())
      widths[lowered.id] = NodeWidth::Fp16;
  }
  mixed.f32_tensors.erase("");
  if (std::ranges::count(widths, NodeWidth::Fp16) == 0)
    throw bad_input(
        "the model's own graph has no fp32 node that could be fp16; branches, loops and functions stay as they are");

  const Fp16Choice choice =
      choose_fp16_nodes(graph, model.inputs, with_special_tokens(options, model), widths,
                        std::bind_front(output_error, std::cref(model)), options.tolerance, progress);
  static const std::map<NodeWidth, std::string> kReasons{{NodeWidth::Range, "range"},
                                                         {NodeWidth::Headroom, "headroom"},
                                                         {NodeWidth::Position, "position"},
                                                         {NodeWidth::Accuracy, "accuracy"}};
  Fp16Model result{.trials = choice.trials, .notices = model.notices};
  for (const auto& [id, reason] : reasons) {
    const wg::Node& node = graph.nodes[id];
    const NodeWidth width = choice.widths[id];
    if (width == NodeWidth::Fp16) {
      mixed.fp16_nodes.insert(first_result(node));
    } else {
      result.kept.push_back({node.name, node.op, width == NodeWidth::Fixed ? reason : kReasons.at(width)});
    }
  }
  result.fp16_count = std::ssize(mixed.fp16_nodes);
  progress("Writing the model", 0, 1);
  write_mixed_precision(options.model_path, mixed, options.output_path);

  progress("Trying the written model", 0, 1);
  const std::vector<Tensor> exact = rounded_outputs(model);
  const std::vector<Tensor> rounded =
      rounded_outputs(import_for(device, {options.output_path, options.import}, progress));
  for (size_t i = 0; i < exact.size(); ++i)
    result.error = std::max(result.error, relative_l2_error(rounded[i], exact[i]));
  return result;
}

}  // namespace wg::capture
