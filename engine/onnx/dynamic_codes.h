// Quantises activations to u8 by their own range, as DynamicQuantizeLinear defines it.
#pragma once

#include "engine/onnx/expr.h"

namespace wg {

// All three hold floats.
struct DynamicCodes {
  Expr codes;
  Expr scale;
  Expr zero_point;
};

// The range is taken over these axes, which the scale and the zero point keep.
DynamicCodes quantise_dynamically(Expr x, const Shape& axes);

}  // namespace wg
