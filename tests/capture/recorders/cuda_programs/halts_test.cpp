// After a failure, a kill or in a hang, `report` and `check` open with the kernel that was running.
#include <fmt/core.h>

#include <csignal>
#include <filesystem>

#include "engine/base/file.h"
#include "engine/base/text.h"
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

using testing::StartsWith;

class CudaHalts : public CudaPrograms {
 protected:
  // Returns false where the scenario cannot run.
  bool record_halt(const std::string& scenario, const std::string& flags, int status) {
    const Outcome outcome = run_recorded(scenario, flags);
    if (outcome.status == 77) skip(outcome.err);
    if (outcome.status == 77) return false;
    EXPECT_EQ(outcome.status, status) << outcome.err;
    source_ = "halts.cpp:" + outcome.out.substr(0, outcome.out.find('\n'));
    return true;
  }

  // The figures are those that queue_work() in scenarios/halts.cpp describes.
  void expect_culprit(const nlohmann::json& entry, const std::string& kernel, bool is_in_graph) const {
    EXPECT_EQ(entry["kernel"], kernel);
    EXPECT_EQ(entry["scope"], "lookup");
    EXPECT_THAT(entry["source"].dump(), testing::EndsWith(source_ + '"'));
    const nlohmann::json& launches = entry["launches"];
    ASSERT_EQ(launches.size(), 2) << launches;
    EXPECT_EQ(launches[0]["state"], "running");
    EXPECT_EQ(launches[0]["in_graph"], is_in_graph);
    EXPECT_EQ(launches[0]["queued_behind"], 200);
    EXPECT_EQ(launches[0]["arguments"].at(1)["value"], "0x10000000000");
    EXPECT_EQ(launches[1]["kernel"], "countdown");
    EXPECT_EQ(launches[1]["state"], "waiting");
  }

  void expect_named(const std::string& kind, const std::string& kernel, bool is_in_graph) const {
    const nlohmann::json fault = check(1)["faults"].at(0);
    EXPECT_EQ(fault["kind"], kind);
    EXPECT_EQ(fault["pass"], 16);
    expect_culprit(fault, kernel, is_in_graph);
    const nlohmann::json report = json(fmt::format("report {}", kCapture), 0);
    EXPECT_EQ(report["findings"].at(0)["kind"], kind);
    expect_culprit(report["stoppages"].at(0), kernel, is_in_graph);
    EXPECT_THAT(warpglass(fmt::format("check {}", kCapture)).out,
                testing::AllOf(StartsWith("fault (" + kind), HasSubstr(kernel + " was running"), HasSubstr(source_)));
    EXPECT_EQ(number("SELECT count(*) FROM passes"), 222);
    EXPECT_EQ(number("SELECT count(*) FROM kernels"), 4);
    EXPECT_EQ(number("SELECT count(*) FROM passes WHERE id <= 15 AND duration_ns > 0"), 15);
    // CUPTI gives the times of what was launched behind a running kernel only once that has failed.
    EXPECT_EQ(number("SELECT count(*) FROM passes WHERE id > 15 AND duration_ns > 0"), kind == "hang" ? 0 : 5);
    EXPECT_THAT(rows("SELECT state, count(*) FROM unfinished_launches GROUP BY 1 ORDER BY 1"),
                ElementsAre("queued|200", "running|1", "waiting|1"));
  }

  // Of hang_around() in scenarios/halts.cpp.
  void expect_no_kernel_blamed(const std::string& work) const {
    const nlohmann::json fault = check(1)["faults"].at(0);
    EXPECT_THAT(fault["title"].get<std::string>(), StartsWith("The device had been stuck in " + work + " for "));
    EXPECT_EQ(fault["scope"], "exchange");
    EXPECT_THAT(fault["source"].dump(), HasSubstr("halts.cpp:"));
    EXPECT_THAT(rows("SELECT name, state, pass_id FROM unfinished_launches"),
                ElementsAre(work + "|running|", "bump|waiting|4", "bump|waiting|5"));
    EXPECT_EQ(number("SELECT count(*) FROM passes"), 5);
  }

  std::string source_;
};

