// Single operators against results worked by hand from the ONNX specification.
#include <gmock/gmock.h>

#include <cmath>

#include "engine/base/error.h"
#include "engine/graph/builder.h"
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
  expect({"Gemm", {f32({1, 2, 1}, {1, -1}), matrix()}, {{"transA", 1}}, 29}, f32({1, 1, 3}, {-3, -3, -3}));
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

TEST(Lowering, APoolsIndicesNeverPointAtPadding) {
  const auto bytes = [](const Shape& values) { return tensor_from_integers(DType::I8, {1, 1, 4}, values); };
  expect({"MaxPool", {bytes({-128, -128, 5, -128})}, {{"kernel_shape", Shape{3}}, {"pads", Shape{1, 1}}}},
         bytes({-128, 5, 5, 5}), i64({1, 1, 4}, {0, 2, 2, 2}));
}

// ONNX Runtime's quantiser writes these for 4-bit and 16-bit codes below opset 21.
TEST(Lowering, MicrosoftsQuantisingOperators) {
  const Tensor codes = tensor_from_integers(DType::I16, {2}, Shape{-1000, 3});
  const Tensor zero = tensor_from_integers(DType::I16, {}, Shape{1});
  expect({"com.microsoft.QuantizeLinear", {f32({-500.5, 1}), f32({}, {0.5}), zero}}, codes);
  expect({"com.microsoft.DequantizeLinear", {codes, f32({}, {0.5}), zero}}, f32({-500.5, 1}));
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

TEST(Lowering, CornersAlignToTheWholeLengthThatAScaleGives) {
  expect({"Resize",
          {f32({1, 2, 3, 4}), f32({0}, {}), f32({0.6})},
          {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}},
         f32({1, 4}));
}

// As PyTorch and ONNX Runtime have it.
TEST(Lowering, AnAverageCountsPaddingButNotWhatCeilModeAdds) {
  expect({"AveragePool",
          {signal({3, 6, 9, 12})},
          {{"kernel_shape", Shape{3}},
           {"strides", Shape{2}},
           {"pads", Shape{1, 1}},
           {"ceil_mode", 1},
           {"count_include_pad", 1}}},
         signal({3, 9, 6}));
}

TEST(Lowering, Activations) {
  const Tensor x = f32({-2, 3});
  expect({"Elu", {x}, {{"alpha", 2.0F}}}, f32({2 * std::expm1(-2), 3}));
  expect({"Celu", {x}, {{"alpha", 2.0F}}}, f32({2 * std::expm1(-1), 3}));
  expect({"PRelu", {x, f32({0.25})}}, f32({-0.5, 3}));
  expect({"HardSwish", {x}}, f32({-1.0 / 3, 3}));
  expect({"Softsign", {x}}, f32({-2.0 / 3, 0.75}));
  expect({"ThresholdedRelu", {f32({1, 1.5})}}, f32({0, 1.5}));
  expect({"com.microsoft.BiasGelu", {x, f32({3, -3})}}, f32({0.84134475, 0}));
}

TEST(Lowering, PadsInEveryMode) {
  const Tensor x = f32({1, 2, 3});
  expect({"Pad", {x}, {{"pads", Shape{-1, 1}}, {"value", 9.0F}}, 10}, f32({2, 3, 9}));
  expect({"Pad", {x, i64({3, 1})}, {{"mode", "reflect"}}}, f32({2, 3, 2, 1, 2, 3, 2}));
  expect({"Pad", {x, i64({2, 0})}, {{"mode", "edge"}}}, f32({1, 1, 1, 2, 3}));
  expect({"Pad", {x, i64({1, 1})}, {{"mode", "wrap"}}}, f32({3, 1, 2, 3, 1}));
  expect_refusal({"Pad", {x, i64({-2, -2})}}, "remove more than the whole");
}

TEST(Lowering, Scatters) {
  expect(
      {"ScatterElements", {matrix(), i64({1, 2}, {-1, 2}), f32({1, 2}, {10, 20})}, {{"axis", 1}, {"reduction", "add"}}},
      f32({2, 3}, {1, 2, 33, 4, 5, 6}));
  expect({"ScatterElements", {f32({1, 2}), i64({0, 0}), f32({3, 8})}, {{"reduction", "mean"}}, 29}, f32({4, 2}));
  expect({"ScatterND", {matrix(), i64({1, 2}, {-1, -3}), f32({9})}}, f32({2, 3}, {1, 2, 3, 9, 5, 6}));
}

TEST(Lowering, Positions) {
  expect({"Tile", {f32({2, 1}, {1, 2}), i64({2, 2})}}, f32({4, 2}, {1, 1, 2, 2, 1, 1, 2, 2}));
  expect({"Trilu", {matrix(), i64({}, {1})}}, f32({2, 3}, {0, 2, 3, 0, 0, 6}));
  expect({"EyeLike", {matrix()}, {{"k", -1}}}, f32({2, 3}, {0, 0, 0, 1, 0, 0}));
  expect({"OneHot", {i64({-1, 5}), i64({2}), f32({3, 7})}}, f32({2, 2}, {3, 7, 3, 3}));
  expect({"TopK", {f32({1, 5, 5, 2})}, {{"k", 3}}, 9}, f32({5, 5, 2}), i64({1, 2, 3}));
  expect({"Hardmax", {f32({1, 5, 5})}}, f32({0, 1, 0}));
  expect({"CumSum", {f32({1, 2, 3}), i64({}, {0})}, {{"exclusive", 1}, {"reverse", 1}}}, f32({5, 3, 0}));
  expect({"DepthToSpace", {f32({1, 8, 1, 1}, {0, 1, 2, 3, 4, 5, 6, 7})}, {{"blocksize", 2}}},
         f32({1, 2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}));
}

TEST(Lowering, LogSumExpNeitherOverflowsNorMakesNaNs) {
  expect({"ReduceLogSumExp", {f32({2, 2}, {1000, 1000, -INFINITY, -INFINITY}), i64({1})}, {{"keepdims", 0}}},
         f32({1000 + std::log(2), -INFINITY}));
}

TEST(Lowering, NormsOverChannels) {
  const Tensor x = f32({1, 2, 1}, {1, 7});
  expect({"GroupNormalization", {x, f32({5}), f32({1})}, {{"num_groups", 1}, {"epsilon", 16.0F}}, 18},
         f32({1, 2, 1}, {-2, 4}));
  expect({"LRN", {x}, {{"size", 2}, {"alpha", 2.0F}, {"beta", 1.0F}}}, f32({1, 2, 1}, {1.0 / 51, 7.0 / 50}));
  expect({"LpNormalization", {f32({2, 2}, {3, 4, 0, 0})}}, f32({2, 2}, {0.6, 0.8, 0, 0}));
  expect({"com.microsoft.SkipLayerNormalization",
          {f32({0, 3}), f32({1, 1}), f32({5, 10}), f32({1, 1}), f32({0, 3})},
          {{"epsilon", 16.0F}}},
         f32({-2, 7}));
}

TEST(Lowering, Einsum) {
  const auto einsum = [](const std::string& equation, const std::vector<Tensor>& operands) {
    return Call{"Einsum", operands, {{"equation", equation}}};
  };
  expect(einsum("ba", {matrix()}), f32({3, 2}, {1, 4, 2, 5, 3, 6}));
  expect(einsum("ii", {f32({2, 2}, {1, 2, 3, 4})}), f32({}, {5}));
  expect(einsum("...i, ...i -> ...", {matrix(), f32({1, 0, 1})}), f32({4, 10}));
  expect(einsum("ij,kj,k->i", {matrix(), matrix(), f32({1, -1})}), f32({-18, -45}));
  expect_refusal(einsum("ij->k", {matrix()}), "new or a repeated letter");
  expect_refusal(einsum("i", {matrix()}), "does not fit 2x3");
}

// With queries of zero, attention is the mean of the values that each may see.
TEST(Lowering, AttentionMasks) {
  const auto tokens = [](const Reals& values) { return f32({1, 1, std::ssize(values), 1}, values); };
  const Tensor zeros = tokens({0, 0, 0});
  const Tensor values = tokens({2, 4, 12});
  expect({"Attention", {zeros, values, values}, {{"is_causal", 1}}, 23}, tokens({2, 3, 6}));
  expect({"Attention", {zeros, values, values}, {{"left_window_size", 0}, {"right_window_size", 1}}, 25},
         tokens({3, 8, 12}));
  const Tensor short_mask = convert(i64({3, 2}, {0, 0, 0, 1, 1, 1}), DType::Bool);
  expect({"Attention", {zeros, values, values, short_mask}, {}, 24}, tokens({0, 4, 3}));
  const Tensor two_heads = f32({1, 1, 2}, {5, 7});
  expect(
      {"Attention", {f32({1, 1, 4}, Reals(4, 0)), two_heads, two_heads}, {{"q_num_heads", 4}, {"kv_num_heads", 2}}, 23},
      f32({1, 1, 4}, {5, 5, 7, 7}));
}

TEST(Lowering, RotaryEmbeddingTurnsPairs) {
  Call quarter_turn{"RotaryEmbedding", {f32({1, 1, 1, 4}, {1, 2, 3, 4}), signal({0, 0}), signal({1, 1})}, {}, 23};
  expect(quarter_turn, f32({1, 1, 1, 4}, {-3, -4, 1, 2}));
  quarter_turn.attributes["interleaved"] = 1;
  expect(quarter_turn, f32({1, 1, 1, 4}, {-2, 1, -4, 3}));
}

TEST(Lowering, DropoutPassesItsOperandOnUnlessItTrains) {
  const Tensor yes = convert(i64({}, {1}), DType::Bool);
  expect({"Dropout", {f32({}, {4}), f32({}, {0}), yes}}, f32({}, {4}), yes);
  // NumPy's RandomState(0) starts with 0.549, 0.715, 0.603, 0.545, 0.424 and 0.646.
  expect({"Dropout", {matrix(), f32({}, {0.6}), yes}, {{"seed", 0}}}, f32({2, 3}, {0, 5, 7.5, 0, 0, 15}));
}

TEST(Lowering, InverseAndHyperbolicFunctionsKeepTheirPrecisionAtTheEnds) {
  const auto expect_each = [](const char* op, const Reals& points, double (*function)(double)) {
    for (const double x : points) expect({op, {f32({x})}}, f32({function(static_cast<float>(x))}));
  };
  expect_each("Asin", {-1, 1e-20, 0.5, 2}, std::asin);
  expect_each("Acos", {-1, 0, 0.999999, 1}, std::acos);
  expect_each("Sinh", {-89, 1e-20, 3}, std::sinh);
  expect_each("Cosh", {-89, 0, 3}, std::cosh);
  expect_each("Asinh", {-3e38, 0, 1e-20, 2}, std::asinh);
  expect_each("Acosh", {0.5, 1, 1.000001, 2, 3e38}, std::acosh);
  expect_each("Atanh", {-1, 1e-20, 0.9}, std::atanh);
}

TEST(Lowering, Bits) {
  const auto i8 = [](const Shape& values) { return convert(i64(values), DType::I8); };
  expect({"BitShift", {i8({-7, -7, 7, 7}), i8({1, 8, 7, -1})}, {{"direction", "RIGHT"}}}, i8({-4, -1, 0, 0}));
  expect({"BitShift", {i8({-7, 3, 3}), i8({1, 7, 8})}, {{"direction", "LEFT"}}}, i8({-14, -128, 0}));
  expect({"BitwiseNot", {i8({0, 5})}}, i8({-1, -6}));
  expect({"BitCast", {f32({1})}, {{"to", 6}}, 26}, convert(i64({0x3f800000}), DType::I32));
  const Tensor codes = convert(i64({0, 1, 2, 3, 4, 5, 6, 7}), DType::U8);
  const Tensor words = convert(i64({136, 198, 250}), DType::U8);
  expect({"Pack", {codes}, {{"bits", 3}}, 29}, words);
  expect({"Unpack", {words, i64({}, {8})}, {{"bits", 3}}, 29}, codes);
}

TEST(Lowering, TheHostPicksIndices) {
  expect({"NonZero", {f32({2, 2}, {0, NAN, -0.0, 3})}}, i64({2, 2}, {0, 1, 1, 1}));
  expect({"Compress", {matrix(), convert(i64({0, 1}), DType::Bool)}, {{"axis", 1}}}, f32({2, 1}, {2, 5}));
  expect({"Unique", {f32({2, 1, 1, 3, 4, 3})}, {{"sorted", 0}}}, f32({2, 1, 3, 4}), i64({0, 1, 3, 4}),
         i64({0, 1, 1, 2, 3, 2}), i64({1, 2, 2, 1}));
  // The first two boxes share two thirds of their union.
  const Tensor boxes = f32({1, 3, 4}, {0, 0, 1, 2, 1, 3, 0, 0, 5, 5, 6, 6});
  Call call{"NonMaxSuppression", {boxes, signal({0.8, 0.9, 0.2}), i64({3}), f32({0.6})}};
  expect(call, i64({2, 3}, {0, 0, 1, 0, 0, 2}));
  call.inputs.back() = f32({0.7});
  call.inputs.push_back(f32({0.2}));
  expect(call, i64({2, 3}, {0, 0, 1, 0, 0, 0}));
}

TEST(Lowering, IntegerProductsAreExact) {
  const auto u8 = [](const Shape& shape, const Shape& values) { return convert(i64(shape, values), DType::U8); };
  expect({"DynamicQuantizeLinear", {f32({0, 2, -3, 1.34})}}, u8({4}, {153, 255, 0, 221}), f32({}, {5.0 / 255}),
         u8({}, {153}));
  // Rows 1 2 and 2 3, by columns 0 2 and -3 -1.
  expect({"MatMulInteger", {u8({2, 2}, {1, 2, 3, 4}), u8({2, 2}, {5, 6, 7, 8}), u8({2}, {0, 1}), u8({2}, {5, 9})}},
         convert(i64({2, 2}, {4, -5, 6, -9}), DType::I32));
  // Past 2^24, where a float would round.
  expect({"MatMulInteger", {u8({1, 301}, Shape(301, 255)), u8({301, 1}, Shape(301, 0)), u8({}, {0}), u8({}, {255})}},
         convert(i64({1, 1}, {-19'572'525}), DType::I32));
}

TEST(Lowering, AnLstmRunsBothWaysAndStopsAtEachLength) {
  // One unit whose gates all see x + h.
  const auto run = [](const Reals& series) {
    Reals states;
    double h = 0;
    double c = 0;
    for (const double x : series) {
      const double gate = 1 / (1 + std::exp(-x - h));
      c = gate * (c + std::tanh(x + h));
      states.push_back(h = gate * std::tanh(c));
    }
    return states;
  };
  const Reals forward = run({1, -2});
  const Reals backward = run({-2, 1});
  const Tensor ones = f32({2, 4, 1}, Reals(8, 1));
  expect({"LSTM",
          {f32({3, 1, 1}, {1, -2, 9}), ones, ones, f32({2, 8}, Reals(16, 0)), convert(i64({2}), DType::I32)},
          {{"direction", "bidirectional"}}},
         f32({3, 2, 1, 1}, {forward[0], backward[1], forward[1], backward[0], 0, 0}),
         f32({2, 1, 1}, {forward[1], backward[1]}));
}

TEST(Lowering, FourierTransforms) {
  const Tensor spectrum = f32({1, 3, 2}, {10, 0, -2, 2, -2, 0});
  expect({"DFT", {f32({1, 4, 1}, {1, 2, 3, 4})}, {{"onesided", 1}}}, spectrum);
  expect({"DFT", {spectrum}, {{"onesided", 1}, {"inverse", 1}}}, f32({1, 4, 1}, {1, 2, 3, 4}));
  expect({"STFT", {f32({1, 4, 1}, {1, 2, 3, 4}), i64({}, {2}), f32({1, 10})}},
         f32({1, 2, 2, 2}, {21, 0, -19, 0, 43, 0, -37, 0}));
  // One that is split: an impulse at 7 gives a steady turn.
  constexpr int64_t kLength = 1500;
  Reals impulse(kLength);
  impulse[7] = 1;
  Reals turn;
  for (int64_t bin = 0; bin < kLength; ++bin) {
    const double angle = -2 * M_PI * 7 * static_cast<double>(bin) / kLength;
    turn.insert(turn.end(), {std::cos(angle), std::sin(angle)});
  }
  expect({"DFT", {f32({1, kLength, 1}, impulse)}}, f32({1, kLength, 2}, turn));
}

TEST(Lowering, SamplingBetweenPixels) {
  const Tensor image = f32({1, 1, 2, 2}, {0, 1, 2, 3});
  Call call{"GridSample", {image, f32({1, 1, 2, 2}, {0, 0, 1, 1})}};
  expect(call, f32({1, 1, 1, 2}, {1.5, 0.75}));
  call.attributes["padding_mode"] = "border";
  expect(call, f32({1, 1, 1, 2}, {1.5, 3}));
  expect({"RoiAlign", {image, f32({1, 4}, {1, 0, 2, 2}), i64({0})}}, f32({1, 1, 1, 1}, {2}));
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
  expect_refusal(
      {"Resize", {matrix(), f32({0}, {}), f32({0}, {}), i64({30'000'000, 50'000'000})}, {{"mode", "linear"}}},
      "a constant of 100000000 elements");
  expect_refusal({"Range", {i64({0}), i64({1}), i64({0})}}, "no end");
  expect_refusal({"Range", {i64({0}), i64({INT64_MAX}), i64({1})}}, "the limit is");
}

TEST(Lowering, WholeNumbersAreDecidedInF32) {
  // As ONNX Runtime has it: 4 over 0.8f is 5.
  expect({"Resize",
          {signal({0, 1, 2, 3, 4, 5, 6}), f32({0}, {}), f32({1, 1, 0.8})},
          {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", "floor"}}},
         signal({0, 1, 2, 3, 5}));
  Graph graph;
  Builder builder(graph);
  const ValueId length =
      builder.apply(ScalarOp::Mul, {builder.scalar(DType::F32, 10), builder.scalar(DType::F32, 0.7)});
  EXPECT_EQ(evaluate(graph, {}, {builder.apply(ScalarOp::Floor, {length})})[0].real(0), 7);
}

TEST(Lowering, AMeanOfIntegersDoesNotOverflow) {
  expect({"ReduceMean", {tensor_from_integers(DType::I32, {3}, {1'000'000'000, 1'000'000'000, 1'000'000'000})}},
         tensor_from_integers(DType::I32, {1}, {1'000'000'000}));
}

}  // namespace
}  // namespace wg
