// Inputs with defaults, dimensions that are formulas, and the arithmetic that decides shapes.
#include <gmock/gmock.h>

#include "engine/base/error.h"
#include "engine/onnx/formula.h"
#include "engine/onnx/import.h"
#include "engine/reference/reference.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/stats.h"
#include "resources/samples/model_writer.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor number(double value, DType dtype = DType::F32) { return tensor_from_reals(dtype, {1}, {value}); }

class Inputs : public testing::Test, protected ModelWriter, protected ImportOptions {
 protected:
  Model load() const {
    save(dir / "model.onnx");
    return import_model(dir / "model.onnx", *this);
  }
  Tensor result() const {
    const Model model = load();
    return evaluate(model.graph, model.inputs, model.graph.outputs)[0];
  }
  std::vector<Shape> shapes() const {
    std::vector<Shape> all;
    for (const auto& [id, tensor] : load().inputs) all.push_back(tensor.shape);
    return all;
  }
  // x - w, where w comes first among the inputs and is 1 by default.
  void add_difference() {
    initializer(input("w", DType::F32, {1}), number(1));
    output(node("y", "Sub", {input("x", DType::F32, {1}), "w"}));
  }
  void add_decoder_inputs() {
    output(input("mask", DType::F32, {"past + 1"}));
    output(input("keys", DType::F32, {"past", "2*(past//2)"}));
  }

  TempDir dir;
};

TEST_F(Inputs, ADefaultStandsUntilTheInputIsGiven) {
  add_difference();
  write_npy(input_files["x"] = dir / "x.npy", number(10));
  EXPECT_EQ(result().real(0), 9);
  EXPECT_EQ(read_model_inputs(dir / "model.onnx").size(), 1);
  write_npy(input_files["w"] = dir / "w.npy", number(3));
  EXPECT_EQ(result().real(0), 7);
}

TEST_F(Inputs, AFolderNumbersAllInputsOrOnlyThoseWithoutADefault) {
  add_difference();
  input_folder = dir / ".";
  write_tensor_proto(dir / "input_0.pb", number(10));
  EXPECT_EQ(result().real(0), 10 - 1);
  write_tensor_proto(dir / "input_1.pb", number(3));
  EXPECT_EQ(result().real(0), 3 - 10);
}

TEST_F(Inputs, AFormulaFollowsFromItsSymbols) {
  add_decoder_inputs();
  EXPECT_THAT(shapes(), ElementsAre(Shape{2}, Shape{1, 0}));
  EXPECT_THAT(load().notices, ElementsAre(HasSubstr("--dim past=N")));
  dims["past"] = 7;
  EXPECT_THAT(shapes(), ElementsAre(Shape{8}, Shape{7, 6}));
  // Exporters write "past + 1" also where more than one token may follow.
  dims["past + 1"] = 9;
  EXPECT_THAT(shapes(), ElementsAre(Shape{9}, Shape{7, 6}));
}

TEST_F(Inputs, ASymbolFollowsFromAFormulaThatIsGiven) {
  add_decoder_inputs();
  write_npy(input_files["mask"] = dir / "mask.npy", tensor_from_reals(DType::F32, {5}, {1, 1, 1, 1, 1}));
  EXPECT_THAT(shapes(), ElementsAre(Shape{5}, Shape{4, 4}));
}

TEST_F(Inputs, ANameWithAHyphenOrASpaceIsNoFormula) {
  output(input("x", DType::F32, {"n-samples", "batch size", "dim-1"}));
  EXPECT_THAT(shapes(), ElementsAre(Shape{1, 1, 1}));
}

TEST(Formula, FollowsPythonsRules) {
  const auto value = [](std::string_view text) {
    return evaluate_formula(text, {{"s0", 7}}).value_or(FormulaResult{.value = -1}).value;
  };
  EXPECT_EQ(value("1 + 2*s0**2 - 3 - 1"), 95);
  EXPECT_EQ(value("floor(s0/2 - 1/2) + ceiling(s0/4)"), 5);
  EXPECT_EQ(value("Max(1, Min(s0, 4)) + Mod(s0, 4) + -s0 % 4"), 8);
  for (const char* text : {"", "s0 +", "(s0", "sqrt(s0)", "a b"}) EXPECT_EQ(value(text), -1) << text;
  EXPECT_EQ(value(std::string(100'000, '(')), -1);
}

TEST_F(Inputs, SeededIndicesLeaveRoomForAnOffset) {
  const std::string shifted = node("shifted", "Add", {input("ids", DType::I64, {200}), integers("offset", {2})});
  output(node("y", "Gather", {weights("table", {10}, 1), shifted}));
  const TensorStats ids = compute_stats(load().inputs.at(0));
  EXPECT_GT(ids.max, 0);
  EXPECT_LT(ids.max + 2, 10);
}

// (big + 1) - big is 0 where big + 1 rounds to big, and 1 where it does not.
TEST(ShapeArithmetic, IsDoneInTheModelsOwnType) {
  const std::tuple<DType, double, int64_t> cases[] = {
      {DType::F16, 2048, 0}, {DType::F32, 2048, 1}, {DType::F32, 0x1p24, 0}, {DType::F64, 0x1p24, 1}};
  for (const auto& [dtype, big, length] : cases) {
    ModelWriter writer;
    writer.initializer("big", number(big, dtype));
    writer.node("sum", "Add", {"big", writer.initializer("one", number(1, dtype))});
    writer.node("length", "Cast", {writer.node("gap", "Sub", {"sum", "big"})}, {{"to", 7}});
    writer.output(writer.node("y", "ConstantOfShape", {"length"}));
    const TempDir dir;
    writer.save(dir / "model.onnx");
    const Graph graph = import_model(dir / "model.onnx", {}).graph;
    EXPECT_EQ(graph[graph.outputs[0]].shape, Shape{length}) << name_of(dtype) << " " << big;
  }
}

}  // namespace
}  // namespace wg
