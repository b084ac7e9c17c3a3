// `warpglass memory`, and what `report`, `check` and `diff` say of memory.
#include "tests/app/cli/program.h"
#include "tests/support/made_up_allocations.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Memory : public ProgramTest {
 protected:
  static std::map<std::string, int64_t> mib_by_name(const nlohmann::json& rows) {
    std::map<std::string, int64_t> sizes;
    for (const auto& row : rows) sizes[row["name"]] = row["bytes"].get<int64_t>() / kMiB;
    return sizes;
  }
  using Sizes = std::map<std::string, int64_t>;
};

// From the second step on, it comes as the last layer's backward pass has its gradient and its temporary.
TEST_F(Memory, ThePeakIsSharedOutByKindModuleAndLine) {
  MadeUpAllocations().write(dir / "a.wgcap");
  const nlohmann::json report = json("memory a.wgcap");
  const nlohmann::json& peak = report["peak"];
  EXPECT_EQ(peak["bytes"], 62 * kMiB);
  EXPECT_EQ(peak["iteration"], 2);
  EXPECT_EQ(peak["gap_bytes"], 194 * kMiB);
  EXPECT_EQ(peak["largest_gap_bytes"], 168 * kMiB);
  EXPECT_EQ(mib_by_name(peak["kinds"]), (Sizes{{"parameters", 8},
                                               {"gradients", 4},
                                               {"optimiser state", 16},
                                               {"activations", 32},
                                               {"temporaries", 2},
                                               {"outside the pool", 10}}));
  EXPECT_EQ(mib_by_name(peak["modules"]), (Sizes{{"layers.0", 28}, {"layers.1", 34}, {"(libnccl.so.2)", 10}}));
  EXPECT_EQ(mib_by_name(peak["lines"]),
            (Sizes{{"train.py:10", 8}, {"train.py:20", 38}, {"train.py:25", 16}, {"train.py:5 (libnccl.so.2)", 10}}));
  EXPECT_EQ(report["devices"][0]["driver_peak_bytes"], 266 * kMiB);
  EXPECT_EQ(report["growth"]["judged"], true);
  EXPECT_EQ(report["growth"]["lines"].size(), 0U);
  EXPECT_THAT(run("memory a.wgcap"),
              testing::AllOf(HasSubstr("Peak 62.0 MiB"), HasSubstr("layers.*"), HasSubstr("No line grows")));
}

TEST_F(Memory, ALeakIsNamedWithItsLineAndItsRate) {
  MadeUpAllocations{.leak = 3 * kMiB}.write(dir / "a.wgcap");
  const nlohmann::json growth = json("memory a.wgcap")["growth"];
  ASSERT_EQ(growth["lines"].size(), 1U);
  EXPECT_EQ(growth["lines"][0]["source"], "train.py:30");
  EXPECT_EQ(growth["lines"][0]["bytes_per_iteration"], 3 * kMiB);
  EXPECT_EQ(growth["iterations"][5]["live_bytes"], (8 + 8 + 16 + 18) * kMiB);
  EXPECT_EQ(growth["iterations"][5]["outside_bytes"], 10 * kMiB);
  EXPECT_THAT(run("report a.wgcap"), HasSubstr("warning: train.py:30 leaks 3.00 MiB an iteration"));
  EXPECT_THAT(run("memory a.wgcap --by iteration"), HasSubstr("+3.00 MiB"));
  EXPECT_THAT(run("check a.wgcap", 2), HasSubstr("train.py:30 leaks"));
  EXPECT_THAT(run("memory a.wgcap --device 0", 2), HasSubstr("1 for H100"));
}

TEST_F(Memory, ACacheThatOnlyGetsLargerIsNoLeak) {
  MadeUpAllocations{.cache = kMiB}.write(dir / "a.wgcap");
  EXPECT_THAT(run("memory a.wgcap"), HasSubstr("train.py:35 grows by 2.00 MiB an iteration"));
  EXPECT_THAT(run("report a.wgcap"), testing::Not(HasSubstr("warning")));
}

