// Command buffers, semaphores, queues, threads and devices, from scenarios/submission.cpp.
#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

class LayerSubmission : public RecordingTest {
 protected:
  // Each pass waits for the one before, so their times are distinct and in order.
  void expect_in_turn(const std::string& scenario, const Floats& addends, float start = 0) {
    if (!record(scenario, "")) return;
    EXPECT_THAT(rows("SELECT b.id FROM passes a JOIN passes b ON b.id = a.id + 1 "
                     "WHERE b.start_ns < a.start_ns + a.duration_ns OR b.start_ns = a.start_ns"),
                IsEmpty());
    if (record(scenario)) expect_bumps(addends, start);
  }
};

TEST_F(LayerSubmission, SecondaryCommandBufferRunTwice) { expect_in_turn("secondary", {1, 10, 10, 100}); }
TEST_F(LayerSubmission, ResubmittedAndRerecorded) { expect_in_turn("resubmitted", {1, 1, 1, 10}); }
TEST_F(LayerSubmission, OneCommandBufferPendingThrice) { expect_in_turn("simultaneous", {1, 1, 1}); }
TEST_F(LayerSubmission, BatchesAwaitedBySpinning) { expect_in_turn("batches", {1, 10, 100}); }
TEST_F(LayerSubmission, WaitBeforeSignal) { expect_in_turn("timeline", {1, 10}, 500); }
TEST_F(LayerSubmission, WaitBeforeSignalThroughSubmit2) { expect_in_turn("submit2", {1, 10}, 500); }

TEST_F(LayerSubmission, TwoQueuesOutOfSubmissionOrder) {
  if (!record("two_queues")) return;
  EXPECT_THAT(rows("SELECT id, value FROM passes JOIN arguments ON pass_id = id ORDER BY start_ns"),
              ElementsAre("2|1", "1|10"));
  EXPECT_EQ(number("SELECT count(DISTINCT q.name) FROM passes JOIN queues q ON q.id = queue"), 2);
  EXPECT_EQ(before(2, 0), ramp(0));
  EXPECT_EQ(after(2, 0), ramp(1));
  EXPECT_EQ(before(1, 0), ramp(1));
  EXPECT_EQ(after(1, 0), ramp(11));
}

TEST_F(LayerSubmission, OneCommandBufferOnTwoQueuesKeepsItsRunsApart) {
  for (const char* scenario : {"shared_by_queues", "shared_behind_a_gate"}) {
    if (!record(scenario)) return;
    EXPECT_EQ(number("SELECT count(*) FROM passes"), 2000);
    // Only the first pass finds the target empty, and each run comes after the one before.
    EXPECT_THAT(rows("SELECT pass_id FROM snapshots WHERE slot = 1 AND max != 64"), ElementsAre("1"));
    EXPECT_THAT(rows("SELECT b.id FROM passes a JOIN passes b ON b.id = a.id + 1 WHERE b.start_ns <= a.start_ns"),
                IsEmpty());
  }
}

TEST_F(LayerSubmission, RunsThatCannotBeKeptApartAreALossAndNoDeadlock) {
  if (!record("shared_and_held_back", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT count, detail FROM losses WHERE kind = 'times'"),
              ElementsAre(HasSubstr("2000|A command buffer may have run on two queues")));
  EXPECT_EQ(number("SELECT count(*) FROM passes WHERE duration_ns > 0"), 0);
  EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE max > 0"), 0);
}

TEST_F(LayerSubmission, AStepCounterDoesNotGrowTheProgram) {
  if (!record("flat_memory", "")) return;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 100'000);
  EXPECT_EQ(number("SELECT CAST(value AS INTEGER) FROM arguments WHERE pass_id = 99999"), 99'999);
}

TEST_F(LayerSubmission, ComputeAndTransferFamilies) {
  if (!record("families")) return;
  expect_bumps({1, 10}, 500);
  EXPECT_EQ(number("SELECT count(DISTINCT queue) FROM passes"), 2);
  EXPECT_THAT(rows("SELECT bytes FROM events WHERE kind = 'copy' AND queue NOT IN (SELECT queue FROM passes)"),
              ElementsAre("256"));
}

TEST_F(LayerSubmission, FourThreads) {
  if (!record("threads")) return;
  EXPECT_EQ(passes(), Rows(100, "bump 4x1x1"));
  Rows expected;
  for (int round = 1; round <= 25; ++round) expected.push_back(std::to_string(round));
  for (const std::string buffer : {"a", "b", "c", "d"}) {
    EXPECT_EQ(rows("SELECT CAST(min AS INTEGER) FROM snapshots JOIN bindings USING (pass_id, slot) "
                   "JOIN buffers f ON f.id = buffer_id WHERE moment = 'after' AND f.name = '" +
                   buffer + "' ORDER BY pass_id"),
              expected);
  }
}

TEST_F(LayerSubmission, ThreeDevices) {
  if (!record("devices")) return;
  EXPECT_THAT(rows("SELECT f.name FROM bindings JOIN buffers f ON f.id = buffer_id ORDER BY pass_id"),
              ElementsAre("a", "b", "a", "c"));
  EXPECT_EQ(number("SELECT count(DISTINCT q.name) FROM passes JOIN queues q ON q.id = queue"), 3);
  EXPECT_THAT(rows("SELECT name FROM kernels"), ElementsAre("bump"));
  EXPECT_EQ(after(1, 0), ramp(1));
  EXPECT_EQ(after(2, 0), ramp(10));
  EXPECT_EQ(after(3, 0), ramp(101));
  EXPECT_EQ(after(4, 0), ramp(1000));
}

TEST_F(LayerSubmission, ThousandsOfPassesInOneCommandBuffer) {
  if (!record("many")) return;
  EXPECT_THAT(rows("SELECT count(*), min(id), max(id) FROM passes"), ElementsAre("5000|1|5000"));
  EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE min = pass_id - (moment = 'before')"), 10000);
  EXPECT_EQ(after(5000, 0), ramp(5000));
}

}  // namespace
}  // namespace wg
