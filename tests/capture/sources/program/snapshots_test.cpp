// From a recorder's bytes to the facts in a capture, and on to its faults, with made-up passes and no GPU.
#include "capture/sources/program/snapshots.h"

#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <random>

#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/values.h"
#include "capture/recorders/spool/writer.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Floats = std::vector<float>;

constexpr int64_t kThreads = 256;

// `count` numbers that depend on the seed, with `special` from `first` up to `end`.
Floats numbers(float seed, size_t count = kThreads, size_t first = 0, size_t end = 0, float special = NAN) {
  Floats values(count);
  for (size_t i = 0; i < count; ++i) values[i] = i >= first && i < end ? special : seed + static_cast<float>(i);
  return values;
}

class Snapshots : public testing::Test {
 protected:
  struct Slot {
    Id buffer = 0;
    spool::SlotValues values;
    int64_t offset = 0;
  };

  spool::Kept keep(const Floats& floats, int64_t offset = 0) {
    return spool_.keep(std::as_bytes(std::span(floats)), offset);
  }
  Slot input(Id buffer, const Floats& floats) {
    return {buffer, {.dtype = "f32", .use = {Access::Yes, Access::No}, .before = keep(floats)}};
  }
  // Of a kernel whose stores were traced, but have no known bound.
  Slot output(Id buffer, const Floats& before, const Floats& after) {
    return {buffer,
            {.dtype = "f32", .use = {Access::No, Access::Yes, true}, .before = keep(before), .after = keep(after)}};
  }
  // As on CUDA where only machine code is at hand.
  Slot unknown(Id buffer, const Floats& before, const Floats& after) {
    return {buffer,
            {.dtype = "f32",
             .type_source = spool::TypeSource::Guessed,
             .before = keep(before),
             .after = keep(after),
             .is_extent_guess = true}};
  }

  Id add_pass(const std::vector<Binding>& bindings = {}) {
    const Id launch = writer_.add_launch(
        {.group = group_, .kernel = kernel_, .name = "kernel", .bindings = writer_.add_bindings(bindings)});
    return writer_.add_pass({.run = run_, .launch = launch});
  }

  void run(const std::vector<Slot>& slots, const std::string& unseen = "") {
    spool::Values values{.unseen = unseen};
    std::vector<Binding> bindings;
    for (const Slot& slot : slots) {
      values.slots.emplace_back(slot.values).slot = std::ssize(bindings);
      bindings.push_back({.slot = std::ssize(bindings), .buffer = slot.buffer, .offset = slot.offset, .size = 1});
    }
    spool_.flush();
    PassFacts facts = taker_.take(spooled_, values, {kernel_, {}, {kThreads}, "", bindings});
    taker_.write(add_pass(bindings), std::move(facts));
  }

  const Reader& finish(bool complete = true) {
    taker_.flush();
    writer_.set_info("snapshots", "all");
    writer_.finish(complete);
    return reader_.emplace(path);
  }

  // "severity kind pass slot element count" for each.
  std::vector<std::string> verdicts() {
    found = list_faults(reader_ ? *reader_ : finish());
    std::vector<std::string> lines;
    for (const Fault& fault : found.faults) {
      lines.push_back(std::string(name_of(fault.severity)) + " " + fault.kind);
      for (const int64_t number : {fault.pass, fault.slot, fault.element.value_or(-1), fault.count})
        lines.back() += " " + std::to_string(number);
    }
    return lines;
  }

  TempDir dir;
  const std::string path = dir / "run.wgcap";
  FaultList found;

 private:
  TempDir spools_;
  spool::Writer spool_{{.folder = spools_.path()}};
  SpoolReader spooled_{std::filesystem::directory_iterator(spools_.path())->path()};
  Writer writer_{path};
  ValueOptions options_;
  SnapshotTaker taker_{writer_, options_};
  Id run_ = writer_.add_run(RunKind::Recorded, 0);
  Id group_ = writer_.add_group({.name = "kernel"});
  Id kernel_ = writer_.add_kernel({.name = "kernel", .workgroup = {kThreads}});
  std::optional<Reader> reader_;
};

