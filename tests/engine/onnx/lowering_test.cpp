// Single operators against results worked by hand from the ONNX specification.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/onnx/import.h"
#include "engine/reference/reference.h"
#include "resources/samples/model_writer.h"
#include "tests/support/temp_dir.h"

namespace wg {
namespace {

using Reals = std::vector<double>;

Tensor f32(const Shape& shape, const Reals& values) { return tensor_from_reals(DType::F32, shape, values); }
Tensor f32(const Reals& values) { return f32({std::ssize(values)}, values); }
Tensor i64(const Shape& shape, const Shape& values) { return tensor_from_integers(DType::I64, shape, values); }
Tensor i64(const Shape& values) { return i64({std::ssize(values)}, values); }
Tensor signal(const Reals& values) { return f32({1, 1, std::ssize(values)}, values); }
Tensor matrix() { return f32({2, 3}, {1, 2, 3, 4, 5, 6}); }

struct Call {
  std::string op;
  std::vector<Tensor> inputs;
  std::map<std::string, Attribute> attributes;
  int64_t opset = 20;
};

Model import_call(const Call& call, size_t output_count) {
  ModelWriter writer(call.opset);
  NodeSpec node{.op = call.op, .attributes = call.attributes, .name = "subject"};
  for (const Tensor& input : call.inputs)
    node.inputs.push_back(writer.initializer(fmt::format("x{}", node.inputs.size()), input));
  for (size_t i = 0; i < output_count; ++i) writer.output(node.outputs.emplace_back(fmt::format("y{}", i)));
  writer.add(node);
  const TempDir dir;
  writer.save(dir / "model.onnx");
  return import_model(dir / "model.onnx", {});
}

template <typename... Tensors>
void expect(const Call& call, const Tensors&... outputs) {
  const std::vector<Tensor> expected{outputs...};
  const Graph graph = import_call(call, expected.size()).graph;
  const std::vector<Tensor> actual = evaluate(graph, {}, graph.outputs);
  SCOPED_TRACE(call.op + "\n" + print(graph));
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(graph[graph.outputs[i]].dtype, expected[i].dtype);
    EXPECT_EQ(actual[i].shape, expected[i].shape);
    EXPECT_LT(relative_l2_error(actual[i], expected[i]), 1e-6);
  }
}

void expect_refusal(const Call& call, const std::string& cause) {
  using testing::HasSubstr;
  EXPECT_THAT([&] { import_call(call, 1); },
              testing::ThrowsMessage<Error>(AllOf(HasSubstr("subject"), HasSubstr(cause))));
}

TEST(Lowering, Elementwise) {
  expect({"Sum", {f32({2, 1}, {10, 20}), f32({1, 2}), f32({100})}}, f32({2, 2}, {111, 112, 121, 122}));
  expect({"Mean", {f32({1}), f32({2}), f32({6})}}, f32({3}));
  expect({"Pow", {f32({-2, 3}), i64({3, 2})}}, f32({-8, 9}));
  expect({"Pow", {i64({9}), f32({0.5})}}, i64({3}));
  expect({"GreaterOrEqual", {i64({1, 2, 3}), i64({2})}}, convert(i64({0, 1, 1}), DType::Bool));
  expect({"IsInf", {f32({INFINITY, -INFINITY, 1})}, {{"detect_negative", 0}}}, convert(i64({1, 0, 0}), DType::Bool));
  expect({"Cast", {f32({-1.9, 2.9})}, {{"to", 7}}}, i64({-1, 2}));
  expect({"Gelu", {f32({-2})}, {{"approximate", "tanh"}}}, f32({-0.04540231}));
}

TEST(Lowering, OlderOpsetsHoldOperandsInAttributes) {
  expect({"Clip", {f32({-5, 0, 5})}, {{"min", -1.0F}, {"max", 2.0F}}, 9}, f32({-1, 0, 2}));
  expect({"Clip", {f32({-5, 0, 5}), f32({}, {-1})}}, f32({-1, 0, 5}));
  expect({"Slice", {matrix()}, {{"starts", Shape{-1}}, {"ends", Shape{9}}}, 9}, f32({1, 3}, {4, 5, 6}));
  expect({"Unsqueeze", {f32({1, 2})}, {{"axes", Shape{-1, 0}}}, 11}, f32({1, 2, 1}, {1, 2}));
  expect({"ReduceMean", {matrix()}, {{"axes", Shape{0}}, {"keepdims", 0}}, 13}, f32({2.5, 3.5, 4.5}));
  expect_refusal({"Add", {matrix(), matrix()}, {}, 6}, "Add before opset 7");
}

TEST(Lowering, SoftmaxFlattensBeforeOpset13) {
  const Tensor zeros = f32({1, 2, 2}, Reals(4, 0));
  expect({"Softmax", {zeros}, {{"axis", 1}}, 12}, f32({1, 2, 2}, Reals(4, 0.25)));
  expect({"Softmax", {zeros}, {{"axis", 1}}, 13}, f32({1, 2, 2}, Reals(4, 0.5)));
}

TEST(Lowering, ShapesAndConstants) {
  expect({"Shape", {matrix()}, {{"start", -1}}}, i64({3}));
  expect({"Reshape", {matrix(), i64({0, -1, 1})}}, f32({2, 3, 1}, {1, 2, 3, 4, 5, 6}));
  expect({"Flatten", {f32({1, 2})}, {{"axis", 1}}}, f32({2, 1}, {1, 2}));
  expect({"Squeeze", {signal({1, 2})}}, f32({1, 2}));
  expect({"Expand", {f32({2, 1}, {1, 2}), i64({1, 1, 2})}}, f32({1, 2, 2}, {1, 1, 2, 2}));
  expect({"ConstantOfShape", {i64({3})}, {{"value", i64({7})}}}, i64({7, 7, 7}));
  expect({"Range", {i64({}, {10}), i64({}, {3}), i64({}, {-3})}}, i64({10, 7, 4}));
  expect({"Constant", {}, {{"value_floats", std::vector{1.5F, 2.0F}}}}, f32({1.5, 2}));
}

TEST(Lowering, AHugeFillTakesNoMemory) {
  const Graph graph = import_call({"ConstantOfShape", {i64({1 << 20, 1 << 20})}}, 1).graph;
  EXPECT_TRUE(graph[graph.outputs[0]].is<View>());
}

TEST(Lowering, SlicesAndSplits) {
  expect({"Slice", {matrix(), i64({INT64_MAX}), i64({INT64_MIN}), i64({1}), i64({-2})}}, f32({2, 2}, {3, 1, 6, 4}));
  expect({"Slice", {matrix(), i64({5}), i64({9})}}, f32({0, 3}, {}));
  expect({"Split", {f32({1, 2, 3})}, {{"num_outputs", 2}}}, f32({1, 2}), f32({3}));
  expect({"Split", {matrix(), i64({1, 2})}, {{"axis", -1}}}, f32({2, 1}, {1, 4}), f32({2, 2}, {2, 3, 5, 6}));
}

TEST(Lowering, Gathers) {
  expect({"Gather", {matrix(), i64({}, {-1})}, {{"axis", 1}}}, f32({3, 6}));
  expect({"GatherElements", {matrix(), i64({1, 2}, {1, 0})}}, f32({1, 2}, {4, 2}));
  expect({"GatherND", {matrix(), i64({2, 2}, {1, -1, 0, 1})}}, f32({6, 2}));
  expect({"GatherND", {matrix(), i64({2, 1}, {2, 0})}, {{"batch_dims", 1}}}, f32({3, 4}));
}

TEST(Lowering, Reductions) {
  expect({"ReduceSum", {matrix()}}, f32({1, 1}, {21}));
  expect({"ReduceSum", {matrix()}, {{"noop_with_empty_axes", 1}}}, matrix());
  expect({"ArgMax", {f32({3, 1, 3})}, {{"select_last_index", 1}}}, i64({2}));
  expect({"GlobalAveragePool", {signal({1, 2, 6})}}, signal({3}));
}

TEST(Lowering, Norms) {
  expect({"LayerNormalization", {f32({1, 7}), f32({5, 10}), f32({1, 1})}, {{"epsilon", 16.0F}}}, f32({-2, 7}), f32({4}),
         f32({0.2}));
  expect({"RMSNormalization", {f32({1, 7}), f32({5, 10})}, {{"epsilon", 0.0F}}, 23}, f32({1, 14}));
  expect({"InstanceNormalization", {signal({1, 7}), f32({5}), f32({1})}, {{"epsilon", 16.0F}}}, signal({-2, 4}));
  expect({"BatchNormalization", {signal({1, 7}), f32({4}), f32({1}), f32({3}), f32({3})}, {{"epsilon", 1.0F}}},
         signal({-3, 9}));
}

TEST(Lowering, GemmTransposesAndScales) {
  expect({"Gemm", {f32({1, 3}, {1, 0, 1}), matrix(), f32({1, 2})}, {{"transB", 1}, {"alpha", 2.0F}, {"beta", 10.0F}}},
         f32({1, 2}, {18, 40}));
}

TEST(Lowering, ConvolutionsPadOnTheStatedSide) {
  const std::vector operands{signal({1, 2, 3}), signal({1, 10}), f32({100})};
  expect({"Conv", operands, {{"auto_pad", "SAME_UPPER"}}}, signal({121, 132, 103}));
  expect({"Conv", operands, {{"auto_pad", "SAME_LOWER"}}}, signal({110, 121, 132}));
  expect({"ConvTranspose", operands, {{"output_shape", Shape{3}}}}, signal({112, 123, 130}));
  expect({"ConvTranspose", operands, {{"strides", Shape{2}}, {"output_padding", Shape{1}}, {"pads", Shape{2, 0}}}},
         signal({102, 120, 103, 130, 100}));
}

TEST(Lowering, PoolsCountPaddingButNotOverhang) {
  Call pool{"AveragePool",
            {signal({3, 6, 9, 12})},
            {{"kernel_shape", Shape{3}}, {"strides", Shape{2}}, {"pads", Shape{1, 1}}, {"ceil_mode", 1}}};
  expect(pool, signal({4.5, 9, 12}));
  pool.attributes["count_include_pad"] = 1;
  expect(pool, signal({3, 9, 6}));
  expect(
      {"MaxPool", {signal({-1, -2, -3})}, {{"kernel_shape", Shape{2}}, {"dilations", Shape{2}}, {"pads", Shape{1, 1}}}},
      signal({-2, -1, -2}), i64({1, 1, 3}, {1, 0, 1}));
}

TEST(Lowering, Resize) {
  const Tensor none = f32({0}, {});
  expect({"Resize", {f32({1, 2}), none, f32({2})}}, f32({1, 1, 2, 2}));
  expect({"Resize", {f32({0, 4}), none, f32({2})}, {{"mode", "linear"}}}, f32({0, 1, 3, 4}));
  expect({"Resize", {f32({0, 4}), f32({2})}, {{"mode", "linear"}}, 10}, f32({0, 2, 4, 4}));
  expect({"Resize",
          {f32({0, 6}), none, none, i64({4})},
          {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}},
         f32({0, 2, 4, 6}));
  expect({"Resize", {f32({0, 32, 0, 0}), none, none, i64({1})}, {{"mode", "cubic"}}}, f32({19}));
  expect(
      {"Resize",
       {f32({0, 4}), f32({0.5, 1.5}), none, i64({3})},
       {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 9.0F}}},
      f32({2, 4, 9}));
}

