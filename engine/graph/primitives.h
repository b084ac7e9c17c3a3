// The primitives that every operator is lowered to. Each makes one dense row-major value.
#pragma once

#include <variant>

#include "engine/tensor/tensor.h"

namespace wg {

// A float of fewer than 32 bits. Arithmetic on it is done in f32.
inline bool is_narrow_float(DType dtype) { return is_float(dtype) && bits_of(dtype) < 32; }

// Operands and result share a type, except where noted, and except that a narrow float's second operand may be f32.
// NaN and Inf follow C, and Min, Max, Relu and Sign keep a NaN. Integers wrap, and an integer divided by zero is 0.
enum class ScalarOp {
  Cast,     // to the result's type, as store_real and store_integer do it
  Bitcast,  // to another type of the same width
  Neg,
  Abs,
  Sign,
  Relu,
  Floor,
  Ceil,
  Round,  // floats alone, down to IsInf; Round takes ties to even
  Sqrt,
  Reciprocal,
  Exp,
  Expm1,
  Log,
  Log1p,
  Sin,
  Cos,
  Atan,
  Tanh,
  Erf,
  Sigmoid,
  Softplus,
  Gelu,
  GeluTanh,
  IsNan,
  IsInf,  // give bool
  Not,
  Add,
  Sub,
  Mul,
  Div,
  Pow,
  Min,
  Max,
  Mod,   // has the sign of the divisor
  Fmod,  // has the sign of the dividend
  Equal,
  Less,
  LessEqual,  // give bool
  And,
  Or,
  Xor,         // on bool, or bit by bit on integers
  Where,       // (bool, if true, if false)
  Dequantize,  // (code, scale, zero point) gives (code - zero point) * scale in the scale's type
};

std::string_view name_of(ScalarOp op);  // "add", "gelu_tanh", "is_nan"
int arity_of(ScalarOp op);

// A tensor seen as [outer, length, inner], to be worked along `length`.
struct Rows {
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;

  int64_t count() const { return outer * inner; }
  bool operator==(const Rows&) const = default;
};

// The rows along the axes from `first` up to `end`.
Rows rows_of(const Shape& shape, int64_t first, int64_t end);

struct Input {};

struct Constant {
  Tensor tensor;
};

// All inputs have the result's shape; broadcasts are Views.
struct Elementwise {
  ScalarOp op;
};

// result[c] = input.flat[offset + sum(c * strides)]: reshape, transpose, slice, broadcast and sliding windows.
struct View {
  int64_t offset = 0;
  Shape strides;
};

// Padding is a Concat with broadcast constants.
struct Concat {
  int64_t axis;
};

// (data, indices), of one shape except along the axis; the result has the indices' shape. A negative index counts from
// the end. One out of range is an error that the checks report; it reads the nearest element, to stay inside memory.
struct Gather {
  int64_t axis;
};

// (data, indices, updates): the data with updates combined in at the indices. A negative index counts from the end. One
// out of range is an error that the checks report; its update is left out.
struct Scatter {
  enum class Combine { Replace, Add, Mul, Min, Max };
  int64_t axis;
  Combine combine;
};

// The result is any shape of rows.count() elements. Min and Max keep a NaN, and of an empty row give the far end of the
// type. The Arg kinds give i64, and take a NaN as the extreme.
struct Reduce {
  enum class Kind { Sum, Prod, Min, Max, ArgMin, ArgMax, ArgMinLast, ArgMaxLast };
  Kind kind;
  Rows rows;
};

// Inclusive running sums.
struct Scan {
  Rows rows;
};

// The i64 positions of each row's first k elements in sorted order, as [outer, k, inner]. Ties go to the lower
// position, and NaN sorts above everything.
struct TopK {
  Rows rows;
  int64_t k;
  bool largest;
};

// exp(x - max) / sum, or its logarithm. A row with a NaN or +Inf, or of -Inf alone, is all NaN.
struct Softmax {
  Rows rows;
  bool log;
};

// (x - mean) / sqrt(variance + epsilon), with the mean taken as 0 unless `centre`: the layer, group and RMS norms.
struct Normalize {
  Rows rows;
  bool centre;
  double epsilon;
};

// [batch..., M, K] by [batch..., K, N], with equal batch axes.
struct MatMul {};

// [N, C, space...] with weights [O, C / groups, kernel...], or [C, O / groups, kernel...] if transposed. The padding at
// the far end follows from the result's shape. Padding is zeros that are multiplied like any other element.
struct Conv {
  Shape strides;
  Shape dilations;
  Shape pads_begin;
  int64_t groups = 1;
  bool transposed = false;
};

using Primitive = std::variant<Input, Constant, Elementwise, View, Concat, Gather, Scatter, Reduce, Scan, TopK, Softmax,
                               Normalize, MatMul, Conv>;

}  // namespace wg
