// The operators and ranges that are open on one thread. They become scopes only when something is launched in them.
#pragma once

#include <atomic>

#include "capture/recorders/frameworks/native_stacks.h"
#include "capture/recorders/frameworks/python_stacks.h"
#include "capture/recorders/frameworks/torch_inputs.h"

namespace wg::frameworks {

struct OpenScope {
  const void* key = nullptr;  // by which it is closed
  ScopeKind kind = ScopeKind::Operator;
  std::string name;
  Place place;
  ScopePtr forward;
  TorchInputs inputs;
  const char* hlo = nullptr;  // of an XLA operation
  Hash python_position = 0;
  // Of a range, since another thread may end it.
  std::shared_ptr<const std::atomic<bool>> has_ended;
  ScopePtr scope;  // once it has been asked for
};

// All that is known of a launch.
struct LaunchSite {
  ScopePtr scope;
  CallPtr stack;
  std::span<const int64_t> inputs;
  const char* hlo = nullptr;
};

class Thread {
 public:
  // It lasts until the thread's last destructors have run, since programs launch from those too.
  static Thread& current();

  // Null where the thread is already inside the recorder, as when a finaliser runs while that holds the GIL.
  OpenScope* open(const void* key, ScopeKind kind, std::string_view name, Moment moment = Moment::OperatorStart);
  void close(const void* key);
  // Counted from the innermost. Null beyond the outermost.
  OpenScope* open_scope(size_t depth) { return depth < open_count_ ? &open_[open_count_ - 1 - depth] : nullptr; }
  const ScopePtr& innermost_scope() { return scope_at(open_count_ - 1); }

  // Valid until an operator opens.
  LaunchSite launch_site(Moment moment);
  // The stack alone, and at less cost, where neither Python nor a framework has a say. Otherwise null.
  const CallPtr* native_stack();

  CallPtr stack_of(const cpython::Visit& other_thread) {
    return python_stacks_.read(other_thread, Moment::Launch).place.stack;
  }

  const ScopePtr& child(const ScopePtr& parent, ScopeKind kind, std::string_view name, const ModulePtr& module,
                        const ScopePtr& forward = nullptr);

  Cache<int64_t> origin_ids;
  Cache<CallPtr> xla_stacks;
  Cache<bool> module_calls;  // whether each frame is one
  std::vector<cpython::Frame> spare_frames;

 private:
  void remove(size_t place);
  void remove_ended_ranges();
  bool is_still_in_operator(const cpython::Visit& visit);
  PythonPlace locate(const cpython::Visit& visit, Moment moment);
  const ScopePtr& scope_at(size_t place);
  ScopePtr enter_modules(const ScopePtr& parent, const Module* entered, const ModulePtr& module);

  std::vector<OpenScope> open_;  // the outermost first; those past the count keep their memory for reuse
  size_t open_count_ = 0;
  bool is_reading_python_ = false;
  Cache<ScopePtr> scopes_;
  PythonStacks python_stacks_;
  NativeStacks native_stacks_;
};

}  // namespace wg::frameworks
