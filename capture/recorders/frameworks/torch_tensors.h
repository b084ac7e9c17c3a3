// Where PyTorch's tensors lie in memory: those of the operators that a thread is in, and those that Python hands to a
// kernel's launcher, as with Triton and Inductor.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "capture/recorders/frameworks/tensor.h"
#include "capture/recorders/frameworks/torch_inputs.h"

namespace wg::frameworks {

// One call of an operator that has launched something.
struct OperatorCall {
  bool is_built_in = false;     // PyTorch's own, whose kernels write nothing but its tensors and its workspace
  bool writes_in_part = false;  // as index_copy_ and scatter_ do
  std::vector<Tensor> outputs;  // to be read only once it has ended
  std::atomic<bool> has_ended = false;
};

// For a TorchListener.
void note_operator_start(const void* record, std::string_view name, const TorchLayout& layout);
void note_operator_end(const void* record, const TorchLayout& layout);

struct LaunchTensors {
  std::shared_ptr<const OperatorCall> call;  // null outside any operator
  // The innermost operator's inputs, and those of the operators around it. They last until the next one starts or ends.
  std::span<const Tensor> inputs;
  std::span<const Tensor> outer_inputs;
  std::vector<Tensor> arguments;  // of the innermost Python functions, outside a built-in operator
};
LaunchTensors tensors_of_this_thread();
// Where the memory of a Python object starts, if it is a tensor that has some, and else 0.
uint64_t storage_address_of(void* object);

// From now on `on_block` is told of each block that PyTorch's CUDA allocator hands out, on the thread that asked for
// it. Does nothing where PyTorch is not loaded.
void follow_torch_allocator(void (*on_block)(uint64_t address, uint64_t size));

}  // namespace wg::frameworks
