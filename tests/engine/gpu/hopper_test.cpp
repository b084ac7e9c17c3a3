// The kernels that only CUDA has, on a GPU and in the emulator.
#include <gmock/gmock.h>

#include "engine/base/error.h"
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

  ValueId halves(const Shape& shape, bool is_weight = false, const std::map<int64_t, double>& planted = {}) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(generator()) * 0x1p-31 - 1;
    for (const auto& [place, value] : planted) values.at(place) = value;
    const Tensor tensor = tensor_from_reals(DType::F16, shape, values);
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
    const std::vector<std::string> names = variants_of(plan, plan.groups[0], target);
    int count = 0;
    for (loaded_variant = 0; loaded_variant < names.size(); ++loaded_variant) {
      if (!names[loaded_variant].starts_with(family)) continue;
      const std::unique_ptr<Runner> runner = load({output});
      runner->run(false);
      EXPECT_LE(relative_l2_error(runner->outputs()[0], expected), tolerance) << names[loaded_variant];
      ++count;
    }
    return count;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Hopper, testing::Values("emulated", "cuda"), [](const auto& api) { return api.param; });

constexpr const char* kCopies = "tensor copies";

TEST_P(Hopper, TensorCopiesTakeWeightsThatTheTilesOverhang) {
  const ValueId sums = b.matmul(halves({500, 136}), halves({136, 288}, true));
  EXPECT_GE(count_agreeing(b.apply(ScalarOp::Gelu, {b.apply(ScalarOp::Add, {sums, halves({288})})}), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesTakeMatricesSmallerThanATile) {
  const ValueId x = b.matmul(halves({37, 200}), halves({200, 24}, true));
  // As PyTorch exports a GELU in fp16.
  const auto number = [&](double value) { return b.scalar(DType::F16, value); };
  using enum ScalarOp;
  const ValueId twice = b.apply(Add, {b.apply(Erf, {b.apply(Div, {x, number(1.4140625)})}), number(1)});
  EXPECT_GE(count_agreeing(b.apply(Mul, {b.apply(Mul, {x, twice}), number(0.5)}), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesTakeBatchesWithRowsAlongN) {
  EXPECT_GE(count_agreeing(b.matmul(halves({2, 250, 72}), halves({2, 72, 264})), kCopies), 2);
}

TEST_P(Hopper, TensorCopiesJoinHeads) {
  const ValueId joined = b.reshape(b.transpose(halves({2, 3, 128, 64}), {0, 2, 1, 3}), {256, 192});
  EXPECT_GE(count_agreeing(b.matmul(joined, halves({192, 200}, true)), kCopies), 2);
}

TEST_P(Hopper, AttentionInRegisters) {
  for (const auto& [queries, keys, width] : {std::array<int64_t, 3>{70, 45, 24}, {64, 150, 32}}) {
    const auto heads = [&, width = width](int64_t tokens) {
      return b.transpose(b.cast(halves({1, tokens, 2, width}), DType::F32), {0, 2, 1, 3});
    };
    const ValueId scores = b.matmul(heads(queries), b.transpose(heads(keys), {0, 1, 3, 2}));
    const ValueId masked = b.apply(ScalarOp::Where, {random_integers({1, 1, 1, keys}, 0, 1, DType::Bool), scores,
                                                     b.scalar(DType::F32, -INFINITY)});
    const ValueId weights = b.add(Softmax{{2 * queries, keys, 1}, false}, {masked}, DType::F32, b.shape(masked));
    EXPECT_GE(count_agreeing(b.matmul(weights, heads(keys)), "in registers", 1e-5), 1);
  }
}

TEST_P(Hopper, AWarpTakesEachOfManyRows) {
  target.limits.busy_workgroups = 2;
  const ValueId x = halves({22, 328});
  expect_agreement({b.add(Normalize{{22, 328, 1}, true, 1e-5}, {x}, DType::F16, b.shape(x)),
                    b.add(Softmax{{22, 328, 1}, true}, {x}, DType::F16, b.shape(x))},
                   5e-4);
}

}  // namespace
}  // namespace wg
