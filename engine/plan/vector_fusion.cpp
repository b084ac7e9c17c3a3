#include "engine/plan/vector_fusion.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "engine/plan/layout.h"
#include "engine/plan/rewrites.h"

namespace wg {
namespace {

constexpr int64_t kFewestTiledRows = 4;
constexpr size_t kMostMergedMembers = 192;

std::vector<ValueId> united(const std::vector<ValueId>& a, const std::vector<ValueId>& b) {
  std::vector<ValueId> both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

template <typename Kind>
ValueId member_beside_matmul(const Graph& graph, const Group& group) {
  if (group.anchor == kNoValue || group.softmax != kNoValue || !graph[group.anchor].is<MatMul>()) return kNoValue;
  const auto found = std::ranges::find_if(
      group.members, [&](ValueId id) { return id != group.anchor && graph[id].template is<Kind>(); });
  return found == group.members.end() ? kNoValue : *found;
}

class VectorMerger {
 public:
  VectorMerger(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits,
               std::vector<Group>& groups)
      : graph_(graph), unfused_nodes_(unfused_nodes), limits_(limits), groups_(groups) {}

  void run() {
    for (Group& group : groups_) writers_[group.output] = &group;
    count_readers();
    for (Group& group : groups_) {
      if (streams_weights(group)) take_twin(group);
    }
    remove_unread();
    for (Group& group : groups_) writers_[group.output] = &group;
    count_readers();
    for (Group& group : groups_) {
      if (group.anchor != kNoValue && graph_[group.anchor].is<Normalize>()) hand_out_norm(group);
      if (is_decoding_attention(graph_, group)) take_operands(group);
    }
    remove_unread();
  }

 private:
  void count_readers() {
    readers_.clear();
    for (Group& group : groups_) {
      for (const ValueId input : group.inputs) readers_[input].push_back(&group);
    }
  }

  void remove_unread() {
    std::set<ValueId> read(graph_.outputs.begin(), graph_.outputs.end());
    for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
      if (read.contains(group->output)) read.insert(group->inputs.begin(), group->inputs.end());
    }
    std::erase_if(groups_, [&](const Group& group) { return !read.contains(group.output); });
    writers_.clear();
  }

  bool is_output(ValueId id) const { return std::ranges::count(graph_.outputs, id) > 0; }

  ValueId under_steps(const Group& group, ValueId id) const {
    while (std::ranges::binary_search(group.members, id) && (graph_[id].is<View>() || graph_[id].is<Elementwise>()))
      id = step_towards_storage(graph_, id);
    return id;
  }

  const Value& weights_of(const Group& group) const {
    return graph_[under_steps(group, graph_[group.anchor].inputs[1])];
  }

  bool streams_weights(const Group& group) const {
    return group.anchor != kNoValue && group.softmax == kNoValue &&
           is_vector_matmul(graph_, graph_[group.anchor], limits_) && weights_of(group).is<Constant>();
  }

  // Whether the group asks for the value only at the index of its output, or else only at that of its left operand.
  bool reads_in_step(const Group& group, ValueId source, bool as_left) const {
    std::set<ValueId> reached{source};
    for (const ValueId id : group.members) {
      const Value& value = graph_[id];
      const auto operands = std::span(value.inputs).subspan(as_left && value.is<MatMul>() ? 1 : 0);
      if (std::ranges::none_of(operands, [&](ValueId input) { return reached.contains(input); })) continue;
      if (!value.is<Elementwise>() && !is_reshape(graph_, value)) return false;
      reached.insert(id);
    }
    return reached.contains(group.output) != as_left;
  }

  std::optional<Group> merged(Group reader, const Group& writer) const {
    reader.members = united(reader.members, writer.members);
    reader.inputs = united(reader.inputs, writer.inputs);
    std::erase_if(reader.inputs, [&](ValueId id) { return std::ranges::binary_search(reader.members, id); });
    int64_t bindings = 1;  // for stats
    for (const ValueId id : united(reader.inputs, {reader.output}))
      bindings += limits_.pages(size_in_bytes(graph_[id].dtype, graph_[id].count()));
    const bool is_kept_apart = std::ranges::any_of(reader.members, [&](ValueId id) {
      return std::ranges::any_of(graph_[id].nodes, [&](NodeId node) { return unfused_nodes_[node]; });
    });
    if (is_kept_apart || bindings > limits_.bindings || reader.members.size() > kMostMergedMembers) return std::nullopt;
    return reader;
  }

  // As in a gated unit.
  void take_twin(Group& group) {
    const Value& own = graph_[group.anchor];
    for (const ValueId input : group.inputs) {
      const auto writer = writers_.find(input);
      if (writer == writers_.end() || readers_[input].size() > 1 || is_output(input)) continue;
      const Group& other = *writer->second;
      if (!streams_weights(other) || twin_in(graph_, other) != kNoValue || graph_[other.anchor].shape != own.shape ||
          under_reshapes(graph_, graph_[other.anchor].inputs[0]) != under_reshapes(graph_, own.inputs[0]) ||
          !reads_in_step(group, input, false))
        continue;
      if (std::optional<Group> both = merged(group, other)) {
        group = std::move(*both);
        return;
      }
    }
  }

  // Every workgroup of a reader normalises the row again, which a long stream of narrow codes has no time to spare for.
  void hand_out_norm(const Group& norm) {
    constexpr size_t kMostInputs = 4;
    constexpr int64_t kMostCodes = int64_t{1} << 23;
    if (is_output(norm.output) || norm.inputs.size() > kMostInputs) return;
    std::vector<Group> made;
    for (const Group* reader : readers_[norm.output]) {
      if (!streams_weights(*reader) || norm_in(graph_, *reader) != kNoValue) return;
      const auto [batch, m, n, k] = matmul_sizes(graph_, graph_[reader->anchor]);
      if (graph_[norm.anchor].as<Normalize>()->rows != Rows{batch * m, k, 1} ||
          (bits_of(weights_of(*reader).dtype) < 16 && n * k > kMostCodes) || !reads_in_step(*reader, norm.output, true))
        return;
      std::optional<Group> both = merged(*reader, norm);
      if (!both) return;
      made.push_back(std::move(*both));
    }
    for (size_t i = 0; i < made.size(); ++i) *readers_[norm.output][i] = std::move(made[i]);
  }

  // The cache is then read where it lay, and its copy to the model's outputs runs beside the attention.
  void take_operands(Group& group) {
    const std::vector<ValueId>& scored = graph_[group.scores].inputs;
    for (const ValueId operand : {scored[0], scored[1], graph_[group.anchor].inputs[1]}) {
      const ValueId id = under_steps(group, operand);
      const auto writer = writers_.find(id);
      if (writer == writers_.end() || writer->second->anchor != kNoValue ||
          (operand != scored[0] && !graph_[under_reshapes(graph_, id)].is<Concat>()))
        continue;
      if (std::optional<Group> both = merged(group, *writer->second)) group = std::move(*both);
    }
  }

  const Graph& graph_;
  const std::vector<bool>& unfused_nodes_;
  const Limits& limits_;
  std::vector<Group>& groups_;
  std::map<ValueId, const Group*> writers_;
  std::map<ValueId, std::vector<Group*>> readers_;
};

}  // namespace

void merge_vector_groups(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits,
                         std::vector<Group>& groups) {
  VectorMerger(graph, unfused_nodes, limits, groups).run();
}

ValueId norm_in(const Graph& graph, const Group& group) { return member_beside_matmul<Normalize>(graph, group); }

ValueId twin_in(const Graph& graph, const Group& group) { return member_beside_matmul<MatMul>(graph, group); }

bool is_vector_matmul(const Graph& graph, const Value& matmul, const Limits& limits) {
  if (!matmul.is<MatMul>() || !is_float(matmul.dtype) || matmul.dtype == DType::F64) return false;
  const auto [batch, m, n, k] = matmul_sizes(graph, matmul);
  return m < kFewestTiledRows && k >= 128 && k % 32 == 0 && batch * m * n * k >= kLeastWork &&
         k <= limits.loop_iterations / 8;
}

bool is_decoding_attention(const Graph& graph, const Group& group) {
  if (group.softmax == kNoValue) return false;
  const MatmulSizes first = matmul_sizes(graph, graph[group.scores]);
  const int64_t value_head = graph[group.anchor].shape.back();
  return first.m < kFewestTiledRows && first.k > 0 && first.k % 8 == 0 && value_head % 8 == 0;
}

}  // namespace wg
