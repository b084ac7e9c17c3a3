#include "capture/recorders/frameworks/thread.h"

#include <pthread.h>

#include <algorithm>

#include "capture/recorders/frameworks/forwards.h"

namespace wg::frameworks {
namespace {

// Scopes that are never closed, or that are closed on another thread, would pile up.
constexpr size_t kMostOpen = 128;

thread_local Thread* this_thread = nullptr;

pthread_key_t make_cleanup_key() {
  pthread_key_t key{};
  pthread_key_create(&key, [](void* thread) {
    this_thread = nullptr;
    delete static_cast<Thread*>(thread);
  });
  return key;
}

}  // namespace

Thread& Thread::current() {
  if (this_thread == nullptr) {
    static const pthread_key_t cleanup = make_cleanup_key();
    this_thread = new Thread;
    pthread_setspecific(cleanup, this_thread);
  }
  return *this_thread;
}

OpenScope* Thread::open(const void* key, ScopeKind kind, std::string_view name, Moment moment) {
  if (is_reading_python_) return nullptr;
  remove_ended_ranges();
  if (open_count_ == kMostOpen) remove(0);
  const cpython::Visit visit;
  const PlaceKey python = locate(visit, moment);
  if (open_count_ == open_.size()) open_.emplace_back();
  OpenScope& opened = open_[open_count_];
  opened.key = key;
  opened.kind = kind;
  opened.is_placed = false;
  opened.python_position = visit.position();
  opened.python = python;
  opened.forward_hash = 0;
  opened.name = name;
  opened.inputs.clear();
  opened.hlo = nullptr;
  opened.traced_stack = nullptr;
  opened.has_ended = nullptr;
  rehash(open_count_++);
  return &opened;
}

void Thread::rehash(size_t place) {
  OpenScope& open = open_[place];
  const Hash around = (place > 0 ? open_[place - 1].hash : 0) + static_cast<Hash>(open.kind);
  open.hash = mix(mix(around, open.python.hash ^ open.forward_hash ^ hash_of(open.traced_stack)), open.name);
  open.has_scope = false;
}

void Thread::refresh(size_t count) {
  for (size_t place = open_count_ - count; place < open_count_; ++place) {
    open_[place].is_placed = false;
    rehash(place);
  }
}

void Thread::close(const void* key) {
  for (size_t place = open_count_; place-- > 0;) {
    if (open_[place].key != key) continue;
    // Ranges may overlap. What is left open inside an operator is asynchronous work, which launches nothing more.
    if (open_[place].kind == ScopeKind::Range) return remove(place);
    open_count_ = place;
    return;
  }
}

void Thread::remove(size_t place) {
  const auto removed = open_.begin() + static_cast<ptrdiff_t>(place);
  std::rotate(removed, removed + 1, open_.begin() + static_cast<ptrdiff_t>(open_count_--));
  for (; place < open_count_; ++place) rehash(place);
}

void Thread::remove_ended_ranges() {
  for (size_t place = open_count_; place-- > 0;) {
    if (open_[place].has_ended && *open_[place].has_ended) remove(place);
  }
}

// Empty where no Python code has run since the innermost operator opened.
PlaceKey Thread::locate(const cpython::Visit& visit, Moment moment) {
  const OpenScope* outer = open_scope(0);
  const bool is_in_operator = outer != nullptr && outer->kind == ScopeKind::Operator;
  if (!visit || (is_in_operator && outer->python_position == visit.position())) return {};
  is_reading_python_ = true;
  const PlaceKey found = python_stacks_.read(visit, moment);
  is_reading_python_ = false;
  return found;
}

Place Thread::place_inside(const OpenScope* outer, const PlaceKey& python) {
  if (python.hash == 0) return outer != nullptr ? outer->place : Place();
  Place place = python_stacks_.place_of(python).place;
  // A backward function that is written in Python runs outside its module.
  if (outer != nullptr && outer->forward && !place.module) place.module = outer->place.module;
  return place;
}

const ScopePtr& Thread::child(const ScopePtr& parent, ScopeKind kind, std::string_view name, const ModulePtr& module,
                              const ScopePtr& forward) {
  const Hash context = mix(mix(hash_of(parent) + static_cast<Hash>(kind), hash_of(module)), hash_of(forward));
  const Hash hash = mix(context, name);
  return scopes_.find_or(hash, [&] {
    return std::make_shared<const Scope>(
        Scope{parent, forward, kind, std::string(name), module ? module->path : std::string(), hash});
  });
}

// Adds the scopes of `module` and its callers, but for those that `parent` is already in.
ScopePtr Thread::enter_modules(const ScopePtr& parent, const Module* entered, const ModulePtr& module) {
  if (!module || (entered != nullptr && entered->hash == module->hash)) return parent;
  return scopes_.find_or(mix(mix(hash_of(parent), module->hash), entered != nullptr ? entered->hash : 0), [&] {
    return child(enter_modules(parent, entered, module->caller), ScopeKind::Module, module->name, module);
  });
}

OpenScope& Thread::resolve(size_t place) {
  OpenScope& open = open_[place];
  if (open.has_scope) return open;
  const OpenScope* outer = place > 0 ? &resolve(place - 1) : nullptr;
  if (!std::exchange(open.is_placed, true)) {
    const Forward forward = open.forward_hash != 0 ? Forwards::of_process().described(open.forward_hash) : Forward();
    open.place = forward.scope ? forward.place : place_inside(outer, open.python);
    open.forward = forward.scope || outer == nullptr ? forward.scope : outer->forward;
    if (open.traced_stack) open.place.stack = open.traced_stack;
  }
  const ScopePtr parent = outer == nullptr ? enter_modules(nullptr, nullptr, open.place.module)
                                           : enter_modules(outer->scope, outer->place.module.get(), open.place.module);
  const bool is_operator = open.kind == ScopeKind::Operator;
  open.scope = child(parent, open.kind, open.name, open.place.module, is_operator ? open.forward : nullptr);
  open.has_scope = true;
  return open;
}

Hash Thread::describe_forward() {
  Forwards& forwards = Forwards::of_process();
  const Hash hash = open_[open_count_ - 1].hash;
  const uint64_t age = forwards.age() + 1;
  if (std::exchange(described_forwards_.find_or(hash, [] { return uint64_t{0}; }), age) != age) {
    const OpenScope& open = resolve(open_count_ - 1);
    forwards.describe(hash, {open.scope, open.place});
  }
  return hash;
}

Thread::SiteKey Thread::site_key(Moment moment) {
  if (is_reading_python_) return {};
  remove_ended_ranges();
  SiteKey key{.python = locate(cpython::Visit(), moment)};
  const OpenScope* open = open_scope(0);
  key.hash = mix(open != nullptr ? open->hash : 0, key.python.hash);
  if (open != nullptr && !key.python.is_fused) {
    const auto inputs = std::as_bytes(std::span(open->inputs));
    key.hash = mix(key.hash ^ reinterpret_cast<uintptr_t>(open->hlo),
                   std::string_view(reinterpret_cast<const char*>(inputs.data()), inputs.size()));
  }
  // Under Python, the native stack of a framework's own thread says nothing of the user's code.
  if (!cpython::is_present() || (open == nullptr && key.python.hash == 0)) {
    key.native_stack = &native_stacks_.read();
    key.hash ^= hash_of(*key.native_stack);
  }
  return key;
}

LaunchSite Thread::launch_site(const SiteKey& key) {
  const OpenScope* open = open_count_ > 0 ? &resolve(open_count_ - 1) : nullptr;
  const Place place = place_inside(open, key.python);
  LaunchSite site{.stack = place.stack || key.native_stack == nullptr ? place.stack : *key.native_stack};
  site.scope = open == nullptr ? enter_modules(nullptr, nullptr, place.module)
                               : enter_modules(open->scope, open->place.module.get(), place.module);
  if (const auto fused = key.python.is_fused ? python_stacks_.place_of(key.python).fused_operators : nullptr) {
    site.scope =
        child(site.scope, ScopeKind::Operator, *fused, place.module, open != nullptr ? open->forward : nullptr);
  } else if (open != nullptr) {
    site.inputs = open->inputs;
    site.hlo = open->hlo;
  }
  return site;
}

CallPtr Thread::stack_of(const cpython::Visit& other_thread) {
  return python_stacks_.place_of(python_stacks_.read(other_thread, Moment::Launch)).place.stack;
}

}  // namespace wg::frameworks
