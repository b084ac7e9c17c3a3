// Loops, shapes that depend on values, parts of a graph and decoders: all that is settled while a model is lowered.
#include <gmock/gmock.h>

#include <numeric>

#include "engine/base/error.h"
#include "engine/onnx/import.h"
#include "engine/onnx/model_writer.h"
#include "engine/onnx/refusals.h"
#include "engine/reference/reference.h"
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
  add({"MatMulNBits", {"x", "x", "x", "", "x"}, {"y"}, {}, "packed", {}, "com.microsoft"});
  output("y");
  std::vector<std::string> lines;
  for (const Refusal& refusal : find_refusals(path())) lines.push_back(describe(refusal));
  EXPECT_THAT(lines, testing::ElementsAre("Odd: loop/odd", "com.microsoft.MatMulNBits with its input 4: packed",
                                          testing::EndsWith("lost.bin is missing: sum"),
                                          "Odd, if its branch is taken: choice/then/odd"));
}

}  // namespace
}  // namespace wg
