#include "capture/analysis/diff/diff.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "capture/analysis/diff/longest_subsequence.h"
#include "tests/capture/analysis/diff_example.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using Outcome = Gate::Outcome;
using Works = std::vector<PassWork>;

class Diffing : public testing::Test {
 protected:
  std::string new_path() const { return dir_ / std::to_string(readers_.size()); }
  const Reader* open_new() { return &readers_.emplace_back(new_path()); }
  const Reader* model(const Works& works, const Making& making = {}) {
    write_model(new_path(), works, making);
    return open_new();
  }
  const Reader* recording(const Works& works, const Making& making = {}) {
    write_recording(new_path(), works, making);
    return open_new();
  }

  static std::vector<std::string> outline(const Readers& readers) {
    std::vector<std::string> lines;
    for (const Match& match : diff_captures(readers).alignment.matches)
      lines.push_back(match.name + ": " + format_passes(match));
    return lines;
  }
  static Outcome slower_than(const Readers& readers, double percent) {
    return time_gate(readers, diff_captures(readers), percent).outcome;
  }
  static Outcome tolerance(const Readers& readers, double limit) {
    return value_gate(readers, diff_captures(readers, limit)).outcome;
  }

 private:
  TempDir dir_;
  std::deque<Reader> readers_;
};

TEST(CommonSubsequence, IsAsLongAsTheTextbookTableSays) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    Both<std::vector<size_t>> words;
    for (auto& word : words) std::generate_n(std::back_inserter(word), random() % 20, [&] { return random() % 4; });
    const auto& [a, b] = words;
    std::vector<std::vector<size_t>> table(a.size() + 1, std::vector<size_t>(b.size() + 1));
    for (size_t i = 0; i < a.size(); ++i) {
      for (size_t j = 0; j < b.size(); ++j)
        table[i + 1][j + 1] = a[i] == b[j] ? table[i][j] + 1 : std::max(table[i][j + 1], table[i + 1][j]);
    }
    const auto pairs = common_subsequence(a, b);
    ASSERT_EQ(pairs.size(), table.back().back()) << round;
    ASSERT_EQ(longest_subsequence(a, b, no_progress).size(), pairs.size()) << round;
    for (size_t i = 0; i < pairs.size(); ++i) {
      ASSERT_EQ(a[pairs[i][kA]], b[pairs[i][kB]]);
      ASSERT_TRUE(i == 0 || (pairs[i][kA] > pairs[i - 1][kA] && pairs[i][kB] > pairs[i - 1][kB]));
    }
  }
}

TEST(CommonSubsequence, GoesOnPastThousandsOfEdits) {
  std::vector<size_t> a;
  std::vector<size_t> b;
  for (size_t i = 0; i < 300'000; ++i) {
    a.push_back(i % 97);
    if (i % 50 == 7) b.push_back((i + 40) % 97);
    b.push_back(i % 97);
  }
  EXPECT_EQ(common_subsequence(a, b).size(), a.size());
}

TEST(CommonSubsequence, PairsAllAroundLargeInsertionsOfKnownNames) {
  std::mt19937 random(1);
  const auto draw = [&](std::vector<size_t>& word, int count) {
    std::generate_n(std::back_inserter(word), count, [&] { return random() % 40; });
  };
  std::vector<size_t> a;
  std::vector<size_t> b;
  for (int part = 0; part < 3; ++part) {
    draw(a, 900);
    b.insert(b.end(), a.end() - 900, a.end());
    if (part < 2) draw(b, 1500);
  }
  for (const size_t shorter : {kA, kB}) {
    bool is_rough = true;
    const auto pairs = common_subsequence(shorter == kA ? a : b, shorter == kA ? b : a, no_progress, &is_rough);
    ASSERT_EQ(pairs.size(), a.size());
    EXPECT_FALSE(is_rough);
    for (size_t i = 0; i < pairs.size(); ++i) {
      ASSERT_EQ(pairs[i][shorter], i);
      ASSERT_EQ(a[i], b[pairs[i][1 - shorter]]);
      ASSERT_TRUE(i == 0 || pairs[i][1 - shorter] > pairs[i - 1][1 - shorter]);
    }
  }
}

