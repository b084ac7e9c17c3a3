// Reading a model and binding its inputs, and the message for each way that either goes wrong.
#include "engine/onnx/import.h"

#include <gmock/gmock.h>
#include <onnx/onnx_pb.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/onnx/operators.h"
#include "engine/reference/reference.h"
#include "engine/tensor/npy.h"
#include "engine/tensor/stats.h"
#include "resources/samples/model_writer.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Tensor vector_of(const std::vector<double>& values, DType dtype = DType::F32) {
  return tensor_from_reals(dtype, {std::ssize(values)}, values);
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i) values[i] = tensor.real(i);
  return values;
}

std::vector<double> output_of(const Model& model, size_t index = 0) {
  return values_of(evaluate(model.graph, model.inputs, model.graph.outputs)[index]);
}

template <typename Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.cause(), Cause::BadInput);
    return error.what();
  }
  return "no refusal";
}

class Import : public testing::Test, protected ModelWriter, protected ImportOptions {
 protected:
  std::string file(const std::string& name) const { return dir_ / name; }
  Model load() const {
    save(file("model.onnx"));
    Model model = import_model(file("model.onnx"), *this);
    validate(model.graph);
    return model;
  }
  std::string refusal() const {
    return refusal_of([&] { load(); });
  }
  void give(const std::string& name, const Tensor& tensor) {
    write_npy(input_files[name] = file(name + ".npy"), tensor);
  }
  void add_negation(const std::vector<Dim>& shape) { output(node("y", "Neg", {input("x", DType::F32, shape)})); }
  void add_external(const std::string& location, int64_t offset = 0) {
    output(node("y", "Neg", {external_initializer("w", DType::F32, {2}, location, offset)}));
  }

 private:
  TempDir dir_;
};

TEST_F(Import, RefusesFilesThatAreNotWholeModels) {
  const std::string path = file("broken.onnx");
  const auto message = [&] { return refusal_of([&] { import_model(path, {}); }); };
  EXPECT_THAT(message(), HasSubstr("No such file"));
  write_file(path, as_bytes("some text, and no model"));
  EXPECT_THAT(message(), HasSubstr("not an ONNX model"));

  add_negation({2});
  load();
  const SharedBytes whole = map_file(file("model.onnx"));
  for (size_t size = 0; size < whole.span.size(); ++size) {
    write_file(path, whole.span.first(size));
    EXPECT_THAT(message(), HasSubstr("truncated")) << size;
  }
}

TEST_F(Import, SortsALongChainThatIsStoredBackwards) {
  constexpr int kLength = 30001;
  for (int i = kLength; i > 0; --i) node(std::to_string(i), "Neg", {std::to_string(i - 1)});
  initializer("0", vector_of({5}));
  output(std::to_string(kLength));
  EXPECT_THAT(output_of(load()), ElementsAre(-5));
}

TEST_F(Import, RefusesACycle) {
  node("a", "Neg", {"b"});
  output(node("b", "Neg", {"a"}));
  EXPECT_THAT(refusal(), HasSubstr("cycle through node 'a'"));
}

TEST_F(Import, RefusesATensorThatIsMadeNeverOrTwice) {
  output(node("a", "Neg", {"ghost"}));
  EXPECT_THAT(refusal(), HasSubstr("node 'a' reads the tensor 'ghost'"));
  initializer("a", vector_of({1}));
  EXPECT_THAT(refusal(), HasSubstr("'a' is defined twice"));
}

TEST_F(Import, ListsEveryNeededUnsupportedOperatorWithItsNodes) {
  node("first", "ImageDecoder", {input("x", DType::F32, {2})});
  node("second", "ImageDecoder", {"first"});
  node("unused", "StringSplit", {"x"});
  add({.op = "Relu", .inputs = {"second"}, .outputs = {"y"}, .name = "third", .domain = "com.example"});
  output("y");
  output(node("fourth", "Cast", {"x"}, {{"to", 8}}));
  EXPECT_EQ(refusal(),
            "the model has 3 unsupported operators:\n  Cast to type 8 (string): fourth\n"
            "  ImageDecoder: first, second\n  com.example.Relu: third");
}

