// What never repeats, from scenarios/growth.cpp.
#include <nlohmann/json.hpp>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

using LayerGrowth = RecordingTest;

TEST_F(LayerGrowth, AStepCounterMakesOneLaunchAndKeepsEveryValue) {
  if (!record("step_counter", "")) return;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 20'002);
  EXPECT_EQ(number("SELECT count(*) FROM arguments WHERE CAST(value AS REAL) = pass_id - 2"), 20'001);
  EXPECT_THAT(rows("SELECT value FROM arguments WHERE pass_id = 20002"), ElementsAre("-1"));
  EXPECT_EQ(json("report run.wgcap", 0)["groups"][0]["launch_count"], 2) << "one for each grid";
}

TEST_F(LayerGrowth, EachPassOfALaunchHasItsOwnRange) {
  if (!record("moving_range")) return;
  EXPECT_THAT(rows("SELECT offset FROM bindings ORDER BY pass_id"), ElementsAre("0", "256", "512"));
  EXPECT_EQ(json("passes run.wgcap --pass 3", 0)["bindings"][0]["offset"], 512);
  EXPECT_EQ(json("report run.wgcap", 0)["groups"][0]["launch_count"], 1);
}

TEST_F(LayerGrowth, LabelsOfAnyDepthAreKeptAndBecomeScopes) {
  if (!record("hundred_labels_deep", "")) return;
  EXPECT_EQ(number("SELECT count(*) FROM labels WHERE name = 'level ' || depth"), 100);
  EXPECT_EQ(number("SELECT count(*) FROM labels WHERE start_ns = (SELECT min(start_ns) FROM passes) AND "
                   "start_ns + duration_ns = (SELECT max(start_ns + duration_ns) FROM passes)"),
            100);
  const nlohmann::json scopes = json("passes run.wgcap --pass 2", 0)["scopes"];
  ASSERT_EQ(scopes.size(), 100U);
  EXPECT_EQ(scopes[0]["name"], "level 0");
  EXPECT_EQ(scopes[99]["name"], "level 99");
}

TEST_F(LayerGrowth, MemoryThatIsKeptInEachStepIsALeak) {
  if (!record("leaking_steps", "--memory")) return;
  EXPECT_EQ(number("SELECT count(*) FROM allocations WHERE size = 4194304 AND end_ns > start_ns AND level = 'driver'"),
            6);
  const nlohmann::json report = json("memory run.wgcap", 0);
  EXPECT_EQ(report["peak"]["bytes"], (10 << 20) + number("SELECT total(size) FROM allocations WHERE size < 1048576"));
  ASSERT_EQ(report["growth"]["lines"].size(), 1U);
  EXPECT_EQ(report["growth"]["lines"][0]["bytes_per_iteration"], 1 << 20);
  EXPECT_THAT(report["growth"]["lines"][0]["function"].get<std::string>(), HasSubstr("Gpu::allocate"));
}

}  // namespace
}  // namespace wg
