// Decoders, `fp16`, `shrink` and shared weights, through the real program.
#include <filesystem>

#include "engine/onnx/import.h"
#include "engine/onnx/model_writer.h"
#include "engine/tensor/npy.h"
#include "tests/app/cli/program.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

using testing::HasSubstr;

class ModelTools : public ProgramTest {
 protected:
  std::string number(const std::string& name, double value, DType dtype = DType::F32) {
    return model.initializer(name, tensor_from_reals(dtype, {}, {value}));
  }
  std::vector<double> numbers_in(const std::string& file) const {
    const Tensor tensor = read_tensor_file(dir / file);
    std::vector<double> values(tensor.count());
    for (int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.real(i);
    return values;
  }
  static std::vector<std::string> kept_nodes(const nlohmann::json& result) {
    std::vector<std::string> kept;
    for (const auto& node : result["fp32"]) kept.push_back(node.value("node", "") + " " + node.value("reason", ""));
    return kept;
  }

  ModelWriter model;
};

TEST_F(ModelTools, ADecoderIsFedItsCacheAndEachTokenIsAnIteration) {
  // It picks the sum of all tokens so far and of the mask, modulo 11.
  const std::string ids = model.input("input_ids", DType::I64, {1, "count"});
  const std::string past = model.input("past_key_values.0.key", DType::I64, {1, 1, "past", 1});
  const std::string fresh = model.node("fresh", "Reshape", {ids, model.integers("shape", {1, 1, -1, 1})});
  const std::string present = model.node("present.0.key", "Concat", {past, fresh}, {{"axis", 2}});
  const std::string mask = model.input("attention_mask", DType::I64, {1, "total"});
  const std::string sum = model.node(
      "sum", "Add",
      {model.node("ids_sum", "ReduceSum", {present}, {{"keepdims", 0}}), model.node("mask_sum", "ReduceSum", {mask})});
  const std::string eleven = number("eleven", 11, DType::I64);
  model.output(model.node("logits", "OneHot",
                          {model.node("pick", "Mod", {sum, eleven}), eleven,
                           model.initializer("flags", tensor_from_reals(DType::F32, {2}, {0, 1}))}));
  model.output(present);
  model.save(dir / "decoder.onnx");
  write_npy(dir / "ids.npy", tensor_from_integers(DType::I64, {1, 2}, {1, 2}));
  run("run decoder.onnx -o a.wgcap --input input_ids=ids.npy --tokens 4 --outputs results --runs 2");
  EXPECT_THAT(numbers_in("results/output_0.npy"), testing::ElementsAre(5, 0, 1, 3));
  EXPECT_EQ(sql(dir / "a.wgcap", "SELECT DISTINCT substr(name, 1, 7), iteration FROM passes ORDER BY 1"),
            "token_1|1\ntoken_2|2\ntoken_3|3\ntoken_4|4\n");
  EXPECT_THAT(run("report a.wgcap --by iteration"), HasSubstr("4 iterations"));
  EXPECT_THAT(run("run decoder.onnx -o b.wgcap --tokens 0", 2), HasSubstr("--tokens takes"));
}

TEST_F(ModelTools, PaddingBeforeAPromptTakesNoPosition) {
  // It picks each token's position.
  model.input("input_ids", DType::I64, {1, "count"});
  model.input("attention_mask", DType::I64, {1, "total"});
  model.output(model.node("logits", "OneHot",
                          {model.input("position_ids", DType::I64, {1, "count"}), number("size", 9, DType::I64),
                           model.initializer("flags", tensor_from_reals(DType::F32, {2}, {0, 1}))}));
  model.output(model.node("present", "Identity", {model.input("past", DType::F32, {1})}));
  model.save(dir / "decoder.onnx");
  write_npy(dir / "mask.npy", tensor_from_integers(DType::I64, {1, 4}, {0, 0, 1, 1}));
  run("run decoder.onnx -o a.wgcap --input attention_mask=mask.npy --dim count=4 --tokens 2 --outputs results --device "
      "cpu");
  EXPECT_THAT(numbers_in("results/output_0.npy"), testing::ElementsAre(1, 2));
}

TEST_F(ModelTools, ShapesFollowTheDevicesOwnRounding) {
  // The sum is above 1 in fp32, and 1 in fp16.
  const std::string sum = model.node("sum", "Add", {model.input("x", DType::F32, {2}), number("one", 1)});
  model.output(model.node("places", "NonZero", {model.node("rest", "Sub", {sum, "one"})}));
  model.save(dir / "model.onnx");
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2}, {1e-4, 3}));
  for (const std::string device : {"cpu", "vulkan"}) {
    const std::string command =
        "run model.onnx -o a.wgcap --force --input x=x.npy --outputs results --no-fuse --device ";
    run(command + device);
    EXPECT_THAT(numbers_in("results/output_0.npy"), testing::ElementsAre(0, 1));
    run(command + device + " --precision fp16");
    EXPECT_THAT(numbers_in("results/output_0.npy"), testing::ElementsAre(1));
  }
}