TEST_F(Import, NamesTheNodeWhoseOperandsDoNotFit) {
  output(node("product", "MatMul", {input("x", DType::F32, {2, 3}), "x"}));
  EXPECT_EQ(refusal(), "node 'product' (MatMul): cannot multiply the matrices 2x3 and 2x3");
}

TEST_F(Import, MakesNodeNamesUnique) {
  add({.op = "Neg", .inputs = {input("x", DType::F32, {})}, .outputs = {"a"}});
  add({.op = "Neg", .inputs = {"a"}, .outputs = {"b"}, .name = "Neg_0"});
  add({.op = "Neg", .inputs = {"b"}, .outputs = {"c"}, .name = "Neg_0"});
  output("c");
  std::vector<std::string> names;
  for (const Node& entry : load().graph.nodes) names.push_back(entry.name);
  EXPECT_THAT(names, ElementsAre("Neg_0_", "Neg_0", "Neg_0_2"));
}

TEST_F(Import, ReadsModulesAndSourceLinesOfBothExporters) {
  add({.op = "Neg",
       .inputs = {input("x", DType::F32, {})},
       .outputs = {"a"},
       .metadata = {{"pkg.torch.onnx.name_scopes", "['', 'net', 'net.layers.0', 'neg_1']"},
                    {"pkg.torch.onnx.stack_trace",
                     "File \"main.py\", line 5, in forward\n  File \"net.py\", line 123, in forward\n"
                     "  File \"torch/nn/modules/linear.py\", line 9, in forward"}}});
  output(node("/net/layer1/layer1.0/conv/Neg", "Neg", {"a"}));
  const Graph graph = load().graph;
  EXPECT_EQ(graph.nodes[0].module, "net.layers.0");
  EXPECT_EQ(graph.nodes[0].source, "net.py:123");
  EXPECT_THAT(graph.nodes[0].stack, ElementsAre(Frame{"torch/nn/modules/linear.py", 9, "forward"},
                                                Frame{"net.py", 123, "forward"}, Frame{"main.py", 5, "forward"}));
  EXPECT_EQ(graph.nodes[1].module, "net.layer1.0.conv");
}

TEST_F(Import, GivesEachOutputANamedValueOfItsOwn) {
  output(node("same", "Identity", {input("x", DType::F32, {1})}));
  output("same");
  output("x");
  give("x", vector_of({4}));
  const Model model = load();
  EXPECT_THAT(model.graph.outputs, ElementsAre(1, 2, 3));
  EXPECT_EQ(model.graph[2].name, "same");
  EXPECT_EQ(model.graph[3].name, "x");
  EXPECT_THAT(output_of(model, 2), ElementsAre(4));
}

TEST_F(Import, AnInputWithAnInitializerIsAConstant) {
  add_negation({1});
  initializer("x", vector_of({3}));
  const Model model = load();
  EXPECT_TRUE(model.graph.inputs.empty());
  EXPECT_THAT(output_of(model), ElementsAre(-3));
}

TEST_F(Import, ReadsExternalWeightsAndSaysWhenTheyAreMissingOrShort) {
  add_external("weights.bin", 4);
  EXPECT_THAT(refusal(), HasSubstr("weights.bin is missing"));
  write_file(file("weights.bin"), vector_of({1, 2}).bytes.span);
  EXPECT_THAT(refusal(), HasSubstr("'weights.bin' is cut short"));
  write_file(file("weights.bin"), vector_of({1, 2, 3}).bytes.span);
  EXPECT_THAT(output_of(load()), ElementsAre(-2, -3));
}

