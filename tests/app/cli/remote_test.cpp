#include <filesystem>

#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"
#include "tests/support/sql.h"
#include "tests/support/ssh_host.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Remote : public ProgramTest {
 protected:
  void SetUp() override {
    if (!SshHost::is_installed()) GTEST_SKIP() << "needs an sshd, which ./dev test unpacks";
    host.emplace();
  }

  std::string info(const std::string& key) const {
    return sql(dir / "c.wgcap", "SELECT value FROM capture_info WHERE key = '" + key + "'");
  }
  int jobs_left() const {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(host->jobs_folder())) count += entry.is_directory();
    return count;
  }

  std::optional<SshHost> host;
};

TEST_F(Remote, AModelGoesWithItsWeightsAndInputsAndItsResultsComeBack) {
  ModelWriter model;
  model.input("x", DType::F32, {int64_t{2}});
  model.output(model.node("y", "Mul", {"x", model.external_initializer("w", DType::F32, {2}, "w $x.bin")}));
  model.save(dir / "it's.onnx");
  write_file(dir / "w $x.bin", tensor_from_reals(DType::F32, {2}, {10, 100}).bytes.span);
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2}, {2, 3}));
  const std::string command =
      "run \"it's.onnx\" --host gpu --device vulkan --input x=x.npy --runs 3 --outputs y -o c.wgcap --force "
      "--progress lines";
  EXPECT_THAT(run(command), HasSubstr("1 pass in 1 group"));
  EXPECT_THAT(contents("err"), AllOf(HasSubstr("Sending w $x.bin"), HasSubstr("Fetching the capture")));
  EXPECT_EQ(read_npy(dir / "y/output_0.npy").real(1), 300);
  EXPECT_EQ(sql(dir / "c.wgcap", "SELECT count(*) FROM runs WHERE kind = 'timed'"), "3\n");
  EXPECT_EQ(info("host") + info("complete"), "gpu\n1\n");

  // Only what has changed is sent again.
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2}, {2, 4}));
  run(command);
  EXPECT_THAT(contents("err"), AllOf(HasSubstr("Sending x.npy"), Not(HasSubstr("Sending w"))));
  EXPECT_EQ(read_npy(dir / "y/output_0.npy").real(1), 400);
  EXPECT_EQ(jobs_left(), 0);
}

TEST_F(Remote, AProgramGetsItsWordsAsTheyAreAndItsStatusComesBack) {
  run("record --host gpu --host-folder /usr -o c.wgcap -- sh -c 'pwd; echo \"${SSH_CONNECTION:+remote} $0\"; exit 7' "
      "'$(x) `y`;'",
      7);
  EXPECT_EQ(contents("out"), "/usr\nremote $(x) `y`;\n");
  EXPECT_EQ(info("exit_status"), "7\n");
}

TEST_F(Remote, CtrlCStopsTheProgramThereAndBringsItsCaptureBack) {
  launcher =
      R"(sh -c 'env --default-signal "$@" & until grep -q ready out; do sleep 0.05; done; kill -INT $!; wait $!' sh)";
  run("record --host gpu -o c.wgcap -- sh -c 'echo ready; exec sleep 600'", 130);
  EXPECT_EQ(info("host"), "gpu\n");
  EXPECT_EQ(jobs_left(), 0);
}

TEST_F(Remote, CtrlCUnderAControlMasterStillBringsTheCaptureBack) {
  host->configure_client("ControlMaster auto\nControlPersist 60");
  ASSERT_EQ(std::system("ssh gpu true >/dev/null 2>&1"), 0);
  // As from a terminal, the signal goes to the whole process group.
  launcher = R"(sh -c 'setsid env --default-signal "$@" & until grep -q ready out; do sleep 0.05; done
                       kill -INT -$!; wait $!' sh)";
  run("record --host gpu -o c.wgcap -- sh -c 'echo ready; exec sleep 600'", 130);
  EXPECT_EQ(info("host") + info("exit_status"), "gpu\n130\n");
}

TEST_F(Remote, ARemoteCommandInTheUsersConfigIsPassedOver) {
  host->configure_client("RemoteCommand tmux attach\nRequestTTY force");
  EXPECT_EQ(run("record --host gpu -o c.wgcap -- echo there"), "there\n");
}

TEST_F(Remote, OutputWaitsForRoomInANonBlockingPipe) {
  // dd makes the pipe non-blocking for all who share it.
  launcher = R"(sh -c '{ dd oflag=nonblock count=0 status=none </dev/null; "$@"; touch ended; } |
                       { for i in 1 2 3 4 5 6 7 8 9 10; do [ -e ended ] || sleep 0.2; done; wc -c; }' sh)";
  EXPECT_EQ(run("record --host gpu -o c.wgcap -- head -c 3000000 /dev/zero"), "3000000\n");
}

