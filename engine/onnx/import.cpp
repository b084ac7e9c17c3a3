#include "engine/onnx/import.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/onnx/bad_decisions.h"
#include "engine/onnx/cut.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/generation.h"
#include "engine/onnx/inputs.h"
#include "engine/onnx/refusals.h"
#include "engine/onnx/seeding.h"

namespace wg {
namespace {

void require_supported_operators(const SortedGraph& graph, int64_t opset) {
  std::vector<Refusal> refusals = refused_operators(graph, opset);
  // A branch that is not taken may hold anything.
  std::erase_if(refusals, [](const Refusal& refusal) { return refusal.is_in_branch; });
  if (refusals.empty()) return;
  std::string lines;
  for (const Refusal& refusal : refusals) lines += "\n  " + describe(refusal);
  throw bad_input("the model has {}:{}", counted(std::ssize(refusals), "unsupported operator", "unsupported operators"),
                  lines);
}

// Gives the sorted graph, whose parameters are the inputs that are left.
SortedGraph settle_graph(Source& source, ImportOptions& options) {
  for (const SourceInput& input : source.inputs) {
    if (!input.refusal.empty()) throw bad_input("{}", input.refusal);
  }
  settle_inputs(source, options);
  source.parameters.clear();
  for (const SourceInput& input : source.inputs) source.parameters.push_back(input.name);
  SortedGraph sorted = sort_graph(source);
  require_supported_operators(sorted, source.opset);
  return sorted;
}

}  // namespace

Model import_model(const std::string& path, const ImportOptions& given_options) {
  ImportOptions options = given_options;
  Source source = read_source(path);
  if (source.outputs.empty()) throw bad_input("the model has no outputs");
  if (options.tokens > 0 && !(options.from.empty() && options.to.empty()))
    throw bad_input("--tokens runs the whole decoder, so it takes neither --from nor --to");
  flatten(source);
  std::set<std::string> cut = cut_model(source, options);
  GraphLowering lowering(settle_graph(source, options), std::move(cut));
  std::optional<Generation> generation;
  if (options.tokens > 0) generation.emplace(source, options);

  Model model{.opset = source.opset};
  bind_inputs(source.inputs, options, model);
  if (source.opset > kNewestOpset)
    model.notices.push_back(fmt::format("the model's opset {} is read as opset {}", source.opset, kNewestOpset));
  ModelState state(model, options);
  Graph& graph = model.graph;
  for (size_t i = 0; i < source.inputs.size(); ++i) state.note_type(graph.inputs[i], source.inputs[i].type_code);
  try {
    graph.outputs =
        generation ? generation->lower(state, model, lowering) : lowering.lower(state, std::vector(graph.inputs));
  } catch (const Error& error) {
    const std::string cause =
        error.cause() == Cause::BadInput ? describe_bad_decision(model, !options.decided.empty()) : "";
    if (cause.empty()) throw;
    throw bad_input("{}. {}", error.what(), cause);
  }
  for (const ValueId id : graph.outputs) {
    if (state.sequences().contains(id))
      throw bad_input("the model's output '{}' is a sequence, not a tensor", graph[id].name);
  }
  model.output_count = graph.outputs.size();
  for (const Decision& decision : model.decisions)
    graph.outputs.insert(graph.outputs.end(), decision.operands.begin(), decision.operands.end());
  check_given_indices(model);
  seed_inputs(options.seed, graph.inputs, model);
  return model;
}

}  // namespace wg
