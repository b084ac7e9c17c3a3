// The operators and ranges that are open on one thread.
//
// The program's own work empties the processor's caches, so each node that is touched costs a miss. An open scope is
// therefore only a hash of all that it depends on. It is resolved into nodes when a launch in it is new.
#pragma once

#include <atomic>

#include "capture/recorders/frameworks/native_stacks.h"
#include "capture/recorders/frameworks/python_stacks.h"
#include "capture/recorders/frameworks/torch_inputs.h"

namespace wg::frameworks {

struct XlaOperation;

struct OpenScope {
  const void* key = nullptr;  // by which it is closed
  ScopeKind kind = ScopeKind::Operator;
  bool is_placed = false;  // whether `place` and `forward` have been resolved
  bool has_scope = false;  // and `scope`
  Hash hash = 0;           // with the scopes around it
  Hash python_position = 0;
  PlaceKey python;        // empty where it has the place of the scope around it
  Hash forward_hash = 0;  // of a backward operator, which has its forward one's place
  std::string name;
  TorchInputs inputs;
  const char* hlo = nullptr;  // of an XLA operation, as are the next three
  const char* called_hlo = nullptr;
  bool is_transposed = false;  // JAX's word for a part of the backward pass
  CallPtr traced_stack;
  // Of a range, since another thread may end it.
  std::shared_ptr<const std::atomic<bool>> has_ended;

  Place place;
  ScopePtr forward;
  ScopePtr scope;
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
  // Equal for equal launch sites. It is valid until an operator opens.
  struct SiteKey {
    Hash hash = 0;
    PlaceKey python;
    const CallPtr* native_stack = nullptr;
  };

  // It lasts until the thread's last destructors have run, since programs launch from those too.
  static Thread& current();

  // Null where the thread is already inside the recorder, as when a finaliser runs while that holds the GIL.
  OpenScope* open(const void* key, ScopeKind kind, std::string_view name, Moment moment = Moment::OperatorStart);
  void close(const void* key);
  // Counted from the innermost. Null beyond the outermost.
  OpenScope* open_scope(size_t depth) { return depth < open_count_ ? &open_[open_count_ - 1 - depth] : nullptr; }
  // After a change to that many of the innermost scopes.
  void refresh(size_t count);
  // The hash by which a backward operator can name the innermost one.
  Hash describe_forward();

  // With a hash of 0 where the thread is already inside the recorder.
  SiteKey site_key(Moment moment);
  LaunchSite launch_site(const SiteKey& key);
  CallPtr stack_of(const cpython::Visit& other_thread);

  const ScopePtr& child(const ScopePtr& parent, ScopeKind kind, std::string_view name, const ModulePtr& module,
                        const ScopePtr& forward = nullptr);

  Cache<int64_t> origin_ids;
  Cache<CallPtr> xla_stacks;
  Cache<bool> xla_transposes;
  Cache<std::shared_ptr<const XlaOperation>, 4096> xla_operations;
  Cache<bool> module_calls;  // whether each frame is one
  std::vector<cpython::Frame> spare_frames;

 private:
  void remove(size_t place);
  void remove_ended_ranges();
  void rehash(size_t place);
  PlaceKey locate(const cpython::Visit& visit, Moment moment);
  Place place_inside(const OpenScope* outer, const PlaceKey& python);
  OpenScope& resolve(size_t place);
  ScopePtr enter_modules(const ScopePtr& parent, const Module* entered, const ModulePtr& module);

  std::vector<OpenScope> open_;  // the outermost first; those past the count keep their memory for reuse
  size_t open_count_ = 0;
  bool is_reading_python_ = false;
  Cache<ScopePtr> scopes_;
  Cache<uint64_t> described_forwards_;  // each with the age of its description, from 1
  PythonStacks python_stacks_;
  NativeStacks native_stacks_;
};

}  // namespace wg::frameworks
