#include "capture/analysis/time/roofline.h"

#include <gmock/gmock.h>

#include "capture/analysis/findings.h"
#include "capture/analysis/time/bottlenecks.h"
#include "tests/support/made_up_run.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

testing::Matcher<Bottleneck> is(const char* kind, double at_stake_ns, const char* evidence = "") {
  return AllOf(Field(&Bottleneck::kind, kind), Field(&Bottleneck::at_stake_ns, DoubleNear(at_stake_ns, 1)),
               Field(&Bottleneck::evidence, HasSubstr(evidence)));
}

class Speed : public testing::Test {
 protected:
  std::vector<Bottleneck> findings() {
    run.writer.finish();
    const Reader reader(path);
    return list_bottlenecks(reader, analyse_timing(reader));
  }

  // A model's run of one kind, whose passes follow one another `gap_ns` apart.
  Id add_model_run(RunKind kind, const std::vector<std::pair<Id, int64_t>>& passes, int64_t gap_ns = 0) {
    const Id id = run.writer.add_run(kind, 0);
    Id last = 0;
    int64_t now_ns = 0;
    for (int64_t step = 0; const auto& [launch, duration_ns] : passes) {
      last = run.writer.add_pass(
          {.run = id, .step = step++, .launch = launch, .start_ns = now_ns, .duration_ns = duration_ns});
      now_ns += duration_ns + gap_ns;
    }
    run.writer.set_run_duration(id, now_ns - gap_ns);
    return last;
  }

  TempDir dir;
  std::string path = dir / "run.wgcap";
  MadeUpRun run{path};
};

TEST_F(Speed, CountersPlaceEachKernelUnderItsCeiling) {
  write_counted_capture(dir / "counted.wgcap");
  const Reader reader(dir / "counted.wgcap");
  const Timing timing = analyse_timing(reader);
  const Roofline roofline = analyse_roofline(reader, timing);
  ASSERT_EQ(roofline.points().size(), 3);
  EXPECT_EQ(roofline.total_ns, 720 * kUs);
  const Work& stream = roofline.workloads[0].work;
  EXPECT_DOUBLE_EQ(stream.bytes_per_second(), 800e9);
  EXPECT_DOUBLE_EQ(stream.flops_per_byte(), 0.25);
  EXPECT_DOUBLE_EQ(stream.fp32_share, 0.02);
  const Work& matmul = roofline.workloads[1].work;
  EXPECT_DOUBLE_EQ(matmul.flops_per_byte(), 700);
  EXPECT_DOUBLE_EQ(matmul.tensor_share, 0.7);
  EXPECT_THAT(describe_basis(roofline), AllOf(HasSubstr("hardware counters"), HasSubstr("1 of 4")));
  // The 50 ms that each counted pass seems to take enter nothing.
  EXPECT_THAT(list_bottlenecks(reader, timing),
              ElementsAre(is("memory_bound", 400 * kUs, "800 GB/s, 80% of the ceiling"),
                          is("arithmetic_bound", 200 * kUs, "70% of the tensor ceiling"),
                          is("below_ceilings", 90 * kUs, "chase takes 100 µs")));
}

