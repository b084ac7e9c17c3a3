// A long capture, with and without its index, against the list of passes that it was written from.
#include "capture/analysis/index.h"

#include <gmock/gmock.h>

#include <random>

#include "capture/analysis/findings.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
#include "capture/store/writer.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

class Index : public testing::Test {
 protected:
  // On two queues. Some passes are long, and some come far out of order.
  void write_passes(int count) {
    Writer writer(path);
    for (const char* name : {"a", "b", "c"})
      writer.add_launch({0, writer.add_group({.name = name}), writer.add_kernel({.name = name}), name});
    const Id run = writer.add_run(RunKind::Recorded, 0);
    for (int64_t step = 0; step < count; ++step) {
      passes.push_back({step + 1, run, step, 1 + below(3), below(2), below(2000) == 0 ? below(1000) : step * 100,
                        below(3000) == 0 ? below(300'000) : 1 + below(90), below(50) == 0, step + 1});
      writer.add_pass(passes.back());
    }
    writer.finish();
  }
  int64_t below(int64_t limit) { return static_cast<int64_t>(random() % limit); }

  void expect_true_viewport(const Timeline& timeline, const Viewport& viewport) const {
    const double pixel_ns = (viewport.end_ns - viewport.start_ns) / viewport.pixels;
    std::set<Id> drawn;
    const std::vector<TimelineBlock> blocks = timeline.blocks(viewport, 0);
    for (const TimelineBlock& block : blocks) drawn.insert(block.longest.id);
    int64_t count = 0;
    for (const Pass& pass : passes) {
      if (!lies_between({0, 0, pass.start_ns, pass.duration_ns}, viewport.start_ns, viewport.end_ns)) continue;
      ++count;
      if (pass.queue != 0) continue;
      if (static_cast<double>(pass.duration_ns) >= 3 * pixel_ns) {
        ASSERT_TRUE(drawn.contains(pass.id)) << pass.id;
      } else if (pass.id % 101 == 0 || pass.duration_ns > 100) {
        ASSERT_TRUE(std::ranges::any_of(blocks, [&](const TimelineBlock& block) {
          return block.start_ns <= pass.start_ns && block.end_ns >= pass.start_ns + pass.duration_ns &&
                 block.longest.duration_ns >= pass.duration_ns;
        })) << pass.id;
      }
    }
    int64_t totalled = 0;
    for (const Totals& totals : timeline.totals_between(viewport.start_ns, viewport.end_ns)) totalled += totals.passes;
    EXPECT_EQ(totalled, count);
  }

  TempDir dir;
  std::string path = dir / "long.wgcap";
  std::mt19937_64 random{4};
  std::vector<Pass> passes;
};

TEST_F(Index, EveryViewportKeepsEachLongPassAndEachSpike) {
  write_passes(30'000);
  for (const bool is_indexed : {false, true}) {
    if (is_indexed) write_index(path);
    const Reader reader(path);
    const Timeline timeline(reader, 1);
    for (int level = 0; level < 18; ++level) {
      const int64_t length_ns = 3'000'000 >> level;
      const auto start_ns = static_cast<double>(below(3'000'001 - length_ns));
      expect_true_viewport(timeline, {start_ns, start_ns + static_cast<double>(length_ns), 300});
      const Pass& pass = passes[below(30'000)];
      EXPECT_EQ(timeline.find_pass(pass.id).value().start_ns, pass.start_ns);
      EXPECT_EQ(timeline.first_pass_of_call(pass.correlation).value().id, pass.id);
    }
    EXPECT_FALSE(timeline.is_damaged());
  }
}

TEST_F(Index, GivesTheSameFiguresWithoutReadingThePasses) {
  write_passes(5000);
  const auto findings = [&] {
    const Reader reader(path);
    std::string text;
    for (const Finding& finding : list_findings(reader, analyse_timing(reader))) text += finding.title + finding.detail;
    return text;
  };
  const std::string plain = findings();
  const std::string total_ns = sql(path, "SELECT sum(duration_ns) FROM passes WHERE NOT disturbed");
  write_index(path);
  EXPECT_EQ(findings(), plain);
  sql(path, "UPDATE pass SET duration_ns = 1");
  EXPECT_EQ(analyse_timing(Reader(path)).total_ns, std::stod(total_ns));
}

TEST_F(Index, ADamagedOneIsNamedAndCanBeMadeAgain) {
  write_passes(5000);
  write_index(path);
  sql(path, "UPDATE index_row SET content = zeroblob(length(content))");
  EXPECT_THAT(error_of([&] { analyse_timing(Reader(path)); }), testing::HasSubstr("warpglass index"));
  write_index(path);
  EXPECT_EQ(analyse_timing(Reader(path)).whole.passes, 5000);
}

TEST_F(Index, TheFirstLookAtALargeTensorReadsLittleAndShowsItsOwnElements) {
  Writer(path).finish();
  const Reader reader(path);
  constexpr int64_t kSide = 1 << 15;
  int64_t read_bytes = 0;
  // Each element is the number of its row.
  const ByteSource rows = [&](int64_t offset, std::span<std::byte> out) {
    read_bytes += std::ssize(out);
    for (int64_t at = 0; at < std::ssize(out) / 4; ++at)
      store_integer(DType::I32, out.data(), at, (offset / 4 + at) / kSide);
  };
  Value value{.dtype = DType::I32, .shape = {kSide, kSide}, .has_bytes = true};
  value.source = std::make_shared<ByteSource>(rows);
  const HeatMap map = sampled_heat_map(reader, value, default_slice(value.shape), 8, 8, {}).value();
  ASSERT_EQ(map.cells.size(), 64U);
  for (int64_t cell = 0; cell < 64; ++cell) EXPECT_EQ(static_cast<int64_t>(map.cells[cell]) * 8 / kSide, cell / 8);
  EXPECT_LT(read_bytes, value.size() / 100);
  EXPECT_FALSE(sampled_heat_map(reader, value, default_slice(value.shape), 8, 8, {0, 0, 16, 16}));
}

}  // namespace
}  // namespace wg::capture
