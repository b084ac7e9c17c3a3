// Whatever way the processes of a program end, the capture has their passes or says that it is incomplete.
#include <sys/utsname.h>

#include <csignal>
#include <filesystem>

#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/text.h"
#include "tests/capture/recorders/vulkan/layer/recording.h"
#include "tests/support/fakes.h"

namespace wg {
namespace {

using testing::Contains;

bool kernel_tells_endings() {
  utsname system{};
  uname(&system);
  std::pair<int, int> version;
  return std::sscanf(system.release, "%d.%d", &version.first, &version.second) == 2 && version >= std::pair(6, 15);
}

class LayerEndings : public RecordingTest {
 protected:
  void SetUp() override {
    if (const Outcome alone = run_alone("child"); alone.status != 0) GTEST_SKIP() << alone.err;
  }

  // In the script, `$0 NAME` runs a scenario.
  static std::string recording_of(const std::string& script, const std::string& flags = "") {
    return fmt::format("record -o {} {} -- sh -c {} {}", kCapture, flags, shell_quoted(script), scenario_command(""));
  }
  Outcome record_script(const std::string& script, const std::string& prefix = "",
                        const std::string& flags = "") const {
    std::filesystem::remove(dir / kCapture);
    return warpglass(recording_of(script, flags), prefix);
  }
  // In the script, "$@" records the other one.
  void record_from(const std::string& outer, const std::string& script) const {
    const std::string command = fmt::format("cd {} && timeout 90 bash -c {} bash {} {}", shell_quoted(dir.path()),
                                            shell_quoted(outer), warpglass_command(), recording_of(script));
    EXPECT_EQ(std::system(command.c_str()), 0);
  }

  bool is_complete() const { return number("SELECT value FROM capture_info WHERE key = 'complete'") == 1; }
  void expect_complete(int64_t pass_count) const {
    EXPECT_TRUE(is_complete());
    EXPECT_EQ(number("SELECT count(*) FROM passes WHERE duration_ns > 0"), pass_count);
  }
  Rows hidden_files() const {
    Rows names;
    for (const auto& entry : std::filesystem::directory_iterator(dir.path())) {
      if (entry.path().filename().string().starts_with('.')) names.push_back(entry.path().filename());
    }
    return names;
  }

