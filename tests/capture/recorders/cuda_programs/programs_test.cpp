// The CUDA recorder's times, launches and code.
#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "engine/base/text.h"
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {

INSTANTIATE_TEST_SUITE_P(On, CudaPrograms, testing::Values("stand_in", "gpu"),
                         [](const auto& each) { return each.param; });

namespace {

using testing::Contains;
using CudaGpu = CudaRecordingTest;

TEST_P(CudaPrograms, KernelsCopiesCallsAndRanges) {
  if (!record("bumps", "")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT name, workgroup_x FROM kernels"), ElementsAre("bump(float*, float)|16"));
  EXPECT_THAT(rows("SELECT name, depth FROM labels ORDER BY depth"), ElementsAre("outer|0", "inner|1"));
  EXPECT_THAT(rows("SELECT name, bytes FROM events WHERE kind IN ('copy', 'fill') ORDER BY start_ns"),
              ElementsAre("host to device|256", "device to host|256", "memset|256"));
  EXPECT_THAT(rows("SELECT kind, bytes FROM events WHERE kind IN ('allocate', 'wait', 'free') ORDER BY start_ns"),
              ElementsAre("allocate|256", "wait|0", "free|256"));
  EXPECT_EQ(number("SELECT count(*) FROM passes p JOIN events e USING (correlation) "
                   "WHERE kind = 'launch' AND p.start_ns > e.start_ns AND p.duration_ns > 0"),
            2);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
}

TEST_P(CudaPrograms, ThreadsAndStreamsHaveLanes) {
  if (!record("threads", "")) return;
  EXPECT_THAT(rows("SELECT count(*) FROM passes GROUP BY queue"), ElementsAre("100", "100"));
  EXPECT_THAT(rows("SELECT count(*) FROM events WHERE kind = 'launch' GROUP BY queue"), ElementsAre("100", "100"));
  if (!record("threads", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT count(*) FROM passes GROUP BY queue"), ElementsAre("100", "100"));
  EXPECT_THAT(rows("SELECT count(*) FROM snapshots WHERE moment = 'after' AND min = 100"), ElementsAre("2"));
}

TEST_P(CudaPrograms, EachPassHasItsDevice) {
  for (const char* flags : {"", "--buffers stats"}) {
    if (!record("two_devices", flags)) return;
    EXPECT_THAT(rows("SELECT device_id FROM passes ORDER BY id"), ElementsAre("1", "2")) << flags;
  }
}

TEST_P(CudaPrograms, ChildProcessesMerge) {
  if (!record("bumps", "")) return;
  const std::string both = fmt::format("{0} & {0}; wait", scenario_command("bumps"));
  EXPECT_EQ(warpglass(fmt::format("record -o {} --force -- sh -c {}", kCapture, shell_quoted(both))).status, 0);
  EXPECT_THAT(rows("SELECT count(*) FROM passes GROUP BY queue"), ElementsAre("2", "2"));
}

TEST_P(CudaPrograms, ALaunchKeepsItsAttributes) {
  const char* sql = "SELECT pass_id, name, value FROM launch_attributes ORDER BY 1, 2";
  const Rows expected{"1|cluster_x|2",
                      "1|cluster_y|1",
                      "1|cluster_z|1",
                      "1|dynamic_shared_bytes|1024",
                      "1|programmatic_dependent_launch|1",
                      "2|cooperative|1"};
  if (!record("attributes", "")) return;
  EXPECT_EQ(rows(sql), expected);
  if (!record("attributes", "--buffers all")) return;
  EXPECT_EQ(rows(sql), expected);
  EXPECT_EQ(after(1, 0), ramp(1));
  EXPECT_EQ(after(2, 0), ramp(2));
}

TEST_P(CudaPrograms, ARefusedLaunchDoesNotHideTheNext) {
  if (!record("refused", "")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1"));
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  if (!record("refused", "--buffers all")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1"));
  EXPECT_EQ(after(1, 0), ramp(1));
}

TEST_P(CudaPrograms, AKernelOfALibraryHasItsCodeAndBytes) {
  for (const char* flags : {"--code", "--code --buffers all"}) {
    if (!record("library", flags)) return;
    EXPECT_THAT(rows("SELECT stage FROM kernel_code ORDER BY 1"), ElementsAre("cubin", "ptx")) << flags;
  }
  EXPECT_EQ(after(1, 0), ramp(1));
}

TEST_P(CudaPrograms, KernelsOfOneNameKeepTheirOwnCode) {
  for (const char* flags : {"--code", "--code --buffers all"}) {
    if (!record("variants", flags)) return;
    EXPECT_THAT(rows("SELECT instr(content, CAST('only_in_second' AS BLOB)) > 0 FROM passes p "
                     "JOIN kernel_code USING (kernel_id) ORDER BY p.id"),
                ElementsAre("0", "0", "1", "1", "0", "0"))
        << flags;
  }
  EXPECT_THAT(rows("SELECT role FROM bindings WHERE slot = 0 ORDER BY pass_id"),
              ElementsAre("input", "output", "input"));
}

TEST_P(CudaPrograms, KernelsOfOneNameKeepTheirOwnCodeInLibrariesAndGraphs) {
  for (const char* scenario : {"library_variants", "variants_in_graph"}) {
    if (!record(scenario, "--code")) return;
    EXPECT_THAT(rows("SELECT instr(content, CAST('only_in_second' AS BLOB)) > 0 FROM passes p "
                     "JOIN kernel_code USING (kernel_id) ORDER BY p.id"),
                ElementsAre("0", "0", "1", "1", "0", "0"))
        << scenario;
  }
  EXPECT_THAT(rows("SELECT pass_id, name FROM launch_attributes"), ElementsAre("3|programmatic_dependent_launch"));
}

TEST_P(CudaPrograms, AReplayHasTheKernelsThatRanInIt) {
  if (!record("conditional_graph", "")) return;
  const char* const bump = "bump 4x1x1";
  const char* const inside = "countdown 1x1x1";
  EXPECT_THAT(passes(), ElementsAre(bump, inside, inside, bump, bump, inside, inside, bump, "variant 1x1x1"));
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
  EXPECT_EQ(number("SELECT count(*) FROM passes JOIN scopes s ON s.id = scope_id WHERE s.name = 'replay'"), 8);
  if (!record("conditional_graph", "--buffers all --passes 9")) return;
  EXPECT_THAT(rows("SELECT DISTINCT pass_id FROM snapshots"), ElementsAre("9"));
}

TEST_P(CudaPrograms, AGraphsCopiesAndDisabledKernelsAreNoPasses) {
  if (!record("graph_with_copy", "")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "countdown 1x1x1", "countdown 1x1x1"));
  EXPECT_EQ(number("SELECT count(*) FROM events WHERE kind = 'copy' AND bytes = 64"), 2);
  EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
}

TEST_P(CudaPrograms, CountersAreNeverThoseOfAnotherThreadsKernel) {
  if (!record("busy_neighbour", "--counters --only bump")) return;
  const Rows losses = rows("SELECT detail FROM losses");
  if (!losses.empty() && losses[0].find("administrators") != std::string::npos) return skip(losses[0]);
  // The other kernel has no floats.
  EXPECT_EQ(number("SELECT count(*) FROM counters WHERE name = 'fp32_flops' AND value >= 64"), 5);
}

TEST_F(CudaStandIns, CuptisOwnFailuresAreNotBlamedOnTheProgram) {
  set_variable("FAKE_CUPTI", "starved");
  if (!record("bumps", "")) return;
  EXPECT_THAT(rows("SELECT kind, count, detail FROM losses"), ElementsAre(testing::MatchesRegex("untimed.2.*CUPTI.*")));
  EXPECT_THAT(rows("SELECT value FROM capture_info WHERE key = 'complete'"), ElementsAre("1"));
  set_variable("FAKE_CUPTI", "failing");
  EXPECT_EQ(run_recorded("bumps", "").out, run_alone("bumps").out);
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1"));
  EXPECT_THAT(rows("SELECT detail FROM losses ORDER BY kind"),
              ElementsAre(HasSubstr("its memory is corrupt"), HasSubstr("CUPTI had stopped")));
  EXPECT_THAT(rows("SELECT value FROM capture_info WHERE key = 'complete'"), ElementsAre("0"));
}

TEST_P(CudaPrograms, CrashKeepsFinishedWork) {
  if (!record("crash", "", 128 + SIGABRT)) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("signal 6")));
}

TEST_P(CudaPrograms, FailingKernelIsNamed) {
  for (const char* flags : {"", "--buffers all"}) {
    if (!record("failing_kernel", flags)) return;
    EXPECT_THAT(rows("SELECT detail FROM losses"), Contains(testing::ContainsRegex("(of|\\(|them) ?fail\\b"))) << flags;
    EXPECT_THAT(passes(), Contains("bump 4x1x1")) << flags;
  }
}

TEST_P(CudaPrograms, AnotherSubscriberIsExplained) {
  if (!record("subscriber", "")) return;
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("another profiler")));
}

TEST_F(CudaGpu, CountersOfAStreamingKernel) {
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

TEST_F(CudaStandIns, CountersAreThoseThatTheChipHas) {
  if (!record("bumps", "--counters --only inner")) return;
  // 64 additions and 10 multiply-adds; 30 hits and 10 misses; 100 tensor operations in TF32 and 40 in fp8.
  EXPECT_THAT(rows("SELECT pass_id, name, CAST(value AS INTEGER) FROM counters ORDER BY name"),
              ElementsAre("2|dram_read_bytes|256", "2|duration_ns|2500", "2|fp32_flops|84", "2|l2_hit_percent|75",
                          "2|tensor_flops|140", "2|tensor_flops_as_fp16|220"));
  EXPECT_THAT(rows("SELECT duration_ns FROM passes WHERE disturbed"), ElementsAre("2500"));
  set_variable("FAKE_CUPTI", "restricted");
  if (!record("bumps", "--counters")) return;
  EXPECT_THAT(rows("SELECT detail FROM losses"), ElementsAre(HasSubstr("administrators")));
  EXPECT_EQ(passes().size(), 2);
}

TEST_F(CudaStandIns, RecordsInReverseGivePassesInOrder) {
  set_variable("FAKE_CUPTI", "reversed");
  if (!record("collective", "")) return;
  EXPECT_THAT(passes(), ElementsAre("bump 4x1x1", "ncclDevKernel_AllReduce 1x1x1"));
}

TEST_F(CudaStandIns, KernelsThatNoCallLaunchedArePassesToo) {
  set_variable("FAKE_CUPTI", "doubling");
  if (!record("graph", "")) return;
  EXPECT_EQ(passes().size(), 16);
}

TEST_F(CudaStandIns, MissingRecordsAreCounted) {
  set_variable("FAKE_CUPTI", "dropping");
  if (!record("graph", "")) return;
  EXPECT_EQ(passes().size(), 4);
  EXPECT_THAT(rows("SELECT kind, count FROM losses ORDER BY 1"), ElementsAre("dropped|4", "unrecorded|4"));
  set_variable("FAKE_CUPTI", "silent");
  if (!record("bumps", "")) return;
  EXPECT_THAT(rows("SELECT count || ' ' || detail FROM losses"), ElementsAre(testing::MatchesRegex("2 .* bump: .*")));
}

TEST_F(CudaStandIns, AnotherVersionOfCuptiIsNoticed) {
  set_variable("FAKE_CUPTI", "older");
  if (!record("bumps", "")) return;
  EXPECT_THAT(rows("SELECT * FROM notices"), Contains(HasSubstr("API version 26")));
}

TEST_F(CudaStandIns, TheToolkitsLibrariesAreNoNewerThanTheDriver) {
  std::filesystem::create_directory(dir / "lib");
  for (const char* name : {"lib/libcupti.so.12", "lib/libcupti.so.13"})
    std::filesystem::copy_file(WG_FAKE_CUDA_HOME "/lib/libcupti.so.13", dir / name);
  set_variable("CUDA_HOME", dir.path());
  EXPECT_EQ(run_alone("which_cupti", "FAKE_CUDA_VERSION=12080").out, dir / "lib/libcupti.so.12\n");
  EXPECT_EQ(run_alone("which_cupti", "FAKE_CUDA_VERSION=13000").out, dir / "lib/libcupti.so.13\n");
}

TEST_F(CudaStandIns, TheRecordersMemoryDoesNotGrowWithTheLaunches) {
#ifdef WG_SANITIZED
  return skip("a sanitizer holds freed memory back");
#endif
  const auto peak_kib = [&](int count) {
    return std::stoll(run_recorded("many_launches", "", fmt::format("LAUNCH_COUNT={}", count)).out);
  };
  const int64_t first = peak_kib(60'000);
  EXPECT_LT(peak_kib(180'000) - first, 5000);
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 180'000);
}

}  // namespace
}  // namespace wg
