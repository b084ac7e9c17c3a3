// The CUDA recorder's snapshots, followed through to `check`.
#include <fmt/core.h>

#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

// "pass kind count element" of each that is a fault.
Rows faults_in(const nlohmann::json& result) {
  Rows found;
  for (const nlohmann::json& fault : result["faults"]) {
    found.push_back(fault["pass"].dump() + " " + fault["kind"].get<std::string>() + " " + fault["count"].dump() + " " +
                    fault["index"].dump());
  }
  return found;
}

TEST_P(CudaPrograms, ArgumentsBytesAndCode) {
  if (!record("bumps", "--buffers all --code")) return;
  EXPECT_THAT(bindings(1), ElementsAre("argument 0|inout|allocation 1|0|256"));
  EXPECT_THAT(rows("SELECT value FROM arguments WHERE name = 'argument 1' ORDER BY pass_id"), ElementsAre("1", "2"));
  EXPECT_EQ(before(1, 0), ramp(0));
  EXPECT_EQ(after(2, 0), ramp(3));
  EXPECT_THAT(rows("SELECT DISTINCT stage FROM kernel_code ORDER BY 1"), ElementsAre("cubin", "ptx"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'copy'"), 2);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  check(0);
}

TEST_P(CudaPrograms, ANanThatASteadyLoopWritesAgainIsFound) {
  if (!record("steady_nan", "--buffers all --passes 3:3")) return;
  EXPECT_THAT(bindings(3),
              ElementsAre("argument 0 +8|output|allocation 1|256|512", "argument 0 +16|input|allocation 1|0|256"));
  EXPECT_THAT(faults_in(check(1)), ElementsAre("3 nan 1 [5]"));
  // The run on copies is no pass of the program's.
  EXPECT_EQ(passes(), Rows(3, "root 1x1x1"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE name = 'device to device'"), 0);
}

TEST_P(CudaPrograms, AnotherTensorsNanRaisesNothing) {
  for (const char* flags : {"--buffers all", "--buffers all --passes 3:3"}) {
    if (!record("steady_sound", flags)) return;
    EXPECT_THAT(faults_in(check(0)), IsEmpty()) << flags;
  }
}

TEST_F(CudaStandIns, WithNoRoomForCopiesASteadyNanIsNotCalledSound) {
  set_variable("FAKE_CUDA_FREE_BYTES", "100");
  if (!record("steady_nan", "--buffers all --passes 3:3")) return;
  EXPECT_NE(warpglass(std::string("check ") + kCapture).status, 0);
}

TEST_P(CudaPrograms, ALargeTensorThatIsOnlyFilledAgainIsCopiedOnceItIsRead) {
  if (!record("refills", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT has_bytes FROM snapshots WHERE moment = 'after' ORDER BY pass_id"),
              ElementsAre("1", "0", "0", "1"));
  EXPECT_EQ(before(4, 0).at(0), 3);
}

TEST_P(CudaPrograms, TypesComeFromTheCodeWhereNamesSayNothing) {
  if (!record("types", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT dtype FROM snapshots WHERE moment = 'after' ORDER BY pass_id"),
              ElementsAre("i32", "bf16", "bf16"));
  EXPECT_THAT(faults_in(check(1)), testing::Contains("2 inf 1 [3]"));
  if (!record("types", "--buffers all --only countdown")) return;
  EXPECT_THAT(faults_in(check(0)), IsEmpty());
}

TEST_P(CudaPrograms, AWriteThroughATableOfAddressesIsFollowed) {
  if (!record("modes", "--buffers all --passes 1:1")) return;
  EXPECT_THAT(rows("SELECT role FROM bindings WHERE pass_id = 1 ORDER BY slot"), ElementsAre("input", "output"));
  EXPECT_THAT(faults_in(check(1)), ElementsAre("1 nan 1 [0]"));
  if (!record("modes", "--buffers all --passes 2:2")) return;
  EXPECT_THAT(bindings(2), testing::Contains(testing::EndsWith("|inout|allocation 2|0|256")));
  EXPECT_NE(warpglass(std::string("check ") + kCapture).status, 0);
  if (!record("modes", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT moment, nan_count FROM snapshots WHERE pass_id = 2 AND slot = 2 ORDER BY 1"),
              ElementsAre("after|1", "before|1"));
}

TEST_P(CudaPrograms, APointerToTheEndMovesWithTheCopy) {
  if (!record("end_pointer", "--buffers all --passes 2:2")) return;
  EXPECT_THAT(faults_in(check(1)), ElementsAre("2 inf 64 [0]"));
}

TEST_P(CudaPrograms, AStoreThroughATensorMapIsFollowed) {
  if (!record("tensor_map", "--buffers all --passes 2:2")) return;
  EXPECT_THAT(bindings(2), ElementsAre("argument 0 +0|output|allocation 1|0|256"));
  EXPECT_THAT(rows("SELECT dtype, dtype_is_guess FROM snapshots WHERE moment = 'after'"), ElementsAre("f32|0"));
  EXPECT_THAT(faults_in(check(1)), ElementsAre("2 nan 1 [0]"));
}

TEST_P(CudaPrograms, ABindingEndsWhereItsMemoryDoes) {
  if (!record("mapped_memory", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT \"offset\", size FROM bindings ORDER BY pass_id"),
              ElementsAre("256|4194048", "256|2096896", "0|1536"));
}

TEST_P(CudaPrograms, KernelsOfAGraphHaveTheirBytesInEachReplay) {
  if (!record("graph", "--buffers all")) return;
  EXPECT_EQ(passes(), Rows(8, "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  for (int pass = 2; pass <= 8; ++pass) {
    EXPECT_EQ(before(pass, 0), ramp(static_cast<float>(pass - 2)));
    EXPECT_EQ(after(pass, 0), ramp(static_cast<float>(pass - 1)));
  }
  check(0);
  if (!record("graph", "--buffers stats --passes 4:5")) return;
  EXPECT_THAT(rows("SELECT pass_id, min FROM snapshots WHERE moment = 'after' ORDER BY 1"),
              ElementsAre("4|3.0", "5|4.0"));
}

TEST_P(CudaPrograms, AFaultInAGraphsLateReplayIsFoundAndItsInputKept) {
  if (!record("late_replay", "--buffers stats")) return;
  EXPECT_EQ(faults_in(check(1)).at(0), "1001 nan 1 [0]");
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_EQ(number("SELECT count(*) FROM transfers WHERE from_buffer_id + to_buffer_id AND after_pass_id % 2"), 502);
  warpglass(fmt::format("record -o {} --force --stop-on fault -- {}", kCapture, scenario_command("late_replay")));
  EXPECT_EQ(before(1001, 1), ramp(-0.5F));
}

TEST_P(CudaPrograms, StopOnFaultEndsTheProgramAndKeepsWhatThePassOverwrote) {
  if (!record("bumps", "")) return;
  const std::string command = scenario_command("goes_on");
  EXPECT_EQ(warpglass(fmt::format("record -o {} --force --stop-on fault -- {}", kCapture, command)).status, 1);
  EXPECT_LT(number("SELECT count(*) FROM passes"), 3000);
  EXPECT_THAT(faults_in(check(1)), ElementsAre("3 nan 2 [0]"));
  EXPECT_EQ(before(3, 0), ramp(-2));
  EXPECT_THAT(rows("SELECT stage FROM kernel_code JOIN passes p USING (kernel_id) WHERE p.id = 3 ORDER BY 1"),
              ElementsAre("cubin", "ptx"));
}

TEST_P(CudaPrograms, ATensorIsMeasuredBeforeACopyOrAFillOverwritesIt) {
  if (!record("overwritten", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT min, max FROM snapshots ORDER BY pass_id, moment DESC"),
              ElementsAre("0.0|63.0", "1.0|64.0", "0.0|0.0", "2.0|2.0", "0.0|63.0", "3.0|66.0"));
  EXPECT_THAT(rows("SELECT after_pass_id, kind, to_buffer_id, from_buffer_id FROM transfers WHERE after_pass_id"),
              ElementsAre("1|fill|1|", "2|copy|1|2", "3|copy||1"));
}

TEST_P(CudaPrograms, PinnedMemoryIsMeasuredAfreshForEachPass) {
  if (!record("pinned", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT rms FROM snapshots WHERE slot = 1 ORDER BY pass_id"), ElementsAre("4.0", "9.0"));
}

TEST_P(CudaPrograms, AnArrayOfCupyHasItsShapeAndStrides) {
  if (!record("cupy_array", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT dtype, shape, strides, extent_source FROM tensor_views"),
              ElementsAre("f32|[4,8]|[16,2]|stated"));
  EXPECT_THAT(rows("SELECT min, nan_count FROM snapshots WHERE moment = 'after'"), ElementsAre("-62.0|0"));
  check(0);
}

TEST_P(CudaPrograms, AnOperationOfXlaHasTheExtentOfItsResult) {
  if (!record("xla", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT shape, extent_source FROM tensor_views ORDER BY pass_id"),
              ElementsAre("[8]|stated", "[64]|inferred"));
}

TEST_P(CudaPrograms, AGraphThatWasNotOneCaptureIsAGap) {
  for (const char* scenario : {"conditional_graph", "graph_with_copy"}) {
    if (!record(scenario, "--buffers stats")) return;
    EXPECT_THAT(check(2).dump(), HasSubstr("inside a CUDA graph")) << scenario;
  }
}

TEST_P(CudaPrograms, NcclsKernelsAreMeasuredButMayWriteElsewhere) {
  if (!record("collective", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT max FROM snapshots WHERE pass_id = 2 AND moment = 'after'"), ElementsAre("128.0"));
  EXPECT_THAT(check(2).dump(), HasSubstr("NCCL"));
}

}  // namespace
}  // namespace wg