INSTANTIATE_TEST_SUITE_P(On, CudaHalts, testing::Values("stand_in", "gpu"),
                         [](const auto& each) { return each.param; });

TEST_P(CudaHalts, AnIllegalAddress) {
  if (record_halt("illegal_address", "", 128 + SIGABRT)) expect_named("illegal_address", "gather", false);
}

TEST_P(CudaHalts, AnIllegalAddressInAGraph) {
  if (record_halt("illegal_address_in_graph", "", 128 + SIGABRT)) expect_named("illegal_address", "gather", true);
}

TEST_P(CudaHalts, AnAssertion) {
  if (record_halt("assertion", "", 128 + SIGABRT)) expect_named("assertion", "checked_gather", false);
}

TEST_P(CudaHalts, AnAssertionInAGraph) {
  if (record_halt("assertion_in_graph", "", 128 + SIGABRT)) expect_named("assertion", "checked_gather", true);
}

TEST_P(CudaHalts, AnEndlessKernelThatIsKilled) {
  if (record_halt("hang", "", 128 + SIGKILL)) expect_named("hang", "spin", false);
}

TEST_P(CudaHalts, AnEndlessKernelInAGraph) {
  if (record_halt("hang_in_graph", "", 128 + SIGKILL)) expect_named("hang", "spin", true);
}

TEST_P(CudaHalts, AHungCopyBlamesNoKernel) {
  if (GetParam() == "gpu") return skip("only the stand-in's copies can be made to hang");
  set_variable("FAKE_CUDA_LINK_DOWN", "1");
  if (record_halt("hang_in_copy", "", 128 + SIGKILL)) expect_no_kernel_blamed("a copy");
}

TEST_P(CudaHalts, AHungHostFunctionBlamesNoKernel) {
  if (record_halt("hang_in_host_function", "", 128 + SIGKILL)) expect_no_kernel_blamed("a host function");
}

TEST_P(CudaHalts, AWaitForAFlagBlamesNoKernel) {
  if (record_halt("hang_in_wait", "", 128 + SIGKILL)) expect_no_kernel_blamed("a wait for a value in memory");
}

TEST_P(CudaHalts, AHostFunctionInAGraphIsNamedBesideTheKernelBehindIt) {
  if (!record_halt("hang_in_host_node", "", 128 + SIGKILL)) return;
  EXPECT_THAT(check(1)["faults"].at(0)["title"].get<std::string>(),
              StartsWith("The device had been stuck in a host function or bump for "));
}

TEST_P(CudaHalts, OperationsThatHaveEndedDoNotMoveTheBlame) {
  for (const char* scenario : {"hang_after_operations", "hang_after_copy_node"}) {
    if (!record_halt(scenario, "", 128 + SIGKILL)) return;
    EXPECT_THAT(rows("SELECT name, state FROM unfinished_launches"),
                ElementsAre("spin|running", "bump|queued", "bump|waiting"))
        << scenario;
  }
}

TEST_P(CudaHalts, AnUpdatedGraphHasItsNewKernels) {
  for (const char* scenario : {"hang_in_updated_graph", "hang_in_updated_node"}) {
    if (!record_halt(scenario, "", 128 + SIGKILL)) return;
    EXPECT_THAT(rows("SELECT name, state FROM unfinished_launches"), ElementsAre("spin|running"));
  }
}

TEST_P(CudaHalts, AFailureThatTheProgramNeverNotices) {
  if (record_halt("fail_unnoticed", "", 0)) expect_named("illegal_address", "gather", false);
}

TEST_P(CudaHalts, OtherFlagsDoNotMoveTheBlame) {
  for (const char* flags : {"--buffers stats", "--buffers all", "--code", "--last 60"}) {
    for (const char* scenario : {"illegal_address", "illegal_address_in_graph"}) {
      SCOPED_TRACE(fmt::format("{} {}", scenario, flags));
      if (!record_halt(scenario, flags, 128 + SIGABRT)) return;
      const nlohmann::json fault = check(1)["faults"].at(0);
      EXPECT_EQ(fault["kernel"], "gather");
      EXPECT_EQ(fault["pass"], 16);
    }
  }
}

