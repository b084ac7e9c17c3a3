// Every operator in every type, with extreme constants. Each is held against the same call on the same numbers in the
// widest type, on the reference, where no constant is rounded.
#include <gmock/gmock.h>

#include <iterator>
#include <random>
#include <set>
#include <sstream>

#include "engine/onnx/operators.h"
#include "tests/engine/onnx/calls.h"

namespace wg {
namespace {

using enum DType;

Tensor list(const Shape& values) { return tensor_from_integers(I64, {std::ssize(values)}, values); }

// Makes calls whose numbers are those that `dtype` holds, in tensors of the type `held_as`.
class Calls {
 public:
  Calls(DType dtype, DType held_as) : dtype_(dtype), held_as_(held_as) {
    add_arithmetic();
    add_moves();
    if (!is_float(dtype)) {
      add_bits();
      return;
    }
    add_functions();
    add_layers();
    add_sequence_layers();
    add_image_layers();
  }

  std::vector<OperatorCall> all;

 private:
  // Integers take in their type's whole range, which for 64 bits a float cannot hold.
  Tensor x(const Shape& shape, double centre = 0, double spread = 3) {
    std::vector<double> reals(element_count(shape));
    Shape integers(reals.size());
    for (double& value : reals) value = centre + spread * (static_cast<double>(generator_() >> 11) * 0x1p-52 - 1);
    for (int64_t& value : integers) value = static_cast<int64_t>(generator_());
    if (!is_float(dtype_)) return tensor_from_integers(dtype_, shape, integers);
    return convert(tensor_from_reals(dtype_, shape, reals), held_as_);
  }
  Tensor matrix() { return x({3, 4}); }
  Tensor large(const Shape& shape) { return x(shape, 0, 6e4); }

  void add(const std::string& op, std::vector<std::optional<Tensor>> inputs,
           std::map<std::string, Attribute> attributes = {}, size_t first_constant = SIZE_MAX) {
    all.push_back({op, std::move(inputs), std::move(attributes), first_constant});
  }

  void add_arithmetic() {
    for (const char* op : {"Abs", "Neg", "Sign", "Relu", "ArgMax", "ArgMin", "ReduceMax", "ReduceMin", "ReduceSum",
                           "ReduceProd", "ReduceL1", "ReduceSumSquare", "Clip"})
      add(op, {matrix()});
    for (const char* op : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Sum", "Equal", "Less", "LessOrEqual", "Greater",
                           "GreaterOrEqual", "PRelu"})
      add(op, {matrix(), x({4})}, {}, 1);
    add("CumProd", {x({5}), list({0})}, {}, 1);
    add("Unique", {x({6})});
    add("Mod", {large({4}), x({4})}, {{"fmod", 1}});
    add("ReduceMean", {x({300}, 6e4)});
    add("CumSum", {x({40}), list({0})}, {}, 1);
    add("TopK", {x({40}), list({3})}, {}, 1);
    add("MatMul", {matrix(), x({4, 5})});
    add("Einsum", {matrix(), x({4, 5})}, {{"equation", "ij,jk->ki"}});
    add("MaxPool", {x({1, 1, 5})}, {{"kernel_shape", Shape{2}}, {"pads", Shape{1, 1}}});
    add("GlobalMaxPool", {x({1, 2, 5})});
    add("ai.onnx.ml.ArrayFeatureExtractor", {matrix(), list({3, 0})});
    add("Cast", {large({4})}, {{"to", 11}});
    add("CastLike", {large({4}), tensor_from_reals(F32, {}, {0})});
  }

