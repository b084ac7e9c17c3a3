#include "engine/onnx/graph_lowering.h"

#include <algorithm>

namespace wg {
namespace {

constexpr size_t kMostLoweredNodes = 2'000'000;

// Whether the same operands always give the same results.
bool is_repeatable(const SourceNode& source) {
  const std::string& op = source.node.op;
  return !op.starts_with("Random") && op != "Bernoulli" && op != "Multinomial" && op != "Dropout" &&
         !source.has_bodies();
}

}  // namespace

std::vector<ValueId> GraphLowering::lower(ModelState& state, const std::vector<ValueId>& arguments,
                                          const std::string& prefix) {
  if (arguments.size() != source_.parameters.size())
    throw bad_input("its body takes {} inputs, not {}", source_.parameters.size(), arguments.size());
  prefix_ = prefix;
  values_.clear();
  for (size_t i = 0; i < arguments.size(); ++i) define(state, source_.parameters[i], arguments[i]);

  std::vector<ValueId> first_outputs(source_.nodes.size());
  for (const size_t index : source_.order) {
    const SourceNode& entry = source_.nodes[index];
    const Node& node = entry.node;
    if (!source_.needed[index]) {
      if (!entry.guard && prefix.empty()) state.graph().nodes.push_back(node);
      continue;
    }
    try {
      const std::optional<Guard>& guard = entry.guard;
      if (!guard || (values_.contains(guard->condition) && holds(state, guard->condition) == guard->holds))
        first_outputs[index] = lower_node(state, index)[0];
    } catch (const Error& error) {
      if (error.cause() == Cause::Interrupted) throw;
      throw Error(error.cause(), fmt::format("node '{}{}' ({}): {}", prefix, node.name, node.op, error.what()));
    }
    for (const std::string& name : node.inputs) {
      if (const auto found = values_.find(name); found != values_.end()) state.stages().expect_reads(found->second, -1);
    }
  }
  std::vector<ValueId> outputs;
  for (size_t i = 0; i < source_.outputs.size(); ++i) {
    const auto copy = source_.output_copies.find(i);
    outputs.push_back(copy == source_.output_copies.end() ? value_of(state, source_.outputs[i])
                                                          : first_outputs[copy->second]);
  }
  return outputs;
}

void GraphLowering::define(ModelState& state, const std::string& name, ValueId id) {
  const auto reads = source_.reads.find(name);
  if (values_.emplace(name, id).second && reads != source_.reads.end()) state.stages().expect_reads(id, reads->second);
}

ValueId GraphLowering::value_of(ModelState& state, const std::string& name) {
  if (name.empty()) return Lowering::kAbsent;
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (const auto found = weights_.find(name); found != weights_.end()) return found->second;
  const auto stored = source_.initializers.find(name);
  if (stored == source_.initializers.end()) throw bad_input("the tensor '{}' lies in a branch that is not taken", name);
  const ValueId id = Builder(state.graph()).constant(stored->second());
  state.graph().values[id].name = name;
  state.note_type(id, stored->second.type_code);
  return weights_[name] = id;
}

bool GraphLowering::holds(ModelState& state, const std::string& condition) {
  const Tensor tensor = state.stages().known_tensor(value_of(state, condition), "which branch of an If is taken");
  if (tensor.count() != 1) throw bad_input("the condition of an If has {} elements, not 1", tensor.count());
  return tensor.integer(0) != 0;
}

std::vector<ValueId> GraphLowering::lower_node(ModelState& state, size_t index) {
  const SourceNode& source = source_.nodes[index];
  if (const auto op = describe_unsupported(source, state.opset())) throw bad_input("{} is not supported", *op);
  Node node = source.node;
  if (node.op == "If") {
    const int64_t count = std::ssize(node.outputs);
    const auto other_branch = node.inputs.begin() + 1 + (holds(state, node.inputs[0]) ? count : 0);
    node.inputs.erase(other_branch, other_branch + count);
  }
  std::vector<ValueId> operands;
  operands.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) operands.push_back(value_of(state, name));

  std::vector<ValueId> outputs;
  if (const auto found = constant_nodes_.find(index);
      found != constant_nodes_.end() && found->second.operands == operands) {
    outputs = found->second.outputs;
  } else {
    outputs = add_node(state, source, std::move(node), operands);
    const auto varies = [&](ValueId id) { return id != Lowering::kAbsent && state.stages().varies(id); };
    if (!prefix_.empty() && is_repeatable(source) && std::ranges::none_of(operands, varies))
      constant_nodes_[index] = {operands, outputs};
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = source.node.outputs[i];
    if (name.empty()) continue;
    if (cut_.contains(name) && state.stages().varies(outputs[i])) outputs[i] = state.stages().cut_at(outputs[i]);
    define(state, name, outputs[i]);
  }
  return outputs;
}

std::vector<ValueId> GraphLowering::add_node(ModelState& state, const SourceNode& source, Node node,
                                             std::vector<ValueId> operands) {
  Graph& graph = state.graph();
  if (graph.nodes.size() == kMostLoweredNodes)
    throw bad_input("with its loops unrolled, the model has more than {} nodes", kMostLoweredNodes);
  if (!prefix_.empty()) {
    node.name.insert(0, prefix_);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (operands[i] != Lowering::kAbsent) node.inputs[i] = graph[operands[i]].name;
    }
    for (std::string& name : node.outputs) name.insert(0, name.empty() ? "" : prefix_);
  }
  graph.nodes.push_back(std::move(node));
  const ValueId first_own = graph.size();
  const auto node_id = static_cast<NodeId>(graph.nodes.size() - 1);
  Lowering lowering(state, source, operands, node_id);
  lowering.set_output(0, find_operator(source.node.op)->lower(lowering));

  std::vector<ValueId> outputs = lowering.outputs();
  for (int64_t i = 0; i < std::ssize(outputs); ++i) {
    if (!lowering.wants(i)) continue;
    const std::string& name = source.node.outputs[i];
    ValueId& id = outputs[i];
    if (id == Lowering::kAbsent) throw bad_input("its output {} ('{}') is not supported", i, name);
    if (id < first_own || !graph[id].name.empty()) {
      id = lowering.is_sequence(id)
               ? lowering.make_sequence(state.sequences().at(id))
               : lowering.add(View{0, strides_of(graph[id].shape)}, {id}, graph[id].dtype, graph[id].shape);
    }
    graph.values[id].name = prefix_ + name;
  }
  if (state.options().lists_nodes)
    state.lowered().push_back({node_id, std::make_shared<SourceNode>(source), std::move(operands), outputs});
  return outputs;
}

std::vector<ValueId> Lowering::call_graph(const std::string& name, std::vector<ValueId> arguments,
                                          const std::string& label) {
  const auto body = attribute<Subgraph>(name);
  std::shared_ptr<GraphLowering>& lowering = state_.bodies()[body.get()];
  if (!lowering) {
    SortedGraph sorted = sort_graph(*body);
    for (SourceNode& entry : sorted.nodes) {
      if (entry.node.module.empty()) entry.node.module = state_.graph().nodes[node_].module;
    }
    lowering = std::make_shared<GraphLowering>(std::move(sorted));
  }
  arguments.insert(arguments.end(), captured_.begin(), captured_.end());
  return lowering->lower(state_, arguments, fmt::format("{}/{}/", state_.graph().nodes[node_].name, label));
}

}  // namespace wg
