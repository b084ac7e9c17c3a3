#include "capture/analysis/time/iterations.h"

#include <gmock/gmock.h>

#include <numeric>

#include "capture/analysis/index.h"
#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/module_tree.h"
#include "capture/analysis/time/period.h"
#include "capture/store/writer.h"
#include "tests/support/made_up_run.h"
#include "tests/support/sql.h"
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
//   0 to 300     the host is late, having waited, and in the first iteration after this one 10,000 more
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
      writer.add_event({run, "wait", "", 9, base_ns + 330, 405, 0, 0, 0, writer.add_stack({{"train.py", 20, "step"}})});
      add(3, 740, 750, 800, writer.add_scope({.name = optimiser_range}));
    }
    writer.finish();
  }

  Iterations found() const {
    const Reader reader(path);
    return find_iterations(reader);
  }

  TempDir dir;
  const std::string path = dir / "c.wgcap";
};

void expect_six_with_two_of_warm_up(const Iterations& iterations) {
  ASSERT_EQ(iterations.all.size(), 6U);
  ASSERT_EQ(iterations.count(Iteration::Phase::Steady), 4);
  EXPECT_EQ(iterations.all[0].pass_count, 5);
  EXPECT_EQ(iterations.all[1].wall_ns, 10'800);
  EXPECT_EQ(iterations.all[2].first_pass, 10);
  EXPECT_EQ(iterations.all[2].last_pass, 13);
  EXPECT_EQ(iterations.all[2].wall_ns, 800);
}

TEST_F(TrainingLoop, TheOptimisersStepsEndIterations) {
  write("Optimizer.step#AdamW.step", "");
  EXPECT_EQ(found().basis, IterationBasis::Optimiser);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, NumberedRangesHoldThem) {
  write("update", "ProfilerStep#");
  EXPECT_EQ(found().basis, IterationBasis::Ranges);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, OrElseTheOrderOfLaunchesTells) {
  write("update", "");
  EXPECT_EQ(found().basis, IterationBasis::LaunchOrder);
  expect_six_with_two_of_warm_up(found());
}

TEST_F(TrainingLoop, WallTimeIsAccountedForInFull) {
  write("Optimizer.step#AdamW.step", "");
  const Reader reader(path);
  const Iterations iterations = found();
  const Gaps wall = find_gaps(reader, 1);
  EXPECT_THAT(wall.parts[3], ElementsAre(350, 90, 30, 320, 0, 0, 0, 0, 10, 0));
  for (size_t index = 0; index < wall.parts.size(); ++index)
    EXPECT_EQ(std::accumulate(wall.parts[index].begin(), wall.parts[index].end(), 0.0), iterations.all[index].wall_ns);
  std::map<std::string, double> by_line;
  for (const TimeSink& sink : wall.sinks) by_line[source_of(reader, sink)] += sink.time.total_ns / 4;
  EXPECT_EQ(by_line, (decltype(by_line){{"train.py:11 in step", 10},
                                        {"train.py:12 in step", 90},
                                        {"train.py:13 in step", 30},
                                        {"train.py:20 in step", 320}}));
}

// A capital is the step of an optimiser, at a line of its own. Each process has one text.
std::string iterations_of(const std::vector<std::string>& processes) {
  const TempDir dir;
  const std::string path = dir / "c.wgcap";
  {
    Writer writer(path);
    const Id run = writer.add_run(RunKind::Recorded, 0);
    std::map<char, Id> launches;
    for (size_t i = 0; i < processes.size(); ++i) writer.add_queue({.process = writer.add_process({})});
    for (int64_t at = 0; at < std::ssize(processes[0]); ++at) {
      for (int64_t queue = 0; queue < std::ssize(processes); ++queue) {
        const char letter = processes[queue][at];
        Id& launch = launches[letter];
        if (launch == 0) launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({})});
        writer.add_pass({.run = run,
                         .launch = launch,
                         .queue = queue,
                         .start_ns = at * 10,
                         .duration_ns = 10,
                         .scope = letter < 'a' ? writer.add_scope({.name = "Optimizer.step#SGD.step"}) : 0,
                         .stack = writer.add_stack({{"train.py", letter, "step"}})});
      }
    }
    writer.finish();
  }
  const auto by_reader = [&] {
    const Reader reader(path);
    const IterationNumbers numbers(reader);
    std::string text;
    reader.for_each_pass(1, [&](const Pass& pass) { text += std::to_string(numbers.of(pass).value_or(0)); });
    return text;
  };
  std::string worked_out = by_reader();
  write_iterations(path);
  EXPECT_EQ(by_reader(), worked_out);
  EXPECT_EQ(sql(path, "SELECT group_concat(coalesce(iteration, 0), '') FROM (SELECT * FROM passes ORDER BY id)"),
            worked_out + "\n");
  return worked_out;
}

