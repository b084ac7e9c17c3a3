// Loops, shapes that depend on values, parts of a graph and decoders: all that is settled while a model is lowered.
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "engine/base/error.h"
#include "engine/onnx/held_types.h"
#include "engine/onnx/import.h"
#include "engine/onnx/model_writer.h"
#include "engine/onnx/refusals.h"
#include "engine/reference/numbers.h"
#include "engine/tensor/npy.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

class Staged : public testing::Test, protected ModelWriter, protected ImportOptions {
 protected:
  using Numbers = std::vector<double>;

  std::string path() const {
    save(dir_ / "model.onnx");
    return dir_ / "model.onnx";
  }
  Model load() const { return import_model(path(), *this); }
  std::string given(const std::string& name, const Shape& shape, const Numbers& values, DType dtype = DType::F32) {
    give(name, tensor_from_reals(dtype, shape, values));
    return input(name, dtype, {shape.begin(), shape.end()});
  }
  void give(const std::string& name, const Tensor& tensor) {
    write_npy(input_files[name] = dir_ / (name + ".npy"), tensor);
  }
  std::string number(const std::string& name, double value, DType dtype = DType::F32) {
    return initializer(name, tensor_from_reals(dtype, {}, {value}));
  }

  static Numbers result(const Model& model, size_t index = 0) {
    const Tensor tensor = evaluate(model.graph, model.inputs, model.graph.outputs)[index];
    Numbers values(tensor.count());
    for (int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.real(i);
    return values;
  }
  void expect_refused(const std::string& cause) const {
    EXPECT_THAT([&] { load(); }, testing::ThrowsMessage<Error>(testing::HasSubstr(cause)));
  }

  // Multiplies x by an outer factor until it passes 100, and gives the last and all the products.
  void add_growing_loop(const std::string& most) {
    const Body body{{{"Mul", {"now", "factor"}, {"next"}, {}, "grow"},
                     {"Less", {"next", number("limit", 100)}, {"more"}},
                     {"Identity", {"next"}, {"shown"}}},
                    {"more", "next", "shown"},
                    {"turn", "goes", "now"}};
    add({"Loop",
         {most, number("yes", 1, DType::Bool), given("x", {}, {2})},
         {"last", "all"},
         {{"body", body}},
         "loop"});
    output("last");
    output("all");
  }

 private:
  TempDir dir_;
};

TEST_F(Staged, ABodyEndsALoopThatHasNoConditionOfItsOwn) {
  const Body body{{{"Add", {"now", "now"}, {"next"}}, {"Less", {"turn", number("two", 2, DType::I64)}, {"more"}}},
                  {"more", "next"},
                  {"turn", "goes", "now"}};
  add({"Loop", {number("most", 1e9, DType::I64), "", given("x", {}, {1})}, {"last"}, {{"body", body}}, "loop"});
  output("last");
  EXPECT_EQ(result(load()), Numbers{8});
}

TEST_F(Staged, FlexAttentionRunsItsGraphsOnScoresAndProbabilities) {
  const Body scores{{{"Add", {"s", given("bias", {2}, {0, std::log(3)})}, {"biased"}}}, {"biased"}, {"s"}};
  const Body weights{{{"Mul", {"p", "p"}, {"squared"}}}, {"squared"}, {"p"}};
  add({.op = "FlexAttention",
       .inputs = {given("q", {1, 1, 1, 1}, {0}), given("k", {1, 1, 2, 1}, {1, 2}), given("v", {1, 1, 2, 1}, {16, 32})},
       .outputs = {"y"},
       .attributes = {{"score_mod", scores}, {"prob_mod", weights}},
       .domain = "ai.onnx.preview"});
  output("y");
  EXPECT_NEAR(result(load())[0], 19, 1e-5);
}

TEST_F(Staged, OptimisersTakeAStep) {
  const std::vector<std::string> common{number("rate", 0.5), number("step", 1, DType::I64), given("w", {}, {10}),
                                        given("g", {}, {3})};
  const auto step = [&](const std::string& op, const std::vector<std::string>& states,
                        const std::map<std::string, Attribute>& attributes) {
    NodeSpec spec{
        .op = op, .inputs = common, .outputs = {op}, .attributes = attributes, .domain = "ai.onnx.preview.training"};
    for (const std::string& state : states) {
      spec.inputs.push_back(state);
      spec.outputs.push_back(op + state);
    }
    add(spec);
    output(op);
  };
  step("Adagrad", {number("a", 16)}, {{"decay_factor", 1.0F}, {"epsilon", 0.0F}});
  step("Momentum", {"a"}, {{"alpha", 0.5F}, {"beta", 2.0F}, {"mode", "nesterov"}, {"norm_coefficient", 0.5F}});
  step("Adam", {number("b", 5), number("c", 41)}, {{"alpha", 0.5F}, {"beta", 0.5F}, {"epsilon", 0.0F}});
  const Model model = load();
  EXPECT_NEAR(result(model, 0)[0], 10 - 0.25 * 3 / 5, 1e-6);
  EXPECT_NEAR(result(model, 1)[0], 10 - 0.5 * (8 + 0.5 * 24), 1e-6);
  EXPECT_NEAR(result(model, 2)[0], 10 - std::sqrt(0.5) * 4 / 5, 1e-6);
}

// -2.5 over the scale is -127.5 in f32, and a little more with the scale in f64.
TEST_F(Staged, AComputedScaleIsRoundedBeforeItDecidesATie) {
  const std::string scale = node("scale", "Div", {given("span", {}, {5}), number("steps", 255)});
  output(node("y", "QuantizeLinear", {given("x", {2}, {-2.5, 0.5}), scale, number("zero", 153, DType::U8)}));
  EXPECT_EQ(result(load()), (Numbers{26, 179}));
}

TEST_F(Staged, RealBinsHaveThePhaseThatOnnxRuntimeGives) {
  output(node("y", "STFT", {given("x", {1, 20, 1}, Numbers(20, -1)), number("hop", 5, DType::I64)}));
  const Numbers bins = result(load());
  EXPECT_THAT(bins[1], testing::AllOf(testing::Gt(0), testing::Lt(1e-14)));
  EXPECT_THAT(bins[21], testing::AllOf(testing::Lt(0), testing::Gt(-1e-14)));
}

TEST_F(Staged, AnAttributeThatIsRefusedIsListedWithoutLowering) {
  add({.op = "RotaryEmbedding",
       .inputs = {given("x", {1}, {0}), "x", "x", "x"},
       .outputs = {"y"},
       .attributes = {{"is_packed_batching", 1}},
       .name = "turn",
       .domain = "com.microsoft"});
  output("y");
  const std::vector<Refusal> refusals = find_refusals(path());
  ASSERT_EQ(refusals.size(), 1);
  EXPECT_EQ(describe(refusals[0]), "com.microsoft.RotaryEmbedding with its attribute 'is_packed_batching': turn");
}

TEST(HeldTypes, CodesHaveTheirSpecifiedValues) {
  const auto decoded = [](int type, int64_t count, const Shape& bytes) {
    return numbers_of<double>(decode_held(*find_held_type(type), {count},
                                          tensor_from_integers(DType::U8, {std::ssize(bytes)}, bytes).bytes.span));
  };
  using testing::ElementsAre;
  EXPECT_THAT(decoded(18, 4, {0x7f, 0x81, 0x40, 0x80}), ElementsAre(240, -0x1p-10, 1, testing::IsNan()));
  EXPECT_THAT(decoded(20, 3, {0xff, 0x01, 0x40}), ElementsAre(-57344, 0x1p-17, 1));
  EXPECT_THAT(decoded(24, 3, {0, 127, 255}), ElementsAre(0x1p-127, 1, testing::IsNan()));
  EXPECT_THAT(decoded(26, 5, {0xe4, 0x02}), ElementsAre(0, 1, -2, -1, -2));
}

TEST_F(Staged, ALoopTurnsUntilItsDataSaysStop) {
  number("factor", 3);
  add_growing_loop("");
  const Model model = load();
  EXPECT_EQ(result(model, 0), Numbers{162});
  EXPECT_EQ(result(model, 1), (Numbers{6, 18, 54, 162}));
  EXPECT_EQ(model.output_count, 2);
  EXPECT_EQ(model.decisions.size(), 4);
  EXPECT_THAT(model.graph.nodes, testing::Contains(testing::Field(&Node::name, "loop/3/grow")));
}

TEST_F(Staged, ALoopThatNeverTurnsKeepsItsStates) {
  number("factor", 3);
  add_growing_loop(number("none", 0, DType::I64));
  EXPECT_EQ(result(load(), 0), Numbers{2});
  EXPECT_EQ(result(load(), 1), Numbers{});
}

TEST_F(Staged, ALoopWithNoEndIsRefused) {
  const Body body{{}, {"goes", "now"}, {"turn", "goes", "now"}};
  output(node("loop", "Loop", {"", "", given("x", {}, {2})}, {{"body", body}}));
  expect_refused("turns more than 65536 times");
}

TEST_F(Staged, AScanTakesABranchInEachTurn) {
  const Body twice{{{"Add", {"item", "item"}, {"r"}}}, {"r"}};
  const Body body{{{"Less", {"sum", "item"}, {"is_large"}},
                   {"If", {"is_large"}, {"term"}, {{"then_branch", twice}, {"else_branch", Body{{}, {"item"}}}}},
                   {"Add", {"sum", "term"}, {"next"}}},
                  {"next", "next"},
                  {"sum", "item"}};
  add({"Scan",
       {number("zero", 0), given("x", {3}, {9, 1, 2})},
       {"total", "sums"},
       {{"body", body}, {"num_scan_inputs", 1}, {"scan_input_directions", Shape{1}}}});
  output("sums");
  EXPECT_EQ(result(load()), (Numbers{4, 5, 23}));
}

TEST_F(Staged, ARunThatDecidesOtherwiseCorrectsThePlan) {
  output(node("places", "NonZero", {node("positive", "Relu", {given("x", {3}, {1, -1, 2})})}));
  const Model model = load();
  EXPECT_EQ(result(model), (Numbers{0, 2}));
  std::vector<Tensor> outputs = evaluate_rounded(model.graph, model.inputs, model.graph.outputs);
  EXPECT_FALSE(corrected_decisions(model, outputs));
  outputs.back() = tensor_from_reals(DType::F32, {3}, {0, 0, 2});
  decided = corrected_decisions(model, outputs).value();
  EXPECT_EQ(result(load()), Numbers{2});
}

TEST_F(Staged, EachLargeStageRunsOnlyWhatIsNew) {
  // Its products count as too many for the reference.
  const std::string wide = node("wide", "Expand", {given("x", {1, 1}, {1}), integers("size", {1200, 1200})});
  const auto first = [&](const std::string& name) { return node(name + "_max", "ReduceMax", {name}); };
  node("a", "MatMul", {wide, wide});
  output(node("one", "NonZero", {first("a")}));
  output(node("two", "NonZero", {first(node("b", "MatMul", {"a", "a"}))}));
  std::vector<int64_t> matmuls;
  run_stage = [&](const Graph& stage, const TensorMap& /*inputs*/) {
    matmuls.push_back(std::ranges::count_if(stage.values, [](const Value& value) { return value.is<MatMul>(); }));
    std::vector<Tensor> zeros;
    for (const ValueId id : stage.outputs)
      zeros.push_back(tensor_from_bytes(DType::F32, stage[id].shape, std::vector<std::byte>(4 * stage[id].count())));
    return zeros;
  };
  load();
  EXPECT_THAT(matmuls, testing::ElementsAre(1, 1));
}

TEST_F(Staged, APredictedLengthMayComeFromSeededInputs) {
  const std::string guess = node(
      "guess", "MatMul", {input("x", DType::F32, {2}), initializer("w", tensor_from_reals(DType::F32, {2}, {0, 0}))});
  output(node("steps", "Range", {guess, number("end", 3), number("one", 1)}));
  EXPECT_EQ(result(load()), (Numbers{0, 1, 2}));
  EXPECT_THAT(load().notices, testing::Contains(testing::HasSubstr("the seeded input 'x' decides")));
}

TEST_F(Staged, RandomNumbersFollowTheSeed) {
  output(node("noise", "RandomUniform", {}, {{"shape", Shape{1000}}, {"low", 2.0F}, {"high", 4.0F}}));
  const Numbers first = result(load());
  EXPECT_EQ(result(load()), first);
  EXPECT_THAT(first, testing::Each(testing::AllOf(testing::Ge(2), testing::Le(4))));
  EXPECT_NEAR(std::accumulate(first.begin(), first.end(), 0.0) / 1000, 3, 0.1);
  seed = 1;
  EXPECT_NE(result(load()), first);
}

TEST_F(Staged, APartStartsAndEndsWhereItIsTold) {
  add({"Neg", {given("x", {2}, {1, -2})}, {"negated"}, {}, "negate"});
  output(node("end", "ImageDecoder", {node("relu", "Relu", {"negated"})}));
  to = {"relu"};
  from = {"relu"};
  const Model model = load();
  EXPECT_EQ(result(model), (Numbers{0, 2}));
  EXPECT_TRUE(model.graph[model.graph[model.graph.outputs[0]].inputs[0]].is<Input>());
  give("negated", tensor_from_reals(DType::F32, {3}, {5, -6, 7}));
  EXPECT_EQ(result(load()), (Numbers{5, 0, 7}));
  from = {"end"};
  expect_refused("--from 'end' leads to none");
  to = {"nothing"};
  expect_refused("--to 'nothing' is neither");
}

TEST_F(Staged, AllRefusalsAreFoundAtOnce) {
  const Body odd{{{"Odd", {"x"}, {"r"}, {}, "odd"}}, {"r"}};
  input("x", DType::F32, {2});
  output(node("choice", "If", {"x"}, {{"then_branch", odd}, {"else_branch", Body{{}, {"x"}}}}));
  output(node("loop", "Loop", {"", "", "x"}, {{"body", Body{odd.nodes, {"goes", "r"}, {"turn", "goes", "now"}}}}));
  output(node("sum", "Add", {"x", external_initializer("w", DType::F32, {2}, "lost.bin")}));
  add({"Attention", {"x", "x", "x", "", "", "", "x"}, {"y"}, {}, "packed", {}, "com.microsoft"});
  output("y");
  std::vector<std::string> lines;
  for (const Refusal& refusal : find_refusals(path())) lines.push_back(describe(refusal));
  EXPECT_THAT(lines, testing::ElementsAre("Odd: loop/odd", "com.microsoft.Attention with its input 6: packed",
                                          testing::EndsWith("lost.bin is missing: sum"),
                                          "Odd, if its branch is taken: choice/then/odd"));
}

}  // namespace
}  // namespace wg
