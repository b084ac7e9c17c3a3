// Children, bad endings, limits and empty captures, from scenarios/process.cpp.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

class LayerProcess : public RecordingTest {
 protected:
  int64_t is_complete() const { return number("SELECT value FROM capture_info WHERE key = 'complete'"); }

  void expect_death(const std::string& scenario, int signal) {
    for (const std::string flags : {"", "--buffers all"}) {
      SCOPED_TRACE(flags);
      if (!record(scenario, flags, 128 + signal)) return;
      EXPECT_EQ(is_complete(), 0);
      EXPECT_THAT(rows("SELECT id, name FROM passes WHERE duration_ns > 0"), ElementsAre("1|bump", "2|bump"));
      EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("in_flight|1"));
      EXPECT_THAT(rows("SELECT detail FROM losses"), ElementsAre(HasSubstr("pass 3 (stuck)")));
      EXPECT_THAT(warpglass(std::string("report ") + kCapture).out, HasSubstr("pass 3 (stuck)"));
    }
    EXPECT_EQ(after(2, 0), ramp(11));
  }

  void expect_untidy_exit(const std::string& scenario, int status) {
    if (!record(scenario, "", status)) return;
    EXPECT_THAT(rows("SELECT id FROM passes WHERE duration_ns > 0"), ElementsAre("1", "2"));
    EXPECT_THAT(rows("SELECT * FROM losses"), IsEmpty());
    if (!record(scenario, "--buffers all", status)) return;
    expect_bumps({1, 10});
    EXPECT_EQ(is_complete(), 1);
  }

  // The shell around the scenario then dies of the signal.
  void record_until(const std::string& signal, const std::string& flags, const std::string& prefix = "") const {
    const std::string script = fmt::format("{}; kill -{} $$", scenario_command("direct"), signal);
    std::filesystem::remove(dir / kCapture);
    warpglass(fmt::format("record -o {} {} -- sh -c {}", kCapture, flags, shell_quoted(script)), prefix);
  }

  void expect_explanation(const std::string& scenario, const std::string& reason) {
    const Outcome outcome = run_recorded(scenario, "");
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(passes(), IsEmpty());
    EXPECT_THAT(outcome.err, HasSubstr(reason));
    EXPECT_THAT(warpglass(std::string("report ") + kCapture).out, HasSubstr(reason));
  }
};

TEST_F(LayerProcess, AHangIsNamedWithItsLabel) {
  if (const Outcome outcome = run_recorded("hung", ""); outcome.status == 77) return skip(outcome.err);
  const nlohmann::json fault = json(std::string("check ") + kCapture, 1)["faults"].at(0);
  EXPECT_EQ(fault["kind"], "hang");
  EXPECT_EQ(fault["kernel"], "stuck");
  EXPECT_EQ(fault["scope"], "last");
}

TEST_F(LayerProcess, ALostDeviceIsBlamedOnThePassThatWasRunning) {
  if (const Outcome outcome = run_recorded("lost_device", ""); outcome.status == 77) return skip(outcome.err);
  const nlohmann::json fault = json(std::string("check ") + kCapture, 1)["faults"].at(0);
  EXPECT_EQ(fault["kind"], "device_lost");
  EXPECT_EQ(fault["kernel"], "addresses");
  EXPECT_EQ(fault["scope"], "lookup");
  EXPECT_EQ(fault["launches"][0]["queued_behind"], 200);
  EXPECT_EQ(number("SELECT count(*) FROM passes WHERE duration_ns > 0"), 10);
}

TEST_F(LayerProcess, ChildJoinsTheCapture) {
  if (!record("parent")) return;
  EXPECT_THAT(rows(R"(SELECT f.name, CAST(min AS INTEGER) FROM passes p JOIN bindings b ON b.pass_id = p.id
                      JOIN buffers f ON f.id = buffer_id JOIN snapshots s ON s.pass_id = p.id AND moment = 'after'
                      ORDER BY p.start_ns)"),
              ElementsAre("parent's|1", "child's|10", "parent's|101"));
  EXPECT_EQ(number("SELECT count(DISTINCT q.name) FROM passes JOIN queues q ON q.id = queue"), 2);
  EXPECT_THAT(rows("SELECT name FROM kernels"), ElementsAre("bump"));
}

TEST_F(LayerProcess, ForkRepeatsNothing) {
  if (record("fork")) expect_bumps({1, 100});
}

TEST_F(LayerProcess, CrashKeepsFinishedPassesAndNamesTheOneInFlight) { expect_death("crash", SIGSEGV); }
TEST_F(LayerProcess, KillKeepsFinishedPassesAndNamesTheOneInFlight) { expect_death("killed", SIGKILL); }
TEST_F(LayerProcess, ExitWithoutHandlersLosesNothing) { expect_untidy_exit("quick_exit", 7); }
TEST_F(LayerProcess, ExitWithALiveDeviceLosesNothing) { expect_untidy_exit("exit", 0); }