TEST_F(Diffing, AViewThatManyGroupsReadDoesNotGlueThem) {
  const Reader* fused = model({{.name = "q", .nodes = {"view", "q_bias"}}, {.name = "k", .nodes = {"view"}}, {"out"}});
  const Reader* unfused = model({{"view"}, {"q"}, {"q_bias"}, {"k"}, {"out"}});
  EXPECT_THAT(outline({fused, unfused}), ElementsAre("q: 1 → 3", "k: 1", "out: 1"));
  EXPECT_THAT(outline({unfused, fused}), ElementsAre("q: 3 → 1", "k: 1", "out: 1"));
  EXPECT_THAT(outline({fused, fused}), ElementsAre("q: 1", "k: 1", "out: 1"));
}

TEST_F(Diffing, ANodeThatMovesJoinsTwoGroupsAndNewNodesAreAddedInPlace) {
  const Reader* a =
      model({{.name = "p", .nodes = {"scale", "view"}}, {"q"}, {.name = "old", .nodes = {"view"}}, {"z"}});
  const Reader* b = model(
      {{.name = "p", .nodes = {"view"}}, {.name = "q", .nodes = {"scale"}}, {.name = "new", .nodes = {"view"}}, {"z"}});
  EXPECT_THAT(outline({a, b}), ElementsAre("p and 1 more: 2", "new: 0 → 1", "old: 1 → 0", "z: 1"));
}

// Each process drifts as a whole, and each pass by itself, by up to 0.3 µs or 1%. Runs jitter, and a few stall.
Making noisy(std::mt19937& random, Works& works, double tick_ns) {
  const auto within = [&random](double bound) { return std::uniform_real_distribution(-bound, bound)(random); };
  const double drift = 1 + within(0.015);
  for (PassWork& work : works)
    work.duration_ns = work.duration_ns * drift + within(std::max(300.0, work.duration_ns / 100));
  return {.measure = [within, tick_ns](double duration_ns) {
    const double stall = within(1) > 0.94 ? 3 : 1;
    return std::round(duration_ns * (1 + within(0.02)) * stall / tick_ns + within(0.5)) * tick_ns;
  }};
}

TEST_F(Diffing, RerunsPassTheGateAndAGroupAFifthSlowerIsNamedFirst) {
  std::mt19937 random(2);
  for (const auto& [tick_ns, heavy_ns] : {std::pair{32.0, 10'000.0}, {1000.0, 30'000.0}}) {
    Works works{{"heavy", heavy_ns}};
    for (int i = 0; i < 30; ++i) works.push_back({std::to_string(i), 2000.0 + 270 * i});
    const auto capture = [&, tick = tick_ns](double factor) {
      Works drifted = works;
      drifted[0].duration_ns *= factor;
      const Making making = noisy(random, drifted, tick);
      return model(drifted, making);
    };
    int trips = 0;
    for (int round = 0; round < 20; ++round) trips += slower_than({capture(1), capture(1)}, 5) != Outcome::Passed;
    EXPECT_LE(trips, 1) << tick_ns;

    const Readers slowed{capture(1), capture(1.2)};
    const Diff diff = diff_captures(slowed);
    EXPECT_EQ(diff.alignment.matches[diff.time.ranking[0]].name, "heavy");
    EXPECT_THAT(time_gate(slowed, diff, 5).reason, HasSubstr("'heavy'"));
    EXPECT_EQ(slower_than(slowed, 5), Outcome::Failed);
    EXPECT_EQ(slower_than(slowed, 40), Outcome::Passed);
  }
}

TEST_F(Diffing, TheGateHeedsTheWholeAndNotATrifle) {
  const Reader* base = model({{"a", 1e6}, {"trifle", 5000}});
  EXPECT_EQ(slower_than({base, model({{"a", 1e6}, {"trifle", 8000}})}, 5), Outcome::Passed);
  EXPECT_EQ(slower_than({base, model({{"a", 1e6}, {"trifle", 5000}, {"new", 1e5}})}, 5), Outcome::Failed);
  EXPECT_EQ(slower_than({base, model({{"a", 5e5}, {"trifle", 5000}})}, 0), Outcome::Passed);
}

