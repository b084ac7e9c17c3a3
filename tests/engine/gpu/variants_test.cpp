// Every variant of the fast kernels, on sizes that their tiles overhang.
#include <gmock/gmock.h>

#include "engine/gpu/vulkan/vulkan.h"
#include "engine/plan/layout.h"
#include "tests/engine/gpu/emulated_device.h"
#include "tests/engine/gpu/harness.h"

namespace wg {
namespace {

using enum ScalarOp;

class Variants : public OnDevice {
 protected:
  ValueId fp16(const Shape& shape, bool is_weight = false) {
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = static_cast<double>(generator()) * 0x1p-31 - 1;
    const Tensor tensor = tensor_from_reals(DType::F16, shape, values);
    return is_weight ? b.constant(tensor) : input(tensor);
  }
  ValueId wide(const Shape& shape) { return b.cast(fp16(shape), DType::F32); }

  bool is_slow() const { return device->info().kind == "software"; }

  // Every matmul among them must be computed by the method.
  Program expect_all_to_agree(const std::vector<ValueId>& outputs, Method method, double tolerance = 1e-3) {
    const bool has_units = target.matrix_units != MatrixUnits::None;
    Program program = expect_agreement(outputs, tolerance);
    size_t count = 0;
    for (const Group& group : program.plan.groups) {
      count = std::max(count, variants_of(program.plan, group, target).size());
      if (has_units && (group.kind == "matmul" || group.kind == "conv" || group.kind == "attention")) {
        EXPECT_EQ(method_of(program.plan, group, target.limits, true), method)
            << "group " << &group - program.plan.groups.data();
      }
    }
    for (loaded_variant = 1; loaded_variant < count; ++loaded_variant) {
      SCOPED_TRACE("variant " + std::to_string(loaded_variant));
      expect_agreement(outputs, tolerance);
    }
    return program;
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Variants, testing::Values("vulkan", "cuda"), [](const auto& api) { return api.param; });

// Lavapipe has no cooperative matrices, so those of each kind of GPU also run on the emulator.
class Fp16Variants : public Variants {
 protected:
  void SetUp() override {
    const std::map<std::string, CooperativeMatrices> kinds{{"emulated_nvidia", {16, 16, true, true}},
                                                           {"emulated_8x8", {8, 8, true}}};
    if (!kinds.contains(GetParam())) return Variants::SetUp();
    target = {.matrix_units = MatrixUnits::Warp, .shared_bytes = 48 << 10, .cooperative = kinds.at(GetParam())};
    target.rounds_fp16_to_nearest = target.cooperative.has_mma_layout;
    device = open_emulated_vulkan(target);
  }