TEST_F(ModelTools, ALoopThatRoundingKeepsTurningIsRefused) {
  // In fp16, 4,100 less 1 is 4,100.
  const Body body{{{"Sub", {"now", number("one", 1)}, {"next"}}, {"Greater", {"next", number("end", 4096)}, {"more"}}},
                  {"more", "next"},
                  {"turn", "goes", "now"}};
  model.output(model.node("loop", "Loop", {"", number("yes", 1, DType::Bool), model.input("x", DType::F32, {1})},
                          {{"body", body}}));
  model.save(dir / "model.onnx");
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {1}, {4100}));
  EXPECT_THAT(run("run model.onnx -o a.wgcap --input x=x.npy --device cpu --no-fuse --precision fp16", 2),
              HasSubstr("keeps a loop turning"));
}

TEST_F(ModelTools, Fp16KeepsWhatOverflowsAndWhatCancels) {
  const std::string x =
      model.node("mix", "MatMul", {model.input("x", DType::F32, {4, 8}), model.weights("w", {8, 8}, 1)});
  const std::string large = model.node("large", "Mul", {model.node("up", "Mul", {x, number("k", 1000)}), "k"});
  const std::string small = model.node("small", "Div", {large, number("m", 1e6)});
  const std::string shifted = model.node("shift", "Add", {small, number("offset", 2000)});
  model.output(model.node("y", "Tanh", {model.node("unshift", "Sub", {shifted, "offset"})}), DType::F32, {4, 8});
  model.save(dir / "model.onnx");
  EXPECT_THAT(kept_nodes(json("fp16 model.onnx -o half.onnx")),
              testing::ElementsAre("large range", "small range", "shift accuracy", "unshift accuracy"));

  run("run model.onnx -o a.wgcap --outputs exact --device cpu");
  run("run half.onnx -o b.wgcap --outputs rounded --no-fuse --check");
  const double error = relative_l2_error(read_npy(dir / "rounded/output_0.npy"), read_npy(dir / "exact/output_0.npy"));
  EXPECT_GT(error, 1e-5);
  EXPECT_LT(error, 1e-2);
  EXPECT_THAT(run("fp16 model.onnx -o half.onnx", 2), HasSubstr("--force"));
  EXPECT_THAT(run("fp16 model.onnx -o model.onnx --force", 2), HasSubstr("the model itself"));
  EXPECT_THAT(run("fp16 model.onnx -o other.onnx --tolerance nan", 2), HasSubstr("positive number"));
  EXPECT_THAT(run("fp16 model.onnx -o nowhere/half.onnx", 2), HasSubstr("cannot write"));
}

TEST_F(ModelTools, Fp16LeavesRoomWhereAnotherLayerOverflows) {
  std::string x = model.input("x", DType::F32, {4});
  for (const auto& [layer, gain] : {std::pair{"0", 2}, {"1", 100}, {"2", 1000}}) {
    const std::string name = layer;
    const std::string raised = model.node("raise" + name, "Add", {x, number("gain" + name, gain)});
    x = model.node("squash" + name, "Tanh", {model.node("square" + name, "Mul", {raised, raised})});
  }
  model.output(x);
  model.save(dir / "model.onnx");
  EXPECT_THAT(kept_nodes(json("fp16 model.onnx -o half.onnx")),
              testing::ElementsAre("square1 headroom", "squash1 headroom", "square2 range", "squash2 range"));
}

