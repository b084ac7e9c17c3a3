// Names PyTorch's modules by the attributes that lead to them, as named_modules() does.
#pragma once

#include <span>

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/nodes.h"

namespace wg::frameworks {

// Whether this frame is the call of an nn.Module, which is then its first argument.
bool is_module_call(const spool::CallSite& site);

struct FoundModule {
  ModulePtr module;
  bool is_innermost = true;
};

// The innermost module that is being called. `calls` are the places of those calls, counted from the end of `frames`.
// Naming a module needs the GIL once. Where it may not be taken, the innermost one that has a name is returned.
FoundModule find_module(std::span<const cpython::Frame> frames, std::span<const uint16_t> calls, bool may_take_gil);
// While this stays the same, an address stands for one module.
uint64_t freed_module_count();

// Another thread may have held the table's lock at the fork.
void forget_modules_after_fork();

}  // namespace wg::frameworks
