#include "engine/onnx/import.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "engine/base/text.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/inputs.h"
#include "engine/onnx/lowering.h"
#include "engine/onnx/seeding.h"

namespace wg {
namespace {

// An output that is an input, a weight or a repeat gets a node, so that each output is a value of its own.
// Gives the position of that node for each such output.
std::map<size_t, size_t> add_output_copies(Source& source) {
  std::set<std::string> unclaimed;
  for (const SourceNode& entry : source.nodes) unclaimed.insert(entry.node.outputs.begin(), entry.node.outputs.end());
  std::map<size_t, size_t> copies;
  for (size_t i = 0; i < source.outputs.size(); ++i) {
    const std::string& name = source.outputs[i];
    if (name.empty()) throw bad_input("the model's output {} has no name", i);
    if (unclaimed.erase(name) > 0) continue;
    copies[i] = source.nodes.size();
    source.nodes.push_back(
        {{.name = fmt::format("output_{}", i), .op = "Identity", .inputs = {name}, .outputs = {name}}});
  }
  return copies;
}

// The tensors that must be made before the node, including the condition of its branch.
std::vector<std::string> prerequisites_of(const SourceNode& entry) {
  std::vector<std::string> names = entry.node.inputs;
  if (entry.guard) names.push_back(entry.guard->condition);
  return names;
}

// The first node with a name keeps it.
void make_names_unique(std::vector<SourceNode>& nodes) {
  std::set<std::string> taken{""};
  std::vector<size_t> nameless;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!taken.insert(nodes[i].node.name).second) nameless.push_back(i);
  }
  for (const size_t i : nameless) {
    Node& node = nodes[i].node;
    node.name = fmt::format("{}_{}", node.name.empty() ? node.op : node.name, i);
    while (!taken.insert(node.name).second) node.name += '_';
  }
}

class Importer {
 public:
  Importer(Source source, ImportOptions options) : source_(std::move(source)), options_(std::move(options)) {
    if (source_.outputs.empty()) throw bad_input("the model has no outputs");
    settle_inputs(source_, options_);
    flatten(source_);
    const size_t own_count = source_.nodes.size();
    output_copies_ = add_output_copies(source_);
    make_names_unique(source_.nodes);
    find_producers(own_count);
    for (const SourceNode& entry : source_.nodes) prerequisites_.push_back(prerequisites_of(entry));
    sort_nodes();
    find_needed_nodes();
  }

  Model run() {
    require_supported_operators();
    Model model;
    bind_inputs(source_.inputs, options_, model);
    if (source_.opset > kNewestOpset) {
      model.notices.push_back(fmt::format("the model's opset {} is read as opset {}", source_.opset, kNewestOpset));
    }
    ModelState state(model, source_.opset);
    Graph& graph = model.graph;
    for (const ValueId id : graph.inputs) values_[graph[id].name] = id;

    std::vector<ValueId> first_outputs(source_.nodes.size());
    for (const size_t index : order_) {
      SourceNode& entry = source_.nodes[index];
      const Node& node = entry.node;
      if (!needed_[index] && !entry.guard) graph.nodes.push_back(node);
      try {
        if (!needed_[index] || (entry.guard && !is_taken(state, *entry.guard))) continue;
        if (node.op == "If") drop_other_branch(state, entry.node);
        graph.nodes.push_back(node);
        first_outputs[index] = lower(state, entry);
      } catch (const Error& error) {
        throw Error(error.cause(), fmt::format("node '{}' ({}): {}", node.name, node.op, error.what()));
      }
    }
    for (size_t i = 0; i < source_.outputs.size(); ++i) {
      const auto copy = output_copies_.find(i);
      graph.outputs.push_back(copy == output_copies_.end() ? value_of(state, source_.outputs[i])
                                                           : first_outputs[copy->second]);
      if (state.sequences().contains(graph.outputs.back())) {
        throw bad_input("the model's output '{}' is a sequence, not a tensor", source_.outputs[i]);
      }
    }
    check_given_indices(model);
    seed_inputs(options_.seed, model);
    return model;
  }

 private:
  static constexpr size_t kNoNode = SIZE_MAX;

  void find_producers(size_t node_count) {
    const auto define = [&](const std::string& name, size_t producer) {
      if (!producers_.emplace(name, producer).second) throw bad_input("the tensor '{}' is defined twice", name);
    };
    for (const SourceInput& input : source_.inputs) define(input.name, kNoNode);
    for (const auto& [name, tensor] : source_.initializers) define(name, kNoNode);
    for (size_t index = 0; index < node_count; ++index) {
      for (const std::string& name : source_.nodes[index].node.outputs) {
        if (!name.empty()) define(name, index);
      }
    }
    for (const std::string& name : source_.outputs) {
      if (!producers_.contains(name)) throw bad_input("nothing in the model makes its output '{}'", name);
    }
  }

  size_t producer_of(const std::string& name, const Node& reader) const {
    if (name.empty()) return kNoNode;
    const auto found = producers_.find(name);
    if (found == producers_.end()) {
      throw bad_input("node '{}' reads the tensor '{}', which nothing in the model makes", reader.name, name);
    }
    return found->second;
  }

