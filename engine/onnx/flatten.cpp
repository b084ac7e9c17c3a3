#include "engine/onnx/flatten.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/base/error.h"

namespace wg {
namespace {

// Functions that each call the next twice grow without bound from a tiny file.
constexpr int64_t kNodeLimit = 1'000'000;
constexpr int kDepthLimit = 64;

// Adds the names that the graph, or one inside it, reads without defining them.
void add_free_names(const SourceGraph& graph, std::set<std::string>& free) {
  std::set<std::string> read(graph.outputs.begin(), graph.outputs.end());
  for (const SourceNode& entry : graph.nodes) {
    read.insert(entry.node.inputs.begin(), entry.node.inputs.end());
    for (const auto& [name, attribute] : entry.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute)) add_free_names(**inner, read);
    }
  }
  read.erase("");
  for (const std::string& name : graph.parameters) read.erase(name);
  for (const auto& [name, tensor] : graph.initializers) read.erase(name);
  for (const SourceNode& entry : graph.nodes) {
    for (const std::string& name : entry.node.outputs) read.erase(name);
  }
  free.merge(read);
}

// One use of a function's or a branch's body.
struct Scope {
  const Scope* outer = nullptr;  // whose tensors a branch may read
  std::string prefix;
  std::map<std::string, std::string> names;  // from the body's name for a tensor to the model's
  const SourceAttributes* arguments = nullptr;
  std::optional<Guard> guard;
  int depth = 0;
  std::string module;
  std::string source;
  std::vector<Frame> stack;

  std::string resolve(const std::string& name) const {
    if (name.empty() || depth == 0) return name;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    if (outer == nullptr) throw bad_input("nothing in the function of node '{}' makes the tensor '{}'", prefix, name);
    return outer->resolve(name);
  }
};

class Flattener {
 public:
  // What a model's graph and the bodies of its loops share.
  struct Shared {
    const Source& model;
    std::set<const SourceFunction*> open;
    int64_t inner_count = 0;
  };

  Flattener(SourceGraph& source, Shared& shared, int depth) : source_(source), shared_(shared), depth_(depth) {}

  void run(const SourceAttributes* arguments) {
    const std::vector<SourceNode> nodes = std::exchange(source_.nodes, {});
    taken_.insert(source_.parameters.begin(), source_.parameters.end());
    for (const auto& [name, tensor] : source_.initializers) taken_.insert(name);
    for (const SourceNode& entry : nodes) taken_.insert(entry.node.outputs.begin(), entry.node.outputs.end());
    for (const SourceNode& entry : nodes) add(entry, {.arguments = arguments});
  }

