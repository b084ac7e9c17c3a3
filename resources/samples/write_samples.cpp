// Writes the bundled models into the folder that it is given: a small transformer, the same with a planted overflow,
// and a small CNN, all with seeded weights.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdio>

#include "engine/base/error.h"
#include "resources/samples/model_writer.h"

namespace wg {
namespace {

using Name = std::string;
using Attributes = std::map<std::string, Attribute>;

// Adds nodes under a module's path, named and annotated as PyTorch's exporters would.
class Module {
 public:
  explicit Module(ModelWriter& writer, std::string path = "") : writer_(writer), path_(std::move(path)) {}

  Module operator/(const std::string& child) const { return Module(writer_, qualified(child)); }

  Name weights(const std::string& name, const Shape& shape, double scale) const {
    return writer_.weights(qualified(name), shape, scale);
  }
  Name filled(const std::string& name, const Shape& shape, double value) const {
    return reals(name, shape, std::vector(element_count(shape), value));
  }
  Name reals(const std::string& name, const Shape& shape, const std::vector<double>& values) const {
    return writer_.initializer(qualified(name), tensor_from_reals(DType::F32, shape, values));
  }
  Name integers(const std::string& name, const Shape& values) const {
    return writer_.integers(qualified(name), values);
  }

  // The node's source line is that of the call.
  Name operator()(const std::string& op, const std::vector<Name>& inputs, const Attributes& attributes = {},
                  Name output = "", int line = __builtin_LINE()) const {
    std::string name = "/" + qualified(op);
    std::ranges::replace(name, '.', '/');
    if (const int repeat = counts_[op]++; repeat > 0) name += fmt::format("_{}", repeat);
    if (output.empty()) output = name + "_output_0";
    writer_.add({.op = op,
                 .inputs = inputs,
                 .outputs = {output},
                 .attributes = attributes,
                 .name = name,
                 .metadata = {{"pkg.torch.onnx.name_scopes", fmt::format("['{}', '{}']", path_, op)},
                              {"pkg.torch.onnx.stack_trace",
                               fmt::format("File \"write_samples.cpp\", line {}, in forward", line)}}});
    return output;
  }

 private:
  std::string qualified(const std::string& name) const { return path_.empty() ? name : path_ + "." + name; }

