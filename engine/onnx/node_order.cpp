#include "engine/onnx/node_order.h"

#include <set>

#include "engine/base/error.h"

namespace wg {
namespace {

std::map<size_t, size_t> add_output_copies(SourceGraph& source) {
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

class NodeSorter {
 public:
  explicit NodeSorter(SortedGraph& source) : source_(source) {}

  void run() {
    const size_t own_count = source_.nodes.size();
    source_.output_copies = add_output_copies(source_);
    make_names_unique(source_.nodes);
    find_producers(own_count);
    for (const SourceNode& entry : source_.nodes) prerequisites_.push_back(prerequisites_of(entry));
    sort_nodes();
    find_needed_nodes();
  }

 private:
  static constexpr size_t kNoNode = SIZE_MAX;

  void find_producers(size_t node_count) {
    const auto define = [&](const std::string& name, size_t producer) {
      if (!producers_.emplace(name, producer).second) throw bad_input("the tensor '{}' is defined twice", name);
    };
    for (const std::string& name : source_.parameters) define(name, kNoNode);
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
          source_.order.push_back(top.index);
          stack.pop_back();
        }
      }
    }
  }

  void find_needed_nodes() {
    source_.needed.resize(source_.nodes.size());
    const auto need = [&](size_t index) {
      if (index != kNoNode) source_.needed[index] = true;
    };
    for (const std::string& name : source_.outputs) need(producers_.at(name));
    for (const std::string& name : source_.outputs) ++source_.reads[name];
    for (const auto& [output, index] : source_.output_copies) need(index);
    for (auto index = source_.order.rbegin(); index != source_.order.rend(); ++index) {
      if (!source_.needed[*index]) continue;
      const Node& node = source_.nodes[*index].node;
      for (const std::string& name : prerequisites_[*index]) need(producer_of(name, node));
      for (const std::string& name : node.inputs) ++source_.reads[name];
    }
  }

  SortedGraph& source_;
  std::unordered_map<std::string, size_t> producers_;
  std::vector<std::vector<std::string>> prerequisites_;
};

}  // namespace

SortedGraph sort_graph(SourceGraph graph) {
  SortedGraph sorted{std::move(graph)};
  NodeSorter(sorted).run();
  return sorted;
}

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

}  // namespace wg
