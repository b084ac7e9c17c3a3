// Recording part of a long job.
#include <csignal>

#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

using testing::Contains;

// Each iteration's number, and how many passes it has.
constexpr const char* kIterations = "SELECT grid_x, count(*) FROM passes GROUP BY 1 ORDER BY 1";
constexpr const char* kCopies = "SELECT count(*) FROM events WHERE kind = 'copy'";
constexpr const char* kPart =
    "SELECT value FROM capture_info WHERE key IN ('complete', 'first_iteration', 'part') ORDER BY key";

TEST_P(CudaPrograms, IterationsAreCountedByTheOrderOfLaunches) {
  if (!record("inference", "--iterations 3:4")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("3|4", "4|4"));
  EXPECT_EQ(number(kCopies), 2);
  EXPECT_THAT(rows(kPart), ElementsAre("1", "3", "iterations 3 to 4"));
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
}

TEST_P(CudaPrograms, PassesAfterTheChosenIterationsDoNotAgeThem) {
  if (!record("slow_inference", "--iterations 3:4 --last 0.5")) return;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 8);
}

TEST_P(CudaPrograms, ALastingLoopIsFollowedAsItRuns) {
  if (!record("slow_inference", "--iterations 75:76")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("75|4", "76|4"));
}

TEST_P(CudaPrograms, IterationsAreCountedByNumberedRanges) {
  if (!record("numbered_ranges", "--iterations 7:")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("7|4", "8|4"));
  EXPECT_THAT(rows("SELECT name FROM labels"), ElementsAre("step 7", "step 8"));
  EXPECT_THAT(rows("SELECT name FROM scopes"), ElementsAre("step"));
}

TEST_P(CudaPrograms, AnIterationEndsWithItsLastOptimiser) {
  if (!record("two_optimisers", "--iterations 5 --buffers stats")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("5|6"));
  EXPECT_EQ(number("SELECT count(DISTINCT pass_id) FROM snapshots"), 6);
  EXPECT_EQ(number(kCopies), 1);
}

TEST_P(CudaPrograms, TheFirstIterationsHoldWhatCameBefore) {
  if (!record("two_optimisers", "--iterations :2")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("1|6", "2|6"));
  EXPECT_EQ(number(kCopies), 3);
}

TEST_P(CudaPrograms, ReplaysOfAStepAreIterations) {
  if (!record("graphed_training", "--iterations 6:9")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("9|6"));
  EXPECT_EQ(number("SELECT count(*) FROM passes p JOIN scopes s ON s.id = scope_id WHERE s.name LIKE 'Optimizer%'"), 3);
}

TEST_P(CudaPrograms, ARangeChoosesTheParts) {
  if (!record("marked", "--range 'mark*'")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("3|4", "6|4"));
  EXPECT_EQ(number(kCopies), 2);
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'pause'"), 1);
}

TEST_P(CudaPrograms, TheProfilerApiChoosesTheParts) {
  if (!record("marked", "--profiler-api")) return;
  EXPECT_THAT(rows(kIterations), ElementsAre("3|4", "6|4"));
}

TEST_P(CudaPrograms, ASignalTakesTheNextIterations) {
  if (run_alone("inference").status != 0) return skip("it needs an NVIDIA GPU");
  ASSERT_EQ(run_recorded("signalled", "--on-signal 2").status, 0);
  EXPECT_THAT(rows(kIterations), ElementsAre("4|5", "5|5"));
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains("a signal took iterations 4 to 5"));
}

TEST_P(CudaPrograms, TheLastSecondsKeepTheirValuesAndNothingOlder) {
  if (!record("late_failure", "--last 1 --buffers all")) return;
  EXPECT_EQ(number("SELECT count(DISTINCT pass_id) FROM snapshots"), 3);
  EXPECT_EQ(number("SELECT count(*) FROM argument_list"), 3);
  EXPECT_THAT(rows(kPart), testing::IsSupersetOf({"1", "the last 1 s"}));
  EXPECT_EQ(check(1)["faults"][0]["pass"], 3);
}

// Of long_training() in scenarios/parts.cpp, whose optimiser's grid is the iteration.
constexpr const char* kMisnumbered = "SELECT count(*) FROM passes WHERE name = 'bump' AND iteration IS NOT grid_x";

