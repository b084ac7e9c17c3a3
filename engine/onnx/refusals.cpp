#include "engine/onnx/refusals.h"

#include "engine/base/text.h"
#include "engine/onnx/flatten.h"
#include "engine/onnx/lowering.h"
#include "engine/onnx/node_order.h"

namespace wg {
namespace {

// Goes through the needed nodes, those of loops too, and gathers them by what is wrong.
class RefusalFinder {
 public:
  RefusalFinder(int64_t opset, bool reads_tensors) : opset_(opset), reads_tensors_(reads_tensors) {}

  void visit(const SortedGraph& graph, const std::string& prefix, bool is_in_branch) {
    for (const size_t index : graph.order) {
      if (!graph.needed[index]) continue;
      const SourceNode& entry = graph.nodes[index];
      const Place place{prefix + entry.node.name, is_in_branch || entry.guard};
      if (const auto op = describe_unsupported(entry, opset_)) add(*op, place);
      for (const std::string& name : entry.node.inputs) {
        if (const auto found = graph.initializers.find(name); found != graph.initializers.end())
          try_tensor(found->second, place);
      }
      for (const auto& [name, attribute] : entry.attributes) {
        if (const auto* tensor = std::get_if<StoredTensor>(&attribute)) try_tensor(*tensor, place);
        const auto* body = std::get_if<Subgraph>(&attribute);
        if (body != nullptr && entry.has_bodies()) visit(sort_graph(**body), place.node + "/", place.is_in_branch);
      }
    }
  }

  std::vector<Refusal> found() const {
    std::vector<Refusal> refusals;
    refusals.reserve(nodes_.size());
    for (const auto& [key, nodes] : nodes_) refusals.push_back({key.second, nodes, key.first});
    return refusals;
  }

 private:
  struct Place {
    std::string node;
    bool is_in_branch;
  };

  void add(const std::string& what, const Place& place) {
    std::vector<std::string>& nodes = nodes_[{place.is_in_branch, what}];
    if (nodes.empty() || nodes.back() != place.node) nodes.push_back(place.node);
  }

  void try_tensor(const StoredTensor& tensor, const Place& place) {
    try {
      if (reads_tensors_) tensor();
    } catch (const Error& error) {
      // Without the tensor's name, all that a missing file or type concerns comes to one line.
      const std::string_view message = error.what();
      const size_t end = message.find("': ");
      add(std::string(end == std::string_view::npos ? message : message.substr(end + 3)), place);
    }
  }

  int64_t opset_;
  bool reads_tensors_;
  std::map<std::pair<bool, std::string>, std::vector<std::string>> nodes_;
};

}  // namespace

std::vector<Refusal> refused_operators(const SortedGraph& graph, int64_t opset) {
  RefusalFinder finder(opset, false);
  finder.visit(graph, "", false);
  return finder.found();
}

std::vector<Refusal> find_refusals(const std::string& model_path) {
  Source source = read_source(model_path);
  flatten(source);
  RefusalFinder finder(source.opset, true);
  finder.visit(sort_graph(source), "", false);
  std::vector<Refusal> refusals;
  for (const SourceInput& input : source.inputs) {
    if (!input.refusal.empty()) refusals.push_back({input.refusal});
  }
  for (Refusal& refusal : finder.found()) refusals.push_back(std::move(refusal));
  return refusals;
}

std::string describe(const Refusal& refusal) {
  constexpr int64_t kNodesShown = 8;
  std::vector<std::string> nodes = refusal.nodes;
  if (const int64_t hidden = std::ssize(nodes) - kNodesShown; hidden > 0) {
    nodes.resize(kNodesShown);
    nodes.push_back(fmt::format("and {} more", hidden));
  }
  return fmt::format("{}{}{}{}", refusal.what, refusal.is_in_branch ? ", if its branch is taken" : "",
                     nodes.empty() ? "" : ": ", join(nodes, ", "));
}

}  // namespace wg