  // Depth first, which keeps the order of a sorted file. The stack is explicit since chains can be very long.
  void sort_nodes() {
    enum class Mark { New, Open, Done };
    struct Visit {
      size_t index;
      size_t next_input = 0;
    };
    std::vector<Mark> marks(source_.nodes.size(), Mark::New);
    std::vector<Visit> stack;
    const auto visit = [&](size_t index) {
      if (index == kNoNode || marks[index] == Mark::Done) return;
      if (marks[index] == Mark::Open) {
        throw bad_input("the model has a cycle through node '{}'", source_.nodes[index].node.name);
      }
      marks[index] = Mark::Open;
      stack.push_back({index});
    };
    for (size_t root = 0; root < marks.size(); ++root) {
      for (visit(root); !stack.empty();) {
        Visit& top = stack.back();
        const Node& node = source_.nodes[top.index].node;
        if (top.next_input < prerequisites_[top.index].size()) {
          visit(producer_of(prerequisites_[top.index][top.next_input++], node));
        } else {
          marks[top.index] = Mark::Done;
          order_.push_back(top.index);
          stack.pop_back();
        }
      }
    }
  }

  void find_needed_nodes() {
    needed_.resize(source_.nodes.size());
    const auto need = [&](size_t index) {
      if (index != kNoNode) needed_[index] = true;
    };
    for (const std::string& name : source_.outputs) need(producers_.at(name));
    for (const auto& [output, index] : output_copies_) need(index);
    for (auto index = order_.rbegin(); index != order_.rend(); ++index) {
      if (!needed_[*index]) continue;
      const Node& node = source_.nodes[*index].node;
      for (const std::string& name : prerequisites_[*index]) need(producer_of(name, node));
    }
  }

  void require_supported_operators() const {
    std::map<std::string, std::vector<std::string>> unsupported;
    for (const size_t index : order_) {
      const Node& node = source_.nodes[index].node;
      // A branch that is not taken may hold anything.
      if (!needed_[index] || source_.nodes[index].guard) continue;
      if (const auto op = describe_unsupported(node.op, source_.opset)) unsupported[*op].push_back(node.name);
    }
    if (unsupported.empty()) return;
    constexpr int64_t kNodesShown = 8;
    std::string lines;
    for (auto& [op, nodes] : unsupported) {
      if (const int64_t hidden = std::ssize(nodes) - kNodesShown; hidden > 0) {
        nodes.resize(kNodesShown);
        nodes.push_back(fmt::format("and {} more", hidden));
      }
      lines += fmt::format("\n  {}: {}", op, join(nodes, ", "));
    }
    throw bad_input("the model has {}:{}",
                    counted(std::ssize(unsupported), "unsupported operator", "unsupported operators"), lines);
  }

  ValueId value_of(ModelState& state, const std::string& name) {
    if (name.empty()) return Lowering::kAbsent;
    if (const auto found = values_.find(name); found != values_.end()) return found->second;
    const ValueId id = Builder(state.graph()).constant(source_.initializers.at(name)());
    state.graph().values[id].name = name;
    return values_[name] = id;
  }

  bool holds(ModelState& state, const std::string& condition) {
    const auto found = conditions_.find(condition);
    if (found != conditions_.end()) return found->second;
    const Tensor tensor = state.known_tensor(value_of(state, condition), "which branch of an If is taken");
    if (tensor.count() != 1) throw bad_input("the condition of an If has {} elements, not 1", tensor.count());
    return conditions_[condition] = tensor.integer(0) != 0;
  }

  bool is_taken(ModelState& state, const Guard& guard) {
    return values_.contains(guard.condition) && holds(state, guard.condition) == guard.holds;
  }

  void drop_other_branch(ModelState& state, Node& node) {
    const int64_t count = std::ssize(node.outputs);
    const auto first = node.inputs.begin() + 1 + (holds(state, node.inputs[0]) ? count : 0);
    node.inputs.erase(first, first + count);
  }

  // Lowers the node that was last added to the graph, and gives its first output.
  ValueId lower(ModelState& state, const SourceNode& source) {
    if (const auto op = describe_unsupported(source.node.op, source_.opset))
      throw bad_input("{} is not supported", *op);
    Graph& graph = state.graph();
    std::vector<ValueId> operands;
    operands.reserve(source.node.inputs.size());
    for (const std::string& name : source.node.inputs) operands.push_back(value_of(state, name));
    const ValueId first_own = graph.size();
    Lowering node(state, source, std::move(operands));
    node.set_nodes({static_cast<NodeId>(graph.nodes.size() - 1)});
    node.set_output(0, find_operator(source.node.op)->lower(node));

    for (int64_t i = 0; i < node.output_count(); ++i) {
      if (!node.wants(i)) continue;
      const std::string& name = source.node.outputs[i];
      ValueId id = node.outputs()[i];
      if (id == Lowering::kAbsent) throw bad_input("its output {} ('{}') is not supported", i, name);
      if (id < first_own || !graph[id].name.empty()) {
        id = node.add(View{0, strides_of(node.shape(id))}, {id}, node.dtype(id), node.shape(id));
      }
      graph.values[id].name = name;
      values_.emplace(name, id);
      node.set_output(i, id);
    }
    return node.outputs()[0];
  }

  Source source_;
  ImportOptions options_;
  std::map<size_t, size_t> output_copies_;
  std::unordered_map<std::string, size_t> producers_;
  std::vector<std::vector<std::string>> prerequisites_;
  std::vector<size_t> order_;
  std::vector<bool> needed_;
  std::unordered_map<std::string, ValueId> values_;
  std::unordered_map<std::string, bool> conditions_;
};

}  // namespace

Model import_model(const std::string& path, const ImportOptions& options) {
  return Importer(read_source(path), options).run();
}

}  // namespace wg
