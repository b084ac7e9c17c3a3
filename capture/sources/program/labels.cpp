#include "capture/sources/program/labels.h"

#include <algorithm>

#include "capture/store/iteration_names.h"

namespace wg::capture {
namespace {

// All of torch.profiler's steps share one group, as in an imported trace.
std::string group_name(const std::string& label) { return label.starts_with("ProfilerStep#") ? "ProfilerStep" : label; }

void extend(Label& label, int64_t end_ns) { label.duration_ns = std::max(label.duration_ns, end_ns - label.start_ns); }

}  // namespace

void Labels::describe(const spool::Scope& scope) {
  Opening opening{.name = &*names_.insert(scope.name).first};
  if (scope.parent < scope.id && openings_.contains(scope.parent)) {
    opening.parent = scope.parent;
    opening.depth = openings_.at(scope.parent).depth + 1;
  }
  openings_.set(scope.id, opening);
}

Id Labels::scope_of(spool::Id id) {
  std::vector<spool::Id> unwritten;  // The innermost first.
  for (; openings_.contains(id) && openings_.at(id).scope == 0; id = openings_.at(id).parent) unwritten.push_back(id);
  Id scope = openings_.contains(id) ? openings_.at(id).scope : 0;
  for (auto each = unwritten.rbegin(); each != unwritten.rend(); ++each) {
    Opening opening = openings_.at(*each);
    scope = opening.scope = recording_.writer.add_scope(
        {.parent = scope, .kind = ScopeKind::Range, .name = std::string(scope_name_of_range(*opening.name))});
    openings_.set(*each, opening);
  }
  return scope;
}

Labels::Innermost Labels::enter(int64_t queue, const spool::Pass& pass) {
  std::vector<OpenLabel>& open = open_[queue];
  std::vector<std::pair<spool::Id, const std::string*>> to_open;  // The innermost first.
  size_t still_open = 0;
  for (spool::Id id = pass.scope; openings_.contains(id);) {
    const Opening opening = openings_.at(id);
    if (opening.depth < open.size() && open[opening.depth].opening == id) {
      still_open = opening.depth + 1;
      break;
    }
    to_open.emplace_back(id, opening.name);
    id = opening.parent;
  }
  close_from(open, still_open);

  std::ranges::reverse(to_open);
  for (const auto& [id, name] : to_open) {
    const Id scope = scope_of(id);
    open.push_back(
        {id, {.scope = scope}, {.name = *name, .depth = std::ssize(open), .start_ns = pass.start_ns, .queue = queue}});
  }
  if (open.empty()) return {};
  OpenLabel& innermost = open.back();
  extend(innermost.label, pass.start_ns + pass.duration_ns);
  if (innermost.ids.group == 0) innermost.ids.group = recording_.label_group(group_name(innermost.label.name));
  return innermost.ids;
}

// Passes extend only their innermost label, which hands its end on to the one around it.
void Labels::close_from(std::vector<OpenLabel>& open, size_t depth) {
  for (size_t inner = open.size(); inner > std::max<size_t>(depth, 1); --inner) {
    const Label& label = open[inner - 1].label;
    extend(open[inner - 2].label, label.start_ns + label.duration_ns);
  }
  for (size_t closed = depth; closed < open.size(); ++closed) recording_.add_label(open[closed].label);
  open.resize(depth);
}

void Labels::close_all() {
  for (auto& entry : open_) close_from(entry.second, 0);
}

}  // namespace wg::capture