  bool is_emulated() const { return device->info().name == "emulator"; }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Fp16Variants, testing::Values("vulkan", "cuda", "emulated_nvidia", "emulated_8x8"),
                         [](const auto& api) { return api.param; });

TEST_P(Fp16Variants, Fp16Matmuls) {
  const int64_t rows = is_slow() ? 70 : 2100;
  const int64_t columns = is_emulated() ? 40 : 1032;
  expect_all_to_agree(
      {b.apply(Relu, {b.apply(Add, {b.matmul(fp16({rows, 328}), fp16({328, columns}, true)), fp16({columns})})}),
       b.matmul(fp16({rows, 136}), fp16({136, is_emulated() ? 72 : 520})), b.matmul(fp16({2, 33, 19}), fp16({19, 67})),
       b.matmul(b.transpose(fp16({3, 41, 24}), {0, 2, 1}), b.transpose(fp16({3, 37, 41}), {0, 2, 1}))},
      Method::Fp16);
}

class MmaVariants : public Fp16Variants {};

INSTANTIATE_TEST_SUITE_P(Gpu, MmaVariants, testing::Values("vulkan", "emulated_nvidia"),
                         [](const auto& api) { return api.param; });

// With few multiprocessors, large tiles are offered for small matmuls, and a workgroup takes several.
TEST_P(MmaVariants, LargeTilesWithLongAndShortStores) {
  target.multiprocessors = 1;
  const ValueId residual = b.apply(Add, {b.matmul(fp16({500, 200}), fp16({200, 88}, true)), fp16({500, 88})});
  expect_all_to_agree({residual, b.apply(Tanh, {b.matmul(fp16({250, 136}), fp16({136, 248}))})}, Method::Fp16);
}

TEST_P(Variants, WideFp16MatmulsAreCrossedInStrips) {
  const int64_t rows = is_slow() ? 120 : 500;
  const int64_t columns = is_slow() ? 520 : 4104;
  expect_all_to_agree({b.matmul(fp16({2, rows, 24}), fp16({2, 24, columns}))}, Method::Fp16);
}

TEST_P(Fp16Variants, Fp16ConvolutionsKeepChannelsLastBetweenThem) {
  const auto conv = [&](const Conv& rule, ValueId x, const Shape& weights, const Shape& y) {
    return b.add(rule, {x, fp16(weights, true)}, DType::F16, y);
  };
  const Conv padded{{1, 1}, {1, 1}, {1, 1}};
  const ValueId stem =
      b.apply(Relu, {conv({{2, 2}, {1, 1}, {2, 2}}, fp16({2, 3, 21, 17}), {24, 3, 5, 5}, {2, 24, 11, 9})});
  const ValueId block = b.apply(Add, {conv(padded, stem, {24, 24, 3, 3}, {2, 24, 11, 9}), stem});
  const Program program = expect_all_to_agree({conv({{2, 1}, {1, 2}, {1, 2}, 3}, block, {30, 8, 3, 3}, {2, 30, 6, 9}),
                                               b.reduce(Reduce::Kind::Sum, block, {2, 3}, false)},
                                              Method::Fp16);
  const auto is_moved = [](const ProgramTensor& tensor) {
    return tensor.kind == TensorKind::Activation && tensor.stored.moved;
  };
  EXPECT_EQ(std::ranges::count_if(program.tensors, is_moved), target.matrix_units == MatrixUnits::None ? 0 : 2);
}

TEST_P(Fp16Variants, Fp16Attention) {
  const auto attention = [&](int64_t queries, int64_t keys, int64_t width, int64_t value_width) {
    const auto heads = [&](int64_t tokens, int64_t of) { return b.transpose(wide({2, tokens, 3, of}), {0, 2, 1, 3}); };
    const ValueId scores = b.matmul(b.apply(Mul, {heads(queries, width), b.scalar(DType::F32, 0.7)}),
                                    b.transpose(heads(keys, width), {0, 1, 3, 2}));
    const ValueId masked =
        b.apply(Where, {random_integers({2, 1, 1, keys}, 0, 1, DType::Bool), scores, b.scalar(DType::F32, -INFINITY)});
    return b.matmul(b.add(Softmax{{6 * queries, keys, 1}, false}, {masked}, DType::F32, b.shape(masked)),
                    heads(keys, value_width));
  };
  EXPECT_EQ(
      expect_all_to_agree({attention(21, 45, 20, 11), attention(70, 150, 32, 32)}, Method::Fp16, 1e-5).passes.size(),
      2);
}

// For drivers without Khronos's extension.
TEST(CooperativeMatrices, EveryVariantCompilesWithNvidiasFirst) {
  Graph graph;
  Builder b(graph);
  const auto matrix = [&](const char* name) { return b.input(name, DType::F16, {16, 1024, 128}); };
  const ValueId scores = b.matmul(matrix("q"), b.transpose(matrix("k"), {0, 2, 1}));
  graph.outputs = {
      b.matmul(b.add(Softmax{{16384, 1024, 1}, false}, {scores}, DType::F16, b.shape(scores)), matrix("v")),
      b.matmul(b.transpose(matrix("x"), {0, 2, 1}), b.input("y", DType::F16, {16, 1024, 1000}))};
  const Target target{.matrix_units = MatrixUnits::Warp, .shared_bytes = 48 << 10};
  const Plan plan = make_program(graph, {}, {}, target).plan;
  ASSERT_EQ(plan.groups.size(), 2);
  for (const Group& group : plan.groups) {
    const size_t count = variants_of(plan, group, target).size();
    EXPECT_GE(count, 2);
    for (size_t variant = 0; variant < count; ++variant) {
      const std::string text = without_comments(generate(plan, group, target, variant).passes.at(0).kernel.text);
      EXPECT_THAT(vulkan::compile_glsl(text), testing::HasSubstr("SPV_NV_cooperative_matrix"));
    }
  }
}

TEST_P(Variants, ThePortableKernelServesWhereNoTileFits) {
  target.shared_bytes = 1024;
  expect_agreement({b.matmul(fp16({40, 40}), fp16({40, 40}))}, 1e-3);
}

TEST_P(Variants, Fp32Matmuls) {
  expect_all_to_agree({b.apply(Add, {b.matmul(random({2, 70, 36}), random({2, 36, 132})), random({132})}),
                       b.matmul(random({is_slow() ? 50 : 2100, 44}), b.transpose(random({1028, 44}), {1, 0}))},
                      Method::General, 2e-6);
}

TEST_P(Variants, MatmulsOfAVector) {
  expect_all_to_agree({b.apply(Add, {b.matmul(fp16({1, 288}), fp16({288, 4099}, true)), fp16({4099})}),
                       b.matmul(random({3, 1056}), b.transpose(random({37, 1056}), {1, 0}))},
                      Method::Vector);
}

}  // namespace
}  // namespace wg
