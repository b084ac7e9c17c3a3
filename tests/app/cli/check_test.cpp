// `check` on a real capture of format 1. Expected values are facts of tests/fixtures/h100_pytorch.py.
#include "tests/app/cli/program.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

using OldRecording = ProgramTest;

constexpr const char* kQuotedPath = "'" WG_FIXTURES "/h100_pytorch.wgcap'";

// The square root of element [3, 5] of an 8x64 tensor, which the step before left in the same place.
TEST_F(OldRecording, ANanThatASteadyLoopWritesAgainIsAFault) {
  run(std::string("check --json ") + kQuotedPath, 1);
  const nlohmann::json found = nlohmann::json::parse(contents("out"));
  ASSERT_EQ(found["faults"].size(), 1) << found;
  EXPECT_EQ(found["faults"][0]["pass"], 217);
  EXPECT_EQ(found["faults"][0]["index"][0], 3 * 64 + 5);
  EXPECT_EQ(found["faults"][0]["count"], 1);
  EXPECT_EQ(found["warnings"].size(), 0) << found;
  EXPECT_EQ(found["coverage"]["left_out_passes"], 214);
}

TEST_F(OldRecording, AnUpgradeShowsTodaysFaultsToSql) {
  run(std::string("upgrade -o new.wgcap ") + kQuotedPath);
  EXPECT_EQ(sql(dir / "new.wgcap", "SELECT kind, pass_id FROM faults"), "nan|217\nspread|218\nspread|219\n");
}

// The kernel's 64 results are split over two slots, and a stale NaN lies just past them.
TEST_F(OldRecording, AStaleNanBesideTheOutputIsNotCounted) {
  run("check --json '" WG_FIXTURES "/format_1/cuda.wgcap'", 1);
  const nlohmann::json faults = nlohmann::json::parse(contents("out"))["faults"];
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0]["count"], 1);
}

}  // namespace
}  // namespace wg
