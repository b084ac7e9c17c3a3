#include <csignal>

#include "engine/tensor/npy.h"
#include "tests/app/cli/program.h"
#include "tests/capture/analysis/recording_example.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

class Recording : public ProgramTest {
 protected:
  Recording() { capture::write_recording_example(dir / "r.wgcap"); }
};

TEST_F(Recording, ListsPassesWithTheirQueuesAndLabels) {
  EXPECT_THAT(run("passes r.wgcap"), AllOf(ContainsRegex("disturbed .* stream 1 +<i>layer</i> +scale"),
                                           ContainsRegex("300 ns .* stream 2 +- +sum")));
  const auto chosen = json("passes r.wgcap --only 'sc*' --from 2 --limit 1");
  ASSERT_EQ(chosen["passes"].size(), 1);
  EXPECT_EQ(chosen["passes"][0]["id"], 3);
  EXPECT_EQ(chosen["left_out"], 1);
  EXPECT_THAT(run("passes r.wgcap --limit 2"), HasSubstr("and 3 more: --from 3"));
  EXPECT_THAT(run("passes r.wgcap --pass 1 --limit 2", 2), HasSubstr("--pass"));
}

TEST_F(Recording, ShowsAPassWithItsCallArgumentsAndChanges) {
  EXPECT_THAT(run("passes r.wgcap --pass 3"),
              AllOf(HasSubstr("on thread 7"), HasSubstr("ns::scale<float>"), HasSubstr("factor = 0.5"),
                    HasSubstr("guess"), HasSubstr("argument 1")));
  const auto pass = json("passes r.wgcap --pass 3");
  EXPECT_EQ(pass["call"]["start_ns"], 300);
  EXPECT_TRUE(pass["bindings"][0]["changes"].is_null());
  EXPECT_EQ(pass["bindings"][1]["changes"][0]["offset"], 20);
}

TEST_F(Recording, ReadsASlotAsAnotherTypeAndShape) {
  EXPECT_THAT(run("tensor r.wgcap to"), AllOf(HasSubstr("guess"), HasSubstr("bytes 20 to 23"), HasSubstr("1.5")));
  // As bf16, 1.5 is 0x3fc0 and -2 is 0xc000.
  const auto codes = json("tensor r.wgcap --pass 3 --slot 1 --as u16:2x8");
  EXPECT_EQ(codes["preview"][1][2], 0x3fc0);
  EXPECT_EQ(codes["preview"][1][3], 0xc000);
  run("tensor r.wgcap --pass 3 --slot 1 --change --as bf16:4x4 -o change.npy");
  const Tensor change = read_npy(dir / "change.npy");
  EXPECT_EQ(change.shape, (Shape{4, 4}));
  EXPECT_EQ(change.real(11), -2);
}

TEST_F(Recording, SaysHowToGetWhatWasNotKept) {
  EXPECT_THAT(run("tensor r.wgcap --pass 4 --slot 1", 2), HasSubstr("--buffers all --passes 4:4"));
  EXPECT_THAT(run("tensor r.wgcap total", 2), HasSubstr("--buffers all"));
  EXPECT_THAT(run("tensor r.wgcap --pass 3 --slot 0 --change", 2), HasSubstr("may write"));
  EXPECT_THAT(run("code r.wgcap --pass 1", 2), HasSubstr("the kernel scale; `warpglass record --code`"));
  EXPECT_THAT(run("report r.wgcap"), HasSubstr("launches inside graphs cannot be read"));
}

TEST_F(Recording, TheReportListsKernelsThatALabelCovers) {
  EXPECT_THAT(
      run("report r.wgcap"),
      ContainsRegex("Kernel\n.* 3 +500 ns .* scale\n.* 2 +350 ns .* sum\n\n.*Label\n.* 3 +500 ns .* <i>layer</i>\n$"));
  EXPECT_THAT(run("report r.wgcap --by group"), ContainsRegex("Group\n.*<i>layer</i>\n.* sum\n$"));
}

TEST_F(Recording, ASignalThatComesTwiceAtOnceDoesNotKill) {
  EXPECT_EQ(run(R"(record -o a.wgcap -- sh -c 'trap n=\$\(\(n+1\)\) TERM
                   for i in 1 2; do kill $PPID; until [ "$n" = $i ]; do :; done; done; echo tidy')"),
            "tidy\n");
}

TEST_F(Recording, ASecondInterruptKills) {
  run(R"(record -o a.wgcap -- sh -c 'trap "kill -INT $PPID" INT; kill -INT $PPID; while :; do :; done')",
      128 + SIGKILL);
}

TEST_F(Recording, AnEmptyOneExplainsItself) {
  run("record -o empty.wgcap -- true");
  EXPECT_THAT(run("report empty.wgcap"), HasSubstr("used no GPU"));
  EXPECT_THAT(run("passes empty.wgcap", 2), HasSubstr("used no GPU"));
}

}  // namespace
}  // namespace wg
