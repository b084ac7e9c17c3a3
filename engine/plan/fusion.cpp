// Fusion walks from the outputs back. A value joins a group when all its uses ask for it at one index there, so nothing
// is computed twice for an element and no group can depend on itself. Any other value starts a group of its own.
#include "engine/plan/fusion.h"

#include <algorithm>
#include <set>

#include "engine/plan/rewrites.h"

namespace wg {
namespace {

constexpr int kMostStepsInGroup = 48;
constexpr int kLongestViewChain = 32;

bool is_matmul(const Value& value) { return value.is<MatMul>() || value.is<Conv>(); }
bool is_pointwise(const Value& value) { return value.is<Elementwise>() || value.is<Concat>() || value.is<Gather>(); }

// One way of indexing inside a group. Values in the same frame are asked for at the same flat index.
struct Frame {
  int group;
  bool is_output = false;  // the index is the group's output's
  bool repeats = false;    // each element is asked for many times
};

class Fuser {
 public:
  Fuser(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits)
      : graph_(graph), limits_(limits), users_(users_of(graph)), facts_(graph.size()) {
    for (const ValueId id : graph.outputs) facts_[id].pinned = true;
    for (ValueId id = 0; id < graph.size(); ++id) learn(id, unfused_nodes);
  }

  std::vector<Group> run() {
    for (ValueId id = graph_.size(); id-- > 0;) {
      const Facts& facts = facts_[id];
      if (graph_[id].inputs.empty() || facts.placed || is_free_view(id)) continue;
      if (may_join(id)) {
        join(id, *facts.frames.begin());
      } else if (!facts.frames.empty() || (facts.pinned && is_needed(id))) {
        drafts_.push_back({.group = {.output = id}});
        join(id, new_frame({.group = static_cast<int>(drafts_.size()) - 1, .is_output = true}));
      }
    }
    std::vector<Group> groups;
    for (auto draft = drafts_.rbegin(); draft != drafts_.rend(); ++draft) {
      draft->group.members.assign(draft->members.begin(), draft->members.end());
      draft->group.inputs.assign(draft->inputs.begin(), draft->inputs.end());
      groups.push_back(std::move(draft->group));
    }
    return groups;
  }

 private:
  struct Facts {
    bool pinned = false;  // must reach memory
    bool unfused = false;
    bool from_constants = false;
    bool ends_matmul = false;  // could be computed in the store hook of a MatMul or Conv
    int view_depth = 0;
    bool placed = false;
    std::set<int> frames;
  };

  struct Draft {
    Group group;
    std::set<ValueId> members;
    std::set<ValueId> inputs;
    int steps = 0;
  };

  void learn(ValueId id, const std::vector<bool>& unfused_nodes) {
    const Value& value = graph_[id];
    Facts& facts = facts_[id];
    facts.from_constants = !value.is<Input>() && std::ranges::all_of(value.inputs, [&](ValueId input) {
      return facts_[input].from_constants;
    });
    facts.unfused = std::ranges::any_of(value.nodes, [&](NodeId node) { return unfused_nodes[node]; });
    if (facts.unfused && !value.name.empty() && !(facts.from_constants && value.is<View>())) facts.pinned = true;
    if (value.is<View>()) {
      facts.view_depth = (facts_[value.inputs[0]].view_depth + 1) % kLongestViewChain;
      facts.pinned |= facts.view_depth == 0;
    }
    facts.ends_matmul = is_matmul(value) ||
                        (is_aligned(id) && std::ranges::any_of(value.inputs, [&](ValueId input) {
                           return facts_[input].ends_matmul && !facts_[input].pinned &&
                                  std::ranges::all_of(users_[input], [&](ValueId user) { return is_aligned(user); });
                         }));
  }

  bool is_aligned(ValueId id) const { return graph_[id].is<Elementwise>() || is_reshape(graph_, graph_[id]); }
  bool is_free_view(ValueId id) const { return graph_[id].is<View>() && !facts_[id].pinned; }
  bool is_needed(ValueId id) const { return std::ranges::find(graph_.outputs, id) != graph_.outputs.end(); }