TEST_F(Snapshots, PiecesThatCutElementsGiveTheWholeTensorsStatisticsAndBytes) {
  Floats before(50'000);
  std::ranges::generate(before, [random = std::mt19937(1)]() mutable { return static_cast<float>(random() >> 12); });
  Floats after = before;
  // The first piece ends 65,534 bytes in, which is inside this element.
  after[16'383] = INFINITY;
  Slot slot = output(1, {}, {});
  slot.values.before = keep(before, 2);
  slot.values.after = keep(after, 2);
  run({slot});
  const Reader& reader = finish();
  const Value value = reader.snapshots(1).at(1).value;
  const Tensor tensor = read_tensor(reader, value);
  ASSERT_EQ(tensor.bytes.span.size(), after.size() * sizeof(float));
  EXPECT_EQ(std::memcmp(tensor.bytes.span.data(), after.data(), tensor.bytes.span.size()), 0);
  const TensorStats whole = compute_stats(tensor);
  EXPECT_EQ(value.stats.hash, whole.hash);
  EXPECT_EQ(value.stats.max, whole.max);
  EXPECT_DOUBLE_EQ(value.stats.mean, whole.mean);
  EXPECT_THAT(reader.changes(1, 0), ElementsAre(ByteRange{65'532, 4}));
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1 0 16383 1"));
}

TEST_F(Snapshots, AShapeThatNoCaptureCanHoldBecomesFlat) {
  Slot slot = input(1, numbers(0));
  slot.values.shape.assign(64, 1);
  slot.values.shape.push_back(kThreads);
  run({slot});
  EXPECT_EQ(finish().snapshots(1).at(0).value.shape, Shape{kThreads});
}

TEST_F(Snapshots, ScatteredNansAreAllCountedInFewRows) {
  Floats after = numbers(1, 100'000);
  for (size_t i = 7; i < after.size(); i += 10) after[i] = NAN;
  run({output(1, numbers(0, after.size()), after)});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 7 10000"));
  EXPECT_EQ(sql(path, "SELECT count(*) <= 64 FROM value_run"), "1\n");
}

TEST_F(Snapshots, ANanAmongChangedElementsIsWrittenAgain) {
  run({input(1, numbers(0)), output(2, numbers(1, kThreads, 9, 11), numbers(2, kThreads, 9, 11))});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 1 9 2"));
}

TEST_F(Snapshots, ANanAtTheStartOfTheChangesIsWrittenAgain) {
  run({output(1, numbers(1, kThreads, 0, 100), numbers(2, kThreads, 0, 100))});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 0 100"));
}

TEST_F(Snapshots, TheRestOfAFillStaysStaleThroughASteadyLoop) {
  const Floats filled = numbers(0, 1024, 0, 1024);
  const Floats written = numbers(1, 1024, 200, 1024);
  run({output(1, filled, written)});
  run({output(1, written, written)});
  EXPECT_THAT(verdicts(), IsEmpty());
  EXPECT_THAT(found.coverage.shortfall, IsEmpty());
}

TEST_F(Snapshots, ThePaddingOfRowsIsStale) {
  Floats written = numbers(1, 320);
  for (size_t i = 0; i < written.size(); ++i) written[i] = i % 20 < 16 ? written[i] : NAN;
  run({output(1, numbers(0, 320, 0, 320), written)});
  EXPECT_THAT(verdicts(), IsEmpty());
}

TEST_F(Snapshots, ATailThatMayBeStaleOrWrittenIsNoAnswer) {
  const Floats steady = numbers(1, 1024, 512, 1024);
  run({output(1, steady, steady)});
  EXPECT_THAT(verdicts(), ElementsAre("warning nan 1 0 512 512"));
  EXPECT_THAT(found.coverage.shortfall,
              HasSubstr("slot 0 of kernel, in pass 1: it holds NaN or Inf that may be stale"));
  EXPECT_EQ(found.coverage.examined_passes, 0);
}

TEST_F(Snapshots, ARecorderCanStateWhichNansWereWrittenAgain) {
  Floats steady = numbers(1, 4096, 3000, 3002);
  steady[5] = NAN;
  Slot slot = unknown(2, steady, steady);
  slot.values.knows_rewrites = true;
  slot.values.rewritten = {{12'000, 8}};
  run({unknown(1, numbers(0), numbers(0)), slot});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 1 3000 2"));
  EXPECT_EQ(sql(path, "SELECT count(*) FROM changes"), "0\n");
}

TEST_F(Snapshots, ANanBesideUnknownCodeThatChangesNothingIsStillAFault) {
  const Floats steady = numbers(1, kThreads, 9, 10);
  run({unknown(1, numbers(0), numbers(0)), unknown(2, steady, steady)});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 1 9 1"));
}

TEST_F(Snapshots, AnotherTensorsNanDoesNotExcuseAPass) {
  const Floats runs_on = numbers(0, 8192, 5000, 5001);
  run({unknown(1, runs_on, runs_on), unknown(2, numbers(1), numbers(2, kThreads, 9, 10))});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 1 9 1"));
}

TEST_F(Snapshots, ANanThatMayBeAnotherTensorsIsOnlyANote) {
  const Floats runs_on = numbers(0, 8192, 300, 301);
  run({unknown(1, runs_on, runs_on), unknown(2, numbers(1), numbers(2))});
  EXPECT_THAT(verdicts(), ElementsAre("note nan 1 0 300 1"));
}

TEST_F(Snapshots, ANanMadeFromAMaskIsAFault) {
  run({input(1, numbers(0, kThreads, 0, 16, -INFINITY)), output(2, numbers(1), numbers(2, kThreads, 0, 16))});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 1 0 16"));
}

TEST_F(Snapshots, MinusInfinityFromUnknownCodeIsNoAnswer) {
  run({unknown(1, numbers(1), numbers(2, kThreads, 9, 10, -INFINITY))});
  EXPECT_THAT(verdicts(), ElementsAre("warning inf 1 0 9 1"));
  EXPECT_THAT(found.coverage.shortfall, HasSubstr("a mask or an overflow"));
}

TEST_F(Snapshots, AWrongGuessOfTypeRaisesNoAlarm) {
  Floats waves(100'000);
  for (size_t i = 0; i < waves.size(); ++i) waves[i] = std::sin(static_cast<float>(i));
  Id buffer = 0;
  for (const char* guess : {"bf16", "f16"}) {
    Slot slot = unknown(++buffer, Floats(waves.size()), waves);
    slot.values.dtype = guess;
    run({slot});
  }
  // The integer -1.
  run({unknown(++buffer, numbers(1), numbers(1, kThreads, 0, 4, std::bit_cast<float>(-1)))});
  EXPECT_THAT(verdicts(), IsEmpty());
  ASSERT_EQ(found.coverage.gaps.size(), 1);
  EXPECT_EQ(found.coverage.gaps[0].count, 3);
}

TEST_F(Snapshots, OneMaskedInputDoesNotExcuseManyInfinities) {
  Floats overflowed = numbers(2, kThreads, 58, kThreads, -INFINITY);
  overflowed[57] = -3.2e38F;
  run({input(1, numbers(0, kThreads, 5, 6, -INFINITY)), output(2, numbers(1), overflowed)});
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1 1 58 198"));
}

TEST_F(Snapshots, MinusInfinityThatAPassFindsInItsOwnOutputIsNoAnswer) {
  Slot slot = output(1, numbers(1, kThreads, 9, 10, -INFINITY), numbers(2, kThreads, 9, 10, -INFINITY));
  slot.values.use.reads = Access::Yes;
  run({slot});
  EXPECT_THAT(verdicts(), ElementsAre("warning inf 1 0 9 1"));
  EXPECT_THAT(found.coverage.shortfall, HasSubstr("a mask or an overflow"));
}

TEST_F(Snapshots, AMaskBesideALogarithmIsNoAnswer) {
  Slot slot = output(1, numbers(1), numbers(2, kThreads, 9, 10, -INFINITY));
  slot.values.use.stores_negative_inf = true;
  slot.values.use.stores_nan = true;
  run({slot});
  EXPECT_THAT(verdicts(), ElementsAre("warning inf 1 0 9 1"));
}

TEST_F(Snapshots, AConstantDoesNotExcuseAComputedInfinity) {
  Slot slot = output(1, numbers(1), numbers(2, kThreads, 9, 10, INFINITY));
  slot.values.use.stores_inf = true;
  run({slot});
  EXPECT_THAT(verdicts(), ElementsAre("fault inf 1 0 9 1"));
}

TEST_F(Snapshots, ANanThatIsHandedOnOverAFillIsFound) {
  Slot slot = output(2, numbers(0, kThreads, 0, kThreads), numbers(2, kThreads, 128, kThreads));
  slot.values.use.written_end = kThreads * 4;
  run({input(1, numbers(1, kThreads, 128, kThreads)), slot});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 128 128", "note spread 1 1 128 128"));
}

TEST_F(Snapshots, AColumnOfNanConstantsInsideTheBoundIsWrittenAgain) {
  Floats steady = numbers(1);
  for (size_t i = 0; i < steady.size(); i += 16) steady[i] = std::bit_cast<float>(-1);
  Slot slot = output(1, steady, steady);
  slot.values.use.stores_nan = true;
  slot.values.use.written_end = kThreads * 4;
  run({slot});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 0 16"));
}

TEST_F(Snapshots, IndependentFaultsAreEachListed) {
  const Floats first = numbers(2, kThreads, 9, 10);
  run({output(1, numbers(1), first)});
  run({input(1, first), output(2, numbers(1), first)});
  run({input(3, numbers(0)), output(4, numbers(1), numbers(2, kThreads, 30, 31))});
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 9 1", "note spread 2 1 9 1", "fault nan 3 1 30 1"));
}

TEST_F(Snapshots, CoverageNamesWhatCouldNotBeExamined) {
  Slot untyped = output(1, numbers(0), numbers(1));
  untyped.values.dtype.clear();
  Slot untyped_input = input(2, numbers(0));
  untyped_input.values.dtype.clear();
  run({untyped_input, output(3, numbers(0), numbers(1))});
  run({untyped});
  run({untyped});
  run({{4, {.dtype = "f32", .use = {.writes = Access::Yes}, .unread = "it is too large"}}});
  run({}, "it ran inside a CUDA graph");
  add_pass();
  EXPECT_THAT(verdicts(), IsEmpty());
  std::vector<std::string> gaps;
  for (const CoverageGap& gap : found.coverage.gaps) gaps.push_back(describe(gap));
  EXPECT_THAT(gaps, ElementsAre("slot 0 of kernel, in 2 passes from pass 2: its element type is unknown",
                                "slot 0 of kernel, in pass 4: it is too large",
                                "kernel, in pass 5: it ran inside a CUDA graph", "passes got no snapshots (1)"));
  EXPECT_EQ(found.coverage.examined_passes, 1);
  EXPECT_EQ(found.coverage.unexamined_passes, 5);
}

TEST_F(Snapshots, ARunThatWasCutShortIsNoAnswer) {
  run({output(1, numbers(0), numbers(1))});
  finish(false);
  EXPECT_THAT(verdicts(), IsEmpty());
  EXPECT_THAT(found.coverage.shortfall, HasSubstr("cut short"));
}

TEST_F(Snapshots, AProgramThatFailedIsNoAnswer) {
  run({output(1, numbers(0), numbers(1))});
  finish();
  sql(path, "INSERT INTO info VALUES ('exit_status', '1')");
  EXPECT_THAT(list_faults(Reader(path)).coverage.shortfall, HasSubstr("exit status 1"));
}

TEST_F(Snapshots, TheFaultsViewIsOnlyACache) {
  run({output(1, numbers(1), numbers(2, kThreads, 9, 10))});
  finish();
  cache_faults(path);
  sql(path, "UPDATE fault SET kind = 'inf', count = 7");
  EXPECT_THAT(verdicts(), ElementsAre("fault nan 1 0 9 1"));
  cache_faults(path);
  EXPECT_EQ(sql(path, "SELECT kind, count FROM faults"), "nan|1\n");
}

}  // namespace
}  // namespace wg::capture
