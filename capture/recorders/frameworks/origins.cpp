#include "capture/recorders/frameworks/origins.h"

#include "capture/recorders/frameworks/text.h"
#include "capture/recorders/frameworks/thread.h"

namespace wg::frameworks {
namespace {

std::atomic<Hash> instance_count = 0;

ScopePtr move_under(const ScopePtr& root, const ScopePtr& scope) {
  if (!scope) return root;
  const ScopePtr parent = move_under(root, scope->parent);
  Scope moved = *scope;
  moved.parent = parent;
  moved.hash = mix(hash_of(root), scope->hash);
  return std::make_shared<const Scope>(std::move(moved));
}

}  // namespace

Origins::Origins(spool::Writer& spool) : spool_(spool), serial_(mix(0, ++instance_count)) {
  if (const std::string obstacle = cpython::obstacle(); !obstacle.empty())
    spool.add(spool::Notice{"passes have no Python stacks or modules: " + obstacle});
}

void Origins::follow_pytorch(const TorchListener& listener) {
  listener_ = listener;
  frameworks::follow_pytorch(spool_, listener);
}

spool::Id Origins::here(std::span<const std::string> ranges) {
  return find(is_following_pytorch() ? Moment::TorchLaunch : Moment::Launch, ranges);
}

spool::Id Origins::at_call() { return find(is_following_pytorch() ? Moment::TorchCall : Moment::Launch, {}); }

spool::Id Origins::of_python_thread(const void* thread) {
  Thread& own = Thread::current();
  const CallPtr stack = own.stack_of(cpython::Visit(thread));
  return own.origin_ids.find_or(serial_ ^ hash_of(stack), [&] { return send({.stack = stack}); });
}

spool::Id Origins::find(Moment moment, std::span<const std::string> ranges) {
  Thread& thread = Thread::current();
  const Thread::SiteKey key = thread.site_key(moment);
  if (key.hash == 0) return 0;
  Hash hash = serial_ ^ key.hash;
  for (const std::string& name : ranges) hash = mix(hash, name);
  return thread.origin_ids.find_or(hash, [&] {
    LaunchSite site = thread.launch_site(key);
    ScopePtr root;
    for (const std::string& name : ranges) root = thread.child(root, ScopeKind::Range, name, nullptr);
    if (root) site.scope = move_under(root, site.scope);
    if (listener_ && (site.scope || key.native_stack == nullptr)) frameworks::follow_pytorch(spool_, *listener_);
    return send(site);
  });
}

spool::Id Origins::send(const LaunchSite& site) {
  if (!site.scope && !site.stack) return 0;
  const std::scoped_lock lock(mutex_);
  spool::Origin origin{++origin_count_, scope_id(site.scope), stack_id(site.stack), describe_inputs(site.inputs)};
  if (site.hlo != nullptr) origin.values.push_back({"HLO", std::string(between(site.hlo, "", ", metadata={"))});
  spool_.add(origin);
  return origin.id;
}

spool::Id Origins::scope_id(const ScopePtr& scope) {
  if (!scope) return 0;
  return scope_ids_.find_or(scope->hash, [&] {
    const spool::Id parent = scope_id(scope->parent);
    const spool::Id forward = scope_id(scope->forward);
    spool_.add(spool::OriginScope{++scope_count_, parent, forward, scope->kind, scope->name, scope->path});
    return scope_count_;
  });
}

spool::Id Origins::stack_id(const CallPtr& stack) {
  if (!stack) return 0;
  return stack_ids_.find_or(stack->hash, [&] {
    spool::CallStack record{++stack_count_};
    for (const Call* call = stack.get(); call != nullptr; call = call->caller.get()) record.sites.push_back(call->site);
    spool_.add(record);
    return record.id;
  });
}

}  // namespace wg::frameworks
