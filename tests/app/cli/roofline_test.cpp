#include <filesystem>
#include <fstream>

#include "capture/store/reader.h"
#include "engine/onnx/model_writer.h"
#include "tests/app/cli/program.h"
#include "tests/support/made_up_run.h"

namespace wg {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

using RooflineCommand = ProgramTest;

TEST_F(RooflineCommand, ListsPointsAndCounters) {
  write_counted_capture(dir / "a.wgcap");
  EXPECT_THAT(run("roofline a.wgcap --top 1"),
              AllOf(HasSubstr("memory 1.00 TB/s"), ContainsRegex("0.25 +800 GB/s +80.0% .* memory +counters +stream"),
                    HasSubstr("and 2 more")));
  const nlohmann::json result = json("roofline a.wgcap");
  EXPECT_EQ(result["ceilings"]["tensor_flops_per_second"], 1e14);
  const nlohmann::json& matmul = result["points"].at(1);
  EXPECT_EQ(matmul["pass"], 2);
  EXPECT_EQ(matmul["flops_per_byte"], 700);
  EXPECT_EQ(matmul["bound"], "arithmetic");
  EXPECT_EQ(matmul["counters"]["dram_read_bytes"], 15e6);
  EXPECT_TRUE(matmul["counters"]["sm_percent"].is_null());
  EXPECT_THAT(run("roofline a.wgcap --top -1", 2), HasSubstr("--top"));
}

TEST_F(RooflineCommand, SaysWhatToDoWithoutCounters) {
  MadeUpRun plain(dir / "a.wgcap");
  plain.pass(plain.launch("k", {}), 1000);
  plain.writer.finish();
  EXPECT_THAT(run("roofline a.wgcap"), HasSubstr("--counters"));
  EXPECT_TRUE(json("roofline a.wgcap")["points"].empty());
}

TEST_F(RooflineCommand, TheReportGivesTheTimeAtStake) {
  write_counted_capture(dir / "a.wgcap");
  EXPECT_THAT(run("report a.wgcap"), ContainsRegex("400 µs +Bound by memory"));
  const nlohmann::json findings = json("report a.wgcap")["findings"];
  const auto finding =
      std::find_if(findings.begin(), findings.end(), [](const auto& one) { return one["kind"] == "arithmetic_bound"; });
  ASSERT_NE(finding, findings.end());
  EXPECT_EQ((*finding)["at_stake_ns"], 200'000);
  EXPECT_EQ((*finding)["pass"], 2);
}

class SharedCeilings : public ProgramOnApi {};
INSTANTIATE_TEST_SUITE_P(Apis, SharedCeilings, testing::Values("cuda"), [](const auto& test) { return test.param; });

TEST_P(SharedCeilings, AreMeasuredUnderMpsOnlyWhenAskedFor) {
  ModelWriter model;
  model.output(model.node("y", "Neg", {model.input("x", DType::F32, {100})}));
  model.save(dir / "model.onnx");
  std::filesystem::create_directory(dir / "mps");
  std::ofstream(dir / "mps/control") << "";
  for (const bool is_asked_for : {false, true}) {
    launcher = "XDG_CACHE_HOME=$PWD/cache CUDA_MPS_PIPE_DIRECTORY=$PWD/mps";
    if (is_asked_for) launcher += " WARPGLASS_MEASURE=1";
    run("run model.onnx -o a.wgcap --force --runs 1 --device cuda");
    EXPECT_EQ(capture::Reader(dir / "a.wgcap").info("ceiling_bytes_per_second").empty(), !is_asked_for);
  }
}

}  // namespace
}  // namespace wg
