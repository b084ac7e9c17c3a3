// Findings, work from shapes and alignment by scope, on a simulated PyTorch program.
#include <gmock/gmock.h>

#include "capture/analysis/diff/diff.h"
#include "capture/analysis/index.h"
#include "capture/analysis/naming.h"
#include "capture/analysis/time/bottlenecks.h"
#include "capture/analysis/time/roofline.h"
#include "tests/support/made_up_run.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::HasSubstr;

Arguments inputs(const std::string& shapes, const std::string& types, const std::string& values = "") {
  return {.values = {{"Input Dims", shapes}, {"Input type", types}, {"Concrete Inputs", values}}};
}

Arguments bf16_pair(const std::string& shapes) { return inputs(shapes, "[c10::BFloat16, c10::BFloat16]"); }

// A host that takes 10 µs to launch a kernel, and runs ahead of its one stream until it waits.
class Program {
 public:
  explicit Program(const std::string& path) : made_up_(path) {}

  void launch(int line, const std::string& name, const std::string& kernel, int64_t duration_ns,
              const Arguments& given = {}) {
    Id& id = launches_[kernel];
    if (id == 0) id = made_up_.launch(kernel, {}, {.name = name});
    call("launch", "cuLaunchKernel", 10 * kUs, 0);
    device_ns_ = std::max(device_ns_, host_ns_) + duration_ns;
    const Id outer = range.empty() ? 0 : writer_.add_scope({.name = range});
    writer_.add_pass({.run = run_,
                      .launch = id,
                      .start_ns = device_ns_ - duration_ns,
                      .duration_ns = duration_ns,
                      .correlation = calls_,
                      .scope = writer_.add_scope({.parent = outer, .kind = ScopeKind::Operator, .name = name}),
                      .stack = stack_at(line),
                      .arguments = writer_.add_arguments(given)});
  }

  void call(const char* kind, const char* name, int64_t duration_ns, Id stack) {
    writer_.add_event({run_, kind, name, 1, host_ns_, duration_ns, 0, ++calls_, 0, stack});
    host_ns_ += duration_ns;
  }

  void copy_and_wait(int line, int64_t bytes, int64_t duration_ns, bool is_pageable) {
    call("call", "cuMemcpyAsync", 5 * kUs, stack_at(line));
    device_ns_ = std::max(device_ns_, host_ns_) + duration_ns;
    writer_.add_event(
        {run_, "copy", "copy", 0, device_ns_ - duration_ns, duration_ns, bytes, calls_, 0, 0, is_pageable});
    call("wait", "cuStreamSynchronize", device_ns_ - host_ns_ + 20 * kUs, stack_at(line));
  }

  Id stack_at(int line, const std::string& inner = "/env/site-packages/torch/nn/functional.py") {
    return writer_.add_stack({{inner, 7, "inner"}, {"/project/train.py", line, "step"}});
  }

  // 10 ms of matmuls at 80% of the ceiling.
  void matmuls() {
    for (int layer = 0; layer < 10; ++layer)
      launch(10, "aten::mm", "nvjet", kMs, bf16_pair("[[4000, 2000], [2000, 5000]]"));
  }

  void optimise() {
    range = "Optimizer.step#AdamW.step";
    launch(90, "aten::_fused_adamw_", "adam", 100 * kUs);
    range = "";
  }

  void finish() { writer_.finish(); }

  std::string range;

 private:
  MadeUpRun made_up_;
  Writer& writer_ = made_up_.writer;
  Id run_ = writer_.add_run(RunKind::Recorded, 0);
  std::map<std::string, Id> launches_;
  int64_t calls_ = 0;
  int64_t host_ns_ = 0;
  int64_t device_ns_ = 0;
};

class Causes : public testing::Test {
 protected:
  // Eleven iterations, of which the first tries kernels that would otherwise be the worst finding.
  static void write(const std::string& file, const std::function<void(Program&, int)>& step) {
    Program program(file);
    for (int number = 0; number < 11; ++number) {
      if (number == 0) program.launch(10, "aten::mm", "ampere_sgemm_128x64_nn", 500 * kMs);
      if (number == 0) program.copy_and_wait(11, 4, kUs, false);
      step(program, number);
      program.optimise();
    }
    program.finish();
  }

