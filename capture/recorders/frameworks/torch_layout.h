// Where PyTorch keeps the fields that the hooks read, in bytes. PyTorch promises none of it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace wg::frameworks::torch_layout {

// In a RecordFunction, from its sequence number.
constexpr size_t kInputsStart = 8;
constexpr size_t kInputCount = 16;
constexpr size_t kOutputsStart = 80;
constexpr size_t kOutputsEnd = 88;
constexpr size_t kForwardThread = 104;

// After the virtual table and the reference counts: a TensorImpl's storage, a StorageImpl's data, a list's elements.
constexpr size_t kFirstMember = 16;

// In a TensorImpl, from its rank. A tensor of a higher rank than kInlineRank has a pointer in the place of its sizes.
constexpr size_t kSizes = 8;
constexpr size_t kStorageOffset = 88;
constexpr size_t kElementCount = 96;
constexpr size_t kType = 104;
constexpr int64_t kInlineRank = 5;

struct IValue {
  const void* payload;
  uint32_t tag;
};
constexpr uint32_t kTensorTag = 1;
constexpr uint32_t kIntegerTag = 5;

}  // namespace wg::frameworks::torch_layout
