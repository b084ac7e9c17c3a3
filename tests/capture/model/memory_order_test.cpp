// The checks on a model whose activations lie channels last.
#include <regex>

#include "tests/capture/model/recording.h"

namespace wg::capture {
namespace {

class ChannelsLast : public OnEachApi {};

// The reference's values take the poison's place, and must get there in memory's order.
TEST_P(ChannelsLast, LaterGroupsStayRightAfterAKernelThatWritesNothing) {
  options.check = true;
  options.plan.half_activations = true;
  options.edit = [](Program& program) {
    const auto pass = std::ranges::find_if(program.passes, [&](const ProgramPass& one) {
      return program.tensors[one.tensors.back()].stored.moved.has_value();
    });
    ASSERT_NE(pass, program.passes.end());
    pass->source.text = std::regex_replace(pass->source.text, std::regex("workgroup < WORKGROUPS"), "workgroup == ~0u");
  };
  const std::vector<Fault> faults = record_faults();
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0].kind, "unwritten");
  const std::vector<Comparison> comparisons = Reader(options.capture_path).comparisons();
  ASSERT_GT(comparisons.size(), 2);
  for (const Comparison& comparison : comparisons) EXPECT_FALSE(comparison.accumulated_error > 0.01) << comparison.pass;
}

INSTANTIATE_TEST_SUITE_P(Gpu, ChannelsLast, testing::Values("vulkan", "cuda"), api_name);

}  // namespace
}  // namespace wg::capture
