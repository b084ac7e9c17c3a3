// `warpglass replay` on the passes of models, through both APIs.
#include <fmt/core.h>

#include <filesystem>

#include "capture/store/database.h"
#include "capture/store/reader.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Replaying : public ProgramOnApi {
 protected:
  bool is_cuda() const { return GetParam() == "cuda"; }

  void profile(const std::string& model, const std::string& flags = "") {
    run(fmt::format("run {} -o a.wgcap --force --runs 1 --device {} {}", model, GetParam(), flags));
  }

  // y = -x, for x = 1, 2, ... 100.
  void profile_negation(const std::string& flags = "") {
    ModelWriter model;
    model.output(model.node("y", "Neg", {model.input("x", DType::F32, {100})}));
    model.save(dir / "model.onnx");
    std::vector<double> x(100);
    for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<double>(i + 1);
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {100}, x));
    profile("model.onnx", "--input x=x.npy " + flags);
  }

  // Workgroups of 32 run the statement, which is on line 5, for their own i.
  std::string edit(const std::string& statement) const {
    const std::string name = is_cuda() ? "edit.cu" : "edit.comp";
    const std::string head =
        is_cuda()
            ? "// An edit\nextern \"C\" __global__ __launch_bounds__(32)\nvoid negate(const float* x, float* y) {\n"
              "unsigned i = blockIdx.x * 32 + threadIdx.x;\n"
            : "#version 450\nlayout(local_size_x = 32) in;\nlayout(binding = 0) buffer X { float x[]; }; "
              "layout(binding = 1) buffer Y { float y[]; };\nvoid main() { uint i = gl_GlobalInvocationID.x;\n";
    write_file(dir / name, as_bytes(head + statement + "\n}\n"));
    return "--source " + name;
  }

  nlohmann::json replay(const std::string& flags, int status) const {
    run("replay a.wgcap --json " + flags, status);
    return nlohmann::json::parse(contents("out"));
  }

  // "kind count index".
  std::vector<std::string> faults(const std::string& flags) const {
    const nlohmann::json answer = replay("--pass 1 " + flags, 1);
    std::vector<std::string> found;
    for (const auto& fault : answer["faults"])
      found.push_back(fault["kind"].get<std::string>() + " " + fault["count"].dump() + " " + fault["index"].dump());
    return found;
  }

  void expect_every_pass_reproduced() const {
    const int64_t count = std::ssize(capture::Reader(dir / "a.wgcap").launches());
    for (int64_t pass = 1; pass <= count; ++pass) {
      const nlohmann::json answer = replay(fmt::format("--pass {}", pass), 0);
      ASSERT_THAT(answer["original"]["outputs"], Not(IsEmpty()));
      for (const auto& output : answer["original"]["outputs"]) EXPECT_EQ(output["identical"], true) << pass;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Apis, Replaying, testing::Values("vulkan", "cuda"),
                         [](const auto& test) { return test.param; });

TEST_P(Replaying, ReproducesAMatmulWithPackedWeightsAndBothPassesOfALongSoftmax) {
  ModelWriter model;
  const std::string matmul =
      model.node("matmul", "MatMul", {model.input("x", DType::F32, {3, 64}), model.weights("w", {64, 9001}, 1)});
  model.output(model.node("y", "Softmax", {matmul}));
  model.save(dir / "model.onnx");
  profile("model.onnx", "--precision fp16 --weights int4");
  EXPECT_EQ(capture::Reader(dir / "a.wgcap").launches().size(), 3);
  expect_every_pass_reproduced();
}

TEST_P(Replaying, TheCapturedSourceAndARightEditGiveTheSameBytes) {
  profile_negation();
  const std::string same = is_cuda() ? "same.cu" : "same.comp";
  run("code a.wgcap --pass 1 -o " + same);
  EXPECT_EQ(replay("--pass 1 --source " + same, 0)["edited"]["outputs"][0]["identical"], true);
  const nlohmann::json answer = replay("--pass 1 --grid 4 " + edit("if (i < 100) y[i] = -x[i];"), 0);
  EXPECT_EQ(answer["edited"]["outputs"][0]["identical"], true);
  EXPECT_EQ(answer["edited"]["workgroup"], nlohmann::json({32, 1, 1}));
  EXPECT_GT(answer["edited"]["median_ns"], 0);
}

TEST_P(Replaying, AnEditThatDiffersFailsOnlyAGivenToleranceAndIsKeptBesideTheOriginal) {
  profile_negation();
  const std::string wrong = "--grid 4 " + edit("if (i < 100) y[i] = i == 7 ? 0.0f : -x[i];");
  EXPECT_EQ(replay("--pass 1 " + wrong, 0)["differences"][0]["index"], nlohmann::json({7}));
  EXPECT_THAT(faults(wrong + " --tolerance 1e-5 -o b.wgcap"), ElementsAre("mismatch 1 [7]"));
  // 8 over the root of the sum of the squares up to 100.
  EXPECT_NEAR(replay("--pass 1 --tolerance 0.02 " + wrong, 0)["edited"]["outputs"][0]["error"].get<double>(),
              8 / std::sqrt(338350), 1e-9);
  run("check b.wgcap --json", 1);
  const nlohmann::json fault = nlohmann::json::parse(contents("out"))["faults"][0];
  run(fmt::format("tensor b.wgcap --pass {} --slot 1 -o y.npy", fault["pass"].get<int>()));
  EXPECT_EQ(read_npy(dir / "y.npy").real(7), 0);
  EXPECT_EQ(read_npy(dir / "y.npy").real(8), -9);
}

TEST_P(Replaying, AnExpectedTensorJudgesTheEdit) {
  profile_negation();
  const std::string copy = "--grid 4 " + edit("if (i < 100) y[i] = x[i];");
  EXPECT_EQ(replay("--pass 1 --expect x.npy " + copy, 0)["expected"][0]["met"], true);
  EXPECT_THAT(faults("--expect x.npy"), ElementsAre("mismatch 100 [0]"));
  write_npy(dir / "short.npy", tensor_from_reals(DType::F32, {2}, {-1, -2}));
  EXPECT_THAT(run("replay a.wgcap --pass 1 --expect short.npy", 2), HasSubstr("fits no output"));
}

TEST_P(Replaying, AMismatchIsNoFaultWhereTheReplayDiffersFromThePass) {
  profile_negation();
  const auto alter = [&](const char* statement) {
    capture::Database(dir / "a.wgcap", capture::Database::Mode::Write).query(statement).step();
  };
  alter("UPDATE snapshot SET value = (SELECT value FROM snapshot WHERE slot = 0) WHERE slot = 1");
  EXPECT_THAT(faults(""), ElementsAre("mismatch 100 [0]"));
  alter("INSERT INTO property (kernel, name, value) SELECT id, 'required_subgroup_size', 16 FROM kernel");
  EXPECT_THAT(run("replay a.wgcap --pass 1", 2), HasSubstr("cannot be judged, since the pass had subgroups of 16"));
  EXPECT_THAT(contents("out"), Not(HasSubstr("Its values match")));
}

TEST_P(Replaying, NamesUnwrittenElementsAndOverruns) {
  profile_negation();
  EXPECT_THAT(faults("--grid 3 " + edit("if (i < 100) y[i] = -x[i];")), ElementsAre("unwritten 4 [96]"));
  EXPECT_THAT(faults("--grid 4 " + edit("y[i] = i < 100 ? -x[i] : 0.0f;")), ElementsAre("overrun 112 null"));
  if (is_cuda()) return;
  EXPECT_THAT(faults("--grid 4 " + edit("if (i <= y.length()) y[i] = i < 100 ? -x[i] : 0.0f;")),
              ElementsAre("overrun 4 null"));
  replay("--pass 1 --grid 4 " + edit("if (i < y.length()) y[i] = -x[i];"), 0);
}

TEST_P(Replaying, ASyntaxErrorHasItsLine) {
  profile_negation();
  const nlohmann::json answer = replay("--pass 1 -o b.wgcap " + edit("y[i] = -x[i] +* ;"), 2);
  EXPECT_EQ(answer["compiles"], false);
  EXPECT_EQ(answer["diagnostics"][0]["line"], 5);
  EXPECT_THAT(contents("err"), HasSubstr(":5: error: "));
  EXPECT_FALSE(std::filesystem::exists(dir / "b.wgcap"));
}

TEST_P(Replaying, RefusesWhatItCannotRun) {
  profile_negation();
  EXPECT_THAT(run("replay a.wgcap --pass 1 --grid 4x0", 2), HasSubstr("--grid takes"));
  EXPECT_THAT(run("replay a.wgcap --pass 1 -o a.wgcap --force", 2), HasSubstr("a.wgcap"));
  write_file(dir / (is_cuda() ? "other.comp" : "other.cu"), as_bytes("// of the other API\n"));
  EXPECT_THAT(run(fmt::format("replay a.wgcap --pass 1 --source other.{}", is_cuda() ? "comp" : "cu"), 2),
              HasSubstr("cannot take the place"));
  profile_negation("--buffers stats");
  EXPECT_THAT(run("replay a.wgcap --pass 1", 2), HasSubstr("--buffers all"));
}

class HungKernel : public Replaying {};
INSTANTIATE_TEST_SUITE_P(Software, HungKernel, testing::Values("vulkan"));

TEST_P(HungKernel, IsStopped) {
  profile_negation();
  if (capture::Reader(dir / "a.wgcap").info("device").find("llvmpipe") == std::string::npos)
    GTEST_SKIP() << "needs lavapipe, since it would hold a GPU up";
  // lavapipe ends long loops, so the length comes from the grid.
  const std::string slow = edit("for (int k = 0; k < 60000; ++k) y[i % 100] = sin(y[i % 100]);");
  EXPECT_THAT(run("replay a.wgcap --pass 1 --timeout 2 --grid 60000x1000 " + slow, 3), HasSubstr("stopped after 2 s"));
}

}  // namespace
}  // namespace wg