TEST_F(Remote, AUserOfAWindowsDomainIsLeftToSsh) {
  const std::string errors = run("devices --host 'DOMAIN\\first last@gpu'", 3);
  // Some releases of ssh take such a name only from their configuration.
  if (errors.find("invalid characters") == std::string::npos) {
    EXPECT_THAT(host->log(), HasSubstr("first last"));
  }
  EXPECT_THAT(run("devices --host 'user@g\\pu'", 2), HasSubstr("takes a name"));
}

TEST_F(Remote, ACaptureComesBackWholeThoughAReaderThereHoldsItsLog) {
  if (std::system("command -v python3 >/dev/null") != 0) GTEST_SKIP() << "needs python3";
  // The reader's transaction starts before the first pass, and outlasts the recording.
  write_file(dir / "hold.py", as_bytes(R"(import glob, sqlite3, subprocess, sys, time
job = subprocess.Popen(sys.argv[2:])
while not glob.glob("started"): time.sleep(0.05)
capture = sqlite3.connect(glob.glob(sys.argv[1] + "/job-*/capture.wgcap")[0])
capture.executescript("BEGIN; SELECT count(*) FROM passes")
open("held", "w").close()
sys.exit(job.wait())
)"));
  launcher = "python3 hold.py " + host->jobs_folder();
  run("record --host gpu --host-folder \"$PWD\" -o c.wgcap -- sh -c 'touch started; "
      "until [ -e held ]; do sleep 0.05; done; "
      "warpglass run " WG_SAMPLES "/cnn.onnx --device vulkan --runs 1 -o inner.wgcap --quiet'");
  EXPECT_FALSE(std::filesystem::exists(dir / "c.wgcap-wal"));
  EXPECT_EQ(info("complete"), "1\n");
  EXPECT_GT(std::stoi(sql(dir / "c.wgcap", "SELECT count(*) FROM passes")),
            std::stoi(sql(dir / "inner.wgcap", "SELECT count(*) FROM passes")));
}

TEST_F(Remote, AFullDiskThereIsNamedAndWhatWasCommittedComesBack) {
  // The host's jobs get a disk of their own, whose size is the script's name.
  const auto run_with_disk = [&](const std::string& size) {
    write_file(dir / size, as_bytes(R"(#!/bin/sh
exec unshare -rm sh -c 'mount -t tmpfs -o size=${0##*/} none "$XDG_CACHE_HOME" && warpglass "$@"' "$0" "$@"
)"));
    std::filesystem::permissions(dir / size, std::filesystem::perms::owner_all);
    return run(
        "run '" WG_SAMPLES "/transformer.onnx' --device vulkan -o c.wgcap --host gpu --host-program \"$PWD\"/" + size,
        3);
  };
  if (std::system(("unshare -rm mount -t tmpfs none '" + dir.path() + "' 2>/dev/null").c_str()) != 0)
    GTEST_SKIP() << "needs to mount a small disk, which takes user name spaces";
  EXPECT_THAT(run_with_disk("16k"), HasSubstr("No space left"));
  EXPECT_FALSE(std::filesystem::exists(dir / "c.wgcap"));

  const size_t model_bytes = std::filesystem::file_size(WG_SAMPLES "/transformer.onnx");
  EXPECT_THAT(run_with_disk(std::to_string(model_bytes + (size_t{3} << 20))), HasSubstr("the disk is full"));
  EXPECT_EQ(info("complete"), "0\n");
  EXPECT_EQ(sql(dir / "c.wgcap", "PRAGMA integrity_check; SELECT count(*) > 0 FROM passes"), "ok\n1\n");
}

TEST_F(Remote, ThePathIsTakenFromTheStart) {
  run("record --host gpu --host-folder \"$PWD\" -o c.wgcap -- warpglass record -o c.wgcap --force -- true", 2);
  EXPECT_THAT(contents("err"), HasSubstr("being written by another process"));
  EXPECT_EQ(info("host"), "gpu\n");
}

TEST_F(Remote, EachFailureNamesItsCause) {
  EXPECT_THAT(run("devices --host other", 3), AllOf(HasSubstr("Permission denied"), HasSubstr("could not connect")));
  EXPECT_THAT(run("devices --host gpu --host-program /nowhere", 3), HasSubstr("--host-program"));
  EXPECT_THAT(run("devices --host=-v", 2), HasSubstr("takes a name"));
  EXPECT_THAT(run("record --host gpu --host-folder /nowhere -o c.wgcap -- true", 2),
              HasSubstr("cannot enter /nowhere"));
  EXPECT_THAT(run("run '" WG_SAMPLES "/cnn.onnx' --host gpu --dim nothing=1 -o c.wgcap", 2),
              HasSubstr("no dimension 'nothing'"));
  EXPECT_FALSE(std::filesystem::exists(dir / "c.wgcap"));
  EXPECT_EQ(json("devices --host gpu"), json("devices"));
}

}  // namespace
}  // namespace wg
