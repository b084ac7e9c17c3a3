// The shapes and types of a PyTorch operator's inputs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/recorders/spool/origins.h"

namespace wg::frameworks {

// PyTorch promises no layout, so this is found anew in each process. Offsets are in bytes.
struct TorchLayout {
  size_t sequence_number = 0;  // in a RecordFunction
  uint32_t list_tag = 0;       // of an IValue
  size_t tensor_rank = 0;      // in a TensorImpl
  const void* undefined_tensor = nullptr;
};

// Packed into numbers. They are copied as the operator starts, since PyTorch drops them before it runs.
using TorchInputs = std::vector<int64_t>;

// The known operator from which the layout is found is aten::_foreach_zero_, of one tensor.
struct KnownOperator {
  static constexpr int64_t kSequenceNumber = 37;
  static constexpr int64_t kShape[] = {3, 5, 7};
  static constexpr int32_t kType = 7;  // double
  const void* tensor = nullptr;        // its TensorImpl
};

// Each of these takes a RecordFunction during its start callback.
std::optional<TorchLayout> find_layout(const void* record, const KnownOperator& known);
void read_inputs(const void* record, const TorchLayout& layout, bool with_values, TorchInputs& inputs);
// -1 for an operator that autograd does not see.
int64_t sequence_number_of(const void* record, const TorchLayout& layout);
uint64_t forward_thread_of(const void* record, const TorchLayout& layout);

// "Input Dims" and "Input type", as an imported torch.profiler trace has them. Inputs that were read with
// their values also give "Concrete Inputs": the integers, the booleans and the lists of those.
std::vector<spool::OperatorValue> describe_inputs(std::span<const int64_t> inputs);

}  // namespace wg::frameworks
