#include "capture/recorders/frameworks/torch_pool.h"

#include <pthread.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <unordered_set>

#include "capture/recorders/frameworks/imports.h"
#include "capture/recorders/frameworks/library.h"
#include "capture/recorders/frameworks/thread.h"
#include "capture/recorders/frameworks/torch_layout.h"
#include "capture/recorders/frameworks/torch_tensors.h"

namespace wg::frameworks {
namespace {

using BlockUse = spool::MemoryEvent::Kind;

struct TorchDevice {
  int8_t type;
  int8_t index;
};

struct TorchPool {
  PoolListener listener;
  void (*report_block)(void* address, int64_t size, size_t allocated, size_t reserved, TorchDevice device) = nullptr;
  void (*report_refusal)(int64_t size, size_t allocated, size_t reserved, TorchDevice device) = nullptr;
  std::array<void*, 3> workspace_makers{};
  std::atomic<bool> is_followed = false;  // not in a forked child, which cannot use the GPU
  std::atomic<int64_t> allocated = 0;
  std::atomic<int64_t> most_after_a_step = 0;
  std::atomic<int64_t> step_count = 0;
};
constinit TorchPool torch_pool;

bool follows_blocks() {
  return torch_pool.is_followed.load(std::memory_order_acquire) && torch_pool.listener.on_block != nullptr;
}

void report_pool_block(void* address, int64_t size, size_t allocated, size_t reserved, TorchDevice device) {
  torch_pool.report_block(address, size, allocated, reserved, device);
  if (!follows_blocks()) return;
  torch_pool.allocated.store(static_cast<int64_t>(allocated), std::memory_order_relaxed);
  torch_pool.listener.on_block(device.index, reinterpret_cast<uintptr_t>(address), size,
                               static_cast<int64_t>(allocated));
}

void report_pool_refusal(int64_t size, size_t allocated, size_t reserved, TorchDevice device) {
  torch_pool.report_refusal(size, allocated, reserved, device);
  if (torch_pool.is_followed)
    torch_pool.listener.on_refusal(device.index, size, static_cast<int64_t>(allocated), static_cast<int64_t>(reserved));
}

// Borrowed from the object, or null.
cpython::Object own_attribute(cpython::Object object, const char* name) {
  const cpython::Reference attributes(cpython::api().PyObject_GenericGetDict(object, nullptr));
  return attributes.get() == nullptr ? nullptr : cpython::api().PyDict_GetItemString(attributes.get(), name);
}

// Does nothing for what is no dictionary.
template <typename Visit>
void for_each_item(cpython::Object dictionary, const Visit& visit) {
  cpython::Object key = nullptr;
  cpython::Object value = nullptr;
  for (ssize_t place = 0; dictionary != nullptr && cpython::api().PyDict_Next(dictionary, &place, &key, &value) != 0;)
    visit(key, value);
}

void tell_use(BlockUse use, uint64_t address, std::string_view module = {}, uint64_t owner = 0) {
  if (address != 0) torch_pool.listener.on_use(use, address, module, owner);
}

// Some modules are never called, and only hold weights for their parents.
void note_parameters_under(cpython::Object module, const std::string& path, const std::string& prefix,
                           std::unordered_set<cpython::Object>& seen) {
  if (!seen.insert(module).second) return;
  for (const char* table : {"_parameters", "_buffers"}) {
    for_each_item(own_attribute(module, table), [&](cpython::Object /*name*/, cpython::Object tensor) {
      tell_use(BlockUse::Parameter, storage_address_of(tensor), path);
    });
  }
  for_each_item(own_attribute(module, "_modules"), [&](cpython::Object key, cpython::Object child) {
    const std::string name = cpython::text_of(key);
    if (name == "_orig_mod") return note_parameters_under(child, path, prefix, seen);
    note_parameters_under(child, prefix + name, prefix + name + '.', seen);
  });
}

// The range around a step is opened by a function that takes the optimiser.
cpython::Object stepping_optimiser(const cpython::Visit& visit) {
  constexpr size_t kFrames = 6;
  cpython::Object optimiser_class = cpython::global_of("torch.optim.optimizer", "Optimizer");
  if (optimiser_class == nullptr) return nullptr;
  std::vector<cpython::Frame> frames;
  std::vector<cpython::Object> arguments;
  visit.read_frames(frames);
  for (size_t depth = 0; depth < std::min(kFrames, frames.size()); ++depth)
    cpython::arguments_of(frames[depth], arguments);
  for (cpython::Object argument : arguments) {
    if (argument != nullptr && cpython::api().PyType_IsSubtype(cpython::type_of(argument), optimiser_class) != 0)
      return argument;
  }
  return nullptr;
}

}  // namespace

bool follow_torch_pool(const PoolListener& listener) {
  constexpr const char* kBlock = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
  constexpr const char* kRefusal = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";
  void* allocator = dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD);
  if (allocator == nullptr || torch_pool.is_followed) return true;
  if (!load_symbol(allocator, kBlock, torch_pool.report_block) ||
      !load_symbol(allocator, kRefusal, torch_pool.report_refusal))
    return false;
  torch_pool.listener = listener;
  if (void* kernels = dlopen("libtorch_cuda.so", RTLD_NOW | RTLD_NOLOAD)) {
    torch_pool.workspace_makers = {dlsym(kernels, "_ZN2at4cuda24getCurrentCUDABlasHandleEv"),
                                   dlsym(kernels, "_ZN2at4cuda24getCurrentCUDABlasHandleEb"),
                                   dlsym(kernels, "_ZN2at4cuda22getCUDABlasLtWorkspaceEv")};
  }
  pthread_atfork(nullptr, nullptr, [] { torch_pool.is_followed = false; });
  torch_pool.is_followed = true;
  std::map<std::string_view, void*> replacements{{kRefusal, reinterpret_cast<void*>(report_pool_refusal)}};
  if (listener.on_block != nullptr) replacements[kBlock] = reinterpret_cast<void*>(report_pool_block);
  redirect_imports(allocator, replacements);
  return true;
}