  void add_moves() {
    for (const char* op : {"Identity", "Transpose", "Flatten", "Squeeze", "Trilu", "Dropout", "Split"})
      add(op, {matrix()});
    for (const char* op : {"Unsqueeze", "Gather", "Expand"}) add(op, {matrix(), list({1})}, {}, 1);
    for (const char* op : {"Reshape", "Tile"}) add(op, {matrix(), list({4, 3})}, {}, 1);
    add("Slice", {matrix(), list({1}), list({3})}, {}, 1);
    add("Concat", {matrix(), matrix()}, {{"axis", 0}});
    add("Pad", {matrix(), list({1, 0, 0, 2}), large({})}, {}, 1);
    add("Where", {convert(list({0, 1, 1, 0}), Bool), matrix(), large({})}, {}, 2);
    add("OneHot", {list({0, 2}), list({3}), large({2})}, {}, 1);
    add("GatherElements", {x({4}), list({3, -4})});
    add("GatherND", {matrix(), list({2, -1})});
    add("ScatterND", {matrix(), list({2, -1}), x({})});
    for (const char* op : {"Scatter", "ScatterElements"})
      add(op, {x({4}), list({1, 1}), x({2})}, {{"reduction", "add"}});
    for (const char* op : {"DepthToSpace", "SpaceToDepth"}) add(op, {x({1, 4, 2, 2})}, {{"blocksize", 2}});
    add("CenterCropPad", {matrix(), list({5, 2})}, {}, 1);
    add("Compress", {matrix(), convert(list({0, 1, 1}), Bool)}, {}, 1);
    add("ReverseSequence", {matrix(), list({3, 1, 2, 3})});
    add("TensorScatter", {x({1, 4, 2}), x({1, 2, 2}), list({1})});
    add("MaxUnpool", {x({1, 1, 2}), tensor_from_integers(I64, {1, 1, 2}, {1, 2})}, {{"kernel_shape", Shape{2}}});
    add("Constant", {}, {{"value", large({2})}});
    add("ConstantOfShape", {list({2})}, {{"value", large({1})}}, 0);
  }

  void add_bits() {
    for (const char* op : {"BitwiseAnd", "BitwiseOr", "BitwiseXor"}) add(op, {matrix(), x({4})});
    add("BitwiseNot", {matrix()});
    for (const char* direction : {"LEFT", "RIGHT"})
      add("BitShift", {matrix(), tensor_from_integers(dtype_, {4}, {0, 3, bits_of(dtype_) - 1, 64})},
          {{"direction", direction}});
  }

  void add_sequence_layers() {
    for (const auto& [op, gates] : {std::pair{"RNN", 1}, {"GRU", 3}, {"LSTM", 4}})
      add(op, {x({3, 2, 4}), x({2, 2 * gates, 4}, 0, 0.3), x({2, 2 * gates, 2}, 0, 0.3)},
          {{"direction", "bidirectional"}}, 1);
    add("CausalConvWithState", {x({1, 2, 5}), x({2, 1, 3})});
    add("DFT", {x({1, 6, 2})});
    add("STFT", {x({1, 9, 1}), list({2}), x({4})}, {}, 1);
    for (const char* op : {"NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"})
      add(op, {matrix(), list({3, 0, 1})});
    add("GroupedMatMul", {x({1, 4}), x({3, 4, 2}), tensor_from_integers(I64, {1, 2}, {2, 0})});
    add("com.microsoft.FusedMatMul", {matrix(), matrix()}, {{"transB", 1}, {"alpha", 1e-2F}});
    add("com.microsoft.FusedGemm", {matrix(), x({4, 2})}, {{"activation", "Relu"}});
    const auto tokens = [&] { return x({1, 3, 4}, 0, 1); };
    add("ai.onnx.preview.FlexAttention", {x({1, 2, 3, 4}, 0, 1), x({1, 1, 3, 4}, 0, 1), x({1, 1, 3, 2})});
    add("com.microsoft.Attention", {tokens(), x({4, 12}, 0, 0.5), x({12}, 0, 0.5)}, {{"num_heads", 2}});
    add("com.microsoft.MultiHeadAttention", {tokens(), tokens(), tokens()}, {{"num_heads", 2}, {"unidirectional", 1}});
    add("com.microsoft.GroupQueryAttention",
        {x({1, 3, 8}, 0, 1), {}, {}, x({1, 1, 1, 2}), x({1, 1, 1, 2}), list({3}), list({4})},
        {{"num_heads", 2}, {"kv_num_heads", 1}}, 6);
    add("com.microsoft.RotaryEmbedding", {tokens(), list({1}), x({4, 2}), x({4, 2})});
    add("com.microsoft.EmbedLayerNormalization",
        {tensor_from_integers(I32, {1, 2}, {2, 0}), {}, matrix(), matrix(), {}, x({4}), x({4})});
    add("com.microsoft.BiasSplitGelu", {tokens(), x({4})});
  }

