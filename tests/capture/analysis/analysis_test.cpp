#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "capture/analysis/findings.h"
#include "capture/analysis/search.h"
#include "capture/analysis/time/roll_up.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
#include "capture/code/listing.h"
#include "engine/base/error.h"
#include "tests/capture/store/example.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

class Analysis : public testing::Test {
 protected:
  // A capture of this one value.
  Value store(const Tensor& tensor) const {
    Writer writer(path);
    const Id id = writer.add_value(tensor);
    writer.finish();
    return {id, tensor.dtype, tensor.shape, compute_stats(tensor), true};
  }

  TempDir dir;
  std::string path = dir / "a.wgcap";
};

TEST_F(Analysis, TimingLeavesOutTheValuesRun) {
  write_example(path);
  const Reader reader(path);
  const Timing timing = analyse_timing(reader);
  EXPECT_EQ(timing.uninstrumented.median_ns, 800);
  EXPECT_EQ(timing.disturbance, 0.25);
  EXPECT_EQ(timing.typical_run, 5);
  EXPECT_EQ(launch_samples_ns(reader, 1), (std::vector<int64_t>{100, 200, 500}));

  const GroupTiming& matmul = timing.groups.at(0);
  EXPECT_EQ(matmul.pass, 10);
  EXPECT_EQ(matmul.time.median_ns, 200);
  EXPECT_EQ(matmul.time.spread_ns, 350 - 150);
  EXPECT_DOUBLE_EQ(matmul.share, 0.2);
  EXPECT_DOUBLE_EQ(matmul.bytes_per_second, 5e9);
  EXPECT_DOUBLE_EQ(matmul.flops_per_second, 2e10);
  EXPECT_EQ(timing.groups.at(1).time.min_ns, 700);  // 300 + 400, in one run.

  const std::vector<RollUp> kinds = roll_up(reader, timing, RollUpBy::Kind);
  EXPECT_EQ(kinds.at(0).name, "softmax");
  EXPECT_EQ(kinds.at(0).total_ns, 800);
  EXPECT_EQ(roll_up(reader, timing, RollUpBy::Kernel).size(), 1U);
}

TEST_F(Analysis, ANanLeadsTheFindingsAndPointsAtItsWriter) {
  write_example(path);
  const Reader reader(path);
  const std::vector<Finding> findings = list_findings(reader, analyse_timing(reader));
  EXPECT_EQ(findings.at(0).title, "fc makes 1 NaN at [1, 1]");
  EXPECT_EQ(findings.at(0).pass, 10);
  EXPECT_EQ(findings.at(0).slot, 1);
  EXPECT_EQ(findings.at(1).kind, "latency");
}

TEST_F(Analysis, TheTimelineFoldsShortPassesAndKeepsALongOne) {
  Writer writer(path);
  write_example(writer);
  const Id run = writer.add_run(RunKind::Recorded, 0);
  for (int64_t i = 0; i < 10000; ++i)
    writer.add_pass({.run = run, .step = i, .launch = 1, .start_ns = i * 10, .duration_ns = 5});
  const Id long_pass = writer.add_pass({.run = run, .launch = 2, .start_ns = 50001, .duration_ns = 20000});
  writer.finish();
  const Timeline timeline(Reader(path), run);
  EXPECT_EQ(timeline.end_ns(), 99995);

  const std::vector<TimelineBlock> blocks = timeline.blocks({0, 100000, 100});
  EXPECT_LE(blocks.size(), 37U);
  int64_t count = 0;
  for (const TimelineBlock& block : blocks) count += block.count;
  EXPECT_EQ(count, 10001);
  EXPECT_EQ(std::ranges::count_if(blocks,
                                  [&](const auto& block) { return block.longest.id == long_pass && block.count == 1; }),
            1);
  EXPECT_EQ(timeline.launches_between(60006, 60008), std::vector<Id>{2});
}

TEST_F(Analysis, AnyTwoAxesCanBeReadAcrossChunks) {
  std::vector<int64_t> counting(size_t{3} * 500 * 200);
  std::iota(counting.begin(), counting.end(), 0);
  const Value value = store(tensor_from_integers(DType::I32, {3, 500, 200}, counting));
  const Reader reader(path);
  const Tensor part =
      read_region(reader, value, {.row_axis = 2, .column_axis = 0, .index = {0, 499, 0}}, {.row = 198, .column = 1});
  ASSERT_EQ(part.shape, (Shape{2, 2}));
  EXPECT_EQ((Shape{part.integer(0), part.integer(1), part.integer(2), part.integer(3)}),
            (Shape{199998, 299998, 199999, 299999}));
  EXPECT_EQ(histogram(reader, value, 3).counts, (Shape{100000, 100000, 100000}));
  EXPECT_EQ(read_tensor(reader, value).integer(299999), 299999);
  EXPECT_THROW(histogram(reader, value, 3, [](auto...) { throw Error(Cause::Interrupted, "stop"); }), Error);
}

TEST_F(Analysis, AHeatMapLosesNoNanInfinityOrSpike) {
  const Value value =
      store(tensor_from_reals(DType::F16, {2, 6}, {1, NAN, 2, 3, 1, -9, INFINITY, 0, -INFINITY, 4, 5, 2}));
  const Reader reader(path);
  const HeatMap map = heat_map(reader, value, default_slice(value.shape), 1, 3);
  EXPECT_TRUE(std::isnan(map.cells.at(0)));
  EXPECT_EQ(map.cells.at(1), -INFINITY);
  EXPECT_EQ(map.cells.at(2), -9);
  EXPECT_EQ(map.max, 5);
  EXPECT_EQ(find_non_finite(reader, value), 1);
}

