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
  const Tensor actual = run_calls({call}, device, 26)[0];
  ASSERT_EQ(actual.dtype, expected.dtype) << call.op;
  ASSERT_EQ(actual.count(), expected.count()) << call.op;
  for (int64_t i = 0; i < expected.count(); ++i) {
    if (!is_float(expected.dtype)) {
      EXPECT_EQ(actual.integer(i), expected.integer(i)) << call.op << " at " << i;
    } else if (std::isnan(expected.real(i))) {
      EXPECT_TRUE(std::isnan(actual.real(i))) << call.op << " at " << i << " gives " << actual.real(i);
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

// The rows are one for an invocation, one for a workgroup, and one that takes two passes.
TEST_P(OperatorCalls, ALogSoftmaxKeepsATinyLoss) {
  for (const DType dtype : {F32, F64}) {
    for (const int64_t length : {3, 100, 9000}) {
      Reals scores(length, -40);
      scores[1] = 0;
      Reals logs = scores;
      logs[1] = -static_cast<double>(length - 1) * std::exp(-40);
      expect(GetParam(), {"LogSoftmax", {reals(dtype, scores)}}, reals(dtype, logs), 1e-5);
      scores.back() = 0;
      for (int64_t i = 0; i < length; ++i) logs[i] = scores[i] - std::log(2);
      expect(GetParam(), {"LogSoftmax", {reals(dtype, scores)}}, reals(dtype, logs), 1e-5);
    }
  }
  expect(GetParam(), {"LogSoftmax", {reals(F32, {0, NAN, 0, HUGE_VAL, -HUGE_VAL, -HUGE_VAL, 5, -HUGE_VAL}, {4, 2})}},
         reals(F32, {NAN, NAN, NAN, NAN, NAN, NAN, 0, -HUGE_VAL}));
}

// The results are those of the tables in the specification of Cast.
TEST_P(OperatorCalls, CastsToEightBitFloatsSaturateOrNot) {
  const auto cast = [&](const Reals& x, int64_t to, int64_t saturate, const Tensor& expected) {
    expect(GetParam(), {"Cast", {reals(F32, x)}, {{"to", to}, {"saturate", saturate}}}, expected);
  };
  cast({464, 465, -HUGE_VAL}, 17, 0, reals(F8E4M3, {448, NAN, NAN}));
  cast({1e6, -HUGE_VAL, NAN}, 19, 1, reals(F8E5M2, {57344, -57344, NAN}));
  const Tensor infinite = tensor_from_bytes(F8E5M2, {3}, {std::byte{0x7b}, std::byte{0x7c}, std::byte{0xfc}});
  cast({61439, 61440, -HUGE_VAL}, 19, 0, infinite);
  expect(GetParam(), {"Identity", {infinite}}, infinite);
  cast({0.48, 17, 19, 0x1.8p-10, 1e-7, 1e6, -HUGE_VAL, NAN}, 18, 1,
       reals(BF16, {0.46875, 16, 20, 0x1p-9, 0, 240, -240, NAN}));
  cast({247, 248, HUGE_VAL}, 18, 0, reals(BF16, {240, NAN, NAN}));
  cast({0.72, 0x1p-17, -1e6}, 20, 1, reals(BF16, {0.75, 0x1p-17, -57344}));
  cast({1, 1.01, 0, HUGE_VAL, NAN}, 24, 1, reals(F32, {1, 2, 0x1p-127, 0x1p127, NAN}));
  cast({3, 0, HUGE_VAL}, 24, 0, reals(F32, {4, NAN, NAN}));
}

// A column's block is 1, 0, 1, 0 and so on, and every code stands for 1.
TEST_P(OperatorCalls, MatMulNBitsTakesEachColumnsBlockFromGIdx) {
  Shape blocks(32);
  Reals x(32);
  for (int64_t i = 0; i < 32; i += 2) x[i] = static_cast<double>(blocks[i] = 1);
  expect(GetParam(),
         {"com.microsoft.MatMulNBits",
          {reals(F32, x, {1, 32}),
           tensor_from_integers(U8, {1, 2, 8}, Shape(16, 0x99)),
           reals(F32, {2, 5}),
           {},
           integers(I32, blocks)},
          {{"K", 32}, {"N", 1}, {"block_size", 16}},
          1},
         reals(F32, {80}));
}

TEST_P(OperatorCalls, FunctionsTakeAndGiveDenormals) {
  expect(GetParam(), {"Log", {reals(F32, {0x1p-149, 0x1.8p-130})}},
         reals(F32, {std::log(0x1p-149), std::log(0x1.8p-130)}), 1e-6);
  expect(GetParam(), {"Sqrt", {reals(F32, {0x1p-148, 0x1.2p-131})}}, reals(F32, {0x1p-74, 0x1.8p-66}), 1e-6);
  expect(GetParam(), {"Exp", {reals(F32, {-87, -87.35, -90, -200})}},
         reals(F32, {std::exp(-87), std::exp(-87.35F), std::exp(-90), 0}), 3e-5);
  expect(GetParam(),
         {"Mod", {reals(F32, {1, -0x1.8p-125, 7.5, 6}), reals(F32, {0x1.8p-140, 0x1.4p-126, 2, 3})}, {{"fmod", 1}}},
         reals(F32, {std::fmod(1, 0x1.8p-140), -0x1p-127, 1.5, 0}));
}

TEST_P(OperatorCalls, TwoBitIntegersWrapAndCodesSaturate) {
  expect(GetParam(), {"Cast", {integers(I64, {-3, -2, 1, 2, 7})}, {{"to", 26}}}, integers(I4, {1, -2, 1, -2, -1}));
  expect(GetParam(), {"QuantizeLinear", {reals(F32, {-9, 3, 5, 9}), reals(F32, {2})}, {{"output_dtype", 25}}},
         integers(U4, {0, 2, 2, 3}));
}

TEST_P(OperatorCalls, ABitCastKeepsTheBitsOfANan) {
  const auto keeps = [&](DType dtype, const Tensor& bits, int64_t to) {
    for (const size_t first_constant : {0, 1})
      expect(GetParam(), {"BitCast", {Tensor{dtype, bits.shape, bits.bytes}}, {{"to", to}}, first_constant}, bits);
  };
  keeps(F16, integers(U16, {0x7e00, 0xfc01, 0x3c00}), 4);
  keeps(F32, integers(U32, {0x7fc00000, 0xff800001, 1}), 12);
}

}  // namespace
}  // namespace wg
