// `warpglass replay` on the passes of recorded programs.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "engine/base/file.h"
#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

class RecordedReplay : public RecordingTest {
 protected:
  nlohmann::json replay(const std::string& flags, int status) const {
    const Outcome outcome = warpglass(fmt::format("replay {} --json {}", kCapture, flags), "WARPGLASS_VALIDATE=1");
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }
};

class ReplayedScenario : public RecordedReplay, public testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(Bindings, ReplayedScenario,
                         testing::Values("vulkan_1_0", "rollover", "dynamic_offsets", "arrays", "addresses", "indirect",
                                         "constants", "written_nan", "base", "images"),
                         [](const auto& test) { return test.param; });

TEST_P(ReplayedScenario, GivesTheCapturedBytes) {
  if (!record(GetParam(), "--buffers all")) return;
  ASSERT_THAT(passes(), Not(IsEmpty()));
  for (const std::string& pass : rows("SELECT id FROM passes")) {
    const nlohmann::json answer = replay("--pass " + pass, 0);
    ASSERT_THAT(answer["original"]["outputs"], Not(IsEmpty()));
    for (const auto& output : answer["original"]["outputs"]) EXPECT_EQ(output["identical"], true) << pass;
    EXPECT_THAT(answer["warnings"], IsEmpty());
  }
}

TEST_F(RecordedReplay, TheDecompiledKernelTakesTheRecordedConstants) {
  if (!record("constants", "--buffers all")) return;
  ASSERT_EQ(warpglass(fmt::format("code {} --pass 1 -o edit.comp", kCapture)).status, 0);
  EXPECT_EQ(replay("--pass 1 --source edit.comp", 0)["edited"]["outputs"][0]["identical"], true);
}

TEST_F(RecordedReplay, AnEditPrintsNumbersOfEveryType) {
  if (!record("direct", "--buffers all")) return;
  write_file(dir / "edit.comp", as_bytes(R"(#version 450
#extension GL_EXT_debug_printf : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
layout(binding = 0) buffer B { float cells[]; };
void main() {
  uvec3 at = gl_WorkGroupID;
  if (at.y + at.z < 3) return;
  cells[0] = 1;
  debugPrintfEXT("at %v3u: %5.2f %d %x 100%%", at, at.z * 1.25, -int(at.z), at.z * 127);
  debugPrintfEXT("%lu %g %d %d", uint64_t(at.z) << 40, float16_t(at.z), int16_t(at.z) - 5s, at.y == 1);
})"));
  const nlohmann::json answer = replay("--pass 2 --source edit.comp", 1);
  EXPECT_EQ(answer["edited"]["printed"], "at 0, 1, 2:  2.50 -2 fe 100%\n2199023255552 2 -3 1\n");
  EXPECT_EQ(answer["original"]["printed"], "");
}

// `mark` sets one cell for each workgroup, and its grid is 1x2x3.
TEST_F(RecordedReplay, AnEditIsJudgedByWhatTheOriginalWrites) {
  if (!record("direct", "--buffers all")) return;
  const nlohmann::json fewer = replay("--pass 2 --grid 1x2x2", 1)["faults"];
  ASSERT_EQ(fewer.size(), 1);
  EXPECT_EQ(fewer[0]["kind"], "unwritten");
  EXPECT_EQ(fewer[0]["count"], 2);
  EXPECT_EQ(fewer[0]["index"][0], 32);
  const nlohmann::json more = replay("--pass 2 --grid 2x2x3 --tolerance 0", 1)["faults"];
  ASSERT_EQ(more.size(), 1);
  EXPECT_EQ(more[0]["kind"], "overrun");
  EXPECT_EQ(more[0]["count"], 6 * 4);
  EXPECT_EQ(replay("--pass 2 --grid 2x2x3", 0)["differences"][0]["count"], 6);
}

TEST_F(RecordedReplay, RefusesBindingsThatThePassLacks) {
  if (!record("direct", "--buffers all")) return;
  write_file(dir / "edit.comp",
             as_bytes("#version 450\nlayout(binding = 5) buffer B { float b[]; };\nvoid main() { b[0] = 1; }"));
  EXPECT_THAT(warpglass(fmt::format("replay {} --pass 1 --source edit.comp", kCapture)).err,
              HasSubstr("set 0, binding 5"));
}

}  // namespace
}  // namespace wg
