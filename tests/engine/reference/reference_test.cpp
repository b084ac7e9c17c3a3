// The primitives, through the builder, against values worked by hand.
#include "engine/reference/reference.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/graph/builder.h"

namespace wg {
namespace {

using enum ScalarOp;
using Kind = Reduce::Kind;
using Reals = std::vector<double>;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr double kInf = INFINITY;
constexpr double kNan = NAN;

class Reference : public testing::Test, protected Graph, protected Builder {
 protected:
  Reference() : Builder(static_cast<Graph&>(*this)) {}

  ValueId reals(const Shape& sizes, const Reals& numbers) {
    return constant(tensor_from_reals(DType::F32, sizes, numbers));
  }
  ValueId reals(const Reals& numbers) { return reals({std::ssize(numbers)}, numbers); }
  ValueId integers(const Shape& numbers, DType type = DType::I64) {
    return constant(tensor_from_integers(type, {std::ssize(numbers)}, numbers));
  }

  void expect(ValueId id, const Reals& expected) const {
    const Tensor tensor = evaluate(*this, {}, {id})[0];
    Reals actual(tensor.count());
    for (int64_t i = 0; i < tensor.count(); ++i) actual[i] = tensor.real(i);
    EXPECT_THAT(actual, testing::Pointwise(testing::NanSensitiveDoubleNear(1e-6), expected)) << "%" << id << " of\n"
                                                                                             << print(*this);
  }
};

TEST_F(Reference, ComparingOperationsKeepNaN) {
  const ValueId x = reals({kNan, -kInf, 2});
  const ValueId zero = scalar(DType::F32, 0);
  expect(apply(Relu, {x}), {kNan, 0, 2});
  expect(apply(Sign, {x}), {kNan, -1, 1});
  expect(apply(Max, {zero, x}), {kNan, 0, 2});
  expect(apply(Min, {x, zero}), {kNan, -kInf, 0});
  expect(apply(LessEqual, {x, zero}), {0, 1, 0});
  expect(apply(Mul, {x, zero}), {kNan, kNan, 0});
}

TEST_F(Reference, ActivationsMatchTheirTables) {
  const ValueId x = reals({1, -1000, 1000});
  expect(apply(Gelu, {x}), {0.8413447, 0, 1000});
  expect(apply(GeluTanh, {x}), {0.8411920, 0, 1000});
  expect(apply(Sigmoid, {x}), {0.7310586, 0, 1});
  expect(apply(Softplus, {x}), {1.3132617, 0, 1000});
  expect(apply(Round, {reals({0.5, 1.5, -2.5})}), {0, 2, -2});
}

TEST_F(Reference, RemaindersTakeTheirStatedSigns) {
  for (const DType type : {DType::I32, DType::F32}) {
    const ValueId a = cast(integers({-7, 7, 6}), type);
    const ValueId b = cast(integers({3, -3, -3}), type);
    expect(apply(Mod, {a, b}), {2, -2, 0});
    expect(apply(Fmod, {a, b}), {-1, 1, 0});
  }
}

TEST_F(Reference, IntegersWrapAndNeverTrap) {
  expect(apply(Add, {integers({127}, DType::I8), integers({1}, DType::I8)}), {-128});
  expect(apply(Div, {integers({-7, 5, INT64_MIN}), integers({2, 0, -1})}), {-3, 0, -0x1p63});
  expect(apply(Pow, {integers({-2, 2, -1}), integers({3, -1, -3})}), {-8, 0, -1});
  expect(apply(Less, {integers({1}, DType::U64), integers({-1}, DType::U64)}), {1});
}

TEST_F(Reference, OnlyACastRounds) {
  const ValueId large = scalar(DType::F16, 60000);
  const ValueId sum = apply(Add, {large, large});
  expect(sum, {120000});
  expect(cast(cast(sum, DType::F32), DType::F16), {kInf});
}

TEST_F(Reference, DequantizesAboutTheZeroPoint) {
  expect(apply(Dequantize, {integers({0, 15}, DType::U4), scalar(DType::F32, 0.5), scalar(DType::U4, 8)}), {-4, 3.5});
}

TEST_F(Reference, ViewsAndConcatsMoveElements) {
  const ValueId x = reals({2, 3}, {1, 2, 3, 4, 5, 6});
  const ValueId turned = transpose(x, {1, 0});
  expect(turned, {1, 4, 2, 5, 3, 6});
  expect(slice(x, 1, 2, 2, -2), {3, 1, 6, 4});
  expect(pad(x, 1, 1, 0, scalar(DType::F32, 9)), {9, 1, 2, 3, 9, 4, 5, 6});
  expect(concat({x, reals({2, 0}, {}), apply(Neg, {slice(x, 1, 0, 1)})}, 1), {1, 2, 3, -1, 4, 5, 6, -4});
  const ValueId flat = reshape(x, {6, 1});
  EXPECT_TRUE(is_reshape(*this, values[flat]));
  EXPECT_FALSE(is_reshape(*this, values[turned]));
}

TEST_F(Reference, GatherWrapsNegativeIndicesClampsWildOnesAndLeavesTheTableNarrow) {
  const ValueId rows = take(reals({3, 2}, {1, 2, 3, 4, 5, 6}), reshape(integers({1, -1, 99, -99}), {2, 2}), 0);
  EXPECT_EQ(shape(rows), (Shape{2, 2, 2}));
  expect(rows, {3, 4, 5, 6, 5, 6, 1, 2});
  EXPECT_EQ(evaluate(*this, {}, {rows})[0].dtype, DType::F32);
}

TEST_F(Reference, ScatterCombinesRepeatedIndices) {
  const std::vector operands{reals({1, 2, 3}), integers({0, -1, 0}), reals({10, 20, 30})};
  expect(add(Scatter{0, Scatter::Combine::Add}, operands, DType::F32, {3}), {41, 2, 23});
  expect(add(Scatter{0, Scatter::Combine::Replace}, operands, DType::F32, {3}), {30, 2, 20});
}

TEST_F(Reference, ReducesAnyAxes) {
  const ValueId x = reals({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  expect(reduce(Kind::Sum, x, {0, 2}, false), {14, 22});
  expect(reduce(Kind::Prod, x, {1}, true), {3, 8, 35, 48});
  expect(reduce(Kind::Max, reals({}), {0}, false), {-kInf});
  expect(reduce(Kind::Min, integers({}, DType::I8), {0}, false), {127});
  expect(add(Scan{{1, 2, 4}}, {x}, DType::F32, {2, 2, 2}), {1, 2, 3, 4, 6, 8, 10, 12});
}

TEST_F(Reference, PositionsBreakTiesAndRankNaNAsStated) {
  const ValueId x = reals({2, 4}, {5, 1, 5, 1, 0, kNan, 9, kNan});
  expect(reduce(Kind::ArgMax, x, {1}, false), {0, 1});
  expect(reduce(Kind::ArgMinLast, x, {1}, false), {3, 3});
  expect(add(TopK{{2, 4, 1}, 3, true}, {x}, DType::I64, {2, 3}), {0, 2, 1, 1, 3, 2});
  expect(add(TopK{{2, 4, 1}, 3, false}, {x}, DType::I64, {2, 3}), {1, 3, 0, 0, 2, 1});
}

TEST_F(Reference, SoftmaxIsStableAndTakesMasks) {
  const ValueId x = reals({4, 2}, {1000, 1000, 3, -kInf, -kInf, -kInf, kInf, 0});
  expect(add(Softmax{{4, 2, 1}, false}, {x}, DType::F32, {4, 2}), {0.5, 0.5, 1, 0, kNan, kNan, kNan, kNan});
  expect(add(Softmax{{1, 2, 1}, true}, {reals({7, 7})}, DType::F32, {2}), {-0.6931472, -0.6931472});
}

TEST_F(Reference, NormalizesWithAndWithoutTheMean) {
  const ValueId x = reals({1, 7});
  expect(add(Normalize{{1, 2, 1}, true, 16}, {x}, DType::F32, {2}), {-0.6, 0.6});
  expect(add(Normalize{{1, 2, 1}, false, 0}, {x}, DType::F32, {2}), {0.2, 1.4});
}

TEST_F(Reference, MultipliesMatricesAsNumPyDoes) {
  const ValueId square = reals({2, 2}, {1, 2, 3, 4});
  const ValueId stack = reals({2, 2, 1}, {1, 0, 1, 1});
  expect(matmul(square, square), {7, 10, 15, 22});
  expect(matmul(square, stack), {1, 3, 3, 7});
  const ValueId by_vector = matmul(reals({5, 6}), stack);
  EXPECT_EQ(shape(by_vector), (Shape{2, 1}));
  expect(by_vector, {5, 11});
  expect(matmul(integers({2, -3}), integers({4, 5})), {-7});
  expect(matmul(reals({1, 0}, {}), reals({0, 2}, {})), {0, 0});
}

TEST_F(Reference, ConvolvesInGroupsWithDilationAndPadding) {
  const ValueId image = reals({1, 2, 4}, {1, 2, 3, 4, 5, 6, 7, 8});
  expect(add(Conv{{2}, {2}, {1}, 2}, {image, reals({2, 1, 2}, {1, 10, -1, 1})}, DType::F32, {1, 2, 2}), {20, 42, 6, 2});
  expect(add(Conv{{1}, {1}, {1}}, {reals({1, 1, 1}, {2}), reals({1, 1, 1}, {kInf})}, DType::F32, {1, 1, 2}),
         {kNan, kInf});
}

TEST_F(Reference, TransposedConvolutionAddsOverlaps) {
  const std::vector operands{reals({1, 1, 2}, {1, 10}), reals({1, 2, 3}, {1, 2, 3, 4, 5, 6})};
  expect(add(Conv{{2}, {1}, {1}, 1, true}, operands, DType::F32, {1, 2, 4}), {2, 13, 20, 30, 5, 46, 50, 60});
}

TEST_F(Reference, StopsAtKnownValues) {
  const ValueId middle = apply(Neg, {input("x", DType::F32, {})});
  const ValueId last = apply(Abs, {middle});
  EXPECT_EQ(evaluate(*this, {{middle, tensor_from_reals(DType::F32, {}, {-3})}}, {last})[0].real(0), 3);
  EXPECT_THAT([&] { evaluate(*this, {}, {last}); }, ThrowsMessage<Error>(HasSubstr("'x' has no value")));
}

TEST_F(Reference, TheValidatorRefusesBrokenValues) {
  const ValueId x = reals({1, 2, 3});
  EXPECT_THAT([&] { apply(Add, {x, reals({1, 2})}); }, ThrowsMessage<Error>(HasSubstr("3 and 2 do not broadcast")));
  EXPECT_THAT([&] { apply(Add, {x, integers({1})}); }, ThrowsMessage<Error>(HasSubstr("f32 3, i64 3")));
  EXPECT_THAT([&] { apply(Sqrt, {integers({1})}); }, ThrowsMessage<Error>(HasSubstr("must be a float")));
  EXPECT_THAT([&] { add(View{1, {2}}, {x}, DType::F32, {2}); }, ThrowsMessage<Error>(HasSubstr("stay inside")));
  EXPECT_NO_THROW(validate(*this));
  const ValueId negated = apply(Neg, {x});
  values[negated].inputs = {negated};
  EXPECT_THAT([&] { validate(*this); }, ThrowsMessage<Error>(HasSubstr("before its use")));
}

TEST_F(Reference, PrintsALineForEachValue) {
  apply(GeluTanh, {transpose(input("x", DType::F16, {2, 3}), {1, 0})});
  EXPECT_EQ(print(*this),
            "%0: f16 2x3 = input \"x\"\n"
            "%1: f16 3x2 = view offset=0 strides=[1,3] %0\n"
            "%2: f16 3x2 = gelu_tanh %1\n");
}

}  // namespace
}  // namespace wg
