// `warpglass tensor --trace` and `--reference`, against values worked by hand and against the device.
#include <cmath>

#include "capture/store/writer.h"
#include "engine/tensor/npy.h"
#include "resources/samples/model_writer.h"
#include "tests/app/cli/program.h"

namespace wg {
namespace {

using capture::Term;
using testing::ElementsAre;
using testing::HasSubstr;

class Tracing : public ProgramTest {
 protected:
  std::string reals(const std::string& name, const Shape& shape, const std::vector<double>& values) {
    return model.initializer(name, tensor_from_reals(DType::F32, shape, values));
  }

  void capture(const Shape& shape, const std::vector<double>& x, const std::string& flags = "") {
    model.input("x", DType::F32, {shape.begin(), shape.end()});
    model.save(dir / "model.onnx");
    write_npy(dir / "x.npy", tensor_from_reals(DType::F32, shape, x));
    run("run model.onnx -o a.wgcap --runs 1 --input x=x.npy " + flags);
  }

  // "tensor = value" for each line that is a tensor of the model.
  std::vector<std::string> trace(const std::string& arguments) const {
    std::vector<std::string> lines;
    const nlohmann::json answer = json("tensor a.wgcap " + arguments);
    for (const auto& line : answer["trace"]) {
      if (!line["tensor"].is_null()) lines.push_back(line["tensor"].get<std::string>() + " = " + line["value"].dump());
    }
    return lines;
  }

  // One pass that reads x and writes y, both f32 of 3 elements, with a reference for y.
  void write_capture(const std::vector<Term>& terms) const {
    capture::Writer writer(dir / "a.wgcap", true);
    const capture::Id group = writer.add_group({.name = "g"});
    const capture::Id x = writer.add_tensor({.name = "x", .shape = {3}});
    const capture::Id y = writer.add_tensor({.name = "y", .shape = {3}});
    writer.add_definition(group, terms);
    const capture::Id launch = writer.add_launch(
        {.group = group,
         .kernel = writer.add_kernel({}),
         .bindings = writer.add_bindings({{.slot = 0, .tensor = x}, {.slot = 1, .tensor = y, .written = true}})});
    const capture::Id pass = writer.add_pass({.run = writer.add_run(capture::RunKind::Values, 1), .launch = launch});
    const auto add = [&](const std::vector<double>& values) {
      return writer.add_value(tensor_from_reals(DType::F32, {3}, values));
    };
    writer.add_snapshot(pass, 0, capture::Moment::Before, add({1, 2, 3}));
    writer.add_snapshot(pass, 1, capture::Moment::After, add({5, NAN, INFINITY}));
    writer.add_comparison({.pass = pass, .slot = 1, .local_reference = add({4.5, NAN, 7})});
    writer.finish();
  }

