// `report --by`, on a model and on a trace.
#include <fmt/core.h>

#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

class Breakdown : public ProgramTest {
 protected:
  std::map<std::string, double> sums_by(const std::string& way) const {
    const nlohmann::json report = json("report c.wgcap --by " + way);
    std::map<std::string, double> sums;
    double total_ns = 0;
    for (const nlohmann::json& row : report["roll_up"]) total_ns += sums[row["name"]] = row["total_ns"];
    EXPECT_DOUBLE_EQ(total_ns, report["total_ns"]) << way;
    return sums;
  }

  // Three steps of 1,000 µs, in which two layers launch a kernel each, of 100 and of 200 µs.
  void import_three_steps(bool loads = false) const {
    std::string events;
    const auto add = [&](const char* category, const std::string& name, int start_us, int duration_us, int id = 0) {
      const bool is_kernel = category == std::string_view("kernel");
      events += fmt::format(R"({}{{"ph":"X","cat":"{}","name":"{}","pid":{},"tid":1,"ts":{},"dur":{},"args":{{{}}}}})",
                            events.empty() ? "" : ",", category, name, is_kernel ? 0 : 1, start_us, duration_us,
                            id == 0 ? "" : fmt::format(R"("correlation":{})", id));
    };
    for (int step = 0; step < 3; ++step) {
      add("user_annotation", fmt::format("ProfilerStep#{}", step), 1000 * step, 995);
      add("python_function", "train.py(3): step", 1000 * step + 1, 990);
      add("python_function", "nn.Module: Net_0", 1000 * step + 2, 400);
      if (loads)
        add("user_annotation", "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 1000 * step + 410, 570);
      for (int layer = 0; layer < 2; ++layer) {
        const int start_us = 1000 * step + 300 * layer + 10;
        const int id = 2 * step + layer + 1;
        add("python_function", fmt::format("nn.Module: Layer_{}", layer), start_us, 50);
        add("python_function", fmt::format("net.py({}): forward", 20 + layer), start_us + 1, 40);
        add("cpu_op", "aten::mm", start_us + 2, 30);
        add("cuda_runtime", "cudaLaunchKernel", start_us + 3, 5, id);
        add("kernel", "gemm", start_us + 20, 100 * (layer + 1), id);
      }
    }
    write_file(dir / "t.json", as_bytes(R"({"traceEvents":[)" + events + "]}"));
    run("import t.json -o c.wgcap");
  }
};

TEST_F(Breakdown, AModelsTimesAddUpByModuleOperatorAndLine) {
  run("run '" WG_SAMPLES "/transformer.onnx' --device cpu --runs 3 --buffers none -o c.wgcap");
  EXPECT_GT(sums_by("operator").at("MatMul"), 0);
  EXPECT_GT(sums_by("module").at("layers.0.attention"), 0);
  EXPECT_FALSE(sums_by("line").contains("(none)"));
  EXPECT_THAT(run("report c.wgcap --by module --fold"), HasSubstr("layers.*"));
  EXPECT_THAT(run("report c.wgcap --by iteration", 2), HasSubstr("runs in place of iterations"));
  EXPECT_THAT(run("report c.wgcap --fold", 2), HasSubstr("--by module"));
}

TEST_F(Breakdown, ATracesTimesAddUpLikewise) {
  import_three_steps();
  using Sums = std::map<std::string, double>;
  EXPECT_EQ(sums_by("operator"), (Sums{{"aten::mm", 900'000}}));
  EXPECT_EQ(sums_by("module"), (Sums{{"Net_0.Layer_0", 300'000}, {"Net_0.Layer_1", 600'000}}));
  EXPECT_EQ(sums_by("line"), (Sums{{"net.py:20 in forward", 300'000}, {"net.py:21 in forward", 600'000}}));

  const nlohmann::json tree = json("report c.wgcap --by module --fold")["tree"];
  ASSERT_EQ(tree.size(), 2U);
  EXPECT_EQ(tree[1]["path"], "Net_*.Layer_*");
  EXPECT_EQ(tree[0]["self_ns"], 0);
  EXPECT_EQ(tree[0]["per_iteration"]["median_ns"], 300'000);
}

TEST_F(Breakdown, LinesNestAndKernelsHaveTheirIterationsAndCanBeRenamed) {
  import_three_steps();
  const nlohmann::json tree = json("report c.wgcap --by line --tree")["tree"];
  ASSERT_EQ(tree.size(), 3U);
  EXPECT_EQ(tree[0]["name"], "train.py:3 in step");
  EXPECT_EQ(tree[0]["total_ns"], 900'000);
  EXPECT_EQ(tree[1]["self_ns"], 600'000);
  EXPECT_THAT(run("rename c.wgcap gem x", 2), HasSubstr("no kernel 'gem'"));
  run("rename c.wgcap gemm mine");
  const nlohmann::json kernel = json("report c.wgcap --by kernel")["roll_up"][0];
  EXPECT_EQ(kernel["name"], "gemm");
  EXPECT_THAT(run("report c.wgcap --by kernel"), HasSubstr(" mine\n"));
  EXPECT_EQ(kernel["per_iteration"]["median_ns"], 300'000);
}

TEST_F(Breakdown, ATracesDataLoaderIsFoundAtItsLine) {
  import_three_steps(true);
  const nlohmann::json findings = json("report c.wgcap")["findings"];
  const auto first =
      std::ranges::find_if(findings, [](const nlohmann::json& one) { return one.contains("at_stake_ns"); });
  ASSERT_NE(first, findings.end());
  EXPECT_EQ((*first)["kind"], "data_loading");
  EXPECT_EQ((*first)["source"], "train.py:3 in step");
}

TEST_F(Breakdown, AStepThatOnlyWaitsLongerFailsTheGate) {
  for (const int step_us : {1000, 2000}) {
    std::string events;
    for (int pass = 0; pass < 40; ++pass) {
      events += fmt::format(R"({}{{"ph":"X","cat":"kernel","name":"k{}","pid":0,"tid":1,"ts":{},"dur":100}})",
                            pass == 0 ? "" : ",", pass % 2, pass / 2 * step_us + pass % 2 * 200);
    }
    write_file(dir / "t.json", as_bytes("[" + events + "]"));
    run(fmt::format("import t.json -o {}.wgcap", step_us));
  }
  run("diff 1000.wgcap 2000.wgcap --slower-than 5", 1);
  EXPECT_THAT(contents("out"), HasSubstr("an iteration's wall time went 1.00 ms"));
  run("diff 2000.wgcap 1000.wgcap --slower-than 5");
}

TEST_F(Breakdown, IterationsHaveTheirWallTime) {
  import_three_steps();
  const nlohmann::json iterations = json("report c.wgcap --by iteration")["iterations"];
  ASSERT_EQ(iterations.size(), 3U);
  EXPECT_EQ(iterations[2]["wall_ns"], 1'000'000);
  EXPECT_EQ(iterations[2]["compute_ns"], 300'000);
  EXPECT_EQ(iterations[2]["host_late_ns"], 700'000);
  EXPECT_THAT(run("report c.wgcap --by iteration"),
              testing::AllOf(HasSubstr("the program's ranges"), HasSubstr("net.py:20 in forward")));
}

}  // namespace
}  // namespace wg