TEST_F(Diffing, TooLittleToJudgeNeverPasses) {
  const Works works{{"a"}, {"b"}};
  EXPECT_EQ(slower_than({model(works), model(works, {.runs = 2})}, 5), Outcome::Unjudged);
  const Readers cut_short{model(works), model(works, {.finish = false})};
  EXPECT_EQ(slower_than(cut_short, 5), Outcome::Unjudged);
  EXPECT_EQ(tolerance(cut_short, 1), Outcome::Unjudged);
  EXPECT_EQ(tolerance({model(works), model({{"a"}})}, 1), Outcome::Unjudged);
  EXPECT_EQ(tolerance({recording(works), recording({{"a"}, {.name = "b", .result = {}}})}, 1), Outcome::Unjudged);
  EXPECT_EQ(slower_than({recording(works), recording(works)}, 5), Outcome::Unjudged);
  Works once(100, {"often"});
  once.push_back({"once", 100'000});
  const Reader* base = recording(once);
  once.back().duration_ns = 140'000;
  EXPECT_EQ(slower_than({base, recording(once)}, 5), Outcome::Unjudged);
}

TEST_F(Diffing, ValuesPartAtTheFirstErrorBeyondRounding) {
  const Readers readers{model({{"same"}, {"rounded"}, {"wrong"}, {"worse"}}),
                        model({{"same"}, {"rounded", 1, {3, 4.000001}}, {"wrong", 1, {3, 4.5}}, {"worse", 1, {0, 0}}})};
  const ValueDiff values = diff_captures(readers).values;
  EXPECT_EQ(values.compared, 4);
  EXPECT_EQ(values.differing, 3);
  EXPECT_EQ(values.first->name, "wrong.out");
  EXPECT_DOUBLE_EQ(values.first->error, 0.1);
  EXPECT_EQ(format_largest_difference(*values.first), "[1]: 4 → 4.5");
  EXPECT_DOUBLE_EQ(values.worst->error, 1);
  EXPECT_TRUE(values.given.empty());
  EXPECT_EQ(tolerance(readers, 0.5), Outcome::Failed);
  EXPECT_EQ(tolerance(readers, 1), Outcome::Passed);
}

TEST_F(Diffing, NanAndShapesFailAnyToleranceAndOtherInputsAreNoted) {
  const Reader* base = model({{"a", 1, {NAN, 4}}});
  EXPECT_EQ(tolerance({base, model({{"a", 1, {NAN, 4.1}}})}, 0.03), Outcome::Passed);
  EXPECT_EQ(tolerance({base, model({{"a", 1, {3, 4}}})}, 1e9), Outcome::Failed);
  const Readers other{base, model({{.name = "a", .result = {NAN, 4, 0}, .input = {2}}})};
  EXPECT_EQ(tolerance(other, 1e9), Outcome::Failed);
  EXPECT_THAT(summarise(other, diff_captures(other)).notes, Contains(HasSubstr("inputs themselves differ: 'x'")));
}

TEST_F(Diffing, ErrorsSpanChunks) {
  PassWork work{.name = "long", .result = std::vector<double>(1'210'000, 1)};
  const Reader* base = model({work});
  work.result[5] += 33;
  work.result[1'200'000] += 44;
  const ValueDiff values = diff_captures({base, model({work})}).values;
  EXPECT_DOUBLE_EQ(values.first->error, 55.0 / 1100);
  EXPECT_THAT(values.first->index, ElementsAre(1'200'000));
}

TEST_F(Diffing, StatisticsCanProveAFailureButNotAPass) {
  const Making stats{.keep_bytes = false};
  const Reader* base = model({{"a"}}, stats);
  EXPECT_EQ(tolerance({base, model({{"a"}}, stats)}, 0), Outcome::Passed);
  EXPECT_EQ(tolerance({base, model({{"a", 1, {4, 3}}}, stats)}, 0.5), Outcome::Unjudged);
  // The true error is 0.8.
  const Readers far{base, model({{"a", 1, {3, 8}}}, stats)};
  EXPECT_EQ(tolerance(far, 0.5), Outcome::Failed);
  EXPECT_EQ(tolerance(far, 0.8), Outcome::Unjudged);
}

// Forty rounds of three kernels, with results that tell every pass apart.
Works rounds() {
  Works works;
  for (int i = 0; i < 120; ++i) {
    works.push_back({.name = i % 3 == 0 ? "norm" : "gemm",
                     .duration_ns = 20'000.0 * (1 + i % 3),
                     .result = {1.0 + i},
                     .grid = 1 + i % 3});
  }
  return works;
}

TEST_F(Diffing, RecordingsAlignAroundInsertedAndRemovedPasses) {
  Works changed = rounds();
  changed[100].result = {202};
  changed[110].result = {0};
  changed.erase(changed.begin() + 30);
  changed.insert(changed.begin() + 10, {{.name = "gemm", .grid = 9}, {"copy"}});
  const Readers readers{recording(rounds()), recording(changed)};
  EXPECT_THAT(outline(readers), ElementsAre("norm: 40 → 39", "gemm: 80 → 81", "copy: 0 → 1"));
  const ValueDiff values = diff_captures(readers).values;
  EXPECT_EQ(values.compared, 119);
  EXPECT_EQ(values.differing, 2);
  EXPECT_EQ(values.first->name, "slot 1 of gemm");
  EXPECT_EQ(values.first->places[kA].pass, 101);
  EXPECT_EQ(values.first->places[kB].pass, 102);
  EXPECT_DOUBLE_EQ(values.first->error, 1);
  EXPECT_TRUE(values.given.empty());
}

TEST_F(Diffing, ARecordingNamesAnInputThatAlreadyDiffered) {
  const ValueDiff values =
      diff_captures({recording({{"a"}, {"b"}}), recording({{"a"}, {.name = "b", .result = {6, 8}, .input = {2}}})})
          .values;
  ASSERT_EQ(values.given.size(), 1);
  EXPECT_EQ(values.given[0].name, "slot 0 of b");
}

TEST_F(Diffing, QueuesMayInterleaveAndAKernelMayChangeItsName) {
  const PassWork first{.name = "a", .queue = 1};
  const PassWork second{.name = "b", .queue = 2};
  EXPECT_THAT(outline({recording({first, first, second}), recording({second, first, first})}),
              ElementsAre("a: 2", "b: 1"));
  EXPECT_THAT(outline({recording({{"a"}, {"k_1f"}, {"z"}}), recording({{"a"}, {"k_9c"}, {"z"}})}),
              ElementsAre("a: 1", "k_1f → k_9c: 1", "z: 1"));
}

TEST_F(Diffing, ARecordingsStallIsNoSlowdownAndHidesNone) {
  Works stalled = rounds();
  stalled[0].duration_ns = 60e6;
  EXPECT_EQ(slower_than({recording(rounds()), recording(stalled)}, 5), Outcome::Passed);
  const Readers with_stall{recording(rounds()), recording(stalled)};
  EXPECT_THAT(time_gate(with_stall, diff_captures(with_stall), 5).reason, HasSubstr("most of it in 'norm'"));
  Works slower = rounds();
  for (PassWork& work : slower) work.duration_ns *= work.name == "norm" ? 1.2 : 1;
  const Readers readers{recording(stalled), recording(slower)};
  const Diff diff = diff_captures(readers);
  EXPECT_EQ(diff.time.matches[0].verdict, TimeVerdict::Slower);
  EXPECT_DOUBLE_EQ(diff.time.matches[0].change_ns(), 40 * 4000);
  EXPECT_EQ(diff.time.matches[1].verdict, TimeVerdict::Same);
  EXPECT_EQ(slower_than(readers, 5), Outcome::Failed);
}

TEST_F(Diffing, CommentsAreNoChangeOfCode) {
  const Reader* base = model({{.name = "a", .code = "x = 1;  // one\n"}, {.name = "b", .code = "f(\"//a\");\n"}});
  const Works works{{.name = "a", .code = "/* two\n lines */\n  x =\t1;\n"}, {.name = "b", .code = "f(\"//b\");\n"}};
  EXPECT_THAT(diff_captures({base, model(works)}).code, ElementsAre(CodeVerdict::Same, CodeVerdict::Changed));
  const Readers apis{base, model(works, {.stage = "cuda"})};
  EXPECT_THAT(summarise(apis, diff_captures(apis)).code, HasSubstr("different API (vulkan → cuda)"));
}

TEST(DiffLines, ShowsChangesAmongTheirNeighbours) {
  const LineDiff diff = diff_lines({"a\nb\nc\nd\ne\nf\ng\nh\ni\n", "// new\na\nB\nc\nd\ne\nf\ng\nh\ni\nj"}, "glsl");
  EXPECT_THAT(diff.changed[kA], ElementsAre(2));
  EXPECT_THAT(diff.changed[kB], ElementsAre(3, 11));
  EXPECT_THAT(diff.paired[1], ElementsAre(3, 4));
  EXPECT_EQ(diff.unified, "@@ -1 +2 @@\n  a\n- b\n+ B\n  c\n  d\n  e\n@@ -7 +8 @@\n  g\n  h\n  i\n+ j\n");
}

}  // namespace
}  // namespace wg::capture