TEST_F(Speed, AModelHasCountersWhereTheyWereReadAndCountsElsewhere) {
  const Id counted = run.launch("counted", {}, {.flops = 1, .bytes = 1});
  const Id cached = run.launch("cached", {}, {.flops = 1'000'000, .bytes = 150'000'000});
  const Id matmul = run.launch("matmul", {.matrix_units = true}, {.flops = 2'000'000'000, .bytes = 1'000'000});
  add_model_run(RunKind::Timed, {{cached, 100 * kUs}, {matmul, 50 * kUs}, {counted, 20 * kUs}});
  const Id pass = add_model_run(RunKind::Values, {{cached, kMs}, {matmul, kMs}, {counted, kMs}});
  for (const auto& [name, value] : MadeUpRun::Counters{
           {"duration_ns", 20e3}, {"dram_read_bytes", 14e6}, {"dram_write_bytes", 0}, {"fp32_flops", -1}})
    run.writer.add_counter(pass, name, value);
  run.writer.finish();

  const Reader reader(path);
  const Roofline roofline = analyse_roofline(reader, analyse_timing(reader));
  EXPECT_EQ(roofline.workload_of(counted)->work.basis, Basis::Counters);
  EXPECT_DOUBLE_EQ(roofline.workload_of(counted)->work.memory_share, 0.7);
  EXPECT_TRUE(std::isnan(roofline.workload_of(counted)->work.flops));
  EXPECT_EQ(roofline.workload_of(cached)->work.basis, Basis::Counts);
  EXPECT_EQ(roofline.workload_of(cached)->work.bound, Bound::Cache);
  EXPECT_DOUBLE_EQ(roofline.workload_of(matmul)->work.tensor_share, 0.4);
  EXPECT_THAT(describe_basis(roofline), AllOf(HasSubstr("engine's"), HasSubstr("hardware counters")));
}

// Both do 9 TFLOP/s, which is 90% of what fp32 can do and 9% of what the tensor cores can.
class TwoMatmuls : public Speed {
 protected:
  void SetUp() override {
    const Id plain = run.launch("plain", {}, {.flops = 1'800'000'000, .bytes = 1'000'000});
    const Id halves =
        run.launch("halves", {.registers = 128, .matrix_units = true}, {.flops = 900'000'000, .bytes = 1'000'000});
    add_model_run(RunKind::Timed, {{plain, 200 * kUs}, {halves, 100 * kUs}});
  }
};

TEST_F(TwoMatmuls, EachIsJudgedByTheUnitsThatItUses) {
  EXPECT_THAT(findings(), ElementsAre(AllOf(is("arithmetic_bound", 200 * kUs, "90% of the fp32 ceiling"),
                                            Field(&Bottleneck::advice, HasSubstr("--weights fp16"))),
                                      is("below_ceilings", 91 * kUs, "9% of the tensor ceiling")));
}

TEST_F(TwoMatmuls, MatrixUnitsWithoutACeilingAreNotJudged) {
  run.writer.set_info("ceiling_tensor_flops_per_second", "0");
  EXPECT_THAT(findings(), ElementsAre(is("arithmetic_bound", 200 * kUs, "plain takes")));
}

TEST_F(Speed, PassesThatOverlapInBareRunsKeepTheirTimesAndShareTheLatency) {
  std::vector<std::pair<Id, int64_t>> passes(20);
  for (auto& pass : passes) pass = {run.launch("branch", {}), 3 * kUs};
  add_model_run(RunKind::Timed, passes);
  run.writer.add_run(RunKind::Uninstrumented, 20 * kUs);
  run.writer.finish();
  const Reader reader(path);
  const Timing timing = analyse_timing(reader);
  const std::vector<Bottleneck> bottlenecks = list_bottlenecks(reader, timing);
  ASSERT_THAT(bottlenecks, ElementsAre(is("launch_bound", 20 * kUs, "take 60.0 µs")));
  EXPECT_EQ(bottlenecks[0].title, "Bound by launches");
  EXPECT_THAT(list_findings(reader, timing), testing::Contains(Field(&Finding::detail, HasSubstr("overlap"))));
}

// The figures are those of NVIDIA's occupancy rules for compute capability 9.0.
TEST_F(Speed, OccupancyNamesItsLimit) {
  using Limit = Occupancy::Limit;
  const std::vector<std::tuple<MadeUpRun::Shape, int64_t, double, Limit>> cases{
      {{.threads = 256, .registers = 32}, 8, 1, Limit::None},
      {{.threads = 256, .registers = 33}, 6, 0.75, Limit::Registers},
      {{.threads = 128, .registers = 168}, 3, 0.1875, Limit::Registers},
      {{.threads = 128, .shared_bytes = 46 << 10}, 4, 0.25, Limit::SharedMemory},
      {{.threads = 20}, 32, 0.5, Limit::BlockSize}};
  for (const auto& one : cases) run.launch("k", std::get<0>(one));
  run.writer.finish();
  const Reader reader(path);
  for (Id kernel = 1; const auto& [shape, blocks, share, limit] : cases) {
    const Occupancy occupancy = occupancy_of(device_facts(reader), reader.kernel(kernel++)).value_or(Occupancy());
    EXPECT_EQ(std::tuple(occupancy.resident_blocks, occupancy.share, occupancy.limit),
              std::tuple(blocks, share, limit));
  }
  EXPECT_FALSE(occupancy_of({}, reader.kernel(1)));
}

TEST_F(Speed, ShapesAloneShowFewBlocksSpillsAndLowOccupancy) {
  const Id few = run.pass(run.launch("few", {.blocks = 10}), 1000 * kUs);
  run.pass(run.launch("spilling", {.local_bytes = 512}), 800 * kUs);
  run.pass(run.launch("heavy", {.registers = 128}), 800 * kUs);
  run.pass(run.launch("tiled", {.registers = 168, .shared_bytes = 200 << 10}), 800 * kUs);
  run.pass(run.launch("sine", {.local_bytes = 32}), 800 * kUs);
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("few_blocks", 900 * kUs, "10 blocks on 100 multiprocessors"),
                                 is("spills", 800 * kUs, "512 B"), is("low_occupancy", 600 * kUs, "128 registers")));
  EXPECT_EQ(found[0].pass, few);
}

TEST_F(Speed, CollectivesAreNotToldToUseMoreBlocksOrFewerRegisters) {
  run.pass(run.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclWork*)", {.blocks = 2}), kMs);
  run.pass(run.launch("rccl_main_kernel", {.registers = 128, .local_bytes = 512}), kMs);
  run.pass(run.launch("vllm::cross_device_reduce_1stage<half, 2>", {.blocks = 4}), kMs);
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Speed, PassesThatOverlapCountOnceInTheGpuTime) {
  const Id launch = run.launch("k", {});
  for (const int64_t start_ns : {0 * kMs, 1 * kMs, 10 * kMs}) {
    run.now_ns = start_ns;
    run.pass(launch, 2 * kMs);
  }
  run.writer.finish();
  const Reader reader(path);
  const Finding time = list_findings(reader, analyse_timing(reader)).at(0);
  EXPECT_EQ(time.title, "3 passes took 5.00 ms of GPU time");
  EXPECT_THAT(time.detail, HasSubstr("add up to 6.00 ms"));
}

TEST_F(Speed, SmallGridsThatRunSideBySideAreNoFinding) {
  const Id launch = run.launch("small", {.blocks = 25});
  for (int stream = 0; stream < 4; ++stream) {
    run.now_ns = 0;
    run.pass(launch, kMs);
  }
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Speed, ASlowHostIsBoundByLaunches) {
  const Id launch = run.launch("k", {});
  for (int i = 0; i < 102; ++i) {
    run.event("launch", 15 * kUs);
    run.pass(launch, 5 * kUs);
  }
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("launch_bound", 1515 * kUs, "101 short gaps")));
  EXPECT_THAT(found[0].advice, HasSubstr("CUDA graph"));
}