TEST_F(LayerProcess, AStoppedProgramIsCheckedAsFarAsItGot) {
  if (!record("direct", "")) return;
  const std::string check = std::string("check ") + kCapture;
  record_until("TERM", "--buffers stats");
  const Outcome outcome = warpglass(check);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out, HasSubstr("0 faults"));
  EXPECT_THAT(outcome.err, HasSubstr("cut short"));
  record_until("TERM", "");
  EXPECT_THAT(warpglass(check).err, HasSubstr("--buffers"));
}

TEST_F(LayerProcess, AStoppedProgramHasCeilingsWhichCanBeMeasuredAgain) {
  if (!record("direct", "")) return;
  const auto ceilings = [&](const char* again) {
    record_until("TERM", "", fmt::format("XDG_CACHE_HOME={} WARPGLASS_MEASURE={}", shell_quoted(dir / "cache"), again));
    return rows("SELECT value FROM capture_info WHERE key LIKE 'ceiling%' ORDER BY key");
  };
  const Rows first = ceilings("0");
  ASSERT_GE(first.size(), 2);
  EXPECT_EQ(ceilings("0"), first);
  const Rows second = ceilings("1");
  EXPECT_NE(second, first);
  EXPECT_EQ(ceilings("0"), second);
}

TEST_F(LayerProcess, ADriverThatFailsToLoadIsNamedWithTheReason) {
  std::ofstream(dir / "driver.json")
      << R"({"file_format_version": "1.0.0", "ICD": {"library_path": "libabsent.so", "api_version": "1.3.0"}})";
  const Outcome outcome = warpglass("devices", "VK_DRIVER_FILES=./driver.json VK_ICD_FILENAMES=./driver.json");
  EXPECT_THAT(outcome.out, HasSubstr("a Vulkan driver failed to load: libabsent.so: cannot open shared object file"));
}

TEST_F(LayerProcess, SaysThatVulkanHasNoCounters) {
  if (!record("direct", "--counters")) return;
  EXPECT_THAT(warpglass(std::string("report ") + kCapture).out, HasSubstr("--counters is for CUDA"));
}

TEST_F(LayerProcess, ProgramRunsOnWhenItsSpoolIsFull) {
  if (!record("limited_files", "--buffers all")) return;
  EXPECT_EQ(is_complete(), 0);
  EXPECT_THAT(rows("SELECT kind FROM losses"), testing::Contains("spool"));
  EXPECT_THAT(rows("SELECT min FROM snapshots WHERE pass_id = 1 AND has_bytes ORDER BY 1"),
              ElementsAre("-1000.0", "-999.0"));
}

TEST_F(LayerProcess, ProgramRunsOnWhenTheCaptureIsFull) {
  const std::string alone = run_alone("direct").out + run_alone("noise").out;
  // The flood starts once the first two passes are in the file. The pattern must not match itself, since the report
  // quotes this script.
  const std::string script =
      fmt::format("{}; until {} report {} 2>&1 | grep -q '[2] passes'; do sleep 0.1; done; {}",
                  scenario_command("direct"), warpglass_command(), kCapture, scenario_command("unlimited_files"));
  // Only `warpglass` has the limit, in blocks of 512 bytes: the program lifts its own.
  const Outcome outcome = warpglass(
      fmt::format("record -o {} --buffers all -- sh -c {}", kCapture, shell_quoted(script)), "ulimit -S -f 8192;");
  EXPECT_EQ(outcome.out, alone);
  EXPECT_EQ(outcome.status, 3);
  EXPECT_THAT(outcome.err, HasSubstr(kCapture));
  EXPECT_EQ(warpglass(std::string("report ") + kCapture).status, 0);
  EXPECT_EQ(is_complete(), 0);
  EXPECT_EQ(after(1, 1), ramp(100));
}

TEST_F(LayerProcess, SeesTheSameExtensionsAndFunctions) {
  EXPECT_THAT(run_alone("extensions").out, HasSubstr("VK_EXT_debug_utils"));
  for (const char* flags : {"", "--buffers all"}) EXPECT_TRUE(record("extensions", flags));
}

TEST_F(LayerProcess, LeavesOnlyTheCapture) {
  if (!record("killed", "--buffers all", 128 + SIGKILL)) return;
  Rows names;
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) names.push_back(entry.path().filename());
  EXPECT_THAT(names, testing::UnorderedElementsAre(kCapture, "out", "err"));
}

TEST_F(LayerProcess, ExplainsAProgramWithoutVulkan) { expect_explanation("no_vulkan", "used no GPU"); }
TEST_F(LayerProcess, ExplainsAProgramWithoutDispatches) { expect_explanation("no_dispatch", "no compute kernels"); }

}  // namespace
}  // namespace wg