TEST(Lowering, BadOperandsAndAttributesAreNamed) {
  expect_refusal({"Add", {matrix()}}, "input 1 is missing");
  expect_refusal({"Softmax", {matrix()}, {{"axis", 2}}}, "axis 2 is out of range");
  expect_refusal({"Softmax", {matrix()}, {{"axis", "last"}}}, "'axis' has the wrong type");
  expect_refusal({"Reshape", {matrix(), i64({4, -1})}}, "cannot reshape 2x3 to 4x-1");
  expect_refusal({"Transpose", {matrix()}, {{"perm", Shape{0, 0}}}}, "each axis");
  expect_refusal({"MaxPool", {signal({1})}}, "'kernel_shape' is missing");
  expect_refusal({"MaxPool", {signal({1})}, {{"kernel_shape", Shape{2}}}}, "does not fit");
  expect_refusal({"Conv", {signal({1}), signal({1})}, {{"strides", Shape{0}}}}, "'strides'");
  expect_refusal({"Conv", {signal({1}), signal({1})}, {{"group", 2}}}, "channels and the groups");
  expect_refusal({"Resize", {matrix()}, {{"mode", "sinc"}}}, "not one of nearest, linear, cubic");
  expect_refusal({"Range", {i64({0}), i64({1}), i64({0})}}, "no end");
  expect_refusal({"Range", {i64({0}), i64({INT64_MAX}), i64({1})}}, "the limit is");
}

}  // namespace
}  // namespace wg
