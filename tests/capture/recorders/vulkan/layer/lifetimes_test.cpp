// Buffers that a kernel reaches without being bound to them, from scenarios/lifetimes.cpp.
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

using LayerLifetimes = RecordingTest;
using Doom = std::tuple<std::string, std::string, std::string>;

std::string scenario_of(const Doom& doom) {
  return std::get<0>(doom) + "_loses_" + std::get<1>(doom) + "_" + std::get<2>(doom);
}

class UnusedBuffer : public RecordingTest, public testing::WithParamInterface<Doom> {};
INSTANTIATE_TEST_SUITE_P(, UnusedBuffer,
                         testing::Combine(testing::Values("address", "descriptor"), testing::Values("buffer", "memory"),
                                          testing::Values("before_recording", "before_submit", "while_pending",
                                                          "between_submits")),
                         [](const auto& test) { return scenario_of(test.param); });

TEST_P(UnusedBuffer, MayBeDestroyed) {
  if (!record(scenario_of(GetParam()), "--buffers all")) return;
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_EQ(after(1, 0), ramp(1));
  EXPECT_EQ(after(2, 0), ramp(2));
  EXPECT_EQ(bindings(1).size(), std::get<2>(GetParam()).starts_with("before") ? 1 : 2);
  EXPECT_EQ(bindings(2).size(), 1);
}

TEST_F(LayerLifetimes, AddressesInMemoryAreFollowedToTheirTypes) {
  if (!record("addresses_in_memory", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_THAT(bindings(1), testing::UnorderedElementsAre(
                               "set 0, binding 0|input|table|0|16", "address in memory|input|source|0|256",
                               "address in memory|input|inner|0|8", "address in memory|output|target|256|256"));
  Floats pairs;
  for (const float index : ramp(0, 2)) pairs.insert(pairs.end(), {index * 1040, 1});
  const Floats written = after(1, 3);
  ASSERT_EQ(written.size(), 2 * kBlock);
  EXPECT_EQ(Floats(written.begin(), written.begin() + 4), pairs);
  EXPECT_EQ(written[126], INFINITY);
  const nlohmann::json fault = json(std::string("check ") + kCapture, 1)["faults"].at(0);
  EXPECT_EQ(fault["kind"], "inf");
  EXPECT_EQ(fault["count"], 1);
}

TEST_F(LayerLifetimes, WithoutSnapshotsAddressesInMemoryAreALoss) {
  if (!record("addresses_in_memory", "")) return;
  EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("bindings|3"));
}

TEST_F(LayerLifetimes, ADescriptorThatIsWrittenLateHasNoValuesAndTheOthersDo) {
  if (!record("updated_after_bind", "--buffers all")) return;
  EXPECT_EQ(after(1, 1), ramp(1));
  EXPECT_EQ(before(2, 0), ramp(0));
  EXPECT_EQ(bindings(2).at(1), "set 0, binding 1|output|second|0|256");
  EXPECT_THAT(rows("SELECT slot FROM snapshots WHERE pass_id = 2 AND max > 0"), ElementsAre("0"));
  EXPECT_THAT(rows("SELECT count, detail FROM losses"), ElementsAre(HasSubstr("1|Bindings were bound after")));
}

}  // namespace
}  // namespace wg
