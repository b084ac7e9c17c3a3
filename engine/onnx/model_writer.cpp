#include "engine/onnx/model_writer.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <random>
#include <set>

#include "engine/onnx/source.h"

namespace wg {
namespace {

void declare(onnx::TensorProto& proto, const std::string& name, DType dtype, const Shape& shape) {
  proto.set_name(name);
  proto.set_data_type(onnx_code_of(dtype));
  proto.mutable_dims()->Add(shape.begin(), shape.end());
}

void fill(onnx::TensorProto& proto, const std::string& name, const Tensor& tensor) {
  declare(proto, name, tensor.dtype, tensor.shape);
  proto.set_raw_data(std::string(as_text(tensor.bytes.span)));
}

void declare(onnx::ValueInfoProto& proto, const std::string& name, DType dtype, const std::vector<Dim>& dims) {
  proto.set_name(name);
  auto& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx_code_of(dtype));
  auto& shape = *type.mutable_shape();
  for (const Dim& dim : dims) {
    if (const auto* size = std::get_if<int64_t>(&dim)) {
      shape.add_dim()->set_dim_value(*size);
    } else {
      shape.add_dim()->set_dim_param(std::get<std::string>(dim));
    }
  }
}

void fill(onnx::NodeProto& proto, const NodeSpec& spec);

void fill(onnx::AttributeProto& proto, const std::string& name, const Attribute& value) {
  proto.set_name(name);
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else if (const auto* integers = std::get_if<Shape>(&value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(integers->begin(), integers->end());
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    proto.mutable_floats()->Add(reals->begin(), reals->end());
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    proto.set_type(onnx::AttributeProto::STRINGS);
    for (const std::string& one : *texts) proto.add_strings(one);
  } else if (const auto* body = std::get_if<Body>(&value)) {
    proto.set_type(onnx::AttributeProto::GRAPH);
    onnx::GraphProto& graph = *proto.mutable_g();
    for (const NodeSpec& spec : body->nodes) fill(*graph.add_node(), spec);
    for (const std::string& input : body->inputs) graph.add_input()->set_name(input);
    for (const std::string& output : body->outputs) graph.add_output()->set_name(output);
  } else if (const auto* reference = std::get_if<AttributeReference>(&value)) {
    proto.set_ref_attr_name(reference->name);
  } else {
    proto.set_type(onnx::AttributeProto::TENSOR);
    fill(*proto.mutable_t(), name, std::get<Tensor>(value));
  }
}

void fill(onnx::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

void fill(onnx::NodeProto& proto, const NodeSpec& spec) {
  proto.set_op_type(spec.op);
  proto.set_name(spec.name);
  proto.set_domain(spec.domain);
  for (const std::string& name : spec.inputs) proto.add_input(name);
  for (const std::string& name : spec.outputs) proto.add_output(name);
  for (const auto& [name, value] : spec.attributes) fill(*proto.add_attribute(), name, value);
  for (const auto& [key, value] : spec.metadata) {
    constexpr int kMetadataField = 9;  // metadata_props, which ONNX 1.12 does not know
    onnx::StringStringEntryProto entry;
    fill(entry, key, value);
    proto.mutable_unknown_fields()->AddLengthDelimited(kMetadataField, entry.SerializeAsString());
  }
}

}  // namespace

struct ModelWriter::State {
  onnx::ModelProto model;
  onnx::GraphProto& graph = *model.mutable_graph();
  std::set<std::string> domains{"ai.onnx"};
};

ModelWriter::ModelWriter(int64_t opset) : state_(std::make_unique<State>()) {
  state_->model.set_ir_version(10);  // the first with metadata on nodes
  state_->model.set_producer_name("warpglass");
  state_->model.add_opset_import()->set_version(opset);
  state_->graph.set_name("main");
}

ModelWriter::~ModelWriter() = default;

std::string ModelWriter::input(const std::string& name, DType dtype, const std::vector<Dim>& dims) {
  declare(*state_->graph.add_input(), name, dtype, dims);
  return name;
}

std::string ModelWriter::initializer(const std::string& name, const Tensor& tensor) {
  fill(*state_->graph.add_initializer(), name, tensor);
  return name;
}

std::string ModelWriter::integers(const std::string& name, const Shape& values) {
  return initializer(name, tensor_from_integers(DType::I64, {std::ssize(values)}, values));
}

std::string ModelWriter::weights(const std::string& name, const Shape& shape, double scale) {
  std::seed_seq seed(name.begin(), name.end());
  std::mt19937 random(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values) value = (static_cast<double>(random()) * 0x1p-31 - 1) * scale;
  return initializer(name, tensor_from_reals(DType::F32, shape, values));
}

std::string ModelWriter::external_initializer(const std::string& name, DType dtype, const Shape& shape,
                                              const std::string& location, int64_t offset) {
  onnx::TensorProto& proto = *state_->graph.add_initializer();
  declare(proto, name, dtype, shape);
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  fill(*proto.add_external_data(), "location", location);
  fill(*proto.add_external_data(), "offset", std::to_string(offset));
  return name;
}

std::string ModelWriter::node(const std::string& name, const std::string& op, const std::vector<std::string>& inputs,
                              const std::map<std::string, Attribute>& attributes) {
  add({.op = op, .inputs = inputs, .outputs = {name}, .attributes = attributes, .name = name});
  return name;
}

void ModelWriter::add(const NodeSpec& spec) {
  fill(*state_->graph.add_node(), spec);
  if (spec.domain.empty() || !state_->domains.insert(spec.domain).second) return;
  onnx::OperatorSetIdProto& opset = *state_->model.add_opset_import();
  opset.set_domain(spec.domain);
  opset.set_version(1);
}

void ModelWriter::function(const std::string& domain, const std::string& name, const std::vector<std::string>& inputs,
                           const Body& body, const std::map<std::string, Attribute>& defaults) {
  onnx::FunctionProto& proto = *state_->model.add_functions();
  proto.set_domain(domain);
  proto.set_name(name);
  for (const std::string& parameter : inputs) proto.add_input(parameter);
  for (const std::string& result : body.outputs) proto.add_output(result);
  for (const NodeSpec& spec : body.nodes) fill(*proto.add_node(), spec);
  for (const auto& [key, value] : defaults) {
    constexpr int kDefaultsField = 11;  // attribute_proto, which ONNX 1.12 does not know
    onnx::AttributeProto attribute;
    fill(attribute, key, value);
    proto.mutable_unknown_fields()->AddLengthDelimited(kDefaultsField, attribute.SerializeAsString());
  }
}

void ModelWriter::output(const std::string& name) { state_->graph.add_output()->set_name(name); }

void ModelWriter::output(const std::string& name, DType dtype, const std::vector<Dim>& dims) {
  declare(*state_->graph.add_output(), name, dtype, dims);
}

void ModelWriter::save(const std::string& path) const { write_file(path, as_bytes(state_->model.SerializeAsString())); }

void write_tensor_proto(const std::string& path, const Tensor& tensor) {
  onnx::TensorProto proto;
  fill(proto, "", tensor);
  write_file(path, as_bytes(proto.SerializeAsString()));
}

}  // namespace wg
