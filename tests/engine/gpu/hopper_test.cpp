// The kernels that only CUDA has, on a GPU and in the emulator.
#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/check/bounds.h"
#include "engine/kernels/anchors.h"
#include "engine/reference/reference.h"
#include "tests/engine/gpu/emulated_hopper.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

class Hopper : public OnDevice {
 protected:
  void SetUp() override {
    if (GetParam() == std::string("cuda")) {
      OnDevice::SetUp();
      if (IsSkipped()) return;
    } else {
      try {
        device = open_emulated_hopper();
      } catch (const Error& error) {
        GTEST_SKIP() << error.what();
      }
      target = device->target();
    }
    if (target.matrix_units != MatrixUnits::Warpgroup) GTEST_SKIP() << "needs a Hopper GPU";
    // So that small matmuls take several rounds.
    target.multiprocessors = 2;
  }

  ValueId operand(const Shape& shape, bool is_weight = false, const std::map<int64_t, double>& planted = {}) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(generator()) * 0x1p-31 - 1;
    for (const auto& [place, value] : planted) values.at(place) = value;
    const Tensor tensor = tensor_from_reals(dtype, shape, values);
    return is_weight ? b.constant(tensor) : input(tensor);
  }

  // Runs each variant whose name starts so, and returns how many there are. The output must be one group.
  int count_agreeing(ValueId output, const std::string& family, double tolerance = 5e-4) {
    graph.outputs = {output};
    const Plan plan = make_program(graph, inputs, options, target).plan;
    EXPECT_EQ(plan.groups.size(), 1);
    TensorMap known;
    for (size_t i = 0; i < inputs.size(); ++i) known[graph.inputs[i]] = inputs[i];
    const Tensor expected = evaluate(graph, known, {output})[0];
    std::vector<std::string> names;
    for (const Variant& variant : matmul_variants(plan, plan.groups[0], target)) names.push_back(variant.name);
    int count = 0;
    for (loaded_variant = 0; loaded_variant < names.size(); ++loaded_variant) {
      if (!names[loaded_variant].starts_with(family)) continue;
      const std::unique_ptr<Runner> runner = load({output});
      runner->run(false);
      EXPECT_LE(relative_l2_error(runner->outputs()[0], expected), tolerance) << names[loaded_variant];
      ++count;
    }
    loaded_variant = 0;
    return count;
  }

  DType dtype = DType::F16;  // of random operands
};

INSTANTIATE_TEST_SUITE_P(Gpu, Hopper, testing::Values("emulated", "cuda"), [](const auto& api) { return api.param; });

constexpr const char* kCopies = "tensor copies";

