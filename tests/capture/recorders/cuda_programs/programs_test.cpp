// The CUDA recorder, on the programs of scenarios.cu.
#include <fmt/core.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "engine/base/text.h"
#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

using CudaPrograms = RecordingTest;
using testing::Contains;

TEST_F(CudaPrograms, KernelsCopiesCallsAndRanges) {
  if (!record("bumps", "")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT name, workgroup_x FROM kernels"), ElementsAre("bump(float*, float)|16"));
  EXPECT_THAT(rows("SELECT name, depth FROM labels ORDER BY depth"), ElementsAre("outer|0", "inner|1"));
  EXPECT_THAT(rows("SELECT name, bytes FROM events WHERE kind IN ('copy', 'fill') ORDER BY start_ns"),
              ElementsAre("host to device|256", "device to host|256", "memset|256"));
  EXPECT_THAT(rows("SELECT kind, bytes FROM events WHERE kind IN ('allocate', 'wait', 'free') ORDER BY start_ns"),
              ElementsAre("allocate|256", "wait|0", "free|256"));
  EXPECT_EQ(number("SELECT count(*) FROM passes p JOIN events e USING (correlation) "
                   "WHERE kind = 'launch' AND p.start_ns > e.start_ns AND p.duration_ns BETWEEN 500 AND 20000"),
            2);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
}

TEST_F(CudaPrograms, ArgumentsBytesAndCode) {
  if (!record("bumps", "--buffers all --code")) return;
  EXPECT_THAT(bindings(1), ElementsAre("argument 0|inout|allocation 1|0|256"));
  EXPECT_THAT(rows("SELECT value FROM arguments WHERE name = 'argument 1' ORDER BY pass_id"), ElementsAre("1", "2"));
  EXPECT_EQ(before(1, 0), ramp(0));
  EXPECT_EQ(after(2, 0), ramp(3));
  EXPECT_THAT(rows("SELECT DISTINCT stage FROM kernel_code ORDER BY 1"), ElementsAre("cubin", "ptx"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'copy'"), 2);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
}

TEST_F(CudaPrograms, NanInACarvedTensorIsTraced) {
  if (!record("carved", "--buffers all")) return;
  EXPECT_THAT(bindings(2),
              ElementsAre("argument 0 +8|input|allocation 1|0|256", "argument 0 +16|inout|allocation 1|256|512"));
  EXPECT_THAT(rows("SELECT dtype, dtype_is_guess FROM snapshots WHERE pass_id = 3 AND moment = 'after'"),
              ElementsAre("bf16|1"));
  const nlohmann::json faults = json(fmt::format("check {}", kCapture), 1)["faults"];
  ASSERT_EQ(faults.size(), 1);
  EXPECT_EQ(faults[0]["pass"], 2);
  EXPECT_EQ(faults[0]["count"], 1);
}

TEST_F(CudaPrograms, ThreadsAndStreamsHaveLanes) {
  if (!record("threads", "")) return;
  EXPECT_THAT(rows("SELECT count(*) FROM passes GROUP BY queue"), ElementsAre("100", "100"));
  EXPECT_THAT(rows("SELECT count(*) FROM events WHERE kind = 'launch' GROUP BY queue"), ElementsAre("100", "100"));
  if (!record("threads", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT count(*) FROM snapshots WHERE moment = 'after' AND min = 100"), ElementsAre("2"));
}

TEST_F(CudaPrograms, ChildProcessesMerge) {
  if (!record("bumps", "")) return;
  const std::string both = fmt::format("{0} & {0}; wait", scenario_command("bumps"));
  EXPECT_EQ(warpglass(fmt::format("record -o {} --force -- sh -c {}", kCapture, shell_quoted(both))).status, 0);
  EXPECT_THAT(rows("SELECT count(*) FROM passes GROUP BY queue"), ElementsAre("2", "2"));
}

TEST_F(CudaPrograms, GraphsHaveTimesButNoSnapshots) {
  if (!record("graph", "--buffers all")) return;
  EXPECT_EQ(passes(), Rows(7, "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("unread|6"));
  EXPECT_EQ(before(7, 0), ramp(6));
}

TEST_F(CudaPrograms, CrashKeepsFinishedWork) {
  if (!record("crash", "", 128 + SIGABRT)) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("signal 6")));
}

TEST_F(CudaPrograms, FailingKernelIsNamed) {
  for (const char* flags : {"", "--buffers all"}) {
    if (!record("wild_write", flags)) return;
    EXPECT_THAT(rows("SELECT detail FROM losses"), Contains(HasSubstr("root"))) << flags;
    EXPECT_THAT(passes(), Contains("bump 4x1x1")) << flags;
  }
}

TEST_F(CudaPrograms, AnotherSubscriberIsExplained) {
  if (!record("subscriber", "")) return;
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("another profiler")));
}

TEST_F(CudaPrograms, CountersOfAStreamingKernel) {
  if (!record("streaming", "--counters --only stream")) return;
  const Rows losses = rows("SELECT detail FROM losses");
  if (!losses.empty() && losses[0].find("administrators") != std::string::npos) return skip(losses[0]);
  EXPECT_THAT(losses, IsEmpty());
  EXPECT_THAT(rows("SELECT name, disturbed FROM passes WHERE duration_ns > 0"),
              ElementsAre("stream|1", "bump|0", "bump|0"));
  // Some of what was written is still in the cache.
  EXPECT_THAT(rows("SELECT name FROM counters WHERE value / (1 << 30) BETWEEN 0.93 AND 1.03 AND name LIKE 'dram%'"),
              ElementsAre("dram_read_bytes", "dram_write_bytes"));
}

}  // namespace
}  // namespace wg