  const std::string old_kernel = preloading("old_kernel");
};

TEST_F(LayerEndings, ACrashUnderAScriptIsNeverAPassedCheck) {
  for (const std::string& kernel : {std::string(), old_kernel}) {
    for (const char* script : {"$0 idle_crash; exit $?", "$0 idle_crash; exit 0", "$0 killed; $0 child",
                               "$0 child; sh -c 'kill -SEGV $$'; exit $?", "$0 idle_crash & exit 0"}) {
      SCOPED_TRACE(kernel + " " + script);
      const Outcome outcome = record_script(script, kernel, "--buffers stats");
      EXPECT_FALSE(is_complete());
      EXPECT_THAT(outcome.err, testing::ContainsRegex("warpglass: .*(signal|crashed)"));
      EXPECT_EQ(warpglass(std::string("check ") + kCapture).status, 2);
    }
  }
}

TEST_F(LayerEndings, ACrashIsSeenThoughSigchldIsIgnored) {
  record_from(R"(env --ignore-signal=CHLD "$@" 2>err >out; (($? == 139)))", "exec $0 idle_crash");
  EXPECT_FALSE(is_complete());
  EXPECT_EQ(number("SELECT value FROM capture_info WHERE key = 'exit_status'"), 128 + SIGSEGV);
}

TEST_F(LayerEndings, TheProgramIgnoresTheSignalsThatItWouldAlone) {
  const std::string command = fmt::format(
      "cd {0} && env --default-signal --ignore-signal=CHLD,HUP grep '^Sig[IB]' /proc/self/status >alone && "
      "env --default-signal --ignore-signal=CHLD,HUP {1} record -o {2} --quiet -- "
      "grep '^Sig[IB]' /proc/self/status >recorded && cmp alone recorded",
      shell_quoted(dir.path()), warpglass_command(), kCapture);
  EXPECT_EQ(std::system(command.c_str()), 0);
}

TEST_F(LayerEndings, ProperEndingsUnderAScriptAreComplete) {
  for (const std::string& kernel : {std::string(), old_kernel}) {
    for (const char* script :
         {"$0 exit; true", "$0 forked_worker; true", "$0 terminated_worker; true", "exec $0 exec"}) {
      SCOPED_TRACE(kernel + " " + script);
      EXPECT_EQ(record_script(script, kernel).status, 0);
      expect_complete(2);
    }
  }
}

TEST_F(LayerEndings, EndingWithoutExitHandlersIsToldFromACrash) {
  if (!kernel_tells_endings()) GTEST_SKIP() << "needs Linux 6.15";
  EXPECT_THAT(record_script("$0 quick_exit; true").err, HasSubstr("exited with status 7"));
  expect_complete(2);
  record_script("$0 exec; true");
  expect_complete(2);
}

TEST_F(LayerEndings, ProcessesThatOutliveTheProgramAreWaitedFor) {
  for (const std::string& kernel : {std::string(), old_kernel}) {
    const char* script =
        "setsid sh -c 'while kill -0 $1 2>/dev/null; do sleep 0.05; done; sleep 0.3; $0 parent' $0 $$ &";
    EXPECT_EQ(record_script(script, kernel).status, 0);
    expect_complete(3);
  }
}

TEST_F(LayerEndings, EachProcessHasItsRankAndCommand) {
  record_script("$0 child; SLURM_PROCID=0 RANK=3 $0 exit; OMPI_COMM_WORLD_RANK=5 $0 child",
                "env -u RANK -u OMPI_COMM_WORLD_RANK -u PMI_RANK -u SLURM_PROCID");
  EXPECT_THAT(rows("SELECT ifnull(rank, 'none'), substr(command, -5) FROM processes ORDER BY id"),
              ElementsAre("none|child", "3| exit", "5|child"));
}

TEST_F(LayerEndings, AnIdleDaemonIsGivenUpOnAndNamed) {
  const Outcome outcome = record_script("$0 child; setsid sh -c 'sleep 600; true' & echo $! >daemon");
  const int daemon = std::stoi(std::string(as_text(map_file(dir / "daemon").span)));
  EXPECT_EQ(kill(-daemon, SIGKILL), 0);
  EXPECT_EQ(outcome.status, 0);
  EXPECT_FALSE(is_complete());
  EXPECT_THAT(rows("SELECT detail FROM losses"), ElementsAre(HasSubstr(fmt::format("sh ({})", daemon))));
}

TEST_F(LayerEndings, AProcessWithAClearedEnvironmentIsNamedAsUnrecorded) {
  record_script("$0 child; env -i $0 slow_child", "", "--buffers stats");
  EXPECT_FALSE(is_complete());
  EXPECT_THAT(rows("SELECT kind, count FROM losses"), ElementsAre("unrecorded|1"));
  EXPECT_EQ(warpglass(fmt::format("check {}", kCapture)).status, 2);

  record_script("$0 child; env -i sleep 0.2");
  expect_complete(1);
}

TEST_F(LayerEndings, ALeftoverThatCannotUseTheGpuIsLetBe) {
  record_script("$0 child; sleep 600 & echo $! >daemon");
  EXPECT_EQ(kill(std::stoi(std::string(as_text(map_file(dir / "daemon").span))), SIGKILL), 0);
  expect_complete(1);
}

TEST_F(LayerEndings, ASignalEndsTheWaitForABusyDaemon) {
  record_script(
      "sh -c 'while kill -0 $1; do :; done; kill $2; while kill -0 $2; do sleep 0.001; done' sh $$ $PPID "
      "2>/dev/null &");
  EXPECT_FALSE(is_complete());
  EXPECT_THAT(rows("SELECT kind FROM losses"), ElementsAre("outlived"));
}

TEST_F(LayerEndings, AShellsOwnHelperIsNoLeftover) {
  record_from(R"(exec "$@" >out 2> >(cat >err))", "$0 child");
  expect_complete(1);
}

TEST_F(LayerEndings, AProgramThatTidiesTheFolderLosesNothing) {
  record_script("$0 child; rm -rf .[a-z]*; $0 child");
  expect_complete(2);
}

TEST_F(LayerEndings, SandboxedProcessesAreRecorded) {
  if (std::system("unshare -rnpf --mount-proc true 2>/dev/null") != 0) GTEST_SKIP() << "needs user namespaces";
  record_script("unshare -rnpf --mount-proc sh -c '$0 parent; true' $0; true");
  expect_complete(3);
  EXPECT_THAT(hidden_files(), IsEmpty());
  record_script("unshare -rmpf sh -c 'mount -t tmpfs -o ro none \"$PWD\" && $0 child' $0");
  expect_complete(1);
  record_script("unshare -rn $0 idle_crash; true");
  EXPECT_FALSE(is_complete());
}

TEST_F(LayerEndings, AProgramThatClosesTheSpoolKeepsItsOwnFiles) {
  EXPECT_EQ(record_script("$0 reused_descriptors").status, 0);
  EXPECT_FALSE(is_complete());
  EXPECT_THAT(rows("SELECT kind FROM losses"), Contains("spool"));
}

TEST_F(LayerEndings, AKilledRecorderLeavesNothingHidden) {
  record_from(R"("$@" >out 2>err; until [ -e done ]; do sleep 0.05; done)",
              "$0 child; kill -KILL $PPID; $0 child; touch done");
  EXPECT_THAT(hidden_files(), IsEmpty());
  EXPECT_FALSE(is_complete());
}

TEST_F(LayerEndings, ClosedStreamsCostNoPass) {
  for (const char* outer : {R"("$1" "$2" --progress lines "${@:3}" 2>&1 | true)", R"("$@" <&- >&- 2>&-)",
                            R"("$1" "$2" --progress lines "${@:3}" >out 2>&-)"}) {
    SCOPED_TRACE(outer);
    std::filesystem::remove(dir / kCapture);
    record_from(outer, "$0 child >/dev/null; sleep 0.3; $0 child >/dev/null");
    expect_complete(2);
    EXPECT_THAT(rows("PRAGMA integrity_check"), ElementsAre("ok"));
  }
}

TEST_F(LayerEndings, ForceKeepsAGoodCaptureFromAnIncompleteOne) {
  record_script("$0 child");
  EXPECT_THAT(warpglass(recording_of("exec $0 idle_crash", "--force")).err, HasSubstr("run.partial.wgcap"));
  expect_complete(1);
  EXPECT_THAT(warpglass("report run.partial.wgcap").out, HasSubstr("signal 11"));
}

TEST_F(LayerEndings, ForceKeepsAGoodCaptureFromAFailedProgram) {
  record_script("$0 child");
  EXPECT_THAT(warpglass(recording_of("$0 mistyped", "--force")).err, HasSubstr("the program failed"));
  expect_complete(1);
  EXPECT_THAT(warpglass(recording_of("$0 exit", "--force")).err, HasSubstr("also replaces run.partial.wgcap"));
  expect_complete(2);
}

TEST_F(LayerEndings, ForceReplacesALinksTargetAndNoOtherFile) {
  record_script("$0 child");
  std::filesystem::rename(dir / kCapture, dir / "target.wgcap");
  std::filesystem::create_symlink("target.wgcap", dir / kCapture);
  write_file(dir / "target.partial.wgcap-copy", as_bytes("the user's"));
  warpglass(recording_of("$0 exit", "--force"));
  EXPECT_TRUE(std::filesystem::is_symlink(dir / kCapture));
  EXPECT_TRUE(std::filesystem::exists(dir / "target.partial.wgcap-copy"));
  expect_complete(2);
}

TEST_F(LayerEndings, AProgramThatRemovesTheCapturesFolderLosesNothing) {
  std::filesystem::create_directory(dir / "results");
  const std::string script = shell_quoted("$0 child; rm -r results; $0 child");
  EXPECT_EQ(warpglass("record -o results/a.wgcap -- sh -c " + script + " " + scenario_command("")).status, 0);
  std::filesystem::rename(dir / "results/a.wgcap", dir / kCapture);
  expect_complete(2);
}

// The signal comes as soon as `record` catches it, which is before the program has started.
TEST_F(LayerEndings, AnEarlySigtermIsNotSwallowed) {
  record_from(R"(for try in 1 2 3 4 5; do
                   rm -f run.wgcap; "$@" 2>err &
                   until [[ $(</proc/$!/comm) == warpglass && $(</proc/$!/status) =~ SigCgt:.[0-9a-f]{12}[4-7c-f] ]]
                   do :; done
                   kill $!; wait $!; status=$?
                   ((status == 143 || status == 130)) || exit 1
                 done)",
              "for i in $(seq 100); do sleep 0.05; done; touch survived");
  EXPECT_FALSE(std::filesystem::exists(dir / "survived"));
}

}  // namespace
}  // namespace wg
