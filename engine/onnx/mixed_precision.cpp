#include "engine/onnx/mixed_precision.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "engine/base/error.h"
#include "engine/onnx/source.h"

namespace wg {
namespace {

// Whether the slot stays f32 in a node that is fp16.
bool is_fixed_input(const std::string& op, int index) { return index > 0 && (op == "Resize" || op == "Upsample"); }
bool is_fixed_output(const std::string& op, int index) { return index > 0 && op == "LayerNormalization"; }

template <typename Visit>
void for_each_graph(onnx::GraphProto& graph, const Visit& visit) {
  visit(graph);
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) for_each_graph(*attribute.mutable_g(), visit);
    }
  }
}

template <typename Field, typename Test>
void erase_from(Field& field, Test test) {
  field.erase(std::remove_if(field.begin(), field.end(), test), field.end());
}

void set_tensor(onnx::TensorProto& proto, const std::string& name, const Tensor& tensor) {
  onnx::TensorProto fresh;
  fresh.set_name(name);
  fresh.set_data_type(onnx_code_of(tensor.dtype));
  fresh.mutable_dims()->Add(tensor.shape.begin(), tensor.shape.end());
  fresh.set_raw_data(std::string(as_text(tensor.bytes.span)));
  proto = std::move(fresh);
}

// A tensor's own name always means its f32 form, and its fp16 form gets a new one. Casts go where only one is made.
class Fp16Rewriter {
 public:
  Fp16Rewriter(onnx::GraphProto& graph, const MixedPrecision& choice, const std::string& model_path)
      : graph_(graph), choice_(choice), model_path_(model_path) {}

  void run() {
    for_each_graph(graph_, [&](const onnx::GraphProto& graph) {
      for (const auto& node : graph.node()) {
        taken_.insert(node.name());
        taken_.insert(node.output().begin(), node.output().end());
      }
      for (const auto& tensor : graph.initializer()) taken_.insert(tensor.name());
      for (const auto& input : graph.input()) taken_.insert(input.name());
    });
    for (const auto& tensor : graph_.initializer()) weights_[tensor.name()] = &tensor;
    for (onnx::NodeProto& node : *graph_.mutable_node()) {
      if (node.op_type() == "Constant" && node.output_size() == 1 && node.attribute_size() == 1 &&
          node.attribute(0).has_t())
        weights_[node.output(0)] = &node.attribute(0).t();
      const bool measures = node.op_type() == "Shape" || node.op_type() == "Size";
      const bool is_chosen = std::ranges::any_of(
          node.output(), [&](const std::string& name) { return choice_.fp16_nodes.contains(name); });
      if (is_chosen || (measures && node.input_size() == 1 && made_narrow_.contains(node.input(0)))) narrow(node);
    }
    for_each_graph(graph_, [&](const onnx::GraphProto& graph) {
      for (const auto& node : graph.node()) read_.insert(node.input().begin(), node.input().end());
      for (const auto& output : graph.output()) read_.insert(output.name());
    });
    add_casts_and_weights();
  }

 private:
  std::string unused_name(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  std::string narrow_name(const std::string& name) {
    if (!choice_.f32_tensors.contains(name)) return name;
    if (!narrow_names_.contains(name)) wide_names_[narrow_names_[name] = unused_name(name + "_fp16")] = name;
    return narrow_names_[name];
  }

  void narrow(onnx::NodeProto& node) {
    for (int i = 0; i < node.input_size(); ++i) {
      if (!is_fixed_input(node.op_type(), i)) node.set_input(i, narrow_name(node.input(i)));
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (is_fixed_output(node.op_type(), i) || !choice_.f32_tensors.contains(node.output(i))) continue;
      made_narrow_.insert(node.output(i));
      node.set_output(i, narrow_name(node.output(i)));
    }
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.name() == "to" && attribute.i() == onnx::TensorProto::FLOAT)
        attribute.set_i(onnx::TensorProto::FLOAT16);
    }
  }

  void add_cast(const std::string& from, const std::string& to, int type) {
    onnx::NodeProto& node = *graph_.add_node();
    node.set_op_type("Cast");
    node.set_name(unused_name(to + "/Cast"));
    node.add_input(from);
    node.add_output(to);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("to");
    attribute.set_type(onnx::AttributeProto::INT);
    attribute.set_i(type);
  }

  void add_casts_and_weights() {
    std::set<std::string> gone;  // the tensors that are left only in fp16
    std::set<std::string> has_both = made_narrow_;
    for (const auto& [name, narrow] : narrow_names_) {
      const auto weight = weights_.find(name);
      if (!read_.contains(name) && (weight != weights_.end() || made_narrow_.contains(name))) gone.insert(name);
      if (weight == weights_.end()) continue;
      set_tensor(*graph_.add_initializer(), narrow,
                 convert(read_stored_tensor(*weight->second, model_path_), DType::F16));
      has_both.insert(name);
    }
    google::protobuf::RepeatedPtrField<onnx::NodeProto> nodes;
    nodes.Swap(graph_.mutable_node());
    for (const onnx::NodeProto& node : nodes) {
      if (node.output_size() > 0 && gone.contains(node.output(0))) continue;
      for (const std::string& name : node.input()) {
        const auto wide = wide_names_.find(name);
        if (wide != wide_names_.end() && has_both.insert(wide->second).second)
          add_cast(wide->second, name, onnx::TensorProto::FLOAT16);
      }
      *graph_.add_node() = node;
      for (const std::string& name : node.output()) {
        const auto wide = wide_names_.find(name);
        if (wide != wide_names_.end() && !gone.contains(wide->second))
          add_cast(name, wide->second, onnx::TensorProto::FLOAT);
      }
    }
    const auto is_gone = [&](const auto& entry) { return gone.contains(entry.name()); };
    erase_from(*graph_.mutable_initializer(), is_gone);
    erase_from(*graph_.mutable_input(), is_gone);
    erase_from(*graph_.mutable_value_info(), is_gone);
  }

  onnx::GraphProto& graph_;
  const MixedPrecision& choice_;
  const std::string& model_path_;
  std::set<std::string> taken_;
  std::set<std::string> read_;
  std::set<std::string> made_narrow_;
  std::map<std::string, const onnx::TensorProto*> weights_;
  std::map<std::string, std::string> narrow_names_;
  std::map<std::string, std::string> wide_names_;
};

