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

using Attributes = std::map<std::string, SourceAttribute>;

// One use of a function's or a branch's body.
struct Scope {
  const Scope* outer = nullptr;  // whose tensors a branch may read
  std::string prefix;
  std::map<std::string, std::string> names;  // from the body's name for a tensor to the model's
  const Attributes* arguments = nullptr;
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
  explicit Flattener(Source& source) : source_(source) {}

  void run() {
    const std::vector<SourceNode> nodes = std::exchange(source_.nodes, {});
    for (const SourceInput& input : source_.inputs) taken_.insert(input.name);
    for (const auto& [name, tensor] : source_.initializers) taken_.insert(name);
    for (const SourceNode& entry : nodes) taken_.insert(entry.node.outputs.begin(), entry.node.outputs.end());
    for (const SourceNode& entry : nodes) add(entry, {});
  }

 private:
  std::string fresh(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", wanted, ++clashes_);
    return name;
  }

  static Scope scope_inside(const SourceNode& entry, const Scope& around) {
    const Node& node = entry.node;
    if (around.depth == kDepthLimit) throw bad_input("functions and branches nest more than {} deep", kDepthLimit);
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
    if (scope.depth > 0) {
      if (++inner_count_ > kNodeLimit) throw bad_input("functions and branches hold more than {} nodes", kNodeLimit);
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
    if (const auto found = source_.functions.find({node.op, entry.overload}); found != source_.functions.end()) {
      return add_call(entry, found->second, scope);
    }
    if (node.op == "If") add_branches(entry, scope);
    source_.nodes.push_back(std::move(entry));
  }

  void add_call(const SourceNode& call, const SourceFunction& function, const Scope& around) {
    const Node& node = call.node;
    if (!open_.insert(&function).second) throw bad_input("the function '{}' calls itself", node.op);
    Scope scope = scope_inside(call, around);
    if (node.inputs.size() > function.inputs.size() || node.outputs.size() > function.outputs.size()) {
      throw bad_input("node '{}' has more inputs or outputs than the function '{}'", scope.prefix, node.op);
    }
    Attributes arguments = call.attributes;
    arguments.insert(function.defaults.begin(), function.defaults.end());
    scope.arguments = &arguments;
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      scope.names[function.inputs[i]] = i < node.inputs.size() ? node.inputs[i] : "";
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
    open_.erase(&function);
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

  Source& source_;
  std::set<std::string> taken_;
  std::set<const SourceFunction*> open_;
  int64_t clashes_ = 0;
  int64_t inner_count_ = 0;
};

}  // namespace

void flatten(Source& source) { Flattener(source).run(); }

}  // namespace wg
