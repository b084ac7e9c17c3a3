// Tells a recorder where in the user's program the calling thread is: its scopes, its stack and its operator's inputs.
#pragma once

#include <optional>

#include "capture/recorders/frameworks/nodes.h"
#include "capture/recorders/frameworks/torch_hooks.h"

namespace wg::frameworks {

struct LaunchSite;
enum class Moment;

// For any number of threads. It must never be destroyed once it follows PyTorch.
class Origins {
 public:
  explicit Origins(spool::Writer& spool);

  // From now on, or from when the program loads PyTorch.
  void follow_pytorch(const TorchListener& listener = {});

  // The id of a spool::Origin, which is sent the first time, or 0 where nothing is known. The caller holds no lock.
  // `ranges` become the outermost scopes.
  spool::Id here(std::span<const std::string> ranges = {});
  // The same in a call that launches nothing. The program may hold any lock of its own.
  spool::Id at_call();
  // The stack of another thread, from cpython::running_thread(). It waits for the GIL.
  spool::Id of_python_thread(const void* thread);

 private:
  spool::Id find(Moment moment, std::span<const std::string> ranges);
  spool::Id send(const LaunchSite& site);
  spool::Id scope_id(const ScopePtr& scope);
  spool::Id stack_id(const CallPtr& stack);

  spool::Writer& spool_;
  const Hash serial_;  // a forked child has a new spool, to which all must be sent again
  std::optional<TorchListener> listener_;

  std::mutex mutex_;
  Cache<spool::Id> scope_ids_;
  Cache<spool::Id> stack_ids_;
  spool::Id scope_count_ = 0;
  spool::Id stack_count_ = 0;
  spool::Id origin_count_ = 0;
};

}  // namespace wg::frameworks
