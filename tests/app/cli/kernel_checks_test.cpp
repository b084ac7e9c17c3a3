// `check` and the emulator, on captures of models and of edits to their kernels.
#include <numeric>

#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::HasSubstr;

class KernelChecks : public ProgramOnApi {
 protected:
  // y = sqrt(x), for x = first, first + 1 and so on.
  void profile_roots(int64_t count, double first, const std::string& flags = "") {
    ModelWriter model;
    model.output(model.node("y", "Sqrt", {model.input("x", DType::F32, {count})}));
    model.save(dir / "model.onnx");
    std::vector<double> x(count);
    std::iota(x.begin(), x.end(), first);
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {count}, x));
    run("run model.onnx -o a.wgcap --runs 1 --input x=x.npy --device vulkan " + flags);
  }

  // Workgroups of 32 run the statement, which is on line 5.
  void replay_edit(const std::string& statement, int status, int workgroups = 4) {
    const std::string head =
        "#version 450\nlayout(local_size_x = 32) in;\nlayout(binding = 0) buffer X { float x[]; }; "
        "layout(binding = 1) buffer Y { float y[]; };\nvoid main() { uint i = gl_GlobalInvocationID.x;\n";
    write_file(dir / "edit.comp", as_bytes(head + statement + "\n}\n"));
    run("replay a.wgcap --pass 1 --source edit.comp -o edit.wgcap --grid " + std::to_string(workgroups) + "x1x1",
        status);
  }

  nlohmann::json check(const std::string& arguments, int status) const {
    run("check --json " + arguments, status);
    return nlohmann::json::parse(contents("out"));
  }
};

TEST_P(KernelChecks, ASoundKernelAgreesWithTheDeviceAndStatesItsSample) {
  profile_roots(100000, 0);
  const nlohmann::json whole = check("a.wgcap --kernels", 0)["kernels"].at(0);
  EXPECT_EQ(whole["outcome"], "checked");
  EXPECT_THAT(whole["outputs"], testing::AnyOf("identical", "within_rounding"));
  EXPECT_EQ(whole["compared_elements"], 100000);
  EXPECT_THAT(run("check a.wgcap --kernels --workgroups 2"), HasSubstr("Emulated 1 pass: 2 of "));
  EXPECT_THAT(run("check a.wgcap --workgroups 2", 2), HasSubstr("--kernels"));
}

TEST_P(KernelChecks, PlainCheckGivesTheInstructionThatMadeTheFirstNan) {
  profile_roots(100, -1);
  const nlohmann::json fault = check("a.wgcap", 1)["faults"].at(0);
  EXPECT_TRUE(fault["line"].is_number()) << fault;
  EXPECT_EQ(fault["instruction"]["result"], "nan");
  EXPECT_EQ(fault["threads"].at(0)["global"], nlohmann::json({0, 0, 0}));
}

TEST_P(KernelChecks, AnOverrunHasItsLineThreadAndAddress) {
  profile_roots(100, 0);
  replay_edit("if (i < 100) y[i] = sqrt(x[i]) + 0.0 * x[i + 1];", 0);
  const nlohmann::json fault = check("edit.wgcap --kernels", 1)["faults"].at(0);
  EXPECT_EQ(fault["kind"], "out_of_bounds");
  EXPECT_EQ(fault["line"], 5);
  EXPECT_EQ(fault["threads"].at(0)["global"][0], 99);
  EXPECT_EQ(fault["address"]["offset"], 400);
}

// The loop makes the whole grid too slow to run, and no sample holds both workgroups.
TEST_P(KernelChecks, ARaceBetweenDistantWorkgroupsIsFound) {
  profile_roots(32 * 20000, 0);
  const std::string slow = "float v = x[i]; for (int k = 0; k < 300; ++k) v = v * 0.5 + 1;";
  replay_edit(slow + "y[i] = v; if (i == 32 * 12345) y[32 * 777] = 7;", 0, 20000);
  const nlohmann::json result = check("edit.wgcap --kernels --pass 2", 1);
  EXPECT_EQ(result["faults"].at(0)["kind"], "race");
  EXPECT_EQ(result["coverage"]["complete"], false);
  EXPECT_THAT(result["kernels"].at(0)["unexamined"].dump(), HasSubstr("but for their addresses"));
}

// The logistic map doubles an error every other step, and a driver may fuse or factor its products.
TEST_P(KernelChecks, AKernelThatMagnifiesRoundingIsJudgedByItsOwnSpread) {
  profile_roots(100, 0);
  replay_edit(
      "float v = (x[i % 100] + 1) / 101; for (int k = 0; k < 24; ++k) v = 3.9 * v - 3.9 * v * v; if (i < 100) y[i] = "
      "v;",
      0);
  EXPECT_THAT(check("edit.wgcap --kernels", 0)["kernels"].back()["outputs"],
              testing::AnyOf("identical", "within_rounding"));
}

TEST_P(KernelChecks, WithoutBytesOrStepsThereIsNoAnswer) {
  profile_roots(100, 0, "--buffers stats");
  EXPECT_THAT(run("check a.wgcap --kernels", 2), HasSubstr("--buffers all"));
  profile_roots(100, 0, "--force");
  EXPECT_EQ(check("a.wgcap --kernels --step-limit 3", 2)["warnings"].at(0)["kind"], "step_limit");
}

INSTANTIATE_TEST_SUITE_P(Apis, KernelChecks, testing::Values("vulkan"));

}  // namespace
}  // namespace wg
