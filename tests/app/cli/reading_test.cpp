// The commands that read a capture, through the real program.
#include <gmock/gmock.h>

#include "engine/tensor/npy.h"
#include "tests/app/cli/program.h"
#include "tests/capture/store/example.h"

namespace wg {
namespace {

using testing::HasSubstr;
using testing::Not;

class Reading : public ProgramTest {
 protected:
  Reading() { capture::write_example(dir / "a.wgcap"); }
};

TEST_F(Reading, ReportGivesFiguresAndKeepsNamesOffTheTerminal) {
  const std::string text = run("report a.wgcap");
  EXPECT_THAT(text, HasSubstr("fc makes 1 NaN at [1, 1]"));
  EXPECT_THAT(text, HasSubstr("80.0%"));
  EXPECT_THAT(text, HasSubstr("soft\\x1b[2Jmax"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
  nlohmann::json report = json("report a.wgcap --by kind");
  EXPECT_EQ(report["latency"]["median_ns"], 800);
  EXPECT_EQ(report["groups"][1]["pass"], 10);
  EXPECT_EQ(report["roll_up"][0]["name"], "softmax");
}

TEST_F(Reading, ProgressLinesGoToStandardError) {
  run("report a.wgcap --progress lines");
  EXPECT_THAT(contents("err"), testing::StartsWith("progress\tReading passes\t"));
}

TEST_F(Reading, PassesListsARunAndShowsBindings) {
  EXPECT_EQ(json("passes a.wgcap")["passes"][0]["id"], 4);
  EXPECT_EQ(json("passes a.wgcap --pass 4")["bindings"][1]["snapshots"][0]["nan_count"], 1);
  EXPECT_THAT(run("passes a.wgcap --pass 4"), HasSubstr("4x2x1 workgroups of 64x1x1"));
}

TEST_F(Reading, TensorShowsAndSavesValues) {
  EXPECT_THAT(run("tensor a.wgcap"), HasSubstr("hidden"));
  EXPECT_THAT(run("tensor a.wgcap hidden"), HasSubstr("1    2    3\n4  NaN  6.5\n"));
  EXPECT_EQ(json("tensor a.wgcap --pass 1 --slot 1")["first_non_finite"].dump(), "[1,1]");
  EXPECT_EQ(json("tensor a.wgcap x --as u32:1")["preview"][0][0], 0x3f800000);
  run("tensor a.wgcap x -o x.npy");
  EXPECT_EQ(read_npy(dir / "x.npy").real(5), 6);
}

TEST_F(Reading, CodeGivesEachStage) {
  EXPECT_EQ(run("code a.wgcap --pass 1"), "void main() {\n}\n");
  run("code a.wgcap --pass 1 --stage cubin --raw -o k.cubin");
  EXPECT_EQ(contents("k.cubin"), std::string("\0\1\2", 3));
}

TEST_F(Reading, MistakesNameTheirCause) {
  write_file(dir / "text", as_bytes("not a capture"));
  const std::vector<std::pair<std::string, std::string>> cases{{"", "a command is needed"},
                                                               {"report", "FILE is required"},
                                                               {"report a.wgcap --top many", "whole number"},
                                                               {"report missing.wgcap", "missing.wgcap"},
                                                               {"report text", "not a Warpglass capture"},
                                                               {"tensor a.wgcap hiden", "nearest are: hidden"},
                                                               {"tensor a.wgcap --pass 1", "--slot"},
                                                               {"tensor a.wgcap --pass 1 --slot 7", "no slot 7"},
                                                               {"tensor a.wgcap y -o y.npy", "only the statistics"},
                                                               {"tensor a.wgcap x -o a.wgcap", "the capture itself"},
                                                               {"code a.wgcap --pass 99", "no pass 99"},
                                                               {"code a.wgcap --pass 1 --stage ptx", "glsl, cubin"}};
  for (const auto& [arguments, cause] : cases) EXPECT_THAT(run(arguments, 2), HasSubstr(cause));
  EXPECT_THAT(run("view a.wgcap", 3), HasSubstr("no display"));
}

}  // namespace
}  // namespace wg