TEST_F(Import, RefusesWeightsOutsideTheModelsFolder) {
  write_file(file("outside.bin"), vector_of({1, 2}).bytes.span);
  ASSERT_EQ(mkdir(file("inner").c_str(), 0700), 0);
  ASSERT_EQ(symlink("../outside.bin", file("inner/link.bin").c_str()), 0);
  for (const std::string& location : {std::string("../outside.bin"), std::string("link.bin"), file("outside.bin")}) {
    ModelWriter writer;
    writer.output(writer.external_initializer("w", DType::F32, {2}, location));
    writer.save(file("inner/model.onnx"));
    EXPECT_THAT(refusal_of([&] { import_model(file("inner/model.onnx"), {}); }),
                HasSubstr("leaves the model's folder"));
  }
}

TEST_F(Import, BindsDimensionsFromFlagsAndTakesTheRestAsOne) {
  add_negation({"batch", "tokens", 4});
  dims["tokens"] = 3;
  const Model model = load();
  EXPECT_EQ(model.inputs.at(0).shape, (Shape{1, 3, 4}));
  EXPECT_THAT(model.notices, ElementsAre(HasSubstr("--dim batch=N")));
  EXPECT_THAT(read_model_inputs(file("model.onnx")).at(0).dims, ElementsAre("batch", "tokens", "4"));
  dims["bach"] = 2;
  EXPECT_EQ(refusal(), "the model has no dimension 'bach'; it has batch, tokens");
}

TEST_F(Import, RefusesAnAbsurdInputBeforeMakingIt) {
  add_negation({"batch", 1000});
  dims["batch"] = 100'000'000'000;
  EXPECT_THAT(refusal(), HasSubstr("too large"));
}

TEST_F(Import, RefusesAWrongInputNameTypeOrShape) {
  add_negation({"n", "n"});
  give("x", vector_of({1}, DType::I64));
  EXPECT_THAT(refusal(), HasSubstr("'x' must have the type f32"));
  give("x", vector_of({1}));
  EXPECT_THAT(refusal(), HasSubstr("'x' must have the shape n x n,"));
  give("x", tensor_from_reals(DType::F32, {1, 2}, {1, 2}));
  EXPECT_THAT(refusal(), HasSubstr("with n=1"));
  give("z", vector_of({1}));
  EXPECT_EQ(refusal(), "the model has no input 'z'; it has x");
}

TEST_F(Import, ReadsAFolderOfInputsAndNarrowsDoubles) {
  output(node("y", "Sub", {input("a", DType::F32, {"n"}), input("b", DType::F32, {"n"})}));
  input_folder = file(".");
  EXPECT_THAT(refusal(), HasSubstr("neither input_0.pb nor a.npy"));
  write_tensor_proto(file("input_0.pb"), vector_of({5, 7}));
  write_npy(file("b.npy"), vector_of({1, 2}, DType::F64));
  const Model model = load();
  EXPECT_EQ(model.inputs.at(1).dtype, DType::F32);
  EXPECT_THAT(output_of(model), ElementsAre(4, 5));
}

TEST_F(Import, RefusesADoubleThatAFloatCannotHold) {
  add_negation({2});
  give("x", vector_of({INFINITY, 1e39}, DType::F64));
  EXPECT_THAT(refusal(), HasSubstr("'x' is computed as f32, which cannot hold the value 1e+39 at element 1"));
}

TEST_F(Import, RefusesAGivenIndexThatIsOutOfRange) {
  node("first_two", "Slice", {input("ids", DType::I64, {3}), integers("start", {0}), integers("end", {2})});
  output(node("embed", "Gather", {weights("table", {3, 2}, 1), "first_two"}));
  give("ids", vector_of({-3, 2, 99999}, DType::I64));
  EXPECT_EQ(output_of(load()).size(), 4);
  give("ids", vector_of({0, 3, 0}, DType::I64));
  EXPECT_EQ(refusal(), "the input 'ids' gives the index 3, but node 'embed' indexes a table of 3 entries");
}

TEST_F(Import, RefusesAConstantIndexThatIsOutOfRange) {
  output(node("pick", "Gather", {weights("table", {3, 2}, 1), integers("ids", {-4})}));
  EXPECT_EQ(refusal(), "a constant gives the index -4, but node 'pick' indexes a table of 3 entries");
}