  ModelWriter model;
};

TEST_F(Tracing, ShowsEachFusedNodeThroughViewsAndBroadcasts) {
  const std::string turned = model.node("turned", "Transpose", {"x"});
  const std::string shifted = model.node("shifted", "Sub", {turned, reals("b", {2}, {1, 10})});
  model.output(model.node("y", "Relu", {model.node("root", "Sqrt", {shifted})}));
  capture({2, 3}, {1, 2, 17, 4, 5, 6});
  EXPECT_THAT(trace("y --trace 2,0"), testing::UnorderedElementsAre("x = 17.0", "b = 1.0", "turned = 17.0",
                                                                    "shifted = 16.0", "root = 4.0", "y = 4.0"));
  EXPECT_THAT(trace("y --trace '[1, 1]'"), testing::IsSupersetOf({"shifted = -5.0", "root = \"NaN\""}));
  EXPECT_EQ(trace("y --trace 4"), trace("y --trace 2,0"));
  for (const char* index : {"3,0", "0,0,0", "-1", "1,", "a"})
    EXPECT_THAT(run(std::string("tensor a.wgcap y --trace=") + index, 2), HasSubstr("an index into 3x2"));
  EXPECT_THAT(run("tensor a.wgcap x --trace 0", 2), HasSubstr("no pass writes 'x'"));
}

TEST_F(Tracing, ShowsAMatmulOverflowOnlyAsItIsStored) {
  const std::string matmul = model.node("matmul", "MatMul", {"x", reals("w", {2, 2}, {1, 300, 1, 100})});
  const std::string biased = model.node("biased", "Add", {matmul, reals("b", {2}, {0, 5})});
  model.output(model.node("y", "MatMul", {biased, "w"}));
  capture({1, 2}, {200, 100}, "--precision fp16");
  EXPECT_THAT(trace("biased --trace 0,1"),
              testing::IsSupersetOf({"matmul = 70000.0", "biased = 70005.0", "biased = \"Inf\""}));
  EXPECT_THAT(run("tensor a.wgcap biased --trace 0,1"), HasSubstr("The device wrote Inf."));
}

TEST_F(Tracing, EndsAtWhatTheDeviceWroteForEveryKindOfGroup) {
  const std::string filters = model.weights("filters", {4, 2, 3, 2}, 1);
  const std::map<std::string, Attribute> window = {
      {"group", int64_t{2}}, {"strides", Shape{2, 1}}, {"dilations", Shape{1, 2}}, {"pads", Shape{1, 0, 1, 2}}};
  const std::string positions = model.integers("positions", {-1, 0, 2});
  const std::string picked = model.node("picked", "Gather", {"x", positions}, {{"axis", int64_t{2}}});
  const std::string best = model.node("best", "ArgMax", {"x"}, {{"axis", int64_t{2}}});
  const std::vector<std::string> outputs = {
      model.node("conv", "Conv", {"x", filters}, window),
      model.node("spread", "ConvTranspose", {"x", filters}, window),
      model.node("joined", "Concat", {picked, "x"}, {{"axis", int64_t{2}}}),
      model.node("soft", "Softmax", {"x"}, {{"axis", int64_t{1}}}),
      model.node("norm", "LayerNormalization", {"x", model.weights("gain", {3}, 1)}),
      model.node("sums", "CumSum", {"x", model.initializer("axis", tensor_from_integers(DType::I64, {}, {2}))}),
      model.node("square", "MatMul", {"x", model.node("turned", "Transpose", {"x"}, {{"perm", Shape{0, 1, 3, 2}}})}),
      model.node("put", "ScatterElements", {"x", best, model.weights("updates", {2, 4, 1, 3}, 1)},
                 {{"axis", int64_t{2}}})};
  for (const std::string& output : outputs) model.output(output);
  std::vector<double> x(120);
  for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(double(i * i));
  capture({2, 4, 5, 3}, x);
  for (const std::string& output : outputs) {
    run("tensor a.wgcap " + output + " -o out.npy");
    const Tensor written = read_npy(dir / "out.npy");
    for (int64_t i = 0; i < written.count(); i += 13) {
      const nlohmann::json answer = json("tensor a.wgcap " + output + " --trace " + std::to_string(i));
      EXPECT_NEAR(answer["trace"].back()["value"].get<double>(), written.real(i), 1e-4) << output << " " << i;
    }
  }
}

TEST_F(Tracing, SaysWhenTheInputsWereNotKept) {
  model.output(model.node("y", "Relu", {"x"}));
  capture({2}, {1, 2}, "--buffers stats");
  EXPECT_THAT(run("tensor a.wgcap y --trace 0", 2), HasSubstr("the values of 'x' were not kept"));
}

TEST_F(Tracing, RefusesADamagedDefinition) {
  const Term input{.primitive = "input", .shape = {3}, .tensor = 1};
  const auto last = [](const char* primitive, const Shape& parameters, const Shape& operands) {
    return Term{.primitive = primitive, .parameters = parameters, .operands = operands, .shape = {3}, .tensor = 2};
  };
  write_capture({input, last("view", {2, -1}, {0})});
  EXPECT_THAT(trace("y --trace 0"), ElementsAre("x = 3.0", "y = 3.0"));
  for (const Term& damaged :
       {last("view", {1, 1}, {0}), last("neg", {}, {1}), last("neg", {}, {int64_t{1} << 32}), last("add", {}, {0}),
        last("neg", {1}, {0}), last("launch", {}, {0}), last("reduce", {3, 1, 1, 99}, {0}), last("constant", {}, {})}) {
    write_capture({input, damaged});
    EXPECT_THAT(run("tensor a.wgcap y --trace 0", 2), HasSubstr("is damaged")) << damaged.primitive;
  }
  write_capture({});
  EXPECT_THAT(run("tensor a.wgcap y --trace 0", 2), HasSubstr("does not say what 'g' computes"));

  std::vector<Term> chain{input};
  for (int64_t i = 0; i < 5000; ++i) chain.push_back(last("add", {}, {i, i}));
  write_capture(chain);
  EXPECT_EQ(json("tensor a.wgcap y --trace 0")["trace"][10]["value"], 1024);
}

TEST_F(Tracing, ShowsTheReferenceAndTheDifference) {
  write_capture({});
  EXPECT_EQ(json("tensor a.wgcap y --reference local")["preview"].dump(), R"([[4.5,"NaN",7.0]])");
  const nlohmann::json gap = json("tensor a.wgcap y --reference local --difference -o gap.npy");
  EXPECT_EQ(gap["preview"].dump(), R"([[0.5,0.0,"Inf"]])");
  EXPECT_EQ(gap["max"], 0.5);
  EXPECT_EQ(read_npy(dir / "gap.npy").real(0), 0.5);
  EXPECT_THAT(run("tensor a.wgcap y --reference accumulated", 2), HasSubstr("was not kept"));
  EXPECT_THAT(run("tensor a.wgcap x --reference local", 2), HasSubstr("no group's output"));
}

}  // namespace
}  // namespace wg
