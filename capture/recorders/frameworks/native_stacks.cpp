#include "capture/recorders/frameworks/native_stacks.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <filesystem>
#include <span>

namespace wg::frameworks {
namespace {

constexpr size_t kDeepest = 64;
constexpr size_t kMostSteps = 65536;

struct Return {
  uintptr_t address = 0;
  const uintptr_t* slot = nullptr;
};

_Unwind_Reason_Code add_return(_Unwind_Context* context, void* list) {
  auto& returns = *static_cast<std::vector<Return>*>(list);
  // A call pushes its return address just below the caller's frame.
  const Return found{_Unwind_GetIP(context), reinterpret_cast<const uintptr_t*>(_Unwind_GetCFA(context)) - 1};
  if (found.address != 0) returns.push_back(found);
  return returns.size() < kDeepest ? _URC_NO_REASON : _URC_END_OF_STACK;
}

int find_object(dl_phdr_info* object, size_t /*size*/, void* found) {
  auto& site = *static_cast<spool::CallSite*>(found);
  const uintptr_t address = site.address - object->dlpi_addr;
  const bool holds_it = std::ranges::any_of(std::span(object->dlpi_phdr, object->dlpi_phnum), [&](const auto& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
  });
  if (holds_it) site = {.file = object->dlpi_name[0] != 0 ? object->dlpi_name : "/proc/self/exe", .address = address};
  return holds_it ? 1 : 0;
}

spool::CallSite site_of(uintptr_t address) {
  spool::CallSite site{.address = address};
  dl_iterate_phdr(find_object, &site);
  std::error_code failure;
  site.file = std::filesystem::canonical(site.file, failure);
  return site;
}

}  // namespace

// It reads other functions' frames on purpose.
__attribute__((noinline, no_sanitize("address", "thread"))) const CallPtr& NativeStacks::read() {
  const auto stack_pointer = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
  const std::map<uintptr_t, Step>* choices = &by_stack_pointer_;
  for (uintptr_t word = stack_pointer;;) {
    const auto found = choices->find(word);
    if (found == choices->end()) return unwind(stack_pointer);
    const Step& step = found->second;
    if (step.slot == nullptr) return step.stack;
    word = *step.slot;
    choices = &step.by_address;
  }
}

__attribute__((no_sanitize("address", "thread"))) const CallPtr& NativeStacks::unwind(uintptr_t stack_pointer) {
  std::vector<Return> returns;
  returns.reserve(kDeepest);
  _Unwind_Backtrace(add_return, &returns);
  std::erase_if(returns, [&](const Return& each) { return reinterpret_cast<uintptr_t>(each.slot) < stack_pointer; });

  CallPtr stack;
  for (auto each = returns.rbegin(); each != returns.rend(); ++each)
    stack = calls_.find_or(mix(hash_of(stack), each->address), [&] { return add_call(stack, site_of(each->address)); });

  // Signal handlers, and other processors than x86-64, keep return addresses elsewhere.
  for (const Return& each : returns) {
    if (*each.slot != each.address) return uncached_ = stack;
  }
  if (step_count_ > kMostSteps) {
    by_stack_pointer_.clear();
    step_count_ = 0;
  }
  Step* step = &by_stack_pointer_[stack_pointer];
  for (const Return& each : returns) {
    // A function whose frame varies in size has moved the slot.
    if (step->slot != each.slot) *step = {.slot = each.slot};
    const auto [next, is_new] = step->by_address.try_emplace(each.address);
    step_count_ += is_new ? 1 : 0;
    step = &next->second;
  }
  *step = {.stack = stack};
  return step->stack;
}

}  // namespace wg::frameworks
