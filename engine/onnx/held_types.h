// ONNX's element types that the engine lacks. Each is held in a wider one, which has all of its numbers.
#pragma once

#include "engine/tensor/tensor.h"

namespace wg {

struct HeldType {
  int code;  // of TensorProto.DataType
  std::string_view name;
  DType holder;
  int bits;
  // Of the 8-bit floats. Those with a mantissa have one NaN, in the place of -0, and no infinity.
  int mantissa_bits = 0;
  int bias = 0;
  double largest = 0;
};

// Null for any other type.
const HeldType* find_held_type(int64_t code);

// `bytes` are packed as ONNX packs them.
Tensor decode_held(const HeldType& type, const Shape& shape, ByteSpan bytes);

}  // namespace wg
