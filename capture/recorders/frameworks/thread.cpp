#include "capture/recorders/frameworks/thread.h"

#include <pthread.h>

#include <algorithm>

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
  if (open_count_ == open_.size()) open_.emplace_back();
  OpenScope& opened = open_[open_count_];
  // Assigning a pointer that is there already costs nothing.
  if (is_still_in_operator(visit)) {
    opened.place = open_[open_count_ - 1].place;
  } else {
    opened.place = locate(visit, moment).place;
  }
  opened.key = key;
  opened.kind = kind;
  opened.name = name;
  if (open_count_ > 0) {
    opened.forward = open_[open_count_ - 1].forward;
  } else {
    opened.forward = nullptr;
  }
  opened.inputs.clear();
  opened.hlo = nullptr;
  opened.python_position = visit.position();
  opened.has_ended = nullptr;
  opened.scope = nullptr;
  ++open_count_;
  return &opened;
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
  for (; place < open_count_; ++place) open_[place].scope = nullptr;
}

void Thread::remove_ended_ranges() {
  for (size_t place = open_count_; place-- > 0;) {
    if (open_[place].has_ended && *open_[place].has_ended) remove(place);
  }
}

// Whether no Python code has run since the innermost scope opened.
bool Thread::is_still_in_operator(const cpython::Visit& visit) {
  const OpenScope* outer = open_scope(0);
  return outer != nullptr &&
         (!visit || (outer->kind == ScopeKind::Operator && outer->python_position == visit.position()));
}

PythonPlace Thread::locate(const cpython::Visit& visit, Moment moment) {
  const OpenScope* outer = open_scope(0);
  if (is_still_in_operator(visit)) return {outer->place};
  if (!visit) return {};
  is_reading_python_ = true;
  PythonPlace found = python_stacks_.read(visit, moment);
  is_reading_python_ = false;
  // A backward function that is written in Python runs outside its module.
  if (outer != nullptr && outer->forward && !found.place.module) found.place.module = outer->place.module;
  return found;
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

const ScopePtr& Thread::scope_at(size_t place) {
  OpenScope& open = open_[place];
  if (open.scope) return open.scope;
  const ScopePtr parent =
      place == 0 ? enter_modules(nullptr, nullptr, open.place.module)
                 : enter_modules(scope_at(place - 1), open_[place - 1].place.module.get(), open.place.module);
  const bool is_operator = open.kind == ScopeKind::Operator;
  return open.scope = child(parent, open.kind, open.name, open.place.module, is_operator ? open.forward : nullptr);
}

const CallPtr* Thread::native_stack() {
  return open_count_ == 0 && !cpython::is_present() ? &native_stacks_.read() : nullptr;
}

LaunchSite Thread::launch_site(Moment moment) {
  if (is_reading_python_) return {};
  remove_ended_ranges();
  const PythonPlace found = locate(cpython::Visit(), moment);
  const OpenScope* open = open_scope(0);
  const ModulePtr& module = found.place.module;
  LaunchSite site{.stack = found.place.stack};
  site.scope = open == nullptr ? enter_modules(nullptr, nullptr, module)
                               : enter_modules(innermost_scope(), open->place.module.get(), module);
  if (found.fused_operators && !found.fused_operators->empty()) {
    site.scope = child(site.scope, ScopeKind::Operator, *found.fused_operators, module, open ? open->forward : nullptr);
  } else if (open != nullptr) {
    site.inputs = open->inputs;
    site.hlo = open->hlo;
  }
  // Under Python, the native stack of a framework's own thread says nothing of the user's code.
  if (!site.stack && (open == nullptr || !cpython::is_present())) site.stack = native_stacks_.read();
  return site;
}

}  // namespace wg::frameworks
