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
    if (!SshHost::is_installed()) GTEST_SKIP() << "needs openssh-server";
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
  run("record --host gpu --host-folder /usr -o c.wgcap -- sh -c 'pwd; echo \"$SSH_CONNECTION $0\"; exit 7' '$(x) `y`;'",
      7);
  EXPECT_THAT(contents("out"), AllOf(HasSubstr("/usr\n127.0.0.1 "), HasSubstr(" $(x) `y`;\n")));
  EXPECT_EQ(info("exit_status"), "7\n");
}

TEST_F(Remote, CtrlCStopsTheProgramThereAndBringsItsCaptureBack) {
  launcher =
      R"(sh -c 'env --default-signal "$@" & until grep -q ready out; do sleep 0.05; done; kill -INT $!; wait $!' sh)";
  run("record --host gpu -o c.wgcap -- sh -c 'echo ready; exec sleep 600'", 130);
  EXPECT_EQ(info("host"), "gpu\n");
  EXPECT_EQ(jobs_left(), 0);
}

TEST_F(Remote, ACaptureComesBackWholeThoughAReaderThereHoldsItsLog) {
  // The reader's transaction starts before the first pass, and outlasts the recording.
  write_file(dir / "hold.py", as_bytes(R"(import glob, os, sqlite3, time
capture = sqlite3.connect(glob.glob(os.environ["XDG_CACHE_HOME"] + "/warpglass/remote/job-*/capture.wgcap")[0])
capture.executescript("BEGIN; SELECT count(*) FROM passes")
open("held", "w").close()
while os.path.exists("hold.py"): time.sleep(0.05)
)"));
  run("record --host gpu --host-folder \"$PWD\" -o c.wgcap -- sh -c 'command -v python3 || exit 0; "
      "python3 hold.py >/dev/null 2>&1 & until [ -e held ]; do sleep 0.05; done; "
      "warpglass run " WG_SAMPLES "/cnn.onnx --device vulkan --runs 1 -o inner.wgcap --quiet'");
  if (!std::filesystem::exists(dir / "held")) GTEST_SKIP() << "needs python3";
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
