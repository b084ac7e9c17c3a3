// The CUDA recorder's snapshots, followed through to `check`.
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
  for (const char* flags : {"--buffers all", "--buffers stats --passes 3:3"}) {
    if (!record("steady_sound", flags)) return;
    EXPECT_THAT(faults_in(check(0)), IsEmpty()) << flags;
  }
}

TEST_F(CudaStandIns, WithNoRoomForCopiesASteadyNanIsNotCalledSound) {
  set_variable("FAKE_CUDA_FREE_BYTES", "100");
  if (!record("steady_nan", "--buffers all --passes 3:3")) return;
  EXPECT_NE(warpglass(std::string("check ") + kCapture).status, 0);
}

TEST_P(CudaPrograms, TypesComeFromTheCodeWhereNamesSayNothing) {
  if (!record("types", "--buffers all")) return;
  EXPECT_THAT(rows("SELECT dtype FROM snapshots WHERE moment = 'after' ORDER BY pass_id"),
              ElementsAre("i32", "bf16", "bf16"));
  EXPECT_THAT(faults_in(check(1)), testing::Contains("2 inf 1 [3]"));
  if (!record("types", "--buffers all --only countdown")) return;
  EXPECT_THAT(faults_in(check(0)), IsEmpty());
}

TEST_P(CudaPrograms, AWriteThroughAnAddressInMemoryIsAGap) {
  if (!record("modes", "--buffers all --passes 1:1")) return;
  EXPECT_THAT(rows("SELECT role FROM bindings WHERE pass_id = 1 ORDER BY slot"), ElementsAre("input", "output"));
  EXPECT_THAT(faults_in(check(1)), ElementsAre("1 nan 1 [0]"));
  if (!record("modes", "--buffers all --passes 2:2")) return;
  EXPECT_THAT(check(2).dump(), HasSubstr("not among its arguments"));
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

TEST_P(CudaPrograms, KernelsOfGraphsAndOfNcclAreGaps) {
  if (!record("graph", "--buffers all")) return;
  EXPECT_EQ(passes(), Rows(8, "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("unread|6"));
  EXPECT_EQ(before(8, 0), ramp(6));
  EXPECT_THAT(check(2).dump(), HasSubstr("inside a CUDA graph"));
  if (!record("graph", "--buffers all --passes 8:8")) return;
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  check(0);
  if (!record("collective", "--buffers all")) return;
  EXPECT_THAT(check(2).dump(), HasSubstr("NCCL"));
}

}  // namespace
}  // namespace wg
