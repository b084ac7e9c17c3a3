#include "capture/analysis/profile/places.h"

#include <algorithm>

#include "capture/analysis/scopes.h"
#include "capture/analysis/values/site.h"

namespace wg::capture {
namespace {

// A gradient of a gradient has a forward operator that is itself backward.
constexpr int kMostForwardSteps = 8;

// Autograd wraps each backward operator in a range that ends in its name.
std::string name_to_show(const Scope& scope, const ShownScope* outer) {
  if (const size_t colon = scope.name.rfind(": "); colon != std::string::npos && is_backward(scope))
    return scope.name.substr(colon + 2);
  const bool is_index = !scope.name.empty() && scope.name.find_first_not_of("0123456789") == std::string::npos;
  if (!is_index || scope.kind != ScopeKind::Module || outer == nullptr || outer->kind != ScopeKind::Module)
    return scope.name;
  // A bare number says little in a flame graph.
  constexpr size_t kLongestPrefix = 64;
  return outer->name.size() > kLongestPrefix ? scope.name : outer->name + "." + scope.name;
}

}  // namespace

std::vector<const ShownScope*> ScopePath::scopes() const {
  std::vector<const ShownScope*> all;
  for (const ShownScope* scope = innermost; scope != nullptr; scope = scope->outer) all.push_back(scope);
  std::ranges::reverse(all);
  return all;
}

ScopePath ProgramPlaces::path_of(Id scope) {
  const std::scoped_lock lock(mutex_);
  return find_path(scope, kMostForwardSteps);
}

ScopePath ProgramPlaces::find_path(Id scope, int forwards_left) {
  std::vector<Scope> unknown;
  for (Id id = scope; !paths_.contains(id); id = unknown.back().parent) unknown.push_back(reader_.scope(id));
  for (auto inner = unknown.rbegin(); inner != unknown.rend(); ++inner) {
    const ScopePath path = path_inside(paths_.at(inner->parent), *inner, forwards_left);
    paths_.emplace(inner->id, path);
  }
  return paths_.at(scope);
}

ScopePath ProgramPlaces::path_inside(ScopePath path, const Scope& scope, int forwards_left) {
  if (scope.forward != 0 && path.forward == 0 && forwards_left > 0) {
    path = {find_path(scope.forward, forwards_left - 1).innermost, true, scope.forward};
    while (path.innermost != nullptr && path.innermost->kind == ScopeKind::Operator)
      path.innermost = path.innermost->outer;
  }
  const ShownScope* outer = path.innermost;
  const std::string name = name_to_show(scope, outer);
  const bool repeats_wrapper = path.is_backward && outer != nullptr && outer->name == name;
  path.is_backward |= is_backward(scope);
  const size_t depth = outer == nullptr ? 0 : outer->depth + 1;
  if (repeats_wrapper || depth == kMostDepths) return path;
  const ScopeKind kind = is_backward(scope) ? ScopeKind::Operator : scope.kind;
  path.innermost =
      &shown_.try_emplace({outer, kind, name}, ShownScope{outer, depth, kind, name, scope.path}).first->second;
  return path;
}

const Stack& ProgramPlaces::frames_of(Id stack) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = frames_.find(stack); known != frames_.end()) return known->second;
  Stack frames = users_frames(reader_.stack(stack));
  frames.resize(std::min(frames.size(), kMostDepths));
  return frames_.emplace(stack, std::move(frames)).first->second;
}

}  // namespace wg::capture
