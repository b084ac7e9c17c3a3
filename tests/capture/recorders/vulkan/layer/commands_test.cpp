// Dispatches, copies, labels, constants and code, from scenarios/commands.cpp.
#include <algorithm>
#include <regex>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

using LayerCommands = RecordingTest;

Floats marked(const std::vector<size_t>& cells) {
  Floats values = filled(0);
  for (const size_t cell : cells) values[cell] = 1;
  return values;
}

class LayerDispatch : public RecordingTest, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, LayerDispatch, testing::Values("direct", "vulkan_1_0"),
                         [](const auto& test) { return test.param; });

TEST_P(LayerDispatch, GivesPassesBindingsAndBytes) {
  if (!record(GetParam())) return;
  EXPECT_THAT(passes(), ElementsAre("add 4x1x1", "mark 1x2x3"));
  EXPECT_THAT(rows("SELECT name, api, workgroup_x, workgroup_y, workgroup_z FROM kernels ORDER BY name"),
              ElementsAre("add|vulkan|16|1|1", "mark|vulkan|1|1|1"));
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|input|source|0|256", "set 0, binding 1|output|target|0|256"));
  EXPECT_THAT(bindings(2), ElementsAre("set 0, binding 0|output|cells|0|256"));
  EXPECT_THAT(rows("SELECT pass_id, name, value FROM arguments"), ElementsAre("1|addend|100"));
  EXPECT_THAT(rows("SELECT pass_id, slot, moment FROM snapshots ORDER BY 1, 2, 3 DESC"),
              ElementsAre("1|0|before", "1|1|before", "1|1|after", "2|0|before", "2|0|after"));
  EXPECT_EQ(before(1, 0), ramp(0));
  EXPECT_EQ(before(1, 1), filled(-1));
  EXPECT_EQ(after(1, 1), ramp(100));
  EXPECT_EQ(after(2, 0), marked({0, 4, 16, 20, 32, 36}));
  EXPECT_THAT(rows("SELECT hex(substr(content, 1, 4)) FROM kernel_code WHERE stage = 'spirv'"),
              ElementsAre("03022307", "03022307"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'submit'"), 1);
}

TEST_F(LayerCommands, DispatchWithABase) {
  if (!record("base")) return;
  EXPECT_THAT(passes(), ElementsAre("mark 2x1x1"));
  EXPECT_EQ(before(1, 0), filled(0));
  EXPECT_EQ(after(1, 0), marked({57, 58}));
  EXPECT_THAT(rows("SELECT name, value FROM launch_attributes ORDER BY name"),
              ElementsAre("base_x|1", "base_y|2", "base_z|3"));
}

TEST_F(LayerCommands, IndirectDispatchHasTheGridThatTheDeviceWrote) {
  if (!record("indirect")) return;
  EXPECT_THAT(passes(), ElementsAre("plan 1x1x1", "mark 3x1x1", "plan 1x1x1", "mark 1x2x2"));
  EXPECT_EQ(after(2, 0), marked({0, 1, 2}));
  EXPECT_EQ(after(4, 0), marked({0, 1, 2, 4, 16, 20}));
}

TEST_F(LayerCommands, CopiesAreEventsAroundThePass) {
  if (!record("copies", "")) return;
  EXPECT_THAT(passes(), ElementsAre("add 4x1x1"));
  EXPECT_THAT(rows(R"(SELECT kind, bytes, e.start_ns >= p.start_ns + p.duration_ns FROM events e, passes p
                      WHERE kind IN ('copy', 'fill') AND e.queue = p.queue ORDER BY e.start_ns)"),
              ElementsAre("copy|256|0", "fill|256|0", "copy|128|1"));
}

TEST_F(LayerCommands, ReadsDeviceMemoryThatTheProgramCannotCopyFrom) {
  if (!record("copies")) return;
  EXPECT_THAT(bindings(1), ElementsAre("set 0, binding 0|input|weights|0|256", "set 0, binding 1|output|result|0|256"));
  EXPECT_EQ(before(1, 0), ramp(0));
  EXPECT_EQ(before(1, 1), filled(2));
  EXPECT_EQ(after(1, 1), ramp(7));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'copy'"), 2) << "the layer's own copies are no events";
}

TEST_F(LayerCommands, LabelsNestAndGroupPasses) {
  if (!record("labels")) return;
  expect_bumps({1, 2, 4, 8, 16, 32});
  EXPECT_THAT(rows("SELECT g.name FROM passes p JOIN kernel_groups g ON g.id = group_id ORDER BY p.id"),
              ElementsAre("bump", "outer", "it's \"inner\"", "it's \"inner\"", "outer", "endless"));
  EXPECT_THAT(rows(R"(SELECT l.name, depth, min(p.id), max(p.id) FROM labels l JOIN passes p
                      ON p.start_ns >= l.start_ns AND p.start_ns + p.duration_ns <= l.start_ns + l.duration_ns
                      GROUP BY l.name, l.start_ns ORDER BY 3)"),
              ElementsAre("outer|0|2|5", "it's \"inner\"|1|3|4", "endless|0|6|6"));
}

TEST_F(LayerCommands, WorkThatIsNotRecordedIsCounted) {
  if (!record("unrecorded", "")) return;
  EXPECT_THAT(rows("SELECT kind, count, detail FROM losses"),
              ElementsAre("commands|2|vkCmdClearDepthStencilImage ran, but is not recorded."));
}

TEST_F(LayerCommands, UnnamedKernelsAreNamedByTheirCode) {
  if (!record("unnamed", "")) return;
  const Rows names = rows("SELECT name FROM passes ORDER BY id");
  ASSERT_EQ(names.size(), 4);
  EXPECT_EQ(names[0], names[3]);
  EXPECT_EQ(number("SELECT count(DISTINCT name) FROM kernels WHERE name != ''"), 3);
  if (!record("unnamed_reversed", "")) return;
  EXPECT_EQ(rows("SELECT name FROM passes ORDER BY id"), names);
}

TEST_F(LayerCommands, SpecialisationAndPushConstants) {
  if (!record("constants")) return;
  EXPECT_THAT(passes(), ElementsAre("scale 8x1x1", "scale 2x1x1"));
  EXPECT_THAT(rows("SELECT workgroup_x FROM passes p JOIN kernels k ON k.id = kernel_id ORDER BY p.id"),
              ElementsAre("8", "32"));
  EXPECT_THAT(
      rows("SELECT content FROM passes JOIN kernel_code USING (kernel_id) WHERE stage = 'constants' ORDER BY id"),
      ElementsAre(HasSubstr("factor = 3"), HasSubstr("factor = 2")));
  EXPECT_THAT(rows("SELECT pass_id, name, value FROM arguments ORDER BY 1, 2"),
              ElementsAre("1|bias|0.5", "1|count|64", "1|shift|-5", "2|bias|0.25", "2|count|64", "2|shift|-5"));
  Floats expected = ramp(0);
  for (float& value : expected) value = value * 3 - 4.5F;
  EXPECT_EQ(after(1, 0), expected);
  for (float& value : expected) value = value * 2 - 4.75F;
  EXPECT_EQ(after(2, 0), expected);
}

class LayerFutureCode : public RecordingTest, public testing::WithParamInterface<std::string> {};
INSTANTIATE_TEST_SUITE_P(, LayerFutureCode, testing::Values("newer_version", "unknown_opcode"),
                         [](const auto& test) { return test.param; });

TEST_P(LayerFutureCode, StillGivesTimesAndBindings) {
  if (const Outcome alone = run_alone(GetParam()); alone.status != 0)
    GTEST_SKIP() << GetParam() << ": the driver refuses this code: " << alone.err;
  if (!record(GetParam(), "--buffers all")) return;
  EXPECT_THAT(passes(), ElementsAre("subtract 4x1x1"));
  EXPECT_GT(number("SELECT duration_ns FROM passes"), 0);
  EXPECT_THAT(rows("SELECT place, f.name FROM bindings JOIN buffers f ON f.id = buffer_id ORDER BY slot"),
              ElementsAre("set 0, binding 0|left", "set 0, binding 1|right", "set 0, binding 2|target"));
  EXPECT_EQ(values(1, 2, "--as f32:64"), ramp(100));
  EXPECT_EQ(warpglass(std::string("report ") + kCapture).status, 0);
}

TEST_F(LayerCommands, TimesAreOnTheHostsClock) {
  const Outcome outcome = run_recorded("clock", "");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  std::vector<int64_t> clock_ns;
  const std::regex line("clock (\\d+)");
  for (std::sregex_iterator at(outcome.err.begin(), outcome.err.end(), line), end; at != end; ++at)
    clock_ns.push_back(std::stol((*at)[1]));
  ASSERT_EQ(clock_ns.size(), 6);
  const Rows times = rows("SELECT start_ns FROM passes UNION ALL SELECT start_ns + duration_ns FROM passes ORDER BY 1");
  const Rows submits = rows("SELECT start_ns FROM events WHERE kind = 'submit' ORDER BY 1");
  ASSERT_EQ(times.size(), 6);
  ASSERT_EQ(submits.size(), 3);
  // The capture has an origin of its own. Some one origin must put each submit and pass between the two readings.
  constexpr int64_t kCalibrationErrorNs = 100'000;
  int64_t earliest_origin_ns = 0;
  int64_t latest_origin_ns = INT64_MAX;
  for (size_t pass = 0; pass < 3; ++pass) {
    const int64_t submit_ns = std::stol(submits[pass]);
    EXPECT_LE(submit_ns, std::stol(times[2 * pass]) + kCalibrationErrorNs);
    earliest_origin_ns = std::max(earliest_origin_ns, clock_ns[2 * pass] - submit_ns);
    latest_origin_ns = std::min(latest_origin_ns, clock_ns[2 * pass + 1] - std::stol(times[2 * pass + 1]));
  }
  EXPECT_LE(earliest_origin_ns, latest_origin_ns + kCalibrationErrorNs);
}

TEST_F(LayerCommands, LeavesTheProgramsOwnTimestampsAlone) {
  if (!record("own_queries")) return;
  expect_bumps({1});
}

// Without this, the silence of every other test would prove nothing.
TEST_F(LayerCommands, ValidationLiesBeneathTheLayerAndIsHeard) {
  const Outcome outcome = run_recorded("hazard", "--buffers all", "VK_LOADER_DEBUG=layer");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, testing::ContainsRegex("validation: [^\n]*WRITE.AFTER.WRITE"));
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1"));
  // The loader lists the layers from the program down to the driver.
  const size_t stack = outcome.err.find("vkCreateDevice layer callstack");
  ASSERT_NE(stack, std::string::npos) << outcome.err;
  const size_t validation = outcome.err.find("VK_LAYER_KHRONOS_validation", stack);
  ASSERT_NE(validation, std::string::npos) << outcome.err;
  EXPECT_LT(outcome.err.find("VK_LAYER_WARPGLASS_record", stack), validation) << outcome.err;
}

class LayerParts : public RecordingTest {
 protected:
  // The nth pass of the program adds n to a buffer that starts at 0.
  void expect_part(const std::string& flags, const std::vector<int>& passes) {
    Rows sums;
    for (const int pass : passes) sums.push_back(std::to_string(pass * (pass + 1) / 2));
    for (const char* scenario : {"steps", "steps_recorded_ahead"}) {
      if (!record(scenario, flags + " --buffers stats")) return;
      EXPECT_EQ(rows("SELECT CAST(min AS INTEGER) FROM snapshots WHERE moment = 'after' ORDER BY pass_id"), sums)
          << scenario;
      EXPECT_EQ(number("SELECT count(*) FROM passes"), passes.size()) << scenario;
      EXPECT_THAT(rows("SELECT id FROM passes WHERE duration_ns <= 0"), IsEmpty()) << scenario;
      EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty()) << scenario;
    }
  }
};

TEST_F(LayerParts, IterationsAreCountedByLabels) { expect_part("--iterations 9:10", {17, 18, 19, 20}); }
TEST_F(LayerParts, ARangeIsALabel) { expect_part("--range evaluate", {12, 24}); }
TEST_F(LayerParts, NothingIsRecordedBeforeTheDelay) { expect_part("--delay 1000", {}); }

}  // namespace
}  // namespace wg
