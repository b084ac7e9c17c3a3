// Follows the blocks of PyTorch's CUDA allocator, and says which hold parameters, gradients and an optimiser's state.
//
// The allocator reports each block to two functions of libc10, for PyTorch's own profiler. Those calls are redirected.
// That needs no layout, and reaches every thread.
#pragma once

#include "capture/recorders/frameworks/cpython.h"
#include "capture/recorders/frameworks/nodes.h"
#include "capture/recorders/frameworks/torch_inputs.h"
#include "capture/recorders/spool/memory.h"

namespace wg::frameworks {

class Thread;

// Its functions may be called under the allocator's lock or the GIL, and must not throw.
struct PoolListener {
  void (*on_refusal)(int device, int64_t size, int64_t allocated, int64_t reserved) = nullptr;
  // The size is negative as the block is freed. `allocated` is the device's new total. Without this function, neither
  // blocks nor their uses are followed.
  void (*on_block)(int device, uint64_t address, int64_t size, int64_t allocated) = nullptr;
  void (*on_use)(spool::MemoryEvent::Kind kind, uint64_t address, std::string_view module, uint64_t owner) = nullptr;
};

// Does nothing where PyTorch's CUDA allocator is not loaded. Returns false if it is, and makes no such reports.
bool follow_torch_pool(const PoolListener& listener);

// During on_block: whether PyTorch wants the block as a workspace for cuBLAS. It unwinds a few frames.
bool is_making_blas_workspace();

// For the hooks of modules, operators and ranges. The first needs the GIL, and the last may take it.
void note_parameters(cpython::Object module, const Module& name);
void note_gradient(Thread& thread, const void* record, std::string_view name, const TorchLayout& layout);
void note_optimiser_state(std::string_view ended_range);

}  // namespace wg::frameworks
