// Captures in a folder on NFS, SMB or Lustre, through the stand-in of tests/fakes/system.
#include <csignal>
#include <filesystem>

#include "tests/app/cli/program.h"
#include "tests/support/fakes.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

using testing::HasSubstr;

class NetworkFolder : public ProgramTest, public testing::WithParamInterface<std::string> {
 protected:
  NetworkFolder() { launcher = preloading("network_folder") + " FAKE_NETWORK_FOLDER=" + dir.path() + " " + GetParam(); }

  std::vector<std::string> names() const {
    std::vector<std::string> found;
    for (const auto& entry : std::filesystem::directory_iterator(dir.path())) found.push_back(entry.path().filename());
    return found;
  }

  // Shell text that does some work on the GPU.
  const std::string work =
      "\"" WG_PROGRAM "\" run \"" WG_SAMPLES "/cnn.onnx\" --device vulkan --runs 1 --quiet -o inner.wgcap";
};

TEST_P(NetworkFolder, AModelIsWrittenReplacedIndexedAndRead) {
  const std::string command = "run '" WG_SAMPLES "/cnn.onnx' --device cpu --runs 1 -o a.wgcap --force";
  run(command);
  run(command);
  run("index a.wgcap");
  EXPECT_EQ(json("report a.wgcap")["complete"], true);
  EXPECT_THAT(names(), testing::UnorderedElementsAre("a.wgcap", "out", "err"));
  EXPECT_EQ(sql(dir / "a.wgcap", "PRAGMA integrity_check; PRAGMA journal_mode"), "ok\ndelete\n");
}

TEST_P(NetworkFolder, AProgramIsRecordedAndCanBeReadMeanwhile) {
  run("record -o a.wgcap --buffers all -- sh -c '" + work + " && \"" WG_PROGRAM "\" report a.wgcap --json >live'");
  EXPECT_EQ(nlohmann::json::parse(contents("live"))["complete"], false);
  EXPECT_EQ(json("report a.wgcap")["complete"], true);
  EXPECT_NE(sql(dir / "a.wgcap", "SELECT count(*) FROM snapshots"), "0\n");
  EXPECT_THAT(names(), testing::UnorderedElementsAre("a.wgcap", "inner.wgcap", "live", "out", "err"));
}

TEST_P(NetworkFolder, AKilledWritersCaptureOpens) {
  // The shell outlives it, and so gives a status.
  launcher += R"( sh -c '"$@"; exit $?' sh)";
  run("record -o a.wgcap -- sh -c 'kill -KILL $PPID'", 128 + SIGKILL);
  EXPECT_THAT(run("report a.wgcap --json"), HasSubstr("kill -KILL"));
  run("index a.wgcap");
  EXPECT_THAT(names(), testing::UnorderedElementsAre("a.wgcap", "out", "err"));
}

INSTANTIATE_TEST_SUITE_P(Locks, NetworkFolder, testing::Values("", "FAKE_NO_LOCKS=1"),
                         [](const auto& test) { return test.param.empty() ? "WholeFile" : "None"; });

}  // namespace
}  // namespace wg