TEST_F(CudaStandIns, TheLastSecondsKeepAHangThatAnotherStreamOutlasts) {
  set_variable("HANG_SECONDS", "1");
  ASSERT_EQ(run_recorded("hang_beside_work", "--last 0.2").status, 128 + SIGKILL);
  const nlohmann::json fault = check(1)["faults"].at(0);
  EXPECT_THAT(fault["title"].get<std::string>(), StartsWith("The device had been stuck in a host function for "));
  EXPECT_EQ(fault["scope"], "exchange");
  EXPECT_THAT(fault["source"].dump(), HasSubstr("halts.cpp:"));
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 150);
}

TEST_F(CudaStandIns, AnOlderCaptureIsNotPassedOnceItsReplacementHasFailed) {
  if (!record("bumps", "--buffers stats")) return;
  check(0);
  warpglass(fmt::format("record -o {} --force -- {}", kCapture, scenario_command("illegal_address")));
  EXPECT_THAT(check(2)["coverage"]["reason"].dump(), HasSubstr("run.partial.wgcap"));
  EXPECT_THAT(warpglass(fmt::format("report {}", kCapture)).out, HasSubstr("run.partial.wgcap"));
}

TEST_P(CudaHalts, EachLaunchOutlastsAKillThatFollowsAtOnce) {
  if (!record_halt("killed_at_once", "", 128 + SIGKILL)) return;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 222);
  EXPECT_THAT(rows("SELECT p.name, s.name FROM passes p JOIN scopes s ON s.id = scope_id WHERE p.id = 16"),
              ElementsAre("spin|lookup"));
  // Nobody saw how far the device came, so no kernel is blamed.
  EXPECT_THAT(check(2)["faults"], IsEmpty());
}

TEST_F(CudaStandIns, EachLaunchOutlastsAKillInANetworkNamespace) {
  if (std::system("unshare -rn true 2>/dev/null") != 0) GTEST_SKIP() << "needs user namespaces";
  const Outcome outcome =
      warpglass(fmt::format("record -o {} -- unshare -rn {}", kCapture, scenario_command("killed_at_once")));
  EXPECT_EQ(outcome.status, 128 + SIGKILL) << outcome.err;
  EXPECT_EQ(number("SELECT count(*) FROM passes"), 222);
  for (const auto& entry : std::filesystem::directory_iterator(dir.path()))
    EXPECT_THAT(entry.path().filename().string(), testing::Not(StartsWith(".warpglass")));
}

TEST_P(CudaHalts, WhatTheProgramWaitedForIsNotUnfinished) {
  if (!record_halt("killed_after_wait", "", 128 + SIGKILL)) return;
  EXPECT_EQ(passes(), Rows(5, "bump 4x1x1"));
  EXPECT_THAT(rows("SELECT * FROM unfinished_launches"), IsEmpty());
}

TEST_P(CudaHalts, ACaptureThatIsBeingWrittenSaysWhatTheDeviceIsStuckIn) {
  if (const Outcome alone = run_alone("killed_after_wait"); alone.status == 77) return skip(alone.err);
  // The program looks at its own capture, and kills the process that hangs once that names it.
  const std::string script = fmt::format(
      "HANG_SECONDS=20 {0} & until {1} report {2} --json >live && grep -q 'has been [s]tuck' live; do "
      "kill -0 $! || exit 1; sleep 0.2; done; kill -KILL $!",
      scenario_command("hang"), warpglass_command(), kCapture);
  const Outcome outcome = warpglass(fmt::format("record -o {} -- sh -c {}", kCapture, shell_quoted(script)));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  source_ = "halts.cpp:" + outcome.out.substr(0, outcome.out.find('\n'));
  const nlohmann::json report = nlohmann::json::parse(as_text(map_file(dir / "live").span));
  const nlohmann::json& stoppage = report["stoppages"].at(0);
  EXPECT_THAT(stoppage["title"].get<std::string>(), StartsWith("The device has been stuck in spin for "));
  expect_culprit(stoppage, "spin", false);
  EXPECT_GE(stoppage["launches"][0]["running_ns"], 1'000'000'000);
  EXPECT_EQ(report["recording"]["pass_count"], 15);
}

}  // namespace
}  // namespace wg