TEST_F(Speed, AHostThatIsAheadIsNotBlamedForTinyPasses) {
  const Id launch = run.launch("k", {});
  for (int64_t i = 0; i < 102; ++i) {
    run.now_ns = i * 100;
    run.event("launch", 100);
    run.now_ns = kMs + i * 3 * kUs;
    run.pass(launch, 2 * kUs);
  }
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("launch_bound", (101 + 204) * kUs)));
  EXPECT_THAT(found[0].advice, HasSubstr("fuse"));
}

TEST_F(Speed, EachGapHasOneCause) {
  const Id launch = run.launch("k", {});
  run.pass(launch, 100 * kUs);
  for (int step = 0; step < 10; ++step) {
    run.pass(launch, 100 * kUs);
    run.event("wait", 10 * kUs);
    run.now_ns += 290 * kUs;
    run.pass(launch, 100 * kUs);
    run.event("copy", 400 * kUs, 4'000'000);
    run.pass(launch, 100 * kUs);
    run.event("allocate", 2 * kMs);
    run.now_ns += (step == 4 ? 7 : 1) * kMs;
  }
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("idle", 33 * kMs, "7.00 ms at most"), is("copies", 4 * kMs, "10.0 GB/s"),
                                 is("waits", 3 * kMs)));
  EXPECT_EQ(found[0].pass, 17);
  EXPECT_THAT(found[0].evidence, HasSubstr("18.0 ms of the gaps allocating"));
}

