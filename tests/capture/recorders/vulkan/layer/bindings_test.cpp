// Descriptors, addresses and images, from scenarios/bindings.cpp.
#include <algorithm>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

using LayerBindings = RecordingTest;

class LayerDescriptors : public RecordingTest, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, LayerDescriptors,
                         testing::Values("rollover", "copied", "template", "pushed", "pushed_template"),
                         [](const auto& test) { return test.param; });

TEST_P(LayerDescriptors, BindThreeRangesOfOneBuffer) {
  if (!record(GetParam())) return;
  EXPECT_THAT(passes(), ElementsAre("subtract 4x1x1"));
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|input|arena|512|256", "set 0, binding 1|input|arena|0|256",
                                       "set 0, binding 2|output|arena|768|512"));
  EXPECT_THAT(rows("SELECT name, size FROM buffers"), ElementsAre("arena|1280"));
  EXPECT_EQ(before(1, 0), ramp(128));
  EXPECT_EQ(before(1, 1), ramp(0));
  Floats target = ramp(192, 2 * kBlock);
  EXPECT_EQ(before(1, 2), target);
  std::fill_n(target.begin(), kBlock, 128.F);
  EXPECT_EQ(after(1, 2), target);
  EXPECT_THAT(rows("SELECT * FROM changes"), ElementsAre("1|2|0|256"));
}

TEST_F(LayerBindings, DynamicOffsets) {
  if (!record("dynamic_offsets")) return;
  EXPECT_THAT(passes(), ElementsAre("add 4x1x1", "add 4x1x1"));
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|input|arena|0|256", "set 0, binding 1|output|arena|512|256"));
  EXPECT_THAT(bindings(2),
              ElementsAre("set 0, binding 0|input|arena|512|256", "set 0, binding 1|output|arena|768|256"));
  EXPECT_EQ(after(1, 1), ramp(1000));
  EXPECT_EQ(before(2, 0), ramp(1000));
  EXPECT_EQ(after(2, 1), ramp(2000));
}

TEST_F(LayerBindings, ArraysUniformsAndSeveralSets) {
  if (!record("arrays")) return;
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 1[0]|input|a|0|256", "set 0, binding 1[1]|input|b|0|256",
                                       "set 0, binding 1[2]|input|c|0|256", "set 1, binding 0|uniform|weights|0|16",
                                       "set 1, binding 3|output|target|0|256"));
  EXPECT_THAT(rows("SELECT name FROM bindings WHERE slot = 2"), ElementsAre(HasSubstr("parts")));
  EXPECT_EQ(before(1, 0), ramp(0));
  EXPECT_EQ(before(1, 1), filled(10));
  EXPECT_EQ(before(1, 2), filled(100));
  EXPECT_EQ(before(1, 3), ramp(0, 4));
  EXPECT_EQ(after(1, 4), ramp(320));
}

TEST_F(LayerBindings, SetRewrittenBetweenSubmissions) {
  if (!record("rewritten")) return;
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|inout|a|0|256"));
  EXPECT_THAT(bindings(2), ElementsAre("set 0, binding 0|inout|b|0|256"));
  EXPECT_EQ(after(1, 0), ramp(1));
  EXPECT_EQ(after(2, 0), ramp(501));
}

TEST_F(LayerBindings, DeviceAddressesInPushConstants) {
  if (!record("addresses", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_THAT(
      rows(R"(SELECT place, f.name, b."offset", b.size FROM bindings b JOIN buffers f ON f.id = buffer_id
                      ORDER BY slot)"),
      ElementsAre("set 0, binding 0|left|0|256", "push constants +0|right|0|256", "push constants +8|target|256|256"));
  EXPECT_EQ(before(1, 1), filled(1));
  EXPECT_EQ(before(1, 2), filled(-1));
  EXPECT_EQ(after(1, 2), ramp(999));
  EXPECT_THAT(rows("SELECT * FROM changes"), ElementsAre("1|2|0|256"));
}

TEST_F(LayerBindings, StorageImages) {
  if (!record("images")) return;
  EXPECT_THAT(passes(), ElementsAre("images 16x4x1"));
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|input|source|0|256", "set 0, binding 1|output|target|0|256"));
  EXPECT_THAT(rows("SELECT DISTINCT slot, dtype, replace(shape, ' ', '') FROM snapshots ORDER BY slot"),
              ElementsAre(testing::MatchesRegex("0\\|f32\\|\\[4,16(,1)?]"), "1|u8|[4,16,4]"));
  EXPECT_EQ(before(1, 0), ramp(0));
  Floats texels;
  for (const float y : ramp(0, 4)) {
    for (const float x : ramp(0, 16)) texels.insert(texels.end(), {y * 16 + x, x, y, 255});
  }
  EXPECT_EQ(after(1, 1), texels);
  EXPECT_THAT(rows("SELECT bytes FROM events WHERE kind = 'copy'"), ElementsAre("256", "256"));
}

class LayerState : public RecordingTest {
 protected:
  // Each pass puts 1 to 64 at the start of the next 589,824 floats of a ramp.
  void expect_steps(const char* scenario) {
    if (!record(scenario)) return;
    EXPECT_THAT(bindings(3),
                ElementsAre("set 0, binding 0|input|arena|0|2359296", "set 0, binding 1|output|arena|7077888|2359296"));
    if (!record(scenario, "--buffers stats")) return;
    EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
    EXPECT_THAT(rows("SELECT min, max FROM snapshots WHERE moment = 'after' ORDER BY pass_id"),
                ElementsAre("1.0|1179647.0", "1.0|1769471.0", "1.0|2359295.0"));
    EXPECT_THAT(rows("SELECT * FROM changes ORDER BY 1"), ElementsAre("1|1|0|256", "2|1|0|256", "3|1|0|256"));
  }
};

TEST_F(LayerState, DynamicOffsetsOutlastTheLayersKernels) { expect_steps("large_dynamic"); }
TEST_F(LayerState, PushedDescriptorsOutlastTheLayersKernels) { expect_steps("large_pushed"); }
TEST_F(LayerState, ShaderObjects) { expect_steps("shader_object"); }
TEST_F(LayerState, DescriptorBuffers) { expect_steps("descriptor_buffer"); }

}  // namespace
}  // namespace wg
