#include "engine/graph/primitives.h"

#include <array>

namespace wg {

std::string_view name_of(ScalarOp op) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"cast",  "bitcast",    "neg",        "abs",      "sign", "relu",      "floor",  "ceil",      "round",
       "sqrt",  "reciprocal", "exp",        "expm1",    "log",  "log1p",     "sin",    "cos",       "atan",
       "tanh",  "erf",        "sigmoid",    "softplus", "gelu", "gelu_tanh", "is_nan", "is_inf",    "not",
       "add",   "sub",        "mul",        "div",      "pow",  "min",       "max",    "mod",       "fmod",
       "equal", "less",       "less_equal", "and",      "or",   "xor",       "where",  "dequantize"});
  static_assert(kNames.size() == static_cast<size_t>(ScalarOp::Dequantize) + 1);
  return kNames[static_cast<size_t>(op)];
}

int arity_of(ScalarOp op) {
  if (op < ScalarOp::Add) return 1;
  return op < ScalarOp::Where ? 2 : 3;
}

Rows rows_of(const Shape& shape, int64_t first, int64_t end) {
  const std::span sizes(shape);
  return {element_count(sizes.first(first)), element_count(sizes.subspan(first, end - first)),
          element_count(sizes.subspan(end))};
}

}  // namespace wg
