// One thread's native stack, as return addresses.
//
// Unwinding takes microseconds, so it is done once for each path of calls. It notes where on the stack each return
// address lies. The next time, the same stack pointer and the same addresses in those slots prove the same path.
#pragma once

#include <map>

#include "capture/recorders/frameworks/nodes.h"

namespace wg::frameworks {

class NativeStacks {
 public:
  // Valid until the next call.
  const CallPtr& read();

 private:
  // A return address leads to the slot of the next, and the last to the whole stack.
  struct Step {
    const uintptr_t* slot = nullptr;
    std::map<uintptr_t, Step> by_address;
    CallPtr stack;
  };

  const CallPtr& unwind(uintptr_t stack_pointer);

  std::map<uintptr_t, Step> by_stack_pointer_;
  size_t step_count_ = 0;
  Cache<CallPtr> calls_;
  CallPtr uncached_;
};

}  // namespace wg::frameworks