  // Whether computing the value at each load costs less than a pass.
  bool is_cheap(ValueId id) const {
    const Value& value = graph_[id];
    const auto uniform = [&](ValueId input) { return uniform_value(graph_, input).has_value(); };
    if (value.is(ScalarOp::Cast) || value.is(ScalarOp::Dequantize) || facts_[id].from_constants) return true;
    if (value.is(ScalarOp::Mul)) return std::ranges::any_of(value.inputs, uniform);
    return value.is<Concat>() &&
           std::ranges::count_if(value.inputs, uniform) + 1 == std::ssize(value.inputs);  // padding
  }

  int64_t bindings_for(ValueId id) const {
    while (is_free_view(id)) id = graph_[id].inputs[0];
    return is_literal(graph_[id]) ? 0 : limits_.pages(size_in_bytes(graph_[id].dtype, graph_[id].count()));
  }

  bool has_room(const Draft& draft, const std::vector<ValueId>& joining) const {
    int64_t bindings = bindings_for(draft.group.output) + 1;  // one is kept for stats
    for (const ValueId input : draft.inputs) bindings += bindings_for(input);
    for (const ValueId id : joining) {
      bindings -= bindings_for(id);
      for (const ValueId input : graph_[id].inputs) bindings += bindings_for(input);
    }
    return bindings <= limits_.bindings && draft.steps + std::ssize(joining) <= kMostStepsInGroup;
  }

  bool may_join(ValueId id) const {
    const Value& value = graph_[id];
    const Facts& facts = facts_[id];
    if (facts.pinned || facts.frames.size() != 1) return false;
    const Frame& frame = frames_[*facts.frames.begin()];
    const Draft& draft = drafts_[frame.group];
    const ValueId output = draft.group.output;
    const bool apart = (facts.unfused || facts_[output].unfused) && value.nodes != graph_[output].nodes;
    if ((apart && !facts.from_constants) || !has_room(draft, {id})) return false;
    const bool may_anchor = frame.is_output && draft.group.anchor == kNoValue;
    if (!is_pointwise(value)) return may_anchor && !value.is<Scatter>();
    // What others read too is stored before its cast, so waiting for the matmul's store would leave the cast alone.
    const bool casts_shared = value.is(ScalarOp::Cast) && users_[value.inputs[0]].size() > 1;
    if (facts.ends_matmul && !casts_shared) return may_anchor;
    // Matrix units take only what is stored as fp16.
    const ValueId anchor = draft.group.anchor;
    const bool narrows_operand = frame.repeats && value.is(ScalarOp::Cast) && value.dtype == DType::F16 &&
                                 !facts.from_constants && anchor != kNoValue && is_matmul(graph_[anchor]) &&
                                 under_views(graph_, graph_[anchor].inputs[0]) == id;
    return !narrows_operand && (!frame.repeats || is_cheap(id));
  }

  int new_frame(Frame frame) {
    frames_.push_back(frame);
    return static_cast<int>(frames_.size()) - 1;
  }

  int frame_under(int frame, bool repeats) {
    return new_frame({.group = frames_[frame].group, .repeats = repeats || frames_[frame].repeats});
  }

  int frame_under_view(ValueId id, int frame) {
    const Value& view = graph_[id];
    if (is_reshape(graph_, view)) return frame;
    const auto [entry, is_new] = view_frames_.try_emplace({id, frame});
    if (is_new) entry->second = frame_under(frame, view.count() > graph_[view.inputs[0]].count());
    return entry->second;
  }

  void use(ValueId id, int frame) {
    Draft& draft = drafts_[frames_[frame].group];
    for (; is_free_view(id); id = graph_[id].inputs[0]) {
      draft.members.insert(id);
      frame = frame_under_view(id, frame);
    }
    if (is_literal(graph_[id])) return;
    facts_[id].frames.insert(frame);
    draft.inputs.insert(id);
  }