TEST_F(Memory, TooFewIterationsAreNotJudged) {
  MadeUpAllocations{.steps = 3, .leak = kMiB}.write(dir / "a.wgcap");
  EXPECT_THAT(run("memory a.wgcap"), HasSubstr("Growth is not judged"));
}

// 8 of weights, 16 of state and 6 leaks of 10 are live. The largest gap runs from 32 to 104 MiB.
TEST_F(Memory, ReportAndCheckLeadWithTheOutOfMemoryError) {
  MadeUpAllocations{.leak = 10 * kMiB, .refused = 100 * kMiB}.write(dir / "a.wgcap");
  const nlohmann::json finding = json("report a.wgcap")["findings"][0];
  EXPECT_EQ(finding["title"], "Out of memory: 100 MiB was asked for at train.py:40");
  EXPECT_EQ(finding["severity"], "fault");
  run("check a.wgcap --json", 1);
  const nlohmann::json fault = nlohmann::json::parse(contents("out"))["faults"][0];
  EXPECT_EQ(fault["kind"], "out_of_memory");
  EXPECT_EQ(fault["source"], "train.py:40");
  EXPECT_EQ(fault["requested_bytes"], 100 * kMiB);
  EXPECT_EQ(fault["allocated_bytes"], 84 * kMiB);
  EXPECT_EQ(fault["fragmented_bytes"], 172 * kMiB);
  EXPECT_EQ(fault["live"]["largest_gap_bytes"], 72 * kMiB);
  EXPECT_THAT(fault["advice"].get<std::string>(), HasSubstr("train.py:30 leaks"));
  run("check a.wgcap", 1);
  EXPECT_THAT(contents("out"), testing::StartsWith("fault (out_of_memory)"));
}

TEST_F(Memory, DiffGatesOnThePeak) {
  MadeUpAllocations().write(dir / "a.wgcap");
  MadeUpAllocations{.activation = 19 * kMiB}.write(dir / "b.wgcap");
  MadeUpAllocations{.refused = 300 * kMiB}.write(dir / "failed.wgcap");
  EXPECT_THAT(run("diff a.wgcap b.wgcap --peak-over 10"),
              HasSubstr("62.0 MiB → 68.0 MiB (+9.7%): activations +6.00 MiB"));
  run("diff a.wgcap b.wgcap --peak-over 9%", 1);
  run("diff b.wgcap a.wgcap --peak-over 0");
  run("diff a.wgcap failed.wgcap --peak-over 50", 1);
  EXPECT_THAT(run("diff failed.wgcap a.wgcap --peak-over 50", 2), HasSubstr("ran out of memory"));
  EXPECT_EQ(json("diff a.wgcap b.wgcap")["memory"]["modules"][0]["name"], "layers.*");
}

TEST_F(Memory, ARecordingWithoutAllocationsSaysWhatToDo) {
  capture::Writer(dir / "a.wgcap").finish();
  EXPECT_THAT(run("memory a.wgcap", 2), HasSubstr("--memory"));
  EXPECT_THAT(run("diff a.wgcap a.wgcap --peak-over 1", 2), HasSubstr("--memory"));
}

// The activations of steps 1 and 2 are the largest pair that are live together.
TEST_F(Memory, AModelsPeakComesFromItsPlan) {
  capture::Writer writer(dir / "a.wgcap");
  const capture::Id buffer = writer.add_buffer({0, "memory", 20 * kMiB});
  const auto add = [&](const char* name, const char* kind, int64_t mib, int64_t first, int64_t last) {
    writer.add_tensor({0, name, kind, DType::U8, {mib * kMiB}, buffer, 0, mib * kMiB, first, last});
  };
  add("w", "weight", 5, 0, 0);
  add("a", "activation", 1, 0, 1);
  add("b", "activation", 3, 1, 2);
  add("c", "output", 4, 2, 2);
  writer.finish();
  const nlohmann::json peak = json("memory a.wgcap")["peak"];
  EXPECT_EQ(peak["step"], 2);
  EXPECT_EQ(peak["reserved_bytes"], 20 * kMiB);
  EXPECT_EQ(mib_by_name(peak["kinds"]), (Sizes{{"parameters", 5}, {"activations", 7}}));
}

}  // namespace
}  // namespace wg