TEST_F(Analysis, BytesCanBeReadAsAnotherType) {
  const Value value = store(tensor_from_integers(DType::U32, {2}, {0x40003c00, 0x2e667c00}));
  const Reader reader(path);
  const Value halves = reinterpret(reader, value, "f16:2x2");
  EXPECT_EQ(halves.stats.max, 2);
  EXPECT_EQ(halves.stats.inf_count, 1);
  EXPECT_EQ(format_element(read_tensor(reader, halves), 3), "0.1");
  EXPECT_EQ(reinterpret(reader, value, "u4").shape, Shape{16});
  for (const char* layout : {"f16:5", "f17:2", "2x", "-1", "", "f32:"})
    EXPECT_THROW(reinterpret(reader, value, layout), Error) << layout;
}

TEST_F(Analysis, OneRunHasNoSpreadAndNoPassesNoDisturbance) {
  Writer writer(path);
  writer.add_run(RunKind::Uninstrumented, 100);
  writer.add_run(RunKind::Timed, 300);
  writer.finish();
  const Reader reader(path);
  const Timing timing = analyse_timing(reader);
  EXPECT_FALSE(timing.disturbance);
  EXPECT_EQ(list_findings(reader, timing).at(0).detail, "A single run with no instrumentation.");
}

TEST_F(Analysis, AFusedTensorLeadsToItsGroup) {
  Writer writer(path);
  const Id group = writer.add_group({.name = "fc", .nodes = {writer.add_node({.name = "fc", .outputs = {"matmul"}})}});
  const Id launch = writer.add_launch({.group = group, .kernel = writer.add_kernel({})});
  writer.finish();
  const std::vector<SearchHit> hits = search_names(Reader(path), "matm", 10);
  ASSERT_EQ(hits.size(), 1U);
  EXPECT_EQ(hits[0].launch, launch);
  EXPECT_FALSE(hits[0].slot);
}

TEST(Listing, PtxLinesLeadToTheirSource) {
  const Listing listing = make_listing({"ptx",
                                        ".visible .entry k()\n{\n"
                                        "\t.loc\t1 7 3\n"
                                        "\tld.global.f32 \t%f1, [%rd1];\n"
                                        "\t.loc\t2 900 1, function_name $L__info_string0, inlined_at 1 7 3\n"
                                        "\tcall.uni (r),\n\tslow_path,\n\t(p);\n"
                                        "\t.loc\t1 9 1\n"
                                        "\t@%p1 ld.global.nc.u8 \t%r1, [%rd2]; // a comment\n"
                                        "}\n"});
  EXPECT_EQ(listing.source_lines, (std::vector<int>{0, 0, 7, 7, 7, 7, 7, 7, 9, 9, 0}));
  ASSERT_EQ(listing.instruction_mix.size(), 2U);
  EXPECT_EQ(listing.instruction_mix[0].name, "ld.global");
  EXPECT_EQ(listing.instruction_mix[0].count, 2);
  EXPECT_EQ(describe_resources({.properties = {{"registers", 40}, {"local_bytes", 0}, {"occupancy_percent", 75}}}),
            (std::vector<std::string>{"40 registers", "local 0 B", "theoretical occupancy 75%"}));
}

TEST(Listing, SpirvLeavesOutItsCopyOfTheSource) {
  const std::vector<uint32_t> words{0x07230203, 0x10000, 0,    2, 0,         // The header.
                                    0x30007,    1,       0x61,               // %1 = OpString "a"
                                    0x50003,    2,       450,  1, 0x7a7a7a,  // OpSource GLSL 450 %1 "zzz"
                                    0x20002,    0x7a7a7a};                   // OpSourceContinued "zzz"
  const std::string text = make_listing({"spirv", std::string(as_text(std::as_bytes(std::span(words)))), true}).text;
  EXPECT_TRUE(text.ends_with("OpSource GLSL 450 %1\n")) << text;
}

TEST(Listing, SpirvLinesLeadToTheirSource) {
  // Assembled from the specification's opcode numbers.
  const std::vector<uint32_t> words{0x07230203, 0x10000, 0,        6, 0,  // The header.
                                    0x30007,    1,       0x620a61,        // %1 = OpString "a\nb"
                                    0x20013,    2,                        // %2 = OpTypeVoid
                                    0x30021,    3,       2,               // %3 = OpTypeFunction %2
                                    0x50036,    2,       4,        0, 3,  // %4 = OpFunction %2 None %3
                                    0x200f8,    5,                        // %5 = OpLabel
                                    0x40008,    1,       42,       0,     // OpLine %1 42 0
                                    0x100fd,    0x10038};                 // OpReturn, OpFunctionEnd
  const std::string binary(as_text(std::as_bytes(std::span(words))));
  const Listing listing = make_listing({"spirv", binary, true});
  // Five lines of header come first, and the string takes two.
  EXPECT_EQ(listing.source_lines, (std::vector<int>{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 42, 42, 0}));
  ASSERT_EQ(listing.instruction_mix.size(), 1U);
  EXPECT_EQ(listing.instruction_mix[0].name, "OpReturn");
  for (const size_t size : {0, 3, 28}) {
    EXPECT_NE(make_listing({"spirv", binary.substr(0, size), true}).text.find("cannot be disassembled"),
              std::string::npos);
  }
}

}  // namespace
}  // namespace wg::capture
