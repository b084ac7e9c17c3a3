#include "capture/analysis/time/iterations.h"

#include <gmock/gmock.h>

#include <numeric>

#include "capture/analysis/scopes.h"
#include "capture/analysis/time/module_tree.h"
#include "capture/analysis/time/period.h"
#include "capture/analysis/time/wall_time.h"
#include "capture/store/writer.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;

std::vector<size_t> ends_of(std::string_view letters) {
  std::vector<uint32_t> symbols;
  for (const char letter : letters) symbols.push_back(letter - 'a');
  return find_repetition_ends(symbols);
}

TEST(Period, IterationsAreToldFromTheirLayersAndFromSetUp) {
  EXPECT_THAT(ends_of("xxx"
                      "abcbcbcd"
                      "abcbcbcd"
                      "abcbcbcd"
                      "abcbcbcd"
                      "z"),
              ElementsAre(10, 18, 26, 34));
  EXPECT_THAT(ends_of("attttbcd"
                      "abcd"
                      "abcd"
                      "abcd"
                      "abcd"),
              ElementsAre(7, 11, 15, 19, 23));
  EXPECT_THAT(ends_of("abcd"
                      "abcd"),
              ElementsAre(3, 7));
  EXPECT_THAT(ends_of("aabbaabbaabb"), ElementsAre(3, 7, 11));
  EXPECT_THAT(ends_of("aaa"), ElementsAre(0, 1, 2));
}

TEST(Period, WhatDoesNotRepeatHasNone) {
  for (const char* letters : {"", "a", "abcdefgh", "aabbccdefghi"})
    EXPECT_THAT(ends_of(letters), ElementsAre()) << letters;
}

// Each iteration, from the end of the one before (ns):
//   0 to 300     the host is late, and in the first iteration after this one 10,000 more
//   300 to 400   forward
//   400 to 410   a gap, though backward was launched long before
//   410 to 610   backward, and beside it from 500 a collective that lasts until 700
//   700 to 730   a copy, for which the host waits
//   730 to 750   idle
//   750 to 800   the optimiser
class TrainingLoop : public testing::Test {
 protected:
  void write(const std::string& optimiser_range, const std::string& outer_range) {
    Writer writer(path);
    const Id run = writer.add_run(RunKind::Recorded, 0);
    const auto launch = [&](const char* name) {
      return writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({.name = name})});
    };
    const std::array launches{launch("forward"), launch("backward"), launch("ncclDevKernel_AllReduce"), launch("adam")};
    int64_t correlation = 0;
    for (int64_t turn = 0, base_ns = 0; turn < 6; ++turn, base_ns += 800) {
      if (turn == 1) base_ns += 10'000;
      if (!outer_range.empty()) writer.add_label({run, outer_range + std::to_string(turn), 0, base_ns, 800});
      const auto add = [&](size_t kernel, int64_t call_ns, int64_t start_ns, int64_t end_ns, Id scope) {
        writer.add_event({run, "launch", "", 9, base_ns + call_ns, 1, 0, ++correlation});
        const Stack stack{{"/env/site-packages/torch/nn/linear.py", 5, "f"},
                          {"train.py", int64_t(10 + kernel), "step"}};
        writer.add_pass({.run = run,
                         .launch = launches.at(kernel),
                         .queue = kernel == 2 ? 1 : 0,
                         .start_ns = base_ns + start_ns,
                         .duration_ns = end_ns - start_ns,
                         .correlation = correlation,
                         .scope = scope,
                         .stack = writer.add_stack(stack)});
      };
      if (turn == 0) add(0, 0, 100, 300, 0);
      add(0, 290, 300, 400, 0);
      add(1, 310, 410, 610, 0);
      add(2, 320, 500, 700, 0);
      writer.add_event({run, "copy", "device to host", 0, base_ns + 700, 30, 4});
      writer.add_event({run, "wait", "", 9, base_ns + 330, 405});
      add(3, 740, 750, 800, writer.add_scope({.name = optimiser_range}));
    }
    writer.finish();
  }

  Iterations found() const {
    const Reader reader(path);
    return find_iterations(reader, analyse_timing(reader));
  }

  TempDir dir;
  const std::string path = dir / "c.wgcap";
};