 private:
  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++clashes_);
    return name;
  }

  void require_room_inside(const Scope& around) const {
    if (depth_ + around.depth == kDepthLimit)
      throw bad_input("functions and branches nest more than {} deep", kDepthLimit);
  }

  Scope scope_inside(const SourceNode& entry, const Scope& around) const {
    const Node& node = entry.node;
    require_room_inside(around);
    return {.prefix = node.name.empty() ? node.op : node.name,
            .guard = entry.guard,
            .depth = around.depth + 1,
            .module = node.module,
            .source = node.source,
            .stack = node.stack};
  }

  void add_body(const SourceGraph& body, Scope& scope) {
    const auto define = [&](const std::string& name) {
      if (!name.empty() && !scope.names.contains(name)) scope.names[name] = fresh(scope.prefix + "/" + name);
    };
    for (const auto& [name, tensor] : body.initializers) {
      define(name);
      source_.initializers[scope.resolve(name)] = tensor;
    }
    for (const SourceNode& entry : body.nodes) std::ranges::for_each(entry.node.outputs, define);
    for (const SourceNode& entry : body.nodes) add(entry, scope);
  }

  void add(SourceNode entry, const Scope& scope) {
    Node& node = entry.node;
    if (depth_ + scope.depth > 0 && ++shared_.inner_count > kNodeLimit)
      throw bad_input("functions and branches hold more than {} nodes", kNodeLimit);
    if (scope.depth > 0) {
      node.name = scope.prefix + "/" + (node.name.empty() ? node.op : node.name);
      if (node.module.empty()) node.module = scope.module;
      if (node.source.empty()) node.source = scope.source;
      if (node.stack.empty()) node.stack = scope.stack;
      for (std::string& name : node.inputs) name = scope.resolve(name);
      for (std::string& name : node.outputs) name = scope.resolve(name);
      entry.guard = scope.guard;
    }
    for (const auto& [name, argument] : entry.references) {
      if (scope.arguments != nullptr && scope.arguments->contains(argument)) {
        entry.attributes[name] = scope.arguments->at(argument);
      }
    }
    const auto& functions = shared_.model.functions;
    if (const auto found = functions.find({node.op, entry.overload}); found != functions.end()) {
      return add_call(entry, found->second, scope);
    }
    entry.attributes.erase("captured");
    node.op == "If" ? add_branches(entry, scope) : close_bodies(entry, scope);
    source_.nodes.push_back(std::move(entry));
  }

  // What the node's graphs read from outside becomes their last parameters, and its last operands.
  void close_bodies(SourceNode& entry, const Scope& around) {
    std::vector<Subgraph*> bodies;
    for (auto& [name, attribute] : entry.attributes) {
      if (auto* body = std::get_if<Subgraph>(&attribute)) bodies.push_back(body);
    }
    if (bodies.empty()) return;
    require_room_inside(around);
    std::set<std::string> captured;
    for (const Subgraph* body : bodies) add_free_names(**body, captured);
    for (const std::string& name : captured) entry.node.inputs.push_back(around.resolve(name));
    for (Subgraph* body : bodies) {
      const auto closed = std::make_shared<SourceGraph>(**body);
      closed->parameters.insert(closed->parameters.end(), captured.begin(), captured.end());
      Flattener(*closed, shared_, depth_ + around.depth + 1).run(around.arguments);
      *body = closed;
    }
    entry.attributes["captured"] = std::ssize(captured);
  }

  void add_call(const SourceNode& call, const SourceFunction& function, const Scope& around) {
    const Node& node = call.node;
    if (!shared_.open.insert(&function).second) throw bad_input("the function '{}' calls itself", node.op);
    Scope scope = scope_inside(call, around);
    if (node.inputs.size() > function.parameters.size() || node.outputs.size() > function.outputs.size()) {
      throw bad_input("node '{}' has more inputs or outputs than the function '{}'", scope.prefix, node.op);
    }
    SourceAttributes arguments = call.attributes;
    arguments.insert(function.defaults.begin(), function.defaults.end());
    scope.arguments = &arguments;
    for (size_t i = 0; i < function.parameters.size(); ++i) {
      scope.names[function.parameters[i]] = i < node.inputs.size() ? node.inputs[i] : "";
    }
    // A result that is also an input or an earlier result has a name already, and is copied.
    std::vector<size_t> copied;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (!node.outputs[i].empty() && !scope.names.emplace(function.outputs[i], node.outputs[i]).second)
        copied.push_back(i);
    }
    add_body(function, scope);
    for (const size_t i : copied) {
      source_.nodes.push_back({.node = {.name = scope.prefix,
                                        .op = "Identity",
                                        .inputs = {scope.resolve(function.outputs[i])},
                                        .outputs = {node.outputs[i]}},
                               .guard = call.guard});
    }
    shared_.open.erase(&function);
  }

  void add_branches(SourceNode& entry, const Scope& around) {
    Node& node = entry.node;
    if (node.inputs.size() != 1 || node.inputs[0].empty())
      throw bad_input("node '{}' (If) needs one condition", node.name);
    for (const bool holds : {true, false}) {
      const std::string side = holds ? "then" : "else";
      const auto* branch = std::get_if<Subgraph>(&entry.attributes[side + "_branch"]);
      if (branch == nullptr || (*branch)->outputs.size() != node.outputs.size()) {
        throw bad_input("node '{}' (If) has no {}_branch with a result for each output", node.name, side);
      }
      Scope scope = scope_inside(entry, around);
      scope.outer = &around;
      scope.prefix += "/" + side;
      scope.arguments = around.arguments;
      scope.guard = {fresh(scope.prefix), holds};
      // The copy lies under the If's own guard, so nothing in a branch is lowered unless every If around it is.
      source_.nodes.push_back({.node = {.name = scope.prefix,
                                        .op = "Identity",
                                        .inputs = {node.inputs[0]},
                                        .outputs = {scope.guard->condition}},
                               .guard = entry.guard});
      add_body(**branch, scope);
      for (const std::string& name : (*branch)->outputs) node.inputs.push_back(scope.resolve(name));
    }
  }

  SourceGraph& source_;
  Shared& shared_;
  int depth_;  // of the graph itself
  std::set<std::string> taken_;
  int64_t clashes_ = 0;
};

}  // namespace

void flatten(Source& source) {
  Flattener::Shared shared{source};
  Flattener(source, shared, 0).run(nullptr);
}

}  // namespace wg
