// Operators on numbers that a narrower type would reach, against results worked by hand or by the C library.
#include <cfloat>
#include <cmath>

#include "tests/engine/onnx/calls.h"

namespace wg {
namespace {

using enum DType;
using Reals = std::vector<double>;

Tensor reals(DType dtype, const Reals& values, Shape shape = {}) {
  return tensor_from_reals(dtype, shape.empty() ? Shape{std::ssize(values)} : std::move(shape), values);
}
Tensor integers(DType dtype, const Shape& values) { return tensor_from_integers(dtype, {std::ssize(values)}, values); }

// Each element on its own, since a large one would hide the others.
void expect(const char* device, const OperatorCall& call, const Tensor& expected, double tolerance = 0) {
  const Tensor actual = run_calls({call}, device)[0];
  ASSERT_EQ(actual.dtype, expected.dtype) << call.op;
  ASSERT_EQ(actual.count(), expected.count()) << call.op;
  for (int64_t i = 0; i < expected.count(); ++i) {
    if (!is_float(expected.dtype)) {
      EXPECT_EQ(actual.integer(i), expected.integer(i)) << call.op << " at " << i;
    } else if (actual.real(i) != expected.real(i)) {
      EXPECT_LE(std::abs(actual.real(i) / expected.real(i) - 1), tolerance)
          << call.op << " at " << i << " gives " << actual.real(i) << ", not " << expected.real(i);
    }
  }
}

TEST_P(OperatorCalls, BatchNormKeepsASmallDistanceFromALargeMean) {
  const auto norm = [](DType dtype, const Reals& x, double mean, double variance) {
    return OperatorCall{"BatchNormalization",
                        {reals(dtype, x, {1, 1, std::ssize(x)}), reals(dtype, {1}), reals(dtype, {0}),
                         reals(dtype, {mean}), reals(dtype, {variance})},
                        {},
                        1};
  };
  expect(GetParam(), norm(F16, {999, 1000, 1002}, 1000, 4), reals(F16, {-0.5, 0, 1}), 1e-3);
  expect(GetParam(), norm(F16, {300, 300.25}, 300, 0), reals(F16, {0, 0.25 / std::sqrt(1e-5)}), 1e-3);
  expect(GetParam(), norm(F32, {1e7 + 3, 1e7}, 1e7, 9), reals(F32, {1, 0}), 1e-5);
}

TEST_P(OperatorCalls, AttributesAreNotRoundedToTheTensorsType) {
  const Reals thousands(8, 1000);
  expect(GetParam(), {"Gemm", {reals(F16, thousands, {1, 8}), reals(F16, thousands, {8, 1})}, {{"alpha", 1e-8F}}},
         reals(F16, {0.08}), 1e-3);
  expect(GetParam(), {"LeakyRelu", {reals(F16, {-60000})}, {{"alpha", 1e-8F}}}, reals(F16, {-6e-4}), 1e-3);
  expect(GetParam(), {"Gemm", {reals(I32, {3, 4}, {1, 2}), reals(I32, {2, 6}, {2, 1})}, {{"alpha", 0.5F}}},
         integers(I32, {15}));
}

TEST_P(OperatorCalls, AMissingBoundOfClipIsTheLargestNumber) {
  expect(GetParam(), {"Clip", {reals(F32, {HUGE_VAL, -1}), reals(F32, {0})}}, reals(F32, {FLT_MAX, 0}));
  expect(GetParam(), {"Clip", {reals(F16, {HUGE_VAL, -HUGE_VAL})}}, reals(F16, {65504, -65504}));
}

TEST_P(OperatorCalls, DoublesKeepTheirDigitsAndTheirRange) {
  expect(GetParam(), {"Sub", {reals(F64, {1 + 0x1p-40, 1e9 + 1, 3e300}), reals(F64, {1, 1e9, 1e300})}},
         reals(F64, {0x1p-40, 1, 2e300}), 1e-15);
}

TEST_P(OperatorCalls, LargeIntegersAreExact) {
  expect(GetParam(), {"Pow", {integers(I64, {4097, 3037000499}), reals(F32, {2})}, {}, 1},
         integers(I64, {16785409, 9223372030926249001}));
  expect(GetParam(), {"Pow", {integers(I64, {4097, 1524157875019052100, 49}), reals(F32, {2, 0.5, 1.5})}},
         integers(I64, {16785409, 1234567890, 343}));
  expect(GetParam(), {"Pow", {reals(F16, {-1, -1, -1}), integers(I64, {2049, 16777217, 16777218})}},
         reals(F16, {-1, -1, 1}));
  expect(GetParam(), {"ReduceL2", {integers(I32, {60000003, 80000004})}}, integers(I32, {100000005}));
}

TEST_P(OperatorCalls, ResizedIntegersRoundAndSaturate) {
  const auto resize = [](const Tensor& x, int64_t length, const char* mode, int64_t antialias) {
    return OperatorCall{"Resize", {x, {}, {}, integers(I64, {length})}, {{"mode", mode}, {"antialias", antialias}}, 1};
  };
  for (const int64_t antialias : {0, 1})
    expect(GetParam(), resize(integers(U8, Shape(16, 255)), 7, "linear", antialias), integers(U8, Shape(7, 255)));
  // In floats this is 0, -9, -26.9, 57.8, 197.2, 281.9, 264, 255.
  expect(GetParam(), resize(integers(U8, {0, 0, 255, 255}), 8, "cubic", 0),
         integers(U8, {0, 0, 0, 58, 197, 255, 255, 255}));
  expect(GetParam(), resize(integers(I32, {16777217, 16777221}), 4, "linear", 0),
         integers(I32, {16777217, 16777218, 16777220, 16777221}));
}

TEST_P(OperatorCalls, SinAndCosKeepLargeArguments) {
  for (const DType dtype : {F32, F64}) {
    Reals x{1e5, 102944, -3e6, 1e7, -0x1.8p40, 1e20, FLT_MAX};
    if (dtype == F64) x.insert(x.end(), {1e22, -1e300, DBL_MAX});
    Reals sines;
    Reals cosines;
    for (const double angle : x) {
      sines.push_back(std::sin(round_to(dtype, angle)));
      cosines.push_back(std::cos(round_to(dtype, angle)));
    }
    expect(GetParam(), {"Sin", {reals(dtype, x)}}, reals(dtype, sines), dtype == F32 ? 2e-6 : 1e-14);
    expect(GetParam(), {"Cos", {reals(dtype, x)}}, reals(dtype, cosines), dtype == F32 ? 2e-6 : 1e-14);
  }
}

// With queries of zero each result is the mean of a column of the values. The size is one for matrix units.
TEST_P(OperatorCalls, AttentionHandsOnAnInfiniteValue) {
  constexpr int64_t kSize = 32;
  const Shape shape{1, 1, kSize, kSize};
  Reals values(kSize * kSize, 1);
  Reals means = values;
  values[3 * kSize + 5] = HUGE_VAL;
  for (int64_t query = 0; query < kSize; ++query) means[query * kSize + 5] = HUGE_VAL;
  for (const DType dtype : {F16, F32}) {
    const Tensor zeros = reals(dtype, Reals(kSize * kSize, 0), shape);
    expect(GetParam(), {"Attention", {zeros, zeros, reals(dtype, values, shape)}}, reals(dtype, means), 1e-3);
  }
}

}  // namespace
}  // namespace wg