// The copy must not depend on the files beside the original.
void rehouse_weights(onnx::GraphProto& main, const std::string& model_path, const std::string& path) {
  constexpr size_t kMostInsideBytes = size_t{1} << 30;
  constexpr size_t kPageBytes = 4096;
  std::vector<onnx::TensorProto*> tensors;
  for_each_graph(main, [&](onnx::GraphProto& graph) {
    for (onnx::TensorProto& tensor : *graph.mutable_initializer()) tensors.push_back(&tensor);
    for (onnx::NodeProto& node : *graph.mutable_node()) {
      for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) tensors.push_back(attribute.mutable_t());
      }
    }
  });
  size_t total = 0;
  for (onnx::TensorProto* tensor : tensors) {
    if (tensor->data_location() == onnx::TensorProto::EXTERNAL)
      set_tensor(*tensor, tensor->name(), read_stored_tensor(*tensor, model_path));
    total += tensor->raw_data().size();
  }
  if (total <= kMostInsideBytes) return;
  std::string data;
  for (onnx::TensorProto* tensor : tensors) {
    if (tensor->raw_data().size() < kPageBytes) continue;
    data.resize((data.size() + kPageBytes - 1) / kPageBytes * kPageBytes);
    const std::map<std::string, std::string> fields{{"location", std::filesystem::path(path + ".data").filename()},
                                                    {"offset", std::to_string(data.size())},
                                                    {"length", std::to_string(tensor->raw_data().size())}};
    for (const auto& [key, value] : fields) {
      onnx::StringStringEntryProto& entry = *tensor->add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    data += *std::unique_ptr<std::string>(tensor->release_raw_data());
    tensor->set_data_location(onnx::TensorProto::EXTERNAL);
  }
  write_file(path + ".data", as_bytes(data));
}

}  // namespace

bool has_fp16_form(const std::string& op) {
  static const std::set<std::string> kOperators = [] {
    std::istringstream names(
        "Abs Acos Acosh Add ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization Cast CastLike "
        "Ceil Clip Compress Concat Conv ConvTranspose Cos Cosh DepthToSpace Div Einsum Elu Erf Exp Expand Flatten "
        "Floor "
        "GRU Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual "
        "GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsNaN LRN LSTM LayerNormalization "
        "LeakyRelu Less LessOrEqual Log LogSoftmax LpNormalization MatMul Max MaxPool Mean Min Mish Mul Neg PRelu Pad "
        "Pow RMSNormalization RNN Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean "
        "ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize RotaryEmbedding Round ScatterElements "
        "ScatterND Selu Sigmoid Sign SimplifiedLayerNormalization Sin Sinh Slice Softmax Softplus Softsign "
        "SpaceToDepth Split Sqrt Squeeze Sub Sum Swish Tan Tanh Tile TopK Transpose Trilu Unsqueeze Upsample Where");
    std::set<std::string> all{std::istream_iterator<std::string>(names), {}};
    for (const char* name : {"Attention", "BiasGelu", "EmbedLayerNormalization", "FastGelu", "FusedMatMul", "Gelu",
                             "GroupQueryAttention", "MatMulNBits", "MultiHeadAttention", "QuickGelu", "RotaryEmbedding",
                             "SkipLayerNormalization", "SkipSimplifiedLayerNormalization"})
      all.insert(std::string("com.microsoft.") + name);
    return all;
  }();
  return kOperators.contains(op);
}

void write_mixed_precision(const std::string& model_path, const MixedPrecision& choice, const std::string& path) {
  onnx::ModelProto model;
  const SharedBytes bytes = map_file(model_path);
  if (!model.ParseFromArray(bytes.span.data(), static_cast<int>(bytes.span.size())))
    throw bad_input("{} is not an ONNX model, or is truncated", model_path);
  Fp16Rewriter(*model.mutable_graph(), choice, model_path).run();
  rehouse_weights(*model.mutable_graph(), model_path, path);
  // Before this version, each weight had to be an input too.
  model.set_ir_version(std::max<int64_t>(model.ir_version(), 4));
  write_file(path, as_bytes(model.SerializeAsString()));
}

}  // namespace wg
