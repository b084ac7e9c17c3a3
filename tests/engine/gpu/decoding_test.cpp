// The merged groups of a decoder's step, and their kernels.
#include <gmock/gmock.h>

#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

using enum ScalarOp;

class DecoderStep : public OnDevice {
 protected:
  Tensor uniform(DType dtype, const Shape& shape, double scale = 1) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = (static_cast<double>(generator()) * 0x1p-31 - 1) * scale;
    return tensor_from_reals(dtype, shape, values);
  }
  ValueId linear(ValueId x, int64_t width, DType dtype = DType::F32) {
    return b.matmul(x, b.cast(b.constant(uniform(dtype, {b.shape(x).back(), width}, 0.125)), b.dtype(x)));
  }
  ValueId norm(ValueId x, bool centre) {
    const Shape shape = b.shape(x);
    const ValueId unit = b.add(Normalize{rows_of(shape, 1, 2), centre, 1e-5}, {x}, b.dtype(x), shape);
    return b.apply(Mul, {unit, b.constant(uniform(b.dtype(x), {shape[1]}))});
  }
  ValueId gated(ValueId x, int64_t width) {
    const DType dtype = b.dtype(x);
    const ValueId gate = linear(x, width, dtype);
    const ValueId opened = b.apply(Mul, {gate, b.apply(Sigmoid, {gate})});
    return b.apply(Mul, {opened, linear(x, width, dtype)});
  }
  ValueId rotated(ValueId x) {
    const int64_t half = b.shape(x)[3] / 2;
    const ValueId turned = b.concat({b.apply(Neg, {b.slice(x, 3, half, half)}), b.slice(x, 3, 0, half)}, 3);
    return b.apply(Add, {b.apply(Mul, {x, random({2 * half})}), b.apply(Mul, {turned, random({2 * half})})});
  }
  // Four heads share two. Returns the result and the joined keys and values.
  std::vector<ValueId> attention(int64_t tokens, const Tensor& keys, const Tensor& values, ValueId mask) {
    const auto repeated = [&](ValueId id) {
      const Shape shape = b.shape(id);
      const ValueId apart = b.reshape(id, {1, 2, 1, shape[2], shape[3]});
      return b.reshape(b.broadcast(apart, {1, 2, 2, shape[2], shape[3]}), {1, 4, shape[2], shape[3]});
    };
    const ValueId queries = rotated(random({1, 4, tokens, keys.shape[3]}));
    const ValueId all_keys = b.concat({input(keys), rotated(random({1, 2, tokens, keys.shape[3]}))}, 2);
    const ValueId all_values = b.concat({input(values), random({1, 2, tokens, values.shape[3]})}, 2);
    const ValueId scores = b.apply(Add, {b.matmul(queries, b.transpose(repeated(all_keys), {0, 1, 3, 2})), mask});
    const Shape shape = b.shape(scores);
    const ValueId weights = b.add(Softmax{rows_of(shape, 3, 4), false}, {scores}, DType::F32, shape);
    return {b.matmul(weights, repeated(all_values)), all_keys, all_values};
  }
  std::vector<ValueId> attention(int64_t tokens, int64_t cached, int64_t head, int64_t value_head) {
    return attention(tokens, uniform(DType::F32, {1, 2, cached, head}), uniform(DType::F32, {1, 2, cached, value_head}),
                     random({tokens, cached + tokens}));
  }

  static std::vector<std::string> kinds(const Program& program) {
    std::vector<std::string> all(program.plan.groups.size());
    std::ranges::transform(program.plan.groups, all.begin(), &Group::kind);
    return all;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, DecoderStep, testing::Values("vulkan", "cuda"),
                         [](const auto& api) { return api.param; });

TEST_P(DecoderStep, ANormAndAGatedUnitAreOnePass) {
  const ValueId halves = gated(norm(input(uniform(DType::F16, {1, 2336})), false), 531);
  const ValueId singles = gated(norm(b.apply(Add, {random({3, 160}), b.scalar(DType::F32, 100)}), true), 70);
  for (loaded_variant = 0; loaded_variant < (target.is_cpu ? 2 : 4); ++loaded_variant) {
    const Program program = expect_agreement({halves, singles}, 1e-3);
    EXPECT_THAT(kinds(program), testing::ElementsAre("matmul", "matmul"));
    const auto is_moved = [](const ProgramTensor& tensor) { return tensor.stored.moved.has_value(); };
    EXPECT_EQ(std::ranges::count_if(program.tensors, is_moved), 4);
  }
}