  void add_image_layers() {
    const auto image = [&] { return x({1, 2, 3, 3}); };
    for (const char* op : {"GridSample", "com.microsoft.GridSample"}) add(op, {image(), x({1, 2, 2, 2}, 0, 1.2)});
    add("AffineGrid", {x({1, 2, 3}), list({1, 1, 2, 3})}, {}, 1);
    add("RoiAlign", {image(), x({2, 4}, 1.5, 1), list({0, 0})}, {{"sampling_ratio", 2}});
    add("DeformConv", {image(), x({1, 2, 2, 2}), x({1, 8, 2, 2}, 0, 1)});
    add("Col2Im", {x({1, 2, 3}), list({4}), list({2})}, {}, 1);
    add("LpPool", {image()}, {{"kernel_shape", Shape{2, 2}}});
    for (const char* op : {"GlobalLpPool", "MeanVarianceNormalization", "Det"}) add(op, {image()});
    add("com.microsoft.FusedConv", {image(), x({1, 2, 2, 2})}, {{"activation", "Tanh"}});
    add("com.microsoft.GroupNorm", {image(), x({3}), x({3})}, {{"groups", 1}, {"activation", 1}});
  }

  void add_functions() {
    for (const char* op : {"Acos", "Asin", "Atanh", "Log1p"}) add(op, {x({8}, 0, 0.9)});
    for (const char* op : {"Asinh", "Atan", "Cosh", "Expm1", "LogCumSumExp", "Shrink", "Sinh"}) add(op, {matrix()});
    add("ai.onnx.ml.Binarizer", {matrix()}, {{"threshold", 0.5F}});
    add("Acosh", {x({8}, 5)});
    for (const char* op : {"GeGLU", "SwiGLU"}) add(op, {matrix(), matrix()});
    for (const char* op : {"Ceil", "Floor", "Round", "Erf", "Exp", "Gelu", "HardSwish", "Mish", "Reciprocal", "Sigmoid",
                           "Softplus", "Softsign", "Tanh", "IsInf", "IsNaN", "com.microsoft.Gelu"})
      add(op, {matrix()});
    for (const char* op : {"Sin", "Cos", "Tan"}) add(op, {large({8})});
    for (const char* op : {"Log", "Sqrt", "ReduceLogSum"}) add(op, {x({8}, 3e4, 3e4)});
    for (const char* op : {"ReduceL2", "ReduceLogSumExp", "LpNormalization", "Softmax", "LogSoftmax", "Hardmax"})
      add(op, {x({2, 40}, 1000)});
    for (const char* op : {"com.microsoft.BiasGelu", "com.microsoft.FastGelu"}) add(op, {matrix(), x({4})});
    for (const char* op : {"Swish", "com.microsoft.QuickGelu"}) add(op, {x({8}, 0, 2e-4)}, {{"alpha", 1e5F}});
    add("Mean", {x({4}, 6e4), x({4}, 6e4), x({4}, 6e4)});
    add("Pow", {x({4}, 3e4), tensor_from_reals(F32, {}, {0.99949})}, {}, 1);
    add("LeakyRelu", {x({8}, -6e4)}, {{"alpha", 1e-8F}});
    add("Elu", {x({8}, -0.3, 0.2)}, {{"alpha", 1e5F}});
    add("Celu", {x({8}, -3e4)}, {{"alpha", 1e5F}});
    add("Selu", {x({8}, -3)}, {{"alpha", 1e-9F}, {"gamma", 1e6F}});
    add("HardSigmoid", {x({8}, 3e4, 2e4)}, {{"alpha", 1e-8F}, {"beta", 0.0F}});
    add("ThresholdedRelu", {x({8}, 1, 0)}, {{"alpha", 0.99999F}});
  }

  void add_layers() {
    const auto image = [&] { return x({1, 2, 20}, 1000, 30); };
    add("Gemm", {x({3, 8}, 1000), x({8, 2}, 1000), large({2})}, {{"alpha", 1e-8F}, {"beta", 1e-7F}}, 2);
    add("Conv", {image(), x({2, 2, 3}), x({2})}, {}, 1);
    add("ConvTranspose", {image(), x({2, 2, 3}), x({2})}, {}, 1);
    add("AveragePool", {x({1, 1, 9}, 6e4)}, {{"kernel_shape", Shape{3}}, {"pads", Shape{1, 1}}});
    add("GlobalAveragePool", {x({1, 2, 9}, 6e4)});
    add("BatchNormalization", {image(), x({2}), x({2}), x({2}, 1000), x({2}, 1, 0)}, {}, 1);
    add("InstanceNormalization", {image(), x({2}), x({2})}, {}, 1);
    add("GroupNormalization", {image(), x({2}), x({2})}, {{"num_groups", 1}}, 1);
    for (const char* op : {"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"})
      add(op, {x({2, 20}, 0, 1e-3), x({20})}, {{"epsilon", 1e-8F}}, 1);
    for (const char* op : {"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"})
      add(op, {image(), image(), x({20})}, {}, 2);
    add("LRN", {image()}, {{"size", 2}, {"alpha", 1e-8F}});
    add("Resize", {image(), {}, {}, list({1, 2, 7})}, {{"mode", "cubic"}, {"antialias", 1}}, 1);
    add("Attention", {x({1, 1, 4, 8}, 0, 1e4), x({1, 1, 4, 8}, 0, 1e4), x({1, 1, 4, 8})}, {{"scale", 1e-8F}});
    add("RotaryEmbedding", {x({1, 1, 2, 4}), x({1, 2, 2}), x({1, 2, 2})});
    for (const char* op : {"DequantizeLinear", "com.microsoft.DequantizeLinear"})
      add(op, {tensor_from_integers(I32, {2}, {100'000, -70'001}), x({}, 0.1, 0)}, {}, 1);
    for (const char* op : {"QuantizeLinear", "com.microsoft.QuantizeLinear"})
      add(op, {large({8}), x({}, 256, 0)}, {}, 1);
  }