  // Those with time at stake, which an index must leave as they are.
  std::vector<Bottleneck> findings_with(const std::function<void(Program&, int)>& slowdown) {
    write(path, [&](Program& program, int number) {
      slowdown(program, number);
      program.matmuls();
    });
    const auto list = [&] {
      const Reader reader(path);
      std::vector<Bottleneck> found = list_bottlenecks(reader, analyse_timing(reader));
      std::erase_if(found, [](const Bottleneck& finding) { return finding.at_stake_ns == 0; });
      return found;
    };
    const std::vector<Bottleneck> scanned = list();
    write_index(path);
    std::vector<Bottleneck> indexed = list();
    EXPECT_EQ(indexed.size(), scanned.size());
    for (size_t i = 0; i < std::min(indexed.size(), scanned.size()); ++i)
      EXPECT_EQ(indexed[i].evidence + describe_stake(indexed[i]), scanned[i].evidence + describe_stake(scanned[i]));
    return indexed;
  }

  Bottleneck expect_only(const char* kind, double each_ns, const std::function<void(Program&, int)>& slowdown) {
    const std::vector<Bottleneck> found = findings_with(slowdown);
    EXPECT_EQ(found.size(), 1U);
    Bottleneck first = found.at(0);
    EXPECT_EQ(first.kind, kind);
    EXPECT_EQ(first.lines.at(0).source, "/project/train.py:5 in step");
    EXPECT_NEAR(first.at_stake_ns / static_cast<double>(std::max<int64_t>(first.iterations, 1)), each_ns, each_ns / 20);
    return first;
  }

  TempDir dir;
  std::string path = dir / "c.wgcap";
};

TEST_F(Causes, AWellTunedStepHasNoneThoughItReadsItsLoss) {
  EXPECT_THAT(findings_with([](Program& program, int) { program.copy_and_wait(5, 4, 2 * kUs, false); }),
              testing::IsEmpty());
}

TEST_F(Causes, ReadingNumbersInALoop) {
  expect_only("waits", 100 * 32 * kUs, [](Program& program, int) {
    for (int i = 0; i < 100; ++i) {
      program.launch(4, "aten::sum", "reduce", 20 * kUs);
      program.copy_and_wait(5, 4, 2 * kUs, true);
    }
  });
}

TEST_F(Causes, ReadingElementsWithNoKernelBetweenThem) {
  expect_only("waits", 200 * 27 * kUs, [](Program& program, int) {
    for (int i = 0; i < 200; ++i) program.copy_and_wait(5, 4, 2 * kUs, false);
  });
}

TEST_F(Causes, ManyTinyLaunchesThoughAWaitComesFirst) {
  expect_only("launch_bound", 10 * kMs, [](Program& program, int) {
    program.copy_and_wait(4, 4, 2 * kUs, false);
    for (int i = 0; i < 1000; ++i) program.launch(5, "aten::mul_", "scale", 2 * kUs);
  });
}

TEST_F(Causes, APageableCopyWithItsWait) {
  expect_only("pageable_copies", 4030 * kUs,
              [](Program& program, int) { program.copy_and_wait(5, 40'000'000, 4 * kMs, true); });
}

TEST_F(Causes, ASlowDataLoader) {
  expect_only("data_loading", 19'900 * kUs, [](Program& program, int) {
    program.call("host", "host", 30 * kMs, program.stack_at(5, "torch/utils/data/dataloader.py"));
  });
}

TEST_F(Causes, OtherWorkOfTheHostIsNotTheWaitsFault) {
  expect_only("idle", 8 * kMs, [](Program& program, int) {
    program.copy_and_wait(4, 4, 2 * kUs, false);
    program.call("host", "host", 8 * kMs, program.stack_at(5));
  });
}

TEST_F(Causes, LayoutChanges) {
  expect_only("layout_changes", 2 * kMs, [](Program& program, int) {
    program.launch(5, "aten::cudnn_convolution", "void cudnn::nchwToNhwcKernel<__half>", 2 * kMs);
  });
}