TEST(IterationNumbers, AreTheSameInSql) {
  EXPECT_EQ(iterations_of({"xabAabAabAz"}), "11112223330");
  EXPECT_EQ(iterations_of({"abAabAa"}), "1112223") << "the last is unfinished";
  EXPECT_EQ(iterations_of({"aAbBaAbBaAbB"}), "111122223333") << "two optimisers take turns";
  EXPECT_EQ(iterations_of({"aAaAaBaB"}), "11223344") << "one loop follows another";
  EXPECT_EQ(iterations_of({"aAaAaA", "bbBbbB"}), "111121223232") << "each process counts its own";
  EXPECT_EQ(iterations_of({"abcd"}), "0000");
}

TEST(IterationNumbers, AreNotThoseOfOneRunsLayers) {
  EXPECT_EQ(iterations_of({"eqkvqkvqkvqkvqkvqkvh"}), "00000000000000000000");
  EXPECT_EQ(iterations_of({"eqkvqkvheqkvqkvh"}), "1111111122222222");
}

TEST(IterationNumbers, AreThoseOfALoopThatTheHostWaitsFor) {
  const TempDir dir;
  {
    MadeUpRun run(dir / "c.wgcap");
    const std::array loop{run.launch("forces", {}), run.launch("move", {}), run.launch("energy", {})};
    run.pass(run.launch("start", {}), kUs);
    for (int turn = 0; turn < 6; ++turn) {
      for (const Id launch : loop) run.pass(launch, kUs);
      run.event("wait", kUs);
    }
    run.pass(run.launch("end", {}), kUs);
    run.writer.finish();
  }
  EXPECT_EQ(find_iterations(Reader(dir / "c.wgcap")).count(), 6);
}

TEST(Iterations, TheFirstIsSetApartWhereItLacksALongGap) {
  const TempDir dir;
  {
    MadeUpRun run(dir / "c.wgcap");
    const std::array loop{run.launch("forward", {}), run.launch("backward", {})};
    for (int turn = 0; turn < 6; ++turn) {
      run.now_ns += 8 * kUs;
      for (const Id launch : loop) run.pass(launch, kUs);
    }
    run.writer.finish();
  }
  const Iterations iterations = find_iterations(Reader(dir / "c.wgcap"));
  EXPECT_EQ(iterations.count(Iteration::Phase::Steady), 5);
  EXPECT_EQ(iterations.all.at(1).wall_ns, 10 * kUs);
}

TEST_F(TrainingLoop, LinesHaveTheirTimeInEachSteadyIteration) {
  write("Optimizer.step#AdamW.step", "");
  const Reader reader(path);
  const Iterations iterations = found();
  const std::vector<RollUp> lines =
      roll_up(reader, analyse_timing(reader), RollUpBy::Line, {.iterations = &iterations});
  ASSERT_EQ(lines.size(), 4U);
  EXPECT_EQ(lines[2].name, "train.py:10 in step");
  EXPECT_EQ(lines[2].total_ns, 200 + 6 * 100);
  EXPECT_THAT(lines[2].iterations_ns, ElementsAre(100, 100, 100, 100));
}

TEST(ModuleTree, TotalsHoldTheInnerModulesAndNumbersFold) {
  const TempDir dir;
  {
    Writer writer(dir / "c.wgcap");
    const Id run = writer.add_run(RunKind::Recorded, 0);
    const Id launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({})});
    const auto add = [&](int64_t duration_ns, std::initializer_list<const char*> paths) {
      Id scope = 0;
      for (const char* path : paths)
        scope = writer.add_scope({.parent = scope, .kind = ScopeKind::Module, .path = path});
      writer.add_pass({.run = run, .launch = launch, .duration_ns = duration_ns, .scope = scope});
    };
    add(30, {"net", "layers.0", "layers.0.mlp"});
    add(50, {"net", "layers.1", "layers.1.mlp"});
    add(5, {"net", "layers.1"});
    add(1, {"net", "stem", "stem.0"});
    writer.finish();
  }
  const Reader reader(dir / "c.wgcap");
  const std::vector<RollUp> modules = roll_up(reader, analyse_timing(reader), RollUpBy::Module);
  const auto lines_of = [&](bool folds_numbers) {
    std::vector<std::string> lines;
    for (const ModuleTime& row : module_tree(modules, folds_numbers))
      lines.push_back(std::string(row.depth, ' ') + row.name + " " + std::to_string(int(row.total_ns)) + " " +
                      std::to_string(int(row.self_ns)));
    return lines;
  };
  EXPECT_THAT(lines_of(false), ElementsAre("net 86 0", " layers.1 55 5", "  mlp 50 50", " layers.0 30 0", "  mlp 30 30",
                                           " stem 1 0", "  0 1 1"));
  EXPECT_THAT(lines_of(true), ElementsAre("net 86 0", " layers.* 85 5", "  mlp 80 80", " stem 1 0", "  * 1 1"));
}

}  // namespace
}  // namespace wg::capture
