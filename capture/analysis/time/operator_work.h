// The FLOPs and bytes that a PyTorch operator needs, from the shapes and types of its inputs.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

struct OperatorWork {
  enum class Kind { Other, Matmul, Convolution, Attention };

  Kind kind = Kind::Other;
  // Of one call. The bytes are the least that it must move, and 0 where the work is unknown.
  double flops = 0;
  double bytes = 0;
  int64_t element_bytes = 0;   // Of its operands. 0 where their type is unknown.
  int64_t unaligned_size = 0;  // A matmul's size or a convolution's channels that make no multiple of 16 bytes.
  std::string operands;        // "[4096, 1024] × [1024, 50257] in bf16", for any kind but Other.
};

// The arguments are those that torch.profiler names: "Input Dims", "Input type" and "Concrete Inputs". The kind is
// known without them.
OperatorWork work_of_operator(std::string_view name, const Arguments& arguments);

}  // namespace wg::capture