// 20 GFLOP take 0.4 ms in TF32, and 0.2 ms in bf16.
TEST_F(Causes, Fp32Matmuls) {
  const Bottleneck found = expect_only("no_tensor_cores", 2100 * kUs, [](Program& program, int) {
    program.launch(5, "aten::mm", "cutlass_80_simt_sgemm_256x128_8x4_nn_align1", 2500 * kUs,
                   inputs("[[2000, 2000], [2000, 2500]]", "[float, float]"));
  });
  EXPECT_THAT(found.evidence, HasSubstr("[2000, 2000] × [2000, 2500] in fp32, at 8.00 TFLOP/s"));
}

TEST_F(Causes, UnalignedSizes) {
  const Bottleneck found = expect_only("unaligned_sizes", 1800 * kUs, [](Program& program, int) {
    program.launch(5, "aten::mm", "cutlass_75_tensorop_bf16_s1688gemm_bf16_128x128_tn_align1", 2 * kMs,
                   bf16_pair("[[2000, 2000], [2000, 2501]]"));
  });
  EXPECT_THAT(found.advice, HasSubstr("2501 to a multiple of 8"));
}

TEST_F(Causes, RecompilingThoughItEndsEarly) {
  expect_only("recompiling", 4 * 990 * kMs, [](Program& program, int number) {
    if (number < 5) program.call("call", "", 1000 * kMs, 0);
    program.range = "Torch-Compiled Region: 0/" + std::to_string(std::min(number, 4));
    program.launch(5, "aten::mul", "fused", 10 * kUs);
    program.range = "";
  });
}

TEST_F(Causes, ShapesPutKernelsOnTheRoofline) {
  write(path, [](Program& program, int) {
    program.matmuls();
    // The two gradients of a square matmul, and then one that is split along its sum.
    for (const char* kernel : {"nt", "nn"})
      program.launch(20, "aten::mm", kernel, 100 * kUs, bf16_pair("[[1000, 1000], [1000, 1000]]"));
    for (const char* kernel : {"split", "splitKreduce_kernel"})
      program.launch(30, "aten::mm", kernel, 50 * kUs, inputs("[[100, 50000], [50000, 100]]", "[float, float]"));
  });
  const Reader reader(path);
  const Roofline roofline = analyse_roofline(reader, analyse_timing(reader));
  std::map<std::string, double> shares;
  for (const Workload* point : roofline.points())
    shares[name_of(reader, *point)] = std::round(100 * point->work.tensor_share);
  EXPECT_EQ(shares,
            (decltype(shares){{"nvjet", 80}, {"nt", 20}, {"nn", 20}, {"split", 20}, {"splitKreduce_kernel", 20}}));
  EXPECT_THAT(describe_basis(roofline), HasSubstr("shapes"));
}

// The FLOPs are those of torch.utils.flop_counter.
TEST(OperatorWork, FlopsAndBytesFollowFromShapes) {
  const auto work = [](const char* name, const Arguments& arguments) {
    const OperatorWork found = work_of_operator(name, arguments);
    return std::pair<int64_t, int64_t>(found.flops, found.bytes);
  };
  using PassWork = std::pair<int64_t, int64_t>;
  EXPECT_EQ(work("aten::addmm", inputs("[[5], [3, 4], [4, 5], [], []]", "[float, float, float, Scalar, Scalar]")),
            PassWork(120, 4 * (5 + 12 + 20 + 15)));
  EXPECT_EQ(work("aten::bmm", bf16_pair("[[2, 3, 4], [2, 4, 5]]")), PassWork(240, 2 * (24 + 40 + 30)));
  // ResNet's first layer.
  EXPECT_EQ(work("aten::cudnn_convolution",
                 inputs("[[1, 3, 224, 224], [64, 3, 7, 7], [], [], []]",
                        "[float, float, ScalarList, ScalarList, ScalarList]", "[, , [3, 3], [2, 2], [1, 1]]")),
            PassWork(236'027'904, 4 * (150'528 + 9408 + 802'816)));
  EXPECT_EQ(work("aten::convolution_backward",
                 inputs("[[1, 64, 112, 112], [1, 3, 224, 224], [64, 3, 7, 7], [], [], [], [], [], [], [], []]",
                        "[float, float, float, , , , , , , , ]", "[, , , , , , , False, , 1, [False, True, False]]"))
                .first,
            236'027'904);
  EXPECT_EQ(work("aten::_flash_attention_forward",
                 inputs("[[2, 128, 8, 64], [2, 256, 8, 64], [2, 256, 8, 64]]", "[c10::Half, c10::Half, c10::Half]"))
                .first,
            134'217'728);
  EXPECT_EQ(work("aten::mul_", inputs("[[4, 8], [8]]", "[c10::Half, c10::Half]")), PassWork(32, 2 * (32 + 8 + 32)));
  Arguments expanded = bf16_pair("[[4, 8], [4, 8]]");
  expanded.values.emplace_back("Input Strides", "[[8, 1], [0, 1]]");
  EXPECT_EQ(work("aten::mul", expanded), PassWork(32, 2 * (32 + 8 + 32)));
  for (const char* shapes : {"", "[", "[[-1, 2], [2, 2]]", "[[[]], ]]", "[[9000000000000, 9000000000000], [1, 1]]"})
    EXPECT_EQ(work("aten::mm", bf16_pair(shapes)), PassWork(0, 0)) << shapes;
  EXPECT_EQ(work("aten::index", bf16_pair("[[2, 2], [2, 2]]")), PassWork(0, 0));
}