TEST_P(Hopper, TensorCopiesTakeWeightsThatTheTilesOverhang) {
  const ValueId sums = b.matmul(operand({500, 136}), operand({136, 288}, true));
  EXPECT_GE(count_agreeing(b.apply(ScalarOp::Gelu, {b.apply(ScalarOp::Add, {sums, operand({288})})}), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesTakeMatricesSmallerThanATile) {
  const ValueId x = b.matmul(operand({37, 200}), operand({200, 24}, true));
  // As PyTorch exports a GELU in fp16.
  const auto number = [&](double value) { return b.scalar(DType::F16, value); };
  using enum ScalarOp;
  const ValueId twice = b.apply(Add, {b.apply(Erf, {b.apply(Div, {x, number(1.4140625)})}), number(1)});
  EXPECT_GE(count_agreeing(b.apply(Mul, {b.apply(Mul, {x, twice}), number(0.5)}), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesTakeBatchesWithRowsAlongN) {
  EXPECT_GE(count_agreeing(b.matmul(operand({2, 250, 72}), operand({2, 72, 264})), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesGoToAndFroWhereOperandsExceedTheCache) {
  target.multiprocessors = 1;
  // Five rows of tiles make five strips.
  const ValueId product = b.matmul(operand({640, 200}), operand({200, 512}));
  EXPECT_GE(count_agreeing(product, kCopies), 2);
  EXPECT_THAT(load({product})->program().passes[0].source.text, testing::HasSubstr("store_streaming(output"));
}

TEST_P(Hopper, TensorCopiesJoinHeads) {
  const ValueId joined = b.reshape(b.transpose(operand({2, 3, 128, 64}), {0, 2, 1, 3}), {256, 192});
  EXPECT_GE(count_agreeing(b.matmul(joined, operand({192, 200}, true)), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesKeepNansAndInfinitiesInTheirRowsAndColumns) {
  const ValueId left = operand({150, 72}, false, {{3 * 72 + 71, NAN}, {149 * 72, INFINITY}});
  const ValueId right = operand({72, 96}, true, {{71 * 96 + 95, -INFINITY}, {5, 0}});
  EXPECT_GE(count_agreeing(b.apply(ScalarOp::Gelu, {b.matmul(left, right)}), kCopies), 2);
}

TEST_P(Hopper, Bf16MatmulsAndConvolutionsUseMatrixUnits) {
  dtype = DType::BF16;
  const ValueId product = b.matmul(operand({130, 72}), operand({72, 64}, true));
  EXPECT_GE(count_agreeing(product, kCopies, 4e-3), 2);
  target.matrix_units = MatrixUnits::Warp;
  const ValueId image =
      b.add(Conv{{1, 1}, {1, 1}, {1, 1}}, {operand({1, 8, 7, 9}), operand({16, 8, 3, 3}, true)}, dtype, {1, 16, 7, 9});
  EXPECT_GE(count_agreeing(image, "mma", 4e-3), 1);
}

TEST_P(Hopper, Fp32BecomesTf32OnlyByChoice) {
  dtype = DType::F32;
  const ValueId product = b.matmul(operand({130, 76}), operand({76, 96}, true));
  EXPECT_EQ(count_agreeing(product, kCopies), 0);
  expect_agreement({product});
  options.allows_tf32 = true;
  EXPECT_GE(count_agreeing(product, kCopies, 0x1p-10), 2);

  const std::unique_ptr<Runner> runner = load({product});
  runner->run(false);
  EXPECT_TRUE(takes_tf32(runner->program().passes[0].source));
  const TensorMap known{{graph.inputs[0], inputs[0]}};
  for (const bool is_allowed : {false, true})
    EXPECT_EQ(expect(graph, known, product, dtype, is_allowed).mismatches(runner->outputs()[0]).empty(), is_allowed);
}

class HopperAttention : public Hopper {
 protected:
  // With `planted` among the values, of two heads.
  ValueId attention(int64_t queries, int64_t keys, int64_t width, const std::map<int64_t, double>& planted = {}) {
    const auto heads = [&](int64_t tokens, const std::map<int64_t, double>& special = {}) {
      return b.transpose(b.cast(operand({1, tokens, 2, width}, false, special), DType::F32), {0, 2, 1, 3});
    };
    const ValueId scores = b.matmul(heads(queries), b.transpose(heads(keys), {0, 1, 3, 2}));
    std::vector<double> mask(keys);
    for (int64_t key = 0; key < keys; key += 3) mask[key] = -INFINITY;
    const ValueId masked = b.apply(ScalarOp::Add, {scores, input(tensor_from_reals(DType::F32, {keys}, mask))});
    return b.matmul(b.add(Softmax{{2 * queries, keys, 1}, false}, {masked}, DType::F32, b.shape(masked)),
                    heads(keys, planted));
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, HopperAttention, testing::Values("emulated", "cuda"),
                         [](const auto& api) { return api.param; });

constexpr const char* kInRegisters = "in registers";

TEST_P(HopperAttention, TakesKeysInOneTileOrSeveral) {
  EXPECT_GE(count_agreeing(attention(70, 45, 24), kInRegisters, 2e-6), 1);
  EXPECT_GE(count_agreeing(attention(64, 300, 32), kInRegisters, 2e-6), 1);
}

// The first is masked, and so gives NaN.
TEST_P(HopperAttention, KeepsInfiniteValues) {
  EXPECT_GE(count_agreeing(attention(70, 45, 24, {{0, INFINITY}, {48 + 1, -INFINITY}}), kInRegisters, 2e-6), 1);
}

TEST_P(HopperAttention, RoundsNoProbabilityToBf16) {
  dtype = DType::BF16;
  EXPECT_GE(count_agreeing(attention(20, 45, 24, {{48 + 1, -INFINITY}}), kInRegisters, 2e-6), 1);
}

TEST_P(Hopper, AWarpTakesEachOfManyRows) {
  target.limits.busy_workgroups = 2;
  const ValueId x = operand({22, 328});
  expect_agreement({b.add(Normalize{{22, 328, 1}, true, 1e-5}, {x}, DType::F16, b.shape(x)),
                    b.add(Softmax{{22, 328, 1}, true}, {x}, DType::F16, b.shape(x))},
                   5e-4);
}

}  // namespace
}  // namespace wg