  ModelWriter& writer_;
  std::string path_;
  mutable std::map<std::string, int> counts_;  // of each operator, to number its nodes
};

// The bound of uniform weights that keep the variance of a sum of this many terms.
double weight_scale(int64_t term_count) { return std::sqrt(3 / static_cast<double>(term_count)); }

constexpr int64_t kVocabulary = 256;
constexpr int64_t kTokens = 64;
constexpr int64_t kWidth = 64;
constexpr int64_t kHeads = 4;
constexpr int64_t kHeadWidth = kWidth / kHeads;

Name linear(const Module& module, const Name& x, int64_t from, int64_t to, const Name& output = "") {
  const Name product = module("MatMul", {x, module.weights("weight", {from, to}, weight_scale(from))});
  return module("Add", {product, module.weights("bias", {to}, 0.1)}, {}, output);
}

Name layer_norm(const Module& module, const Name& x) {
  return module("LayerNormalization", {x, module.filled("weight", {kWidth}, 1), module.weights("bias", {kWidth}, 0.1)});
}

Name attention(const Module& module, const Name& x, const Name& mask) {
  const Name by_head = module.integers("head_shape", {0, 0, kHeads, kHeadWidth});
  const auto heads = [&](const std::string& name, const Shape& permutation) {
    const Name split = module("Reshape", {linear(module / name, x, kWidth, kWidth), by_head});
    return module("Transpose", {split}, {{"perm", permutation}});
  };
  const Name query = heads("query", {0, 2, 1, 3});
  const Name key = heads("key", {0, 2, 3, 1});
  const Name value = heads("value", {0, 2, 1, 3});
  Name scores = module("MatMul", {query, key});
  scores = module("Mul", {scores, module.filled("scale", {}, 1 / std::sqrt(kHeadWidth))});
  scores = module("Add", {scores, mask});
  Name mixed = module("MatMul", {module("Softmax", {scores}), value});
  mixed = module("Transpose", {mixed}, {{"perm", Shape{0, 2, 1, 3}}});
  mixed = module("Reshape", {mixed, module.integers("token_shape", {0, 0, kWidth})});
  return linear(module / "output", mixed, kWidth, kWidth);
}

Name feed_forward(const Module& module, const Name& x) {
  const Name hidden = module("Gelu", {linear(module / "up", x, kWidth, 4 * kWidth)});
  return linear(module / "down", hidden, 4 * kWidth, kWidth);
}

Name transformer_layer(const Module& module, Name x, const Name& mask) {
  x = module("Add", {x, attention(module / "attention", layer_norm(module / "attention_norm", x), mask)});
  return module("Add", {x, feed_forward(module / "mlp", layer_norm(module / "mlp_norm", x))});
}

Name embed(const Module& module, const Name& ids) {
  const Name tokens = module("Gather", {module.weights("tokens", {kVocabulary, kWidth}, 1), ids});
  return module("Add", {tokens, module.weights("positions", {kTokens, kWidth}, 0.5)});
}

// 0 for a token that may be attended to, and the lowest float for padding.
Name additive_mask(const Module& module, const Name& mask) {
  constexpr int64_t kOnnxBool = 9;
  const Name spread = module("Unsqueeze", {mask, module.integers("axes", {1, 2})});
  const Name kept = module("Cast", {spread}, {{"to", kOnnxBool}});
  return module("Where", {kept, module.filled("open", {}, 0), module.filled("closed", {}, -FLT_MAX)});
}

// One hidden channel is huge, and the weights that read it are tiny to match, as happens in trained models. In fp32
// that is harmless. In fp16 the channel overflows for a few tokens, and the Tanh turns the infinities into plausible
// numbers.
Name outlier_adapter(const Module& module, const Name& x) {
  constexpr int64_t kOutlier = 41;
  std::vector<double> gains(kWidth, 1);
  gains[kOutlier] = 40000;
  const Module up = module / "up";
  const Module down = module / "down";
  const Name wide =
      up("Mul", {linear(up, layer_norm(module / "norm", x), kWidth, kWidth), up.reals("gains", {kWidth}, gains)});
  const Name weights = down(
      "Div", {down.weights("weight", {kWidth, kWidth}, weight_scale(kWidth)), down.reals("gains", {kWidth, 1}, gains)});
  return module("Add", {x, down("Tanh", {down("MatMul", {wide, weights})})});
}

void write_transformer(const std::string& path, bool with_outlier) {
  ModelWriter writer;
  const Module model(writer);
  Name x = embed(model / "embeddings", writer.input("input_ids", DType::I64, {"batch", kTokens}));
  const Name mask = additive_mask(model / "mask", writer.input("attention_mask", DType::I64, {"batch", kTokens}));
  x = transformer_layer(model / "layers.0", x, mask);
  if (with_outlier) x = outlier_adapter(model / "adapter", x);
  x = transformer_layer(model / "layers.1", x, mask);
  x = linear(model / "head", layer_norm(model / "norm", x), kWidth, kVocabulary, "logits");
  writer.output(x, DType::F32, {"batch", kTokens, kVocabulary});
  writer.save(path);
}

Name convolution(const Module& module, const Name& x, int64_t from, int64_t to, int64_t stride = 1) {
  return module(
      "Conv",
      {x, module.weights("weight", {to, from, 3, 3}, weight_scale(from * 9)), module.weights("bias", {to}, 0.1)},
      {{"pads", Shape{1, 1, 1, 1}}, {"strides", Shape{stride, stride}}});
}

Name stem(const Module& module, const Name& image, int64_t channels) {
  const Name features = module("Relu", {convolution(module / "conv", image, 3, channels)});
  return module("MaxPool", {features}, {{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}});
}

Name residual_block(const Module& module, const Name& x, int64_t channels) {
  Name branch = module("Relu", {convolution(module / "conv1", x, channels, channels)});
  branch = convolution(module / "conv2", branch, channels, channels);
  return module("Relu", {module("Add", {branch, x})});
}

Name downsample(const Module& module, const Name& x, int64_t channels) {
  return module("Relu", {convolution(module / "conv", x, channels, 2 * channels, 2)});
}

Name classify(const Module& module, const Name& x, int64_t channels, int64_t classes) {
  const Name features = module("Flatten", {module("GlobalAveragePool", {x})});
  const Name logits = module("Gemm",
                             {features, module.weights("weight", {classes, channels}, weight_scale(channels)),
                              module.weights("bias", {classes}, 0.1)},
                             {{"transB", 1}});
  return module("Softmax", {logits}, {}, "probabilities");
}

void write_cnn(const std::string& path) {
  constexpr int64_t kChannels = 16;
  constexpr int64_t kClasses = 10;
  ModelWriter writer;
  const Module model(writer);
  Name x = stem(model / "stem", writer.input("image", DType::F32, {"batch", 3, 64, 64}), kChannels);
  x = residual_block(model / "block1", x, kChannels);
  x = downsample(model / "downsample", x, kChannels);
  x = residual_block(model / "block2", x, 2 * kChannels);
  writer.output(classify(model / "head", x, 2 * kChannels, kClasses), DType::F32, {"batch", kClasses});
  writer.save(path);
}

}  // namespace
}  // namespace wg

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw wg::bad_input("usage: write_samples FOLDER");
    const std::string folder = argv[1];
    wg::write_transformer(folder + "/transformer.onnx", false);
    wg::write_transformer(folder + "/overflow.onnx", true);
    wg::write_cnn(folder + "/cnn.onnx");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
