// Seeded random graphs, with odd sizes, broadcasts, empty tensors and shared intermediates, against the reference.
#include <fmt/core.h>

#include <algorithm>

#include "tests/engine/gpu/harness.h"
#include "tests/engine/gpu/random_graph.h"

namespace wg {
namespace {

// Set WARPGLASS_TEST_SEEDS to try more.
int seed_count() {
  const char* count = std::getenv("WARPGLASS_TEST_SEEDS");
  return count == nullptr ? 12 : std::stoi(count);
}

TEST_P(OnDevice, RandomGraphsAgreeFusedAndUnfused) {
  for (int seed = 0; seed < seed_count() && !HasFailure(); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    graph = {};
    inputs.clear();
    generator.seed(seed);
    const std::vector<ValueId> outputs =
        grow_random_graph(graph, generator, [&](const Shape& shape) { return random(shape); });
    for (const bool fused : {true, false}) {
      options.no_fuse.assign(fused ? 0 : 1, "*");
      expect_agreement(outputs, 1e-4);
    }
  }
}

TEST_P(OnDevice, Fp16KeepsSumsAndMasksWorking) {
  options.activations = DType::F16;
  options.no_fuse = {"*"};
  graph.nodes.push_back({.name = "all"});
  b.set_nodes({0});
  const auto named = [&](ValueId id) {
    graph.values[id].name = fmt::format("t{}", id);
    return id;
  };
  // The second row is wholly hidden, which in fp32 gives equal weights, and with -Inf would give NaN.
  const ValueId hidden = input(tensor_from_integers(DType::Bool, {2, 3}, {0, 1, 0, 1, 1, 1}));
  const ValueId mask =
      named(b.apply(ScalarOp::Mul, {named(b.cast(hidden, DType::F32)), b.scalar(DType::F32, -largest_of(DType::F32))}));
  const ValueId weights = named(b.add(Softmax{{2, 3, 1}, false}, {mask}, DType::F32, {2, 3}));
  // Summed in fp16, these ones would stall at 2048.
  const ValueId ones =
      named(b.apply(ScalarOp::Abs, {input(tensor_from_reals(DType::F32, {1, 4096}, std::vector<double>(4096, -1)))}));
  const auto runner = load({weights, b.matmul(ones, b.reshape(ones, {4096, 1}))});
  runner->run(false);
  const std::vector<Tensor> outputs = runner->outputs();
  const double third = 0x1.554p-2;
  EXPECT_EQ(relative_l2_error(outputs[0], tensor_from_reals(DType::F32, {2, 3}, {0.5, 0, 0.5, third, third, third})),
            0);
  EXPECT_EQ(outputs[1].real(0), 4096);
  EXPECT_EQ(std::ranges::count(runner->program().tensors, DType::F16,
                               [](const ProgramTensor& tensor) { return tensor.stored.dtype; }),
            4);
}

}  // namespace
}  // namespace wg
