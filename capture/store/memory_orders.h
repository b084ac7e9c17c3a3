// The tensors that a model's kernels find in another order than the model's, in which a capture holds all values.
#pragma once

#include <map>

#include "capture/store/reader.h"

namespace wg::capture {

// The tensor is [outer, length, inner], and memory holds it as [outer, inner, length]. The default moves nothing.
struct MemoryOrder {
  std::string name;  // "channels last" or "transposed"
  int64_t length = 1;
  int64_t inner = 1;
};

// By tensor.
std::map<Id, MemoryOrder> read_memory_orders(const Reader& reader);

}  // namespace wg::capture