TEST_F(Causes, AnEagerRunIsComparedWithACompiledOneByLine) {
  write(dir / "eager.wgcap", [](Program& program, int) {
    program.matmuls();
    for (const int line : {20, 21, 21, 21}) program.launch(line, "aten::mul", "multiply", 200 * kUs);
  });
  write(path, [](Program& program, int number) {
    for (int trial = 0; number == 0 && trial < 50; ++trial) program.launch(21, "aten::mul + aten::mul", "fused", kMs);
    program.matmuls();
    for (const int line : {21, 21}) program.launch(line, "aten::mul + aten::mul", "fused", 350 * kUs);
  });
  const Reader eager(dir / "eager.wgcap");
  const Reader compiled(path);
  const Diff diff = diff_captures({&eager, &compiled});
  ASSERT_TRUE(diff.alignment.by_scope);
  std::map<std::string, Both<double>> times_ns;
  for (size_t i = 0; i < diff.time.matches.size(); ++i)
    times_ns[diff.alignment.matches[i].name] = diff.time.matches[i].time_ns;
  EXPECT_EQ(times_ns, (decltype(times_ns){{"train.py:10 in step", {10 * kMs, 10 * kMs}},
                                          {"train.py:20 in step", {200 * kUs, 0}},
                                          {"train.py:21 in step", {600 * kUs, 700 * kUs}},
                                          {"train.py:90 in step", {100 * kUs, 100 * kUs}}}));
  EXPECT_EQ(diff.time.iteration.value().change_ns(), -100 * kUs);
  EXPECT_EQ(time_gate({&eager, &compiled}, diff, 5).outcome, Gate::Outcome::Passed);
  EXPECT_FALSE(diff_captures({&eager, &eager}).alignment.by_scope);
  EXPECT_FALSE(diff_captures({&eager, &compiled}, {}, no_progress, AlignBy::Kernel).alignment.by_scope);
}

TEST_F(Causes, AnUnnamedKernelIsNamedForItsCallerAndNotForAWrapper) {
  {
    Writer writer(path);
    const Id run = writer.add_run(RunKind::Recorded, 0);
    for (const auto& [name, caller] : {std::pair{"kernel_0a", "filters::blur(int)"}, {"kernel_0b", "sharpen"}}) {
      const Id kernel = writer.add_kernel({.name = name, .api = "vulkan", .properties = {{"unnamed", 1}}});
      writer.add_pass(
          {.run = run,
           .launch = writer.add_launch(
               {.group = writer.add_group({.name = name, .kind = "kernel"}), .kernel = kernel, .name = name}),
           .stack = writer.add_stack({{"a.cpp", 1, "dispatch"}, {"a.cpp", 2, caller}, {"a.cpp", 3, "main"}})});
    }
    writer.finish();
  }
  name_kernels_for_callers(path);
  EXPECT_EQ(rename_kernel(path, "sharpen_0b", "it's sharp"), 1U);
  for (const char* view : {"passes", "kernels", "kernel_groups"})
    EXPECT_EQ(sql(path, std::string("SELECT group_concat(name) FROM ") + view), "blur_0a,it's sharp\n");
}

}  // namespace
}  // namespace wg::capture