TEST_P(DecoderStep, ANormStaysWhereAnythingElseReadsIt) {
  const ValueId shared = norm(random({1, 256}), false);
  const ValueId added_back = norm(random({1, 256}), true);
  const Program program = expect_agreement(
      {linear(shared, 128), linear(shared, 160, DType::F16), b.apply(Add, {linear(added_back, 256), added_back})},
      1e-5);
  EXPECT_THAT(kinds(program), testing::UnorderedElementsAre("layer_norm", "matmul", "matmul", "matmul"));
}

TEST_P(DecoderStep, AMatmulThatIsReadOutOfStepIsNoTwin) {
  const ValueId x = random({1, 256});
  const ValueId reversed = b.slice(linear(x, 128), 1, 127, 128, -1);
  EXPECT_EQ(expect_agreement({b.apply(Mul, {reversed, linear(x, 128)})}, 1e-5).passes.size(), 2);
}

TEST_P(DecoderStep, StepsThatShareWeightsHaveThemInTheirOrder) {
  const ValueId weights = b.constant(uniform(DType::F32, {256, 256}));
  const Program program =
      expect_agreement({b.matmul(b.apply(Tanh, {b.matmul(random({1, 256}), weights)}), weights)}, 1e-4);
  EXPECT_TRUE(std::ranges::find(program.tensors, TensorKind::Weight, &ProgramTensor::kind)->stored.moved);
}

TEST_P(DecoderStep, AttentionReadsTheCacheWhereItLay) {
  const Program program = expect_agreement(attention(1, 37, 32, 32), 1e-5);
  EXPECT_THAT(kinds(program), testing::ElementsAre("elementwise", "copy", "attention"));
  for (const ValueId id : program.plan.groups.back().inputs) EXPECT_TRUE(program.plan.graph[id].is<Input>());
}

TEST_P(DecoderStep, AttentionOverALongCacheTakesTwoPasses) {
  const ValueId result = attention(3, 2101, 48, 24)[0];
  EXPECT_EQ(expect_agreement({result}, 1e-5).passes.size(), 2);
}

// The checks run a group again, and read its inputs after it.
TEST_P(DecoderStep, WhatOnlyAFirstPassReadsOutlastsTheSecond) {
  const ValueId query = b.add(Softmax{{1, 8, 1}, false}, {random({1, 8})}, DType::F32, {1, 8});
  const ValueId weights = b.add(Softmax{{1, 500, 1}, false}, {b.matmul(query, random({8, 500}))}, DType::F32, {1, 500});
  const Program program = expect_agreement({b.matmul(weights, random({500, 8}))}, 1e-5);
  ASSERT_EQ(program.passes.size(), 3);
  EXPECT_EQ(program.tensors[program.passes[0].tensors.back()].last_step, 2);
}

// By IEEE's rules: a NaN key spoils its heads, and an infinite value is NaN under a probability of zero.
TEST_P(DecoderStep, AttentionKeepsNaNAndInf) {
  for (const int64_t cached : {20, 450}) {
    std::vector<double> keys(2 * cached * 16, 0.5);
    std::vector<double> values(2 * cached * 8, 1);
    std::vector<double> mask(2 * (cached + 2), -INFINITY);
    keys[5] = NAN;
    values[(cached + 3) * 8 + 1] = INFINITY;
    values[(2 * cached - 1) * 8 + 2] = -INFINITY;
    std::fill(mask.begin() + 4, mask.begin() + cached + 2, 0);
    const std::unique_ptr<Runner> runner = load(attention(2, tensor_from_reals(DType::F32, {1, 2, cached, 16}, keys),
                                                          tensor_from_reals(DType::F32, {1, 2, cached, 8}, values),
                                                          input(tensor_from_reals(DType::F32, {2, cached + 2}, mask))));
    runner->run(false);
    const Tensor result = runner->outputs()[0];
    for (int64_t i = 0; i < result.count(); ++i) {
      const bool is_hidden_row = i / 8 % 2 == 1;
      const bool is_nan = i < 32 || is_hidden_row || i % 8 == 1;
      EXPECT_EQ(std::isnan(result.real(i)), is_nan) << i;
      EXPECT_EQ(result.real(i) == -INFINITY, !is_nan && i % 8 == 2) << i;
    }
  }
}

}  // namespace
}  // namespace wg