void expect_six_with_two_of_warm_up(const Iterations& iterations) {
  ASSERT_EQ(iterations.all.size(), 6U);
  ASSERT_EQ(iterations.steady().size(), 4U);
  EXPECT_EQ(iterations.all[0].pass_count, 5);
  EXPECT_EQ(iterations.all[1].wall_ns, 10'800);
  EXPECT_EQ(iterations.steady()[0].first_pass, 10);
  EXPECT_EQ(iterations.steady()[0].last_pass, 13);
  EXPECT_EQ(iterations.steady()[0].wall_ns, 800);
}

TEST_F(TrainingLoop, TheOptimisersStepsEndIterations) {
  write("Optimizer.step#AdamW.step", "");
  EXPECT_EQ(found().basis, Iterations::Basis::Optimiser);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, NumberedRangesHoldThem) {
  write("update", "ProfilerStep#");
  EXPECT_EQ(found().basis, Iterations::Basis::Ranges);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, OrElseTheOrderOfLaunchesTells) {
  write("update", "");
  EXPECT_EQ(found().basis, Iterations::Basis::LaunchOrder);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, WallTimeIsAccountedForInFull) {
  write("Optimizer.step#AdamW.step", "");
  const Reader reader(path);
  const Iterations iterations = found();
  const WallTime wall = account_wall_time(reader, 1, iterations);
  EXPECT_THAT(wall.parts[3], ElementsAre(350, 90, 30, 20, 300, 10, 0));
  for (size_t index = 0; index < wall.parts.size(); ++index)
    EXPECT_EQ(std::accumulate(wall.parts[index].begin(), wall.parts[index].end(), 0.0), iterations.all[index].wall_ns);
  ASSERT_EQ(wall.idle.size(), 2U);
  EXPECT_EQ(wall.idle[0].line, "train.py:10 in step");
  EXPECT_EQ(wall.idle[0].total_ns, 4 * 300);
  EXPECT_EQ(wall.idle[1].cause, TimeUse::AfterWait);
  EXPECT_EQ(wall.idle[1].line, "train.py:13 in step");
}

TEST_F(TrainingLoop, LinesHaveTheirTimeInEachSteadyIteration) {
  write("Optimizer.step#AdamW.step", "");
  const Reader reader(path);
  const Iterations iterations = found();
  const std::vector<RollUp> lines =
      roll_up(reader, analyse_timing(reader), RollUpBy::Line, {.iterations = iterations.steady()});
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_EQ(lines[2].name, "train.py:10 in step");
  EXPECT_EQ(lines[2].total_ns, 200 + 6 * 100);
  EXPECT_THAT(lines[2].iterations_ns, ElementsAre(100, 100, 100, 100));
}

TEST(ModuleTree, ARootHoldsModulesWhosePathsLeaveItOut) {
  const std::vector<ModuleTime> tree = module_tree(
      {{.name = "head", .total_ns = 3, .root = "Net"}, {.name = "Net", .total_ns = 1, .root = "Net"}}, false);
  ASSERT_EQ(tree.size(), 2U);
  EXPECT_EQ(tree[0].total_ns, 4);
  EXPECT_EQ(tree[1].name, "head");
  EXPECT_EQ(tree[1].depth, 1);
}

TEST(ModuleTree, TotalsHoldTheInnerModulesAndNumbersFold) {
  const std::vector<RollUp> modules{{.name = "net.layers.0.mlp", .total_ns = 30},
                                    {.name = "net.layers.1.mlp", .total_ns = 50},
                                    {.name = "net.layers.1", .total_ns = 5},
                                    {.name = "net.conv2", .total_ns = 1}};
  const auto lines_of = [&](bool folds_numbers) {
    std::vector<std::string> lines;
    for (const ModuleTime& row : module_tree(modules, folds_numbers))
      lines.push_back(std::string(row.depth, ' ') + row.name + " " + std::to_string(int(row.total_ns)) + " " +
                      std::to_string(int(row.self_ns)));
    return lines;
  };
  EXPECT_THAT(lines_of(false),
              ElementsAre("net 86 0", " layers.1 55 5", "  mlp 50 50", " layers.0 30 0", "  mlp 30 30", " conv2 1 1"));
  EXPECT_THAT(lines_of(true), ElementsAre("net 86 0", " layers.* 85 5", "  mlp 80 80", " conv2 1 1"));
}

}  // namespace
}  // namespace wg::capture