TEST_F(Speed, CopiesCountOnlyWhereNoPassHidesThem) {
  const Id launch = run.launch("k", {});
  run.pass(launch, 100 * kUs);
  run.pass(launch, 100 * kUs);
  run.now_ns = 150 * kUs;
  run.event("copy", 300 * kUs);
  run.now_ns = 250 * kUs;
  run.pass(launch, 100 * kUs);
  run.now_ns = 450 * kUs;
  run.pass(launch, 100 * kUs);
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("copies", 150 * kUs)));
  EXPECT_THAT(found[0].title, HasSubstr("1 copy"));
}

TEST_F(Speed, TheCopiesAroundASingleKernelAreItsCost) {
  run.event("copy", 3 * kMs);
  run.pass(run.launch("k", {}), 100 * kUs);
  run.event("copy", kMs);
  EXPECT_THAT(findings(), ElementsAre(is("copies", 4 * kMs)));
}

TEST_F(Speed, LoadingAndCompilingAreNoBottleneck) {
  const Id first = run.launch("first", {});
  const Id second = run.launch("second", {});
  run.event("copy", 40 * kMs);
  run.pass(first, 100 * kUs);
  run.now_ns += 900 * kMs;
  run.event("copy", 10 * kMs);
  run.pass(second, 100 * kUs);
  run.now_ns += 100 * kMs;
  for (int step = 0; step < 20; ++step) run.pass(step % 2 == 0 ? first : second, 100 * kUs);
  const std::vector<Bottleneck> found = findings();
  ASSERT_THAT(found, ElementsAre(is("start_up", 0, "900 ms")));
  EXPECT_THAT(found[0].title, HasSubstr("1.00 s"));
  EXPECT_THAT(found[0].advice, IsEmpty());
}

TEST_F(Speed, ASlowFirstStepIsStartUpInAllItsLayers) {
  const Id layer = run.launch("layer", {});
  const Id head = run.launch("head", {});
  for (int step = 0; step < 10; ++step) {
    for (const Id launch : {layer, layer, layer, layer, layer, head}) {
      if (step == 0) run.now_ns += 500 * kUs;
      run.pass(launch, 10 * kUs);
    }
  }
  EXPECT_THAT(findings(), ElementsAre(Field(&Bottleneck::title, HasSubstr("2.50 ms are taken for start-up"))));
}

TEST_F(Speed, ARunThatNeverSettlesIsSuspectedOfAutotuning) {
  for (int variant = 0; variant < 10; ++variant) {
    const Id launch = run.launch("variant", {});
    run.now_ns += 100 * kMs;
    for (int trial = 0; trial < 20; ++trial) run.pass(launch, 100 * kUs);
  }
  EXPECT_THAT(findings(), ElementsAre(Field(&Bottleneck::advice, HasSubstr("5 kernels first run in the second half"))));
}

TEST_F(Speed, SnapshotsMakeNoGapsAndNoCopies) {
  const Id launch = run.launch("k", {});
  for (int step = 0; step < 30; ++step) {
    if (step % 10 == 5) run.event("copy", 5 * kMs);
    run.pass(launch, 100 * kUs, step % 10 == 5);
    if (step % 10 == 5) run.now_ns += 50 * kMs;
  }
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Speed, GapsThatOnlyTimedRunsHaveAreNoFinding) {
  const Id launch = run.launch("k", {});
  run.writer.add_run(RunKind::Uninstrumented, 200 * kUs);
  add_model_run(RunKind::Timed, std::vector<std::pair<Id, int64_t>>(20, {launch, 10 * kUs}), 10 * kUs);
  EXPECT_THAT(findings(), IsEmpty());
}

}  // namespace
}  // namespace wg::capture