TEST_F(ModelTools, Fp16TriesSpecialTokensWhereTheIdsAreSeeded) {
  std::vector<double> table(5000, 3);
  table[1] = 300;
  const std::string row = model.node("row", "Gather",
                                     {model.initializer("table", tensor_from_reals(DType::F32, {5000}, table)),
                                      model.input("input_ids", DType::I64, {1, 2})});
  model.output(model.node("square", "Mul", {row, row}));
  model.save(dir / "model.onnx");
  EXPECT_THAT(kept_nodes(json("fp16 model.onnx -o half.onnx")), testing::ElementsAre("square range"));
}

TEST_F(ModelTools, Fp16KeepsPositionsAndWhatDecidesAShape) {
  const std::string places = model.node("places", "Cast", {model.input("at", DType::I64, {2})}, {{"to", 1}});
  const std::string waves = model.node("waves", "Sin", {model.node("angles", "Mul", {places, number("rate", 0.5)})});
  model.output(model.node("y", "Mul", {waves, model.input("x", DType::F32, {2})}));
  // 4,099 is 4,100 in fp16, which is within the tolerance and yet another length.
  const std::string length =
      model.node("length", "Cast", {model.node("sum", "Add", {"x", number("base", 4096)})}, {{"to", 7}});
  model.output(model.node("ones", "ConstantOfShape", {length}));
  model.save(dir / "model.onnx");
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2}, {3, -4094}));
  EXPECT_THAT(kept_nodes(json("fp16 model.onnx -o half.onnx --input x=x.npy")),
              testing::UnorderedElementsAre("places position", "angles position", "waves position", "sum accuracy",
                                            "length accuracy"));
}

TEST_F(ModelTools, Fp16NeedsFewTrialsWhereManyNodesMatter) {
  constexpr int kNodes = 600;
  std::string x = model.input("x", DType::F32, {64});
  for (int i = 0; i < kNodes; ++i)
    x = model.node("step" + std::to_string(i), "Add",
                   {x, number("k" + std::to_string(i), i % 2 == 0 ? 1 + 0.37 * i : -0.63 - 0.37 * i)});
  model.output(x);
  model.save(dir / "model.onnx");
  const nlohmann::json result = json("fp16 model.onnx -o half.onnx --tolerance 5e-2");
  EXPECT_GT(result["fp16_count"], 50);
  EXPECT_GT(result["fp32"].size(), 50);
  EXPECT_LT(result["trials"], kNodes / 3);
}

TEST_F(ModelTools, ShrinkKeepsTheTableThatAnIndexOverruns) {
  const std::string index = model.node("index", "Cast", {model.input("x", DType::F32, {4})}, {{"to", 7}});
  model.output(model.node("row", "Gather", {model.weights("table", {8}, 1), index}));
  model.save(dir / "model.onnx");
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {4}, {7, 5, 8, 6}));
  run("shrink model.onnx -o case --input x=x.npy --device cpu");
  EXPECT_THAT(numbers_in("case/test_data_set_0/input_0.pb"), testing::ElementsAre(8));
}

TEST_F(ModelTools, AShapeThatIsRefusedNamesTheNodeThatOverflowed) {
  const std::string square = model.node("square", "Mul", {model.input("x", DType::F32, {1}), "x"});
  const std::string length = model.node("length", "Cast", {model.node("root", "Sqrt", {square})}, {{"to", 7}});
  model.output(model.node("ones", "ConstantOfShape", {length}));
  model.save(dir / "model.onnx");
  const std::string command = "run model.onnx -o a.wgcap --input x=x.npy --device cpu --no-fuse";
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {1}, {1e30}));
  EXPECT_THAT(run(command, 2), HasSubstr("node 'square' gives an infinity"));
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {1}, {300}));
  EXPECT_THAT(run(command + " --precision fp16", 2), HasSubstr("node 'square' gives 90000, too large for fp16"));
}