TEST_P(CudaPrograms, TheLastSecondsHaveTheJobsOwnNumbersItsLabelsAndItsMemory) {
  if (!record("long_training", "--last 0.1 --memory")) return;
  EXPECT_EQ(warpglass(std::string("index ") + kCapture).status, 0);
  EXPECT_EQ(number(kMisnumbered), 0);
  EXPECT_EQ(number("SELECT max(iteration) FROM passes"), 600);
  EXPECT_LE(number("SELECT max(start_ns) - min(start_ns + duration_ns) FROM passes"), 101'000'000);
  EXPECT_THAT(rows("SELECT DISTINCT s.name FROM passes p JOIN scopes s ON s.id = scope_id WHERE p.name = 'root'"),
              ElementsAre("epoch"));
  EXPECT_EQ(number("SELECT count(*) FROM allocations WHERE size = 1024 AND end_ns IS NULL AND scope_id"), 600);
  EXPECT_LE(number("SELECT count(*) FROM allocations WHERE size = 4096"), 101);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_EQ(number("PRAGMA freelist_count"), 0);
}

TEST_P(CudaPrograms, TheLastSecondsOutlastAKillOfTheWholeJob) {
  if (const Outcome alone = run_alone("inference"); alone.status != 0) return skip(alone.err);
  set_variable("REPORT", warpglass_command() + " report " + kCapture);
  EXPECT_EQ(run_recorded("long_training_killed", "--last 0.05").status, 128 + SIGKILL);
  EXPECT_EQ(json(std::string("report ") + kCapture, 0)["stoppages"].at(0)["kernel"], "spin");
  EXPECT_EQ(warpglass(std::string("index ") + kCapture).status, 0);
  EXPECT_EQ(number(kMisnumbered), 0);
  const int64_t first = number("SELECT min(grid_x) FROM passes WHERE name = 'bump'");
  EXPECT_GT(first, 1);
  EXPECT_EQ(number("SELECT count(*) FROM passes WHERE iteration > " + std::to_string(first)), (600 - first) * 100);
  EXPECT_GE(number("SELECT max(start_ns) - min(start_ns) FROM passes"), 45'000'000);
}

TEST_P(CudaPrograms, EachPartAfterASignalHasTheJobsOwnNumbersAndNoneOfThePause) {
  if (run_alone("inference").status != 0) return skip("it needs an NVIDIA GPU");
  ASSERT_EQ(run_recorded("signalled_twice", "--on-signal 3").status, 0);
  EXPECT_EQ(warpglass(std::string("index ") + kCapture).status, 0);
  EXPECT_THAT(rows("SELECT DISTINCT iteration, grid_x FROM passes"),
              ElementsAre("3|3", "4|4", "5|5", "10|10", "11|11", "12|12"));
  const nlohmann::json resumed = json(std::string("report --by iteration ") + kCapture, 0)["iterations"].at(3);
  EXPECT_EQ(resumed["phase"], "warm-up");
}

TEST_F(CudaStandIns, ADelayLeavesTheStartOut) {
  if (!record("late_failure", "--delay 1.5 --duration 600")) return;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 3);
}

TEST_F(CudaStandIns, APartThatNeverComesIsExplained) {
  if (!record("inference", "--iterations 20:30")) return;
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("it ended in iteration 8")));
}

TEST_F(CudaStandIns, BadPartsAreRefused) {
  for (const char* flags : {"--iterations 5:3", "--iterations x", "--last 0", "--delay -1", "--duration nan",
                            "--on-signal 0", "--range a --iterations 3"})
    EXPECT_EQ(warpglass(std::string("record -o out.wgcap ") + flags + " -- true").status, 2) << flags;
}

TEST_P(CudaPrograms, CopiesAndWaitsHaveTheirScopesAndStacks) {
  if (!record("marked", "")) return;
  EXPECT_THAT(rows("SELECT e.kind, count(*) FROM events e JOIN scopes s ON s.id = scope_id "
                   "WHERE s.name = 'marked' AND stack_id IS NOT NULL GROUP BY 1"),
              ElementsAre("call|2", "copy|2"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE pageable AND name = 'device to host'"), 8);
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'wait' AND stack_id IS NOT NULL"), 8);
  EXPECT_EQ(number("SELECT count(*) FROM passes p JOIN events e USING (correlation) WHERE e.kind = 'launch'"), 32);
}

}  // namespace
}  // namespace wg