bool is_making_blas_workspace() {
  struct Search {
    int frames_left = 20;
    bool is_found = false;
  } search;
  const auto look = [](_Unwind_Context* frame, void* state) {
    auto& [frames_left, is_found] = *static_cast<Search*>(state);
    void* function = reinterpret_cast<void*>(_Unwind_GetRegionStart(frame));
    is_found = function != nullptr && std::ranges::count(torch_pool.workspace_makers, function) > 0;
    return is_found || --frames_left == 0 ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(look, &search);
  return search.is_found;
}

void note_parameters(cpython::Object module, const Module& name) {
  if (!follows_blocks()) return;
  std::unordered_set<cpython::Object> seen;
  note_parameters_under(module, name.path, name.prefix, seen);
}

// A gradient is taken over by a detach, or else added or copied into its place.
void note_gradient(Thread& thread, const void* record, std::string_view name, const TorchLayout& layout) {
  using namespace torch_layout;
  if (!follows_blocks() || (name != "aten::detach" && name != "aten::add_" && name != "aten::copy_")) return;
  const OpenScope* around = thread.open_scope(0);
  if (around == nullptr || around->name != "torch::autograd::AccumulateGrad") return;
  const auto* inputs = field_at<const IValue*>(record, layout.sequence_number + kInputsStart);
  if (field_at<size_t>(record, layout.sequence_number + kInputCount) == 0 || inputs->tag != kTensorTag) return;
  if (const void* storage = field_at(inputs->payload, kFirstMember))
    tell_use(BlockUse::Gradient, field_at<uint64_t>(storage, kFirstMember));
}

// State is made in the first steps, or else raises the pool's total.
void note_optimiser_state(std::string_view ended_range) {
  constexpr int64_t kFirstSteps = 4;
  if (!follows_blocks() || !ended_range.starts_with("Optimizer.step#")) return;
  const int64_t allocated = torch_pool.allocated;
  if (++torch_pool.step_count > kFirstSteps && allocated <= torch_pool.most_after_a_step) return;
  torch_pool.most_after_a_step = allocated;
  const cpython::Visit visit;
  if (!visit) return;
  const cpython::Gil gil;
  cpython::Object optimiser = stepping_optimiser(visit);
  if (optimiser == nullptr) return;
  for_each_item(own_attribute(optimiser, "state"), [](cpython::Object parameter, cpython::Object state) {
    const uint64_t owner = storage_address_of(parameter);
    tell_use(BlockUse::Parameter, owner);
    for_each_item(state, [&](cpython::Object /*name*/, cpython::Object tensor) {
      tell_use(BlockUse::OptimiserState, storage_address_of(tensor), {}, owner);
    });
  });
}

}  // namespace wg::frameworks
