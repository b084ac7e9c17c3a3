#include <gmock/gmock.h>

#include <cstring>

#include "capture/analysis/memory/neighbours.h"
#include "capture/analysis/search.h"
#include "capture/analysis/time/timing.h"
#include "capture/analysis/values/changes.h"
#include "capture/code/spirv.h"
#include "capture/store/snapshot_passes.h"
#include "engine/base/error.h"
#include "engine/ptx/module.h"
#include "tests/capture/analysis/recording_example.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Recorded : public testing::Test {
 protected:
  static std::string written(const std::string& path) {
    write_recording_example(path);
    return path;
  }

  PassSlot slot_of(Id pass, size_t slot) const {
    const TimelinePass found = timeline.find_pass(pass).value();
    return {found, reader.bindings(reader.pass(found.id)).at(slot)};
  }

  TempDir dir;
  const Reader reader{written(dir / "r.wgcap")};
  const Timeline timeline{reader, 1};
  const Viewport whole{0, 10'000, 10'000};
};

TEST_F(Recorded, HasALaneToAQueueWithTheHostLast) {
  ASSERT_EQ(timeline.lanes().size(), 3);
  EXPECT_EQ(timeline.lanes()[0].queue.name, "stream 1");
  EXPECT_EQ(timeline.lanes()[2].queue.name, "thread 7");
  EXPECT_EQ(timeline.blocks(whole, 0).size(), 3);
  EXPECT_EQ(timeline.blocks(whole, 1).at(1).longest.id, 5);
  EXPECT_EQ(timeline.events(whole, 0).at(0).bytes, 32);
  EXPECT_EQ(timeline.labels(whole, 0, 0).at(0).end_ns, 8400);
  EXPECT_EQ(timeline.lanes()[1].label_depths, 0);
}

TEST_F(Recorded, LinksPassesAndTheHostsCalls) {
  EXPECT_EQ(timeline.call_of(*timeline.find_pass(4)).value_or(TimelineMark()).start_ns, 400);
  EXPECT_EQ(timeline.first_pass_of_call(2)->id, 2);
  EXPECT_EQ(timeline.first_pass_of_call(0), std::nullopt);
}

TEST(Runs, RepeatByTheirNumberWhateverTheirKind) {
  for (const RunKind kind : {RunKind::Timed, RunKind::Recorded}) {
    for (const int runs : {1, 3}) {
      const TempDir folder;
      Writer writer(folder / "runs.wgcap");
      const Id launch = writer.add_launch({.group = writer.add_group({}), .kernel = writer.add_kernel({.name = "k"})});
      for (int run = 0; run < runs; ++run)
        writer.add_pass({.run = writer.add_run(kind, 100), .launch = launch, .duration_ns = 100});
      writer.finish();
      const Timing timing = analyse_timing(Reader(folder / "runs.wgcap"));
      EXPECT_EQ(timing.has_repeats, runs == 3);
      EXPECT_EQ(timing.total_ns, 100);
    }
  }
}

TEST_F(Recorded, LeavesDisturbedPassesOutOfItsSums) {
  const Timing timing = analyse_timing(reader);
  EXPECT_FALSE(timing.has_repeats);
  EXPECT_EQ(timing.whole.passes, 5);
  EXPECT_EQ(timing.whole.total_ns, 100 + 300 + 400 + 50);
  EXPECT_EQ(timing.whole.telling_pass(), 4);
  EXPECT_THAT(kernel_samples_ns(reader, timeline, 1), ElementsAre(100, 400));

  const std::vector<Bundle> kernels = bundle_launches(reader, timing.by_launch, BundleBy::Kernel, 10);
  ASSERT_EQ(kernels.size(), 2);
  EXPECT_THAT(kernels[0].launches, ElementsAre(1, 3));
  EXPECT_EQ(kernels[0].totals.mean_ns(), 250);
  const std::vector<Bundle> grids = bundle_launches(reader, timing.by_launch, BundleBy::Grid, 1);
  ASSERT_EQ(grids.size(), 2);
  EXPECT_EQ(name_of(reader, grids[1], BundleBy::Grid), "2 more");
  EXPECT_EQ(grids[1].totals.total_ns, 100 + 300 + 50);
}