TEST_F(Import, RefusesATensorOfTooManyAxes) {
  add_negation(std::vector<Dim>(65, 1));
  EXPECT_THAT(refusal(), HasSubstr("65 axes"));
}

TEST_F(Import, SpecialisesToAGivenInputThatDecidesAShape) {
  output(node("y", "Reshape", {input("x", DType::F32, {6}), input("sizes", DType::I64, {2})}));
  EXPECT_THAT(refusal(), HasSubstr("--input sizes=FILE"));
  give("sizes", vector_of({-1, 2}, DType::I64));
  const Model model = load();
  EXPECT_EQ(model.graph[model.graph.outputs[0]].shape, (Shape{3, 2}));
  EXPECT_THAT(model.notices, testing::Contains(HasSubstr("specialised")));
}

TEST_F(Import, SeedsInputsThatAreValidForTheirUse) {
  output(node("y", "Gather", {weights("table", {3, 2}, 1), input("ids", DType::I64, {10, 10})}));
  input("attention_mask", DType::I64, {2});
  const Model model = load();
  const TensorStats ids = compute_stats(model.inputs.at(0));
  EXPECT_EQ(ids.min, 0);
  EXPECT_EQ(ids.max, 2);
  EXPECT_THAT(values_of(model.inputs.at(1)), ElementsAre(1, 1));
  EXPECT_EQ(compute_stats(load().inputs.at(0)).hash, ids.hash);
  seed = 1;
  EXPECT_NE(compute_stats(load().inputs.at(0)).hash, ids.hash);
}

TEST_F(Import, ReadsATensorFromItsTypedField) {
  onnx::TensorProto proto;
  proto.add_dims(2);
  const auto read_as = [&](int code) {
    proto.set_data_type(code);
    write_file(file("tensor.pb"), as_bytes(proto.SerializeAsString()));
    return values_of(read_tensor_file(file("tensor.pb")));
  };
  proto.add_int32_data(0x3c00);
  EXPECT_THAT(refusal_of([&] { read_as(onnx::TensorProto::INT32); }), HasSubstr("needs 8 bytes"));
  proto.add_int32_data(0xc000);
  EXPECT_THAT(read_as(onnx::TensorProto::FLOAT16), ElementsAre(1, -2));
  EXPECT_THAT(read_as(onnx::TensorProto::INT32), ElementsAre(0x3c00, 0xc000));
  for (const int value : {3, 4}) {
    proto.add_float_data(static_cast<float>(value) / 2);
    proto.add_int64_data(-value);
    proto.add_uint64_data(value);
  }
  EXPECT_THAT(read_as(onnx::TensorProto::FLOAT), ElementsAre(1.5, 2));
  EXPECT_THAT(read_as(onnx::TensorProto::INT64), ElementsAre(-3, -4));
  EXPECT_THAT(read_as(onnx::TensorProto::UINT32), ElementsAre(3, 4));
  EXPECT_THAT(refusal_of([&] { read_as(onnx::TensorProto::STRING); }), HasSubstr("strings are not supported"));
}

TEST_F(Import, InlinesNestedFunctionsWithTheirAttributes) {
  function("local", "Leak", {"x"},
           {{{"LeakyRelu", {"x"}, {"y"}, {{"alpha", AttributeReference{"slope"}}}}}, {"y", "x"}}, {{"slope", 0.5F}});
  function("local", "Twice", {"x"},
           {{{.op = "Leak", .inputs = {"x"}, .outputs = {"t", "same"}, .domain = "local"},
             {.op = "Leak",
              .inputs = {"t"},
              .outputs = {"y"},
              .attributes = {{"slope", AttributeReference{"second"}}},
              .domain = "local"}},
            {"y", "same"}});
  initializer("t", vector_of({-8}));
  add({.op = "Twice", .inputs = {"t"}, .outputs = {"a", "b"}, .attributes = {{"second", 0.25F}}, .domain = "local"});
  add({.op = "Twice", .inputs = {"t"}, .outputs = {"c"}, .domain = "local"});
  for (const char* name : {"a", "b", "c"}) output(name);
  const Model model = load();
  EXPECT_THAT(output_of(model, 0), ElementsAre(-1));
  EXPECT_THAT(output_of(model, 1), ElementsAre(-8));
  EXPECT_THAT(output_of(model, 2), ElementsAre(-2));
}

