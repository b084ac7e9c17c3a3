#include "engine/onnx/outline.h"

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <climits>
#include <set>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/onnx/refusals.h"
#include "engine/onnx/source.h"

namespace wg {
namespace {

std::string outline_type(int code) {
  if (code == onnx::TensorProto::UNDEFINED) return "";
  if (code == onnx::TensorProto::STRING) return "string";
  try {
    return std::string(name_of(dtype_from_onnx(code)));
  } catch (const Error&) {
    return fmt::format("type {}", code);
  }
}

std::string outline_op(const std::string& domain, const std::string& name) {
  return domain.empty() || domain == "ai.onnx" ? name : domain + "." + name;
}

template <typename List>
std::string outline_list(const List& list) {
  constexpr int kMostShown = 32;
  std::vector<std::string> items;
  for (int i = 0; i < std::min(list.size(), kMostShown); ++i) items.push_back(fmt::format("{}", list[i]));
  if (list.size() > kMostShown) items.push_back(fmt::format("and {} more", list.size() - kMostShown));
  return "[" + join(items, ", ") + "]";
}

OutlineTensor outline_weight(const std::string& name, const onnx::TensorProto& proto) {
  OutlineTensor tensor{name, "weight", outline_type(proto.data_type()), std::vector<std::string>()};
  for (const int64_t size : proto.dims()) tensor.dims->push_back(std::to_string(size));
  return tensor;
}

OutlineTensor outline_value(const onnx::ValueInfoProto& proto, const char* kind) {
  const auto& type = proto.type().tensor_type();
  OutlineTensor tensor{proto.name(), kind, outline_type(type.elem_type())};
  if (!type.has_shape()) return tensor;
  tensor.dims.emplace();
  for (const auto& dim : type.shape().dim()) {
    tensor.dims->push_back(dim.has_dim_value() ? std::to_string(dim.dim_value())
                                               : (dim.dim_param().empty() ? "?" : dim.dim_param()));
  }
  return tensor;
}

std::string outline_attribute(const onnx::AttributeProto& proto) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return std::to_string(proto.i());
    case onnx::AttributeProto::FLOAT: return fmt::format("{}", proto.f());
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::INTS: return outline_list(proto.ints());
    case onnx::AttributeProto::FLOATS: return outline_list(proto.floats());
    case onnx::AttributeProto::STRINGS: return outline_list(proto.strings());
    case onnx::AttributeProto::TENSOR:
      return outline_type(proto.t().data_type()) + " " + outline_list(proto.t().dims());
    case onnx::AttributeProto::GRAPH: return "a graph of " + counted(proto.g().node_size(), "node", "nodes");
    default: return "not shown";
  }
}

// Protobuf refuses messages that nest deeply, which bounds the recursion.
void add_outer_reads(const onnx::GraphProto& graph, std::set<std::string>& reads) {
  std::set<std::string> own;
  for (const auto& output : graph.output()) own.insert(output.name());
  for (const auto& node : graph.node()) {
    own.insert(node.input().begin(), node.input().end());
    for (const auto& attribute : node.attribute()) add_outer_reads(attribute.g(), own);
  }
  for (const auto& input : graph.input()) own.erase(input.name());
  for (const auto& weight : graph.initializer()) own.erase(weight.name());
  for (const auto& node : graph.node()) {
    for (const std::string& output : node.output()) own.erase(output);
  }
  own.erase("");
  reads.merge(own);
}

// A node inside a function or a subgraph is named after the one that holds it. One with no name goes by its operator.
void add_refusals(const std::string& path, Outline& outline) {
  std::set<std::string> nodes;
  std::set<std::string> operators;
  try {
    for (const Refusal& refusal : find_refusals(path)) {
      outline.refusals.push_back(describe(refusal));
      nodes.insert(refusal.nodes.begin(), refusal.nodes.end());
      operators.insert(refusal.what.substr(0, refusal.what.find(' ')));
    }
  } catch (const Error& error) {
    if (error.cause() != Cause::BadInput) throw;
    outline.refusals.emplace_back(error.what());
  }
  for (OutlineNode& node : outline.nodes) {
    const auto inner = nodes.lower_bound(node.name + "/");
    const bool is_named = nodes.contains(node.name) || (inner != nodes.end() && inner->starts_with(node.name + "/"));
    node.is_supported = node.name.empty() ? !operators.contains(node.op) : !is_named;
  }
}

}  // namespace

Outline read_outline(const std::string& path) {
  const SharedBytes bytes = map_file(path);
  onnx::ModelProto model;
  if (bytes.span.size() > INT_MAX || !model.ParseFromArray(bytes.span.data(), static_cast<int>(bytes.span.size())) ||
      !model.has_graph())
    throw bad_input("{} is not an ONNX model, or is truncated", path);
  Outline outline;
  for (const auto& opset : model.opset_import()) {
    if (outline_op(opset.domain(), "").empty()) outline.opset = opset.version();
  }

  std::set<std::string> listed;
  const auto list = [&](OutlineTensor tensor) {
    if (listed.insert(tensor.name).second) outline.tensors.push_back(std::move(tensor));
  };
  const onnx::GraphProto& graph = model.graph();
  for (const auto& weight : graph.initializer()) list(outline_weight(weight.name(), weight));
  for (const auto& input : graph.input()) list(outline_value(input, "input"));
  for (const auto& output : graph.output()) list(outline_value(output, "output"));
  for (const auto& proto : graph.node()) {
    OutlineNode node{.name = proto.name(),
                     .op = outline_op(proto.domain(), proto.op_type()),
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()}};
    std::set<std::string> outer_reads;
    for (const auto& attribute : proto.attribute()) {
      node.attributes.emplace_back(attribute.name(), outline_attribute(attribute));
      add_outer_reads(attribute.g(), outer_reads);
      if (node.op == "Constant" && attribute.has_t() && node.outputs.size() == 1)
        list(outline_weight(node.outputs[0], attribute.t()));
    }
    node.inputs.insert(node.inputs.end(), outer_reads.begin(), outer_reads.end());
    outline.nodes.push_back(std::move(node));
  }
  for (const auto& value : graph.value_info()) list(outline_value(value, "activation"));
  add_refusals(path, outline);
  return outline;
}

}  // namespace wg