  void join(ValueId id, int frame) {
    const Value& value = graph_[id];
    Draft& draft = drafts_[frames_[frame].group];
    facts_[id].placed = true;
    draft.members.insert(id);
    draft.inputs.erase(id);
    ++draft.steps;
    for (size_t slot = 0; slot < value.inputs.size(); ++slot) {
      const ValueId input = value.inputs[slot];
      if (value.is<View>()) {
        use(input, frame_under_view(id, frame));
      } else if (value.is<Elementwise>() || (value.is<Gather>() && slot == 1)) {
        use(input, frame);
      } else {
        const bool rereads =
            is_matmul(value) || value.is<TopK>() || (value.is<Gather>() && value.count() > graph_[input].count());
        use(input, frame_under(frame, rereads));
      }
    }
    if (value.is<View>() || is_pointwise(value) || draft.group.anchor != kNoValue) return;
    draft.group.anchor = id;
    if (value.is<MatMul>()) join_attention(draft);
  }

  // The nearest value of a kind that `id` is an elementwise function of; the steps from it to `id` go into `path`.
  template <typename Kind>
  ValueId find_aligned(ValueId id, std::set<ValueId>& path, int depth = 0) const {
    if (facts_[id].pinned || facts_[id].unfused || depth > 8) return kNoValue;
    ValueId found = graph_[id].template is<Kind>() ? id : kNoValue;
    for (size_t slot = 0; is_aligned(id) && slot < graph_[id].inputs.size(); ++slot) {
      found = std::max(found, find_aligned<Kind>(graph_[id].inputs[slot], path, depth + 1));
    }
    if (found != kNoValue) path.insert(id);
    return found;
  }

  // MatMul, softmax, MatMul, with any elementwise steps between them: scales, masks, caps and casts.
  void join_attention(Draft& draft) {
    const Value& anchor = graph_[draft.group.anchor];
    std::set<ValueId> path;
    const ValueId softmax = find_aligned<Softmax>(anchor.inputs[0], path);
    if (softmax == kNoValue || facts_[draft.group.anchor].unfused) return;
    std::set<ValueId> before;
    const ValueId scores = find_aligned<MatMul>(graph_[softmax].inputs[0], before);
    if (scores == kNoValue || graph_[scores].dtype == DType::F64 || anchor.dtype == DType::F64) return;
    path.insert(before.begin(), before.end());

    const MatmulSizes first = matmul_sizes(graph_, graph_[scores]);
    const MatmulSizes second = matmul_sizes(graph_, anchor);
    const auto& rule = *graph_[softmax].as<Softmax>();
    const int64_t head = std::max(first.k, second.n);
    if (rule.log || rule.rows != Rows{first.batch * first.m, first.n, 1} || second.k != first.n || second.m != first.m)
      return;
    if (head > kWidestAttentionHead || round_up(first.n, 32) * (head / 3 + 4) > limits_.loop_iterations) return;

    std::vector<ValueId> steps;
    for (auto id = path.rbegin(); id != path.rend(); ++id) {
      // The scores are gone once the softmax is taken, so nothing after it may read what came before.
      const bool is_before = before.contains(*id);
      const bool inside = std::ranges::all_of(users_[*id], [&](ValueId user) {
        return is_before ? before.contains(user) || user == softmax : path.contains(user) || user == draft.group.anchor;
      });
      if (!inside || (*id != softmax && *id != scores && !is_aligned(*id))) return;
      if (!graph_[*id].is<View>()) steps.push_back(*id);
    }
    if (path.contains(anchor.inputs[1]) || !has_room(draft, steps)) return;
    for (const ValueId id : steps) join(id, *facts_[id].frames.begin());
    draft.group.scores = scores;
    draft.group.softmax = softmax;
  }

  const Graph& graph_;
  const Limits& limits_;
  std::vector<std::vector<ValueId>> users_;
  std::vector<Facts> facts_;
  std::vector<Frame> frames_;
  std::map<std::pair<ValueId, int>, int> view_frames_;
  std::vector<Draft> drafts_;
};

}  // namespace

std::vector<std::vector<ValueId>> users_of(const Graph& graph) {
  const std::vector<bool> live = live_values(graph);
  std::vector<std::vector<ValueId>> users(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (!live[id]) continue;
    for (const ValueId input : graph[id].inputs) users[input].push_back(id);
  }
  return users;
}

std::vector<Group> fuse(const Graph& graph, const std::vector<bool>& unfused_nodes, const Limits& limits) {
  return Fuser(graph, unfused_nodes, limits).run();
}

}  // namespace wg
