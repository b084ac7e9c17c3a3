#include "capture/sources/program/origins.h"

#include "capture/store/argument_lists.h"

namespace wg::capture {
namespace {

ScopeKind kind_of(spool::OriginScope::Kind kind) {
  switch (kind) {
    case spool::OriginScope::Kind::Module: return ScopeKind::Module;
    case spool::OriginScope::Kind::Operator: return ScopeKind::Operator;
    default: return ScopeKind::Range;
  }
}

}  // namespace

void LaunchOrigins::describe(const spool::OriginScope& scope) {
  if (scope.parent >= scope.id || scope.forward >= scope.id) throw std::out_of_range("a scope lies in a later one");
  scopes_.set(scope.id, {.parent = scope.parent,
                         .forward = scope.forward,
                         .kind = kind_of(scope.kind),
                         .name = &*texts_.insert(scope.name).first,
                         .path = &*texts_.insert(scope.path).first});
}

void LaunchOrigins::describe(const spool::CallStack& stack) {
  const Stack frames = recording_.debug_info.resolve(stack.sites);
  recording_.sources.keep(recording_.writer, frames);
  stacks_.set(stack.id, recording_.writer.add_stack(frames));
}

void LaunchOrigins::describe(const spool::Origin& origin) {
  Arguments inputs;
  for (const spool::OperatorValue& value : origin.values) inputs.values.emplace_back(value.name, value.text);
  origins_.set(origin.id, {.scope = origin.scope,
                           .stack = origin.stack == 0 ? 0 : stacks_.at(origin.stack),
                           .values = recording_.writer.add_arguments(inputs)});
}

LaunchOrigins::Context LaunchOrigins::add_to(const Context& outer, spool::Id origin, For use) {
  if (origin == 0) return outer;
  using frameworks::mix;
  return contexts_.find_or(mix(mix(mix(mix(0, static_cast<uint64_t>(use)), origin), outer.scope), outer.arguments),
                           [&] {
                             const KnownOrigin known = origins_.at(origin);
                             const Id group = use == For::Pass ? group_of(known.scope) : 0;
                             return Context{.scope = write_scope(known.scope, outer.scope),
                                            .group = group != 0 ? group : outer.group,
                                            .stack = known.stack,
                                            .arguments = join_arguments(outer.arguments, known.values)};
                           });
}

Id LaunchOrigins::write_scope(spool::Id id, Id root) {
  if (id == 0) return root;
  KnownScope scope = scopes_.at(id);
  if (scope.written != 0 && scope.root == root) return scope.written;
  // A forward operator ran under labels of its own.
  const Id forward = scope.forward == 0 ? 0 : write_scope(scope.forward, scopes_.at(scope.forward).root);
  scope.root = root;
  scope.written = recording_.writer.add_scope({.parent = write_scope(scope.parent, root),
                                               .kind = scope.kind,
                                               .name = *scope.name,
                                               .path = *scope.path,
                                               .forward = forward});
  scopes_.set(id, scope);
  return scope.written;
}

Id LaunchOrigins::group_of(spool::Id id) {
  while (id != 0) {
    const KnownScope scope = scopes_.at(id);
    if (scope.kind != ScopeKind::Module) return recording_.group(*scope.name, "label");
    id = scope.parent;
  }
  return 0;
}

Id LaunchOrigins::join_arguments(Id own, Id values) {
  if (own == 0 || values == 0) return own != 0 ? own : values;
  Writer& writer = recording_.writer;
  Arguments joined = read_arguments(writer.next_record(), own);
  for (auto& value : read_arguments(writer.next_record(), values).values) joined.values.push_back(std::move(value));
  return writer.add_arguments(joined);
}

}  // namespace wg::capture