TEST_F(ModelTools, Bf16RoundsToEightBitsAndHasTheRangeOfFp32) {
  model.output(model.node("square", "Mul", {model.input("x", DType::F32, {2}), "x"}));
  model.save(dir / "model.onnx");
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {2}, {19, 0x1p40}));
  for (const std::string device : {"cpu", "vulkan"}) {
    run("run model.onnx -o a.wgcap --force --input x=x.npy --outputs results --precision bf16 --check --device " +
        device);
    EXPECT_THAT(numbers_in("results/output_0.npy"), testing::ElementsAre(360, 0x1p80));
  }
}

TEST_F(ModelTools, ShrinkLeavesOneNodeAndTheElementsThatOverflow) {
  std::vector<double> values(24, 1);
  values[17] = 300;
  write_npy(dir / "x.npy", tensor_from_reals(DType::F32, {4, 6}, values));
  const std::string weights = model.initializer("w", tensor_from_reals(DType::F32, {6, 4}, values));
  const std::string positive = model.node("abs", "Abs", {model.input("x", DType::F32, {4, 6})});
  const std::string scaled = model.node("scale", "Mul", {weights, number("k", 200)});
  model.output(model.node("y", "Tanh", {model.node("product", "MatMul", {positive, scaled})}));
  model.save(dir / "model.onnx");
  const std::string command = "shrink model.onnx -o case --input x=x.npy --device cpu";
  EXPECT_THAT(run(command, 2), HasSubstr("no fault"));
  EXPECT_FALSE(std::filesystem::exists(dir / "case"));

  const nlohmann::json result = json(command + " --precision fp16");
  EXPECT_EQ(result["nodes"], nlohmann::json::array({"product"}));
  EXPECT_LE(numbers_in("case/test_data_set_0/input_0.pb").size(), 3);
  EXPECT_THAT(run("conformance case --device cpu"), HasSubstr("1 passed"));
  run("run case/model.onnx --inputs case/test_data_set_0 -o a.wgcap --precision fp16 --check", 1);
  EXPECT_EQ(nlohmann::json::parse(contents("case/expect.json"))["first_fault"]["node"], "product");
  EXPECT_THAT(run(command + " --precision fp16", 2), HasSubstr("--force"));
}

TEST_F(ModelTools, CapturesOfALargeModelShareItsWeightsAndSayWhenTheyAreGone) {
  namespace fs = std::filesystem;
  constexpr int64_t kRows = 4500;
  const std::string table = model.weights("table", {kRows, 1000}, 1);
  model.output(model.node("row", "Gather", {table, model.input("id", DType::I64, {1})}));
  model.save(dir / "model.onnx");
  const auto files = [&] { return std::distance(fs::directory_iterator(dir / "warpglass-weights"), {}); };
  run("run model.onnx -o a.wgcap --runs 1 --device cpu");
  EXPECT_THAT(contents("err"), HasSubstr("warpglass-weights"));
  const auto count = files();
  run("run model.onnx -o b.wgcap --runs 1 --device vulkan --seed 1");
  EXPECT_EQ(files(), count);
  EXPECT_LT(fs::file_size(dir / "b.wgcap"), 4 << 20);
  run("run model.onnx -o whole.wgcap --runs 1 --device cpu --self-contained");
  run("extract b.wgcap --pass 1 -o pass.wgcap");
  run("upgrade b.wgcap -o copy.wgcap");
  run("tensor b.wgcap table -o b.npy");

  fs::remove_all(dir / "warpglass-weights");
  EXPECT_THAT(run("tensor b.wgcap table -o lost.npy", 2), HasSubstr("warpglass-weights"));
  for (const std::string name : {"whole", "pass", "copy"}) {
    run("tensor " + name + ".wgcap table -o " + name + ".npy");
    EXPECT_TRUE(contents(name + ".npy") == contents("b.npy"));
  }
}

}  // namespace
}  // namespace wg