TEST_F(Recorded, FindsWritersAndReadersByOverlap) {
  const auto pass_of = [](const std::optional<PassSlot>& use) { return use ? use->pass.id : 0; };
  EXPECT_EQ(pass_of(last_writer(reader, timeline, slot_of(5, 0))), 3);
  EXPECT_EQ(pass_of(last_writer(reader, timeline, slot_of(4, 0))), 0);
  EXPECT_EQ(pass_of(next_reader(reader, timeline, slot_of(1, 1))), 2);
  EXPECT_EQ(pass_of(next_reader(reader, timeline, slot_of(4, 1))), 0);
  EXPECT_EQ(next_of_kernel(reader, timeline, *timeline.find_pass(2), 1)->id, 5);
  EXPECT_EQ(next_of_kernel(reader, timeline, *timeline.find_pass(1), -1), std::nullopt);
  EXPECT_EQ(search_names(reader, "TOTAL", 10).at(0).launch, 2);
  EXPECT_EQ(search_names(reader, "ns::", 10).at(0).name, "scale");
}

TEST_F(Recorded, GivesChangesInTheElementsOfAnyReading) {
  EXPECT_THAT(passes_with_snapshots(reader), ElementsAre(3));
  const Value after = reader.snapshots(3).back().value;
  EXPECT_THAT(changed_elements(reader.changes(3, 1), after), ElementsAre(ElementRange{10, 12}));
  EXPECT_THAT(changed_elements(reader.changes(3, 1), reinterpret(reader, after, "f64")),
              ElementsAre(ElementRange{2, 3}));
  EXPECT_THAT(changed_elements(reader.changes(3, 1), reinterpret(reader, after, "bf16:2x5")), ElementsAre());
  EXPECT_TRUE(after.is_guess);
  EXPECT_FALSE(reinterpret(reader, after, "f16").is_guess);
  EXPECT_EQ(change_of(reader, 3, 1, "").stats.min, -2);
  EXPECT_THROW(change_of(reader, 1, 1, ""), Error);
}

TEST_F(Recorded, WrapsAVectorIntoRows) {
  const Tensor rows = read_region(reader, reader.snapshots(3).back().value, {.wrap = 5}, {.row = 2});
  EXPECT_EQ(rows.shape, (Shape{2, 5}));
  EXPECT_EQ(rows.real(0), 1.5);
  EXPECT_EQ(rows.real(1), -2);
}

TEST(PtxModule, IsCutDownToOneKernel) {
  const std::string module =
      ".version 8.0\n.visible .entry first()\n{\n  { nop; } // }\n}\n.global .b32 shared_by_all;\n"
      ".visible .entry _Z5scalePf(.param .u64 p)\n{\n  ret;\n}\n// .globl last\n.entry last()\n{\n  exit;\n}\n";
  EXPECT_EQ(ptx_of_kernel(module, "scale(float*)"),
            "// Left out: 2 other kernels of this module.\n.version 8.0\n\n.global .b32 shared_by_all;\n"
            ".visible .entry _Z5scalePf(.param .u64 p)\n{\n  ret;\n}\n");
  EXPECT_EQ(ptx_of_kernel(module, "absent"), module);
}

TEST(Spirv, ShowsWhatIsNewerThanTheLibraryAsRawWords) {
  // Version 1.9: OpCapability Shader, an instruction that no version has, and OpTypeVoid.
  const std::vector<uint32_t> words{0x07230203, 0x10900,      0, 2, 0, 2 << 16 | 17, 1, 2 << 16 | 60000,
                                    42,         2 << 16 | 19, 1};
  std::string binary(words.size() * sizeof(uint32_t), '\0');
  std::memcpy(binary.data(), words.data(), binary.size());
  EXPECT_THAT(disassemble_spirv(binary), testing::AllOf(HasSubstr("Version 1.9"), HasSubstr("OpCapability Shader"),
                                                        HasSubstr("OpUnknown60000 !42"), HasSubstr("OpTypeVoid")));
  binary.resize(binary.size() - 4);
  EXPECT_THROW(disassemble_spirv(binary), Error);
}

}  // namespace
}  // namespace wg::capture
