#include "capture/analysis/profile/time_tree.h"

#include <algorithm>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/roll_up.h"

namespace wg::capture {
namespace {

struct TreeStep {
  TimeNode::Kind kind = TimeNode::Kind::Missing;
  std::string name{kNoName};
  std::string detail;
  size_t place = 0;
};

TreeStep step_of(const ShownScope& scope) {
  if (scope.kind == ScopeKind::Module) return {TimeNode::Kind::Module, scope.name, scope.path, scope.depth};
  return {
      scope.kind == ScopeKind::Range ? TimeNode::Kind::Range : TimeNode::Kind::Operator, scope.name, {}, scope.depth};
}

// The innermost first.
std::vector<TreeStep> line_steps(const Stack& frames) {
  std::vector<TreeStep> steps;
  for (const Frame& frame : frames) {
    const Frame brief{frame.file.substr(frame.file.rfind('/') + 1), frame.line, frame.function};
    steps.push_back({TimeNode::Kind::Line, describe(brief), describe(frame), steps.size()});
  }
  return steps;
}

std::vector<TreeStep> steps_to(const Reader& reader, ProgramPlaces& places, const PassSum& sum, TreeOf subject) {
  const ScopePath path = places.path_of(sum.scope);
  const TreeStep kernel{TimeNode::Kind::Kernel, reader.launch(sum.launch).name};
  std::vector<TreeStep> steps;
  if (subject == TreeOf::Scopes) {
    for (const ShownScope* scope : path.scopes()) steps.push_back(step_of(*scope));
    if (steps.empty()) steps.emplace_back();
    steps.push_back(kernel);
    return steps;
  }
  steps = line_steps(places.frames_of(sum.stack));
  if (subject == TreeOf::LineCallers) return steps.empty() ? std::vector<TreeStep>(1) : steps;
  const bool has_operator = path.innermost != nullptr && path.innermost->kind == ScopeKind::Operator;
  if (subject == TreeOf::Calls && steps.empty()) steps.emplace_back();
  if (has_operator || subject == TreeOf::OperatorCallers)
    steps.insert(steps.begin(), has_operator ? step_of(*path.innermost) : TreeStep());
  if (subject != TreeOf::OperatorCallers) steps.insert(steps.begin(), kernel);
  if (subject == TreeOf::Calls) std::ranges::reverse(steps);
  return steps;
}

class TimeTreeBuilder {
 public:
  // The sums of a stack come together, the heaviest first.
  void add(const PassSum& sum, double weight, bool is_backward, const std::vector<TreeStep>& steps) {
    size_t node = 0;
    count(node, sum, weight, is_backward, 0);
    std::map<TimeNode::Kind, size_t> innermost;
    for (const TreeStep& step : steps) {
      node = innermost[step.kind] = child_of(node, step);
      count(node, sum, weight, is_backward, step.place);
    }
    for (const auto& [kind, owner] : innermost) tree_.nodes[owner].self_ns += sum.time_ns;
    tree_.leaves[{sum.scope, sum.stack, sum.launch}] = node;
  }

  TimeTree finish() && {
    for (TimeNode& node : tree_.nodes)
      std::ranges::stable_sort(node.children, std::greater{}, [&](size_t child) { return tree_.nodes[child].weight; });
    return std::move(tree_);
  }

 private:
  // The part of a node that comes from the stack in hand, and the most that any stack has given it.
  struct StackShare {
    PassSum first;
    size_t place = 0;
    double weight = 0;
    double most = -1;
  };

  size_t child_of(size_t parent, const TreeStep& step) {
    const bool is_line = step.kind == TimeNode::Kind::Line;
    const auto [child, is_new] =
        children_.try_emplace({parent, step.kind, is_line ? step.detail : step.name}, tree_.nodes.size());
    if (is_new) {
      tree_.nodes[parent].children.push_back(child->second);
      tree_.nodes.push_back({step.kind, step.name, step.detail, parent, tree_.nodes[parent].depth + 1});
      shares_.emplace_back();
    }
    return child->second;
  }

  void count(size_t index, const PassSum& sum, double weight, bool is_backward, size_t place) {
    TimeNode& node = tree_.nodes[index];
    node.weight += weight;
    node.passes += sum.passes;
    node.total_ns += sum.time_ns;
    if (is_backward) node.backward_ns += sum.time_ns;
    StackShare& share = shares_[index];
    if (share.first.launch == 0 || share.first.stack != sum.stack) share = {sum, place, 0, share.most};
    share.weight += weight;
    if (share.weight <= share.most) return;
    share.most = share.weight;
    node.sum = share.first;
    node.place = share.place;
  }

  TimeTree tree_{std::vector<TimeNode>(1)};
  std::vector<StackShare> shares_ = std::vector<StackShare>(1);
  std::map<std::tuple<size_t, TimeNode::Kind, std::string>, size_t> children_;
};

}  // namespace

std::vector<size_t> TimeTree::path_to(const Pass& pass) const {
  std::vector<size_t> path;
  const auto leaf = leaves.find({pass.scope, pass.stack, pass.launch});
  for (size_t node = leaf == leaves.end() ? 0 : leaf->second; node != 0; node = nodes[node].parent)
    path.push_back(node);
  std::ranges::reverse(path);
  return path;
}

TimeTree time_tree(const Reader& reader, ProgramPlaces& places, const Profile& profile, TreeOf subject,
                   const std::function<bool(const std::string&)>& is_wanted, const Progress& progress) {
  std::vector<PassSum> sums = profile.sums;
  std::ranges::stable_sort(sums, {}, [&](const PassSum& sum) { return std::pair(sum.stack, -profile.weight_of(sum)); });
  TimeTreeBuilder builder;
  for (int64_t done = 0; const PassSum& sum : sums) {
    progress("Building the tree", done++, std::ssize(sums));
    const std::vector<TreeStep> steps = steps_to(reader, places, sum, subject);
    const auto matches = [&](const TreeStep& step) { return is_wanted(step.name) || is_wanted(step.detail); };
    if (!is_wanted || std::ranges::any_of(steps, matches))
      builder.add(sum, profile.weight_of(sum), places.path_of(sum.scope).is_backward, steps);
  }
  return std::move(builder).finish();
}

}  // namespace wg::capture