TEST_F(Import, RefusesAFunctionThatCallsItself) {
  function("", "Ping", {"x"}, {{{"Pong", {"x"}, {"y"}}}, {"y"}});
  function("", "Pong", {"x"}, {{{"Ping", {"x"}, {"y"}}}, {"y"}});
  output(node("y", "Ping", {input("x", DType::F32, {})}));
  EXPECT_EQ(refusal(), "the function 'Ping' calls itself");
}

TEST_F(Import, LowersOnlyTheBranchThatIsTaken) {
  const Body negate{{{"Neg", {"x"}, {"r"}}}, {"r"}};
  const Body unsupported{{{"ImageDecoder", {"x"}, {"r"}}}, {"r"}};
  const Body nested{{{"If", {"inner"}, {"s"}, {{"then_branch", unsupported}, {"else_branch", negate}}}}, {"s"}};
  output(
      node("y", "If", {input("outer", DType::Bool, {1})}, {{"then_branch", Body{{}, {"x"}}}, {"else_branch", nested}}));
  node("x", "Abs", {initializer("w", vector_of({-3}))});
  input("inner", DType::Bool, {1});
  EXPECT_THAT(refusal(), HasSubstr("'outer' decide which branch of an If is taken"));
  give("outer", vector_of({1}, DType::Bool));
  EXPECT_THAT(output_of(load()), ElementsAre(3));
  give("outer", vector_of({0}, DType::Bool));
  give("inner", vector_of({0}, DType::Bool));
  EXPECT_THAT(output_of(load()), ElementsAre(-3));
  give("inner", vector_of({1}, DType::Bool));
  EXPECT_THAT(refusal(), HasSubstr("ImageDecoder is not supported"));
}

TEST_F(Import, ResolvesSequencesButGivesNoneAsAnOutput) {
  node("parts", "SplitToSequence",
       {initializer("x", vector_of({1, 2, 3})), initializer("size", tensor_from_integers(DType::I64, {}, {2}))});
  output(node("last", "SequenceAt", {"parts", integers("position", {-1})}));
  output(node("stacked", "ConcatFromSequence", {node("pair", "SequenceConstruct", {"x", "x"})},
              {{"axis", -1}, {"new_axis", 1}}));
  EXPECT_THAT(output_of(load(), 0), ElementsAre(3));
  EXPECT_THAT(output_of(load(), 1), ElementsAre(1, 1, 2, 2, 3, 3));
  output("parts");
  EXPECT_EQ(refusal(), "the model's output 'parts' is a sequence, not a tensor");
}

TEST(Operators, TheManualHoldsTheCurrentTable) {
  const SharedBytes manual = map_file(WG_FIXTURES "/../../docs/operators.md");
  EXPECT_TRUE(as_text(manual.span).ends_with("\n\n" + operators_as_markdown()))
      << "replace the table in docs/operators.md with the output of `warpglass operators --markdown`";
}

TEST(Samples, RunAtAnyBatchWithFiniteOutputs) {
  const std::map<std::string, Shape> shapes{{"/transformer.onnx", {2, 64, 256}}, {"/cnn.onnx", {2, 10}}};
  for (const auto& [name, shape] : shapes) {
    const Model model = import_model(WG_SAMPLES + name, {.dims = {{"batch", 2}}});
    const Tensor output = evaluate(model.graph, model.inputs, model.graph.outputs)[0];
    const TensorStats stats = compute_stats(output);
    EXPECT_EQ(output.shape, shape);
    EXPECT_EQ(stats.nan_count + stats.inf_count, 0);
    EXPECT_LT(stats.min, stats.max);
  }
}

}  // namespace
}  // namespace wg
