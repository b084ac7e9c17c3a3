// The tensors that an XLA operation writes, from its line of HLO.
#pragma once

#include <vector>

#include "capture/recorders/frameworks/tensor.h"

namespace wg::frameworks {

// Of "name = (f32[8]{0}, bf16[4,8]{1,0}) fusion(...)". They have no addresses. Nothing if one cannot be read.
std::vector<Tensor> xla_results_of(std::string_view hlo);

// The HLO of the operation that this thread is launching, or null.
const char* current_hlo();

// Whether this launch is a part of XLA's tuning, which tries kernels on random numbers between guard bytes of NaN.
bool is_xla_tuning(std::string_view kernel);

}  // namespace wg::frameworks
