// warpglass diff, through the real program.
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"
#include "tests/capture/analysis/diff_example.h"

namespace wg {
namespace {

using testing::HasSubstr;
using DiffCommand = ProgramTest;

TEST_F(DiffCommand, GatesSetTheExitStatus) {
  capture::write_model(dir / "a", {{"fc\x1b[2J", 50'000}, {"out", 50'000}});
  capture::write_model(dir / "b", {{"fc\x1b[2J", 80'000}, {"out", 40'000, {3, 4.5}}});
  capture::write_model(dir / "once", {{"fc\x1b[2J", 50'000}, {"out", 50'000, {3, 4.5}}}, {.runs = 1});
  EXPECT_THAT(run("diff a b"), testing::AllOf(HasSubstr("100 µs → 120 µs (+20.0%)"), HasSubstr("fc\\x1b[2J"),
                                              HasSubstr("They part at 'out.out'")));
  const auto result = json("diff a b --slower-than 70% --tolerance 0.2");
  EXPECT_EQ(result["groups"][0]["change_ns"], 30'000);
  EXPECT_EQ(result["groups"][1]["verdict"], "faster");
  EXPECT_EQ(result["values"]["worst"]["error"], 0.1);
  EXPECT_EQ(result["gates"][1]["outcome"], "passed");
  run("diff a b --slower-than 50", 1);
  run("diff a b --tolerance 0.05", 1);
  EXPECT_THAT(run("diff a once --slower-than 5 --tolerance 1", 2), HasSubstr("too little to judge --slower-than"));
  run("diff a once --slower-than 5 --tolerance 0.05", 1);
  for (const char* limit : {"''", "-1", "nan", "5x"})
    EXPECT_THAT(run(std::string("diff a b --tolerance ") + limit, 2), HasSubstr("--tolerance"));
  EXPECT_THAT(run("diff a missing", 2), HasSubstr("missing"));
  EXPECT_THAT(run("view a --compare missing", 2), HasSubstr("missing"));
}

TEST_F(DiffCommand, ALongNameMovesNoColumn) {
  const std::string name(150, 'k');
  capture::write_model(dir / "a", {{name, 50'000}, {"out", 50'000}});
  capture::write_model(dir / "b", {{name, 80'000}, {"out", 70'000}});
  EXPECT_THAT(run("diff a b"),
              testing::AllOf(HasSubstr("\n50.0 µs  80.0 µs"), HasSubstr("\n50.0 µs  70.0 µs"), HasSubstr(name + "\n")));
}

TEST_F(DiffCommand, TheToleranceGateLooksAtEveryOutput) {
  const auto record = [&](const std::string& name, const Shape& shape, bool has_second, const std::string& flags = "") {
    ModelWriter model;
    const std::string exp = model.node("exp", "Softmax", {model.input("x", DType::F32, {2, 3})});
    model.output(model.node("y", "Reshape", {model.node("soft", "Softmax", {exp}), model.integers("shape", shape)}));
    if (has_second) model.output(model.node("z", "Neg", {exp}));
    model.save(dir / "model.onnx");
    run("run model.onnx --runs 1 --device cpu -o " + name + flags);
  };
  record("wide", {2, 3}, false);
  record("tall", {3, 2}, false);
  record("more", {2, 3}, true);
  record("part", {2, 3}, false, " --only exp");
  run("diff wide wide --tolerance 0");
  run("diff wide tall --tolerance 1", 1);
  for (const char* pair : {"wide more", "more wide", "part part"}) run(std::string("diff --tolerance 1 ") + pair, 2);
}

TEST_F(DiffCommand, AlignsRunsThatDifferInDeviceFusionAndWeights) {
  ModelWriter model;
  const std::string matmul = model.node("fc", "MatMul", {model.input("x", DType::F32, {4, 64}), "w"});
  std::vector<double> weights(size_t{64} * 32);
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = std::sin(static_cast<double>(i * i));
  model.initializer("w", tensor_from_reals(DType::F32, {64, 32}, weights));
  model.output(model.node("y", "Softmax", {model.node("act", "Tanh", {matmul})}));
  model.save(dir / "model.onnx");
  run("run model.onnx -o fused --runs 3 --outputs plain");
  run("run model.onnx -o unfused --runs 3 --no-fuse --device cpu");
  run("run model.onnx -o int4 --runs 3 --weights int4 --outputs packed");
  run("run model.onnx -o none --runs 3 --buffers none");

  const auto unfused = json("diff fused unfused --tolerance 1e-5");
  EXPECT_EQ(unfused["aligned_by"], "node");
  EXPECT_EQ(unfused["groups"].size(), 2);
  EXPECT_EQ(unfused["values"]["compared"], 2);

  const auto values = json("diff fused int4")["values"];
  EXPECT_EQ(values["first"]["tensor"], "act");
  EXPECT_NEAR(values["tensors"][1]["error"],
              relative_l2_error(read_npy(dir / "packed/output_0.npy"), read_npy(dir / "plain/output_0.npy")), 1e-9);
  // Rounding to steps of 1/7 gives a deviation of 0.041, and a sine's is 0.71.
  ASSERT_EQ(values["given"].size(), 1);
  EXPECT_NEAR(values["given"][0]["error"], 0.058, 0.015);
  EXPECT_TRUE(json("diff int4 int4 --tolerance 0")["values"]["given"].empty());
  EXPECT_THAT(run("diff fused none --tolerance 1", 2), HasSubstr("none keeps no values"));
}

}  // namespace
}  // namespace wg
