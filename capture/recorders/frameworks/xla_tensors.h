// The tensors that an XLA operation reads and writes, and what it does with them, from its HLO.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "capture/recorders/frameworks/tensor.h"

namespace wg::frameworks {

// Its tensors have no addresses.
struct XlaOperation {
  std::vector<Tensor> results;  // none if one cannot be read
  bool is_backward = false;

  // The rest is known of a fusion alone.
  bool is_fusion = false;
  std::vector<std::optional<Tensor>> operands;
  bool is_elementwise = false;
  bool tests_finiteness = false;
  bool writes_in_part = false;
  bool casts_bits = false;
};

// `hlo` is as "name = (f32[8]{0}, bf16[4,8]{1,0}) fusion(...)", and `body` has such a line for each fused instruction.
XlaOperation read_xla_operation(std::string_view hlo, std::string_view body);

// The one that this thread is launching, or null.
std::shared_ptr<const XlaOperation> current_xla_operation();

// Whether this launch is a part of XLA's tuning, which tries kernels on random numbers between guard bytes of NaN.
bool is_xla_tuning(std::string_view kernel);

}  // namespace wg::frameworks