  DType dtype_;
  DType held_as_;
  std::mt19937_64 generator_{1};
};

double tolerance_for(DType dtype) {
  if (!is_float(dtype)) return 0;
  return dtype == F64 ? 1e-12 : (dtype == F32 ? 2e-5 : (dtype == F16 ? 2e-3 : 2e-2));
}

void expect_agreement(DType dtype, const char* device, bool all_constant = false) {
  std::vector<OperatorCall> calls = Calls(dtype, dtype).all;
  for (OperatorCall& call : calls) call.first_constant = all_constant ? 0 : call.first_constant;
  const std::vector<Tensor> actual = run_calls(calls, device, 29);
  const std::vector<Tensor> exact = run_calls(Calls(dtype, F64).all, "cpu", 29);
  for (size_t i = 0; i < calls.size(); ++i) {
    // A large integer becomes the nearest float, and either neighbour will do.
    const double tolerance = calls[i].op.starts_with("Cast") ? 1e-7 : tolerance_for(actual[i].dtype);
    EXPECT_LE(relative_l2_error(actual[i], convert(exact[i], actual[i].dtype)), tolerance)
        << calls[i].op << " in " << name_of(dtype);
  }
}

TEST_P(OperatorCalls, AllAgreeInFp16) { expect_agreement(F16, GetParam()); }
TEST_P(OperatorCalls, AllAgreeInBf16) { expect_agreement(BF16, GetParam()); }
TEST_P(OperatorCalls, AllAgreeInFp32) { expect_agreement(F32, GetParam()); }
TEST_P(OperatorCalls, AllAgreeInFp64) { expect_agreement(F64, GetParam()); }

TEST_P(OperatorCalls, AllAgreeInSignedIntegers) {
  for (const DType dtype : {I8, I16, I32, I64}) expect_agreement(dtype, GetParam());
}

TEST_P(OperatorCalls, AllAgreeInUnsignedIntegers) {
  for (const DType dtype : {U8, U16, U32, U64}) expect_agreement(dtype, GetParam());
}

TEST(EveryOperator, AgreesWhenItIsFolded) {
  for (const DType dtype : {F16, BF16, F32, F64}) expect_agreement(dtype, "cpu", true);
}

TEST(EveryOperator, IsCalled) {
  // These do no arithmetic in a type of the model's choosing, or are another's older name.
  std::istringstream names(
      "And Or Xor Not Shape Size Range EyeLike Upsample BitCast Pack Unpack NonZero NonMaxSuppression LinearAttention "
      "BlackmanWindow HammingWindow HannWindow MelWeightMatrix com.microsoft.MatMulNBits "
      "com.microsoft.GatherBlockQuantized "
      "com.microsoft.DynamicQuantizeLSTM ConvInteger DynamicQuantizeLinear MatMulInteger com.microsoft.QGemm "
      "com.microsoft.QAttention com.microsoft.DynamicQuantizeMatMul com.microsoft.MatMulIntegerToFloat");
  std::set<std::string, std::less<>> called{std::istream_iterator<std::string>(names), {}};
  for (const DType dtype : {F32, I32}) {
    for (const OperatorCall& call : Calls(dtype, dtype).all) called.insert(call.op);
  }
  for (const OperatorInfo& info : list_operators()) {
    if (info.topic == "control" || info.topic == "random" || info.topic == "training" ||
        info.name.find("QLinear") != std::string::npos)
      continue;
    EXPECT_TRUE(called.contains(info.name)) << info.name;
  }
}

}  // namespace
}  // namespace wg
