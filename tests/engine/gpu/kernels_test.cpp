// The kernel templates on awkward sizes, and work that is past a device's limits.
#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

using enum ScalarOp;
using Kind = Reduce::Kind;

TEST_P(OnDevice, ReducesAMillionElements) {
  // 0, 1, 2, 3 over and over: every partial sum is exact in a float.
  std::vector<double> values(1'000'003);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 4);
  values[777'777] = 10;
  const ValueId x = input(tensor_from_reals(DType::F32, {std::ssize(values)}, values));
  const auto runner = load(
      {b.reduce(Kind::Sum, x, {0}, false), b.reduce(Kind::Max, x, {0}, false), b.reduce(Kind::ArgMax, x, {0}, false)});
  runner->run(false);
  const std::vector<Tensor> outputs = runner->outputs();
  EXPECT_EQ(outputs[0].real(0), 250'000 * 6 + 3 + 9);
  EXPECT_EQ(outputs[1].real(0), 10);
  EXPECT_EQ(outputs[2].integer(0), 777'777);
}

TEST_P(OnDevice, LongRowsTakeTwoPassesWithStats) {
  const ValueId x = b.apply(Add, {random({3, 20'011}), b.scalar(DType::F32, 50)});
  const Rows rows{3, 20'011, 1};
  const Program program = expect_agreement({b.add(Softmax{rows, false}, {x}, DType::F32, b.shape(x)),
                                            b.add(Softmax{rows, true}, {x}, DType::F32, b.shape(x)),
                                            b.add(Normalize{rows, true, 1e-5}, {x}, DType::F32, b.shape(x)),
                                            b.add(Normalize{rows, false, 1e-5}, {x}, DType::F32, b.shape(x))},
                                           2e-5);
  EXPECT_EQ(program.passes.size(), 1 + 4 * 2);
  EXPECT_EQ(std::ranges::count(program.tensors, TensorKind::Stats, &ProgramTensor::kind), 4);
}

TEST_P(OnDevice, RowKernelsSpreadNanAndInfAsTheReferenceDoes) {
  std::vector<ValueId> outputs;
  for (const int64_t length : {5, 100}) {
    std::vector<double> values(5 * length, 0.25);
    values[1] = NAN;
    values[length + 2] = INFINITY;
    values[2 * length + 3] = -INFINITY;
    std::fill_n(values.begin() + 3 * length, length, -INFINITY);
    values.back() = 1;
    const ValueId x = input(tensor_from_reals(DType::F32, {5, length}, values));
    outputs.push_back(b.add(Softmax{{5, length, 1}, false}, {x}, DType::F32, b.shape(x)));
    outputs.push_back(b.add(Normalize{{5, length, 1}, true, 1e-5}, {x}, DType::F32, b.shape(x)));
    outputs.push_back(b.add(TopK{{5, length, 1}, 3, length == 5}, {x}, DType::I64, {5, 3}));
    for (const Kind kind : {Kind::Sum, Kind::Min, Kind::ArgMinLast}) outputs.push_back(b.reduce(kind, x, {1}, true));
  }
  expect_agreement(outputs, 1e-5);
}

TEST_P(OnDevice, MatmulsOfOddSizes) {
  const ValueId bias = random({67});
  expect_agreement(
      {b.apply(Relu, {b.apply(Add, {b.matmul(random({2, 33, 19}), random({19, 67})), bias})}),
       b.matmul(b.transpose(random({3, 1, 41, 5}), {0, 1, 3, 2}), b.transpose(random({2, 7, 41}), {0, 2, 1})),
       b.matmul(random({1, 9}), random({9, 3})), b.matmul(random({700, 40}), random({40, 900})),
       b.matmul(random_integers({5, 6}, -99, 99), random_integers({6, 4}, -99, 99))});
}

TEST_P(OnDevice, Convolutions) {
  const auto conv = [&](const Conv& rule, const Shape& x, const Shape& weights, const Shape& y) {
    return b.add(rule, {random(x), random(weights)}, DType::F32, y);
  };
  expect_agreement({conv({{2, 1}, {1, 2}, {1, 2}}, {2, 3, 9, 8}, {5, 3, 3, 3}, {2, 5, 5, 8}),
                    conv({{1, 1}, {1, 1}, {1, 1}, 6}, {2, 6, 5, 5}, {6, 1, 3, 3}, {2, 6, 5, 5}),
                    conv({{1, 1, 1}, {1, 1, 1}, {0, 0, 0}, 2}, {1, 4, 4, 3, 5}, {8, 2, 2, 2, 2}, {1, 8, 3, 2, 4}),
                    conv({{3}, {2}, {1}, 2, true}, {2, 4, 7}, {4, 5, 3}, {2, 10, 22})});
}

TEST_P(OnDevice, MaskedAttentionIsOneGroup) {
  const auto heads = [&](int64_t tokens, int64_t width) {
    return b.transpose(random({2, tokens, 3, width}), {0, 2, 1, 3});
  };
  const ValueId keys = b.transpose(heads(45, 20), {0, 1, 3, 2});
  const ValueId scores = b.matmul(b.apply(Mul, {heads(21, 20), b.scalar(DType::F32, 0.7)}), keys);
  // The mask hides the whole of the second sequence, whose rows are then NaN until they are zeroed.
  std::vector<int64_t> visible(90);
  std::fill_n(visible.begin() + 35, 8, 1);
  const ValueId masked = b.apply(Where, {input(tensor_from_integers(DType::Bool, {2, 1, 1, 45}, visible)), scores,
                                         b.scalar(DType::F32, -INFINITY)});
  const ValueId weights = b.add(Softmax{{126, 45, 1}, false}, {masked}, DType::F32, b.shape(masked));
  const ValueId cleaned = b.apply(Where, {b.apply(IsNan, {weights}), b.scalar(DType::F32, 0), weights});
  const Program program = expect_agreement({b.matmul(cleaned, heads(45, 11))});
  ASSERT_EQ(program.passes.size(), 1);
  EXPECT_EQ(program.plan.groups[0].kind, "attention");
}

TEST_P(OnDevice, ScoresThatAreReadAfterTheSoftmaxReachMemory) {
  const ValueId scores = b.matmul(random({5, 4}), random({4, 6}));
  const ValueId weights = b.add(Softmax{{5, 6, 1}, false}, {scores}, DType::F32, {5, 6});
  expect_agreement({b.matmul(b.apply(Mul, {weights, scores}), random({6, 3}))});
}

TEST_P(OnDevice, TanhAfterSoftmaxKeepsItsValue) {
  const ValueId x = input(tensor_from_reals(DType::F32, {2, 3}, {5.6, -1.6, -14, 1.3, 0, -5.7}));
  expect_agreement({b.apply(Tanh, {b.add(Softmax{{2, 3, 1}, false}, {x}, DType::F32, {2, 3})})});
}

TEST_P(OnDevice, IndexingScansAndScatters) {
  const ValueId x = random({4, 70, 3});
  const ValueId padded = b.pad(b.slice(x, 1, 68, 20, -3), 2, 1, 2, b.scalar(DType::F32, 9));
  const ValueId places = random_integers({4, 9, 3}, -4, 3);
  expect_agreement({b.apply(Exp, {padded}), b.take(x, random_integers({2, 5}, -70, 69), 1),
                    b.add(Scan{{4, 70, 3}}, {x}, DType::F32, b.shape(x)),
                    b.add(Scan{{1, 4, 210}}, {x}, DType::F32, b.shape(x)), b.reduce(Kind::Prod, x, {0, 2}, false),
                    b.add(Scatter{1, Scatter::Combine::Add}, {x, places, random({4, 9, 3})}, DType::F32, b.shape(x))});
}

TEST_P(OnDevice, SplitsWorkPastTheLimitsOnRangeGridBindingsAndLoops) {
  if (target.language == Language::Glsl) target.limits.page_bytes = 16384;
  target.limits.buffer_bytes = 32768;
  target.limits.grid_width = 7;
  target.limits.bindings = 8;
  target.limits.loop_iterations = 400;
  std::vector<ValueId> many;
  ValueId sum = random({30});
  for (int i = 0; i < 20; ++i) sum = b.apply(Add, {sum, many.emplace_back(random({30}))});
  const Program program = expect_agreement({b.take(random({1000, 10}), random_integers({900}, 0, 999), 0), sum,
                                            b.concat(many, 0), b.matmul(random({5, 900}), random({900, 4}))});
  for (const ProgramPass& pass : program.passes) {
    EXPECT_LE(pass.grid_x, 7);
    EXPECT_LE(pass.tensors.size(), 8);
  }
  EXPECT_EQ(std::ranges::count(program.plan.groups, "matmul", &Group::kind), 5);
}

TEST_P(OnDevice, NegativeIndicesSurviveAWideningCast) {
  for (const DType narrow : {DType::I8, DType::I32, DType::U32}) {
    const auto indices = [&] { return b.cast(random_integers({40}, -9, 8, narrow), DType::I64); };
    expect_agreement({b.take(random({9, 3}), indices(), 0), b.apply(Less, {indices(), b.scalar(DType::I64, 0)}),
                      b.apply(Add, {indices(), b.scalar(DType::I64, 9)}), b.apply(Abs, {indices()})});
  }
}

TEST_P(OnDevice, GathersFromAnEmbeddingOfGpt2sSize) {
  std::vector<std::byte> table(size_t{50257} * 768 * 4);
  for (const int64_t row : {0, 43690, 50256})
    store_real(DType::F32, table.data(), row * 768 + 767, static_cast<double>(row) + 0.5);
  const ValueId ids = input(tensor_from_integers(DType::I64, {3}, {50256, 0, 43690}));
  const auto runner = load({b.take(b.constant(tensor_from_bytes(DType::F32, {50257, 768}, std::move(table))), ids, 0)});
  runner->run(false);
  const Tensor rows = runner->outputs()[0];
  EXPECT_THAT((std::vector{rows.real(767), rows.real(1535), rows.real(2303)}),
              testing::ElementsAre(50256.5, 0.5, 43690.5));
}

TEST_P(OnDevice, RefusesAModelLargerThanTheDevice) {
  target.limits.bindings = 1000;
  const ValueId x = b.broadcast(random({1}), {int64_t{1} << 31});
  std::vector<ValueId> outputs(40);
  for (ValueId& output : outputs) output = b.apply(Exp, {x});
  EXPECT_THAT([&] { load(outputs); }, testing::ThrowsMessage<Error>(testing::HasSubstr("too big for")));
}

TEST_P(OnDevice, NamesStayInsideComments) {
  graph.nodes.push_back({.name = "x\\\n#error */ \"; FN \xff", .op = "Exp"});
  const ValueId x = random({3});
  b.set_nodes({0});
  const Program program = expect_agreement({b.apply(Exp, {x})});
  EXPECT_THAT(program.passes[0].source.text, testing::HasSubstr("// x??#error */ \"; FN "));
}

}  // namespace
}  // namespace wg
