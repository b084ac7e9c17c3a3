#include "engine/onnx/source.h"

#include <google/protobuf/unknown_field_set.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <climits>
#include <deque>
#include <filesystem>
#include <set>

#include "engine/base/error.h"
#include "engine/onnx/held_types.h"
#include "engine/onnx/origin.h"
#include "engine/onnx/weight_files.h"
#include "engine/tensor/npy.h"

namespace wg {
namespace {

namespace fs = std::filesystem;

struct TypeCode {
  int code;
  DType dtype;
};
constexpr std::array<TypeCode, 18> kTypeCodes{{{1, DType::F32},
                                               {2, DType::U8},
                                               {3, DType::I8},
                                               {4, DType::U16},
                                               {5, DType::I16},
                                               {6, DType::I32},
                                               {7, DType::I64},
                                               {9, DType::Bool},
                                               {10, DType::F16},
                                               {11, DType::F64},
                                               {12, DType::U32},
                                               {13, DType::U64},
                                               {16, DType::BF16},
                                               {17, DType::F8E4M3},
                                               {19, DType::F8E5M2},
                                               {21, DType::U4},
                                               {22, DType::I4},
                                               {23, DType::F4E2M1}}};

bool parse(ByteSpan bytes, google::protobuf::MessageLite& message) {
  return bytes.size() <= INT_MAX && message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

// The files beside a model that hold its weights, each mapped once.
class WeightFiles {
 public:
  explicit WeightFiles(const std::string& model_path) : model_(fs::absolute(model_path)) {}

  SharedBytes read(const onnx::TensorProto& proto, int64_t size) {
    std::map<std::string, std::string> fields{{"offset", "0"}};
    for (const auto& entry : proto.external_data()) fields[entry.key()] = entry.value();
    const std::string& location = fields["location"];
    if (!mapped_.contains(location)) mapped_.emplace(location, map_file(resolve(location)));
    const SharedBytes& file = mapped_.at(location);

    const std::string& text = fields["offset"];
    size_t offset = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), offset).ec != std::errc()) {
      throw bad_input("its offset '{}' is not a position in a file", text);
    }
    if (fields.contains("length") && fields["length"] != std::to_string(size)) {
      throw bad_input("it needs {} bytes, but its length is given as {}", size, fields["length"]);
    }
    if (offset > file.span.size() || static_cast<size_t>(size) > file.span.size() - offset) {
      throw bad_input("the weights file '{}' is cut short: it has {} bytes, and {} are needed from offset {}", location,
                      file.span.size(), size, offset);
    }
    return {file.span.subspan(offset, size), file.owner};
  }

  std::string resolve(const std::string& location) const {
    std::error_code error;
    const fs::path folder = fs::canonical(model_.parent_path(), error);
    const fs::path path = fs::weakly_canonical(folder / location, error);
    // A model cache links the model and its weights into one other folder.
    const bool stays = is_inside(path, folder) || path.parent_path() == fs::canonical(model_, error).parent_path();
    if (fs::path(location).is_absolute() || !stays) {
      throw bad_input("the weights path '{}' leaves the model's folder", location);
    }
    if (!fs::exists(path, error)) throw bad_input("the external weights file {} is missing", path.string());
    return path;
  }

 private:
  static bool is_inside(const fs::path& path, const fs::path& folder) {
    return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
  }

  fs::path model_;
  std::map<std::string, SharedBytes> mapped_;
};

template <typename Field>
ByteSpan bytes_of(const Field& field) {
  return std::as_bytes(std::span(field.data(), field.size()));
}

// The typed fields hold narrow elements one to a word, as bit patterns; 4-bit elements are already in pairs.
template <typename Field>
SharedBytes low_bytes_of(const Field& field, DType dtype) {
  const DType word = bits_of(dtype) == 32 ? DType::U32 : bits_of(dtype) == 16 ? DType::U16 : DType::U8;
  return tensor_from_integers(word, {field.size()}, {field.begin(), field.end()}).bytes;
}

// The tensor shares the message's memory, which `owner` keeps alive.
Tensor decode(const onnx::TensorProto& proto, const std::shared_ptr<const void>& owner, WeightFiles& files) {
  Tensor tensor{dtype_from_onnx(proto.data_type()), {proto.dims().begin(), proto.dims().end()}, {{}, owner}};
  const HeldType* held = find_held_type(proto.data_type());
  const int64_t size = divide_up(tensor.count() * (held != nullptr ? held->bits : bits_of(tensor.dtype)), 8);
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    tensor.bytes = files.read(proto, size);
  } else if (proto.has_raw_data()) {
    tensor.bytes.span = as_bytes(proto.raw_data());
  } else if (held != nullptr) {
    tensor.bytes = low_bytes_of(proto.int32_data(), DType::U8);
  } else {
    switch (tensor.dtype) {
      case DType::F32: tensor.bytes.span = bytes_of(proto.float_data()); break;
      case DType::F64: tensor.bytes.span = bytes_of(proto.double_data()); break;
      case DType::I64: tensor.bytes.span = bytes_of(proto.int64_data()); break;
      case DType::U64: tensor.bytes.span = bytes_of(proto.uint64_data()); break;
      case DType::U32: tensor.bytes = low_bytes_of(proto.uint64_data(), tensor.dtype); break;
      default: tensor.bytes = low_bytes_of(proto.int32_data(), tensor.dtype);
    }
  }
  if (std::ssize(tensor.bytes.span) != size) {
    throw bad_input("{} {} needs {} bytes, and it has {}", held != nullptr ? held->name : name_of(tensor.dtype),
                    format_shape(tensor.shape), size, tensor.bytes.span.size());
  }
  return held != nullptr ? decode_held(*held, tensor.shape, tensor.bytes.span) : tensor;
}

struct ModelFile {
  onnx::ModelProto proto;
  WeightFiles weights;
  std::deque<onnx::AttributeProto> defaults;  // of functions; parsed apart from the model
  std::set<std::string> locations;
};

StoredTensor stored(const onnx::TensorProto& proto, const std::shared_ptr<ModelFile>& file) {
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") file->locations.insert(entry.value());
  }
  const auto read = [&proto, file] {
    try {
      return decode(proto, file, file->weights);
    } catch (const Error& error) {
      throw Error(error.cause(), fmt::format("tensor '{}': {}", proto.name(), error.what()));
    }
  };
  return {read, proto.data_type()};
}

SourceGraph read_graph(const onnx::GraphProto& proto, const std::shared_ptr<ModelFile>& file);

SourceAttribute read_attribute(const onnx::AttributeProto& proto, const std::shared_ptr<ModelFile>& file) {
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return double{proto.f()};
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::INTS: return Shape(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS: return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::STRINGS: return std::vector<std::string>(proto.strings().begin(), proto.strings().end());
    case onnx::AttributeProto::TENSOR: return stored(proto.t(), file);
    case onnx::AttributeProto::GRAPH: return std::make_shared<const SourceGraph>(read_graph(proto.g(), file));
    default: return {};
  }
}

// ONNX 1.12 predates these fields, so there they are among the unknown ones. Reading a message's bytes again as nothing
// but unknown fields finds them with newer classes too.
class NewerFields {
 public:
  static constexpr int kNodeOverload = 8;
  static constexpr int kNodeMetadata = 9;
  static constexpr int kFunctionDefaults = 11;
  static constexpr int kFunctionOverload = 13;

  explicit NewerFields(const google::protobuf::MessageLite& message) {
    fields_.ParseFromString(message.SerializeAsString());
  }

  std::vector<std::string> all(int number) const {
    std::vector<std::string> values;
    for (int i = 0; i < fields_.field_count(); ++i) {
      const google::protobuf::UnknownField& field = fields_.field(i);
      if (field.number() == number && field.type() == google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED) {
        values.emplace_back(field.length_delimited());
      }
    }
    return values;
  }

  std::string text(int number) const {
    const std::vector<std::string> values = all(number);
    return values.empty() ? "" : values.back();
  }

 private:
  google::protobuf::UnknownFieldSet fields_;
};

bool is_standard(const std::string& domain) { return domain.empty() || domain == "ai.onnx"; }

std::string qualified(const std::string& domain, const std::string& name) {
  return is_standard(domain) ? name : domain + "." + name;
}

SourceNode read_node(const onnx::NodeProto& proto, const std::shared_ptr<ModelFile>& file) {
  const NewerFields newer(proto);
  Metadata metadata;
  for (const std::string& bytes : newer.all(NewerFields::kNodeMetadata)) {
    if (onnx::StringStringEntryProto entry; parse(as_bytes(bytes), entry)) metadata[entry.key()] = entry.value();
  }
  SourceNode source{{.name = proto.name(),
                     .op = qualified(proto.domain(), proto.op_type()),
                     .module = module_of(proto.name(), metadata),
                     .inputs = {proto.input().begin(), proto.input().end()},
                     .outputs = {proto.output().begin(), proto.output().end()},
                     .stack = stack_of(metadata)}};
  source.node.source = source_line_of(source.node.stack);
  source.overload = newer.text(NewerFields::kNodeOverload);
  for (const auto& attribute : proto.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      source.attributes[attribute.name()] = read_attribute(attribute, file);
    } else {
      source.references[attribute.name()] = attribute.ref_attr_name();
    }
  }
  return source;
}

SourceGraph read_graph(const onnx::GraphProto& proto, const std::shared_ptr<ModelFile>& file) {
  if (proto.sparse_initializer_size() > 0) throw bad_input("the model has sparse weights, which are not supported");
  SourceGraph graph;
  for (const auto& tensor : proto.initializer()) graph.initializers[tensor.name()] = stored(tensor, file);
  for (const auto& node : proto.node()) graph.nodes.push_back(read_node(node, file));
  for (const auto& output : proto.output()) graph.outputs.push_back(output.name());
  for (const auto& input : proto.input()) {
    if (!graph.initializers.contains(input.name())) graph.parameters.push_back(input.name());
  }
  return graph;
}

void read_function(const onnx::FunctionProto& proto, const std::shared_ptr<ModelFile>& file, Source& source) {
  const NewerFields newer(proto);
  SourceFunction function;
  function.parameters = {proto.input().begin(), proto.input().end()};
  function.outputs = {proto.output().begin(), proto.output().end()};
  for (const auto& node : proto.node()) function.nodes.push_back(read_node(node, file));
  for (const std::string& bytes : newer.all(NewerFields::kFunctionDefaults)) {
    onnx::AttributeProto& attribute = file->defaults.emplace_back();
    if (!parse(as_bytes(bytes), attribute)) throw bad_input("the function '{}' has a broken attribute", proto.name());
    function.defaults[attribute.name()] = read_attribute(attribute, file);
  }
  source.functions[{qualified(proto.domain(), proto.name()), newer.text(NewerFields::kFunctionOverload)}] =
      std::move(function);
  // A model whose graph only calls functions need not name ONNX's own opset.
  for (const auto& opset : proto.opset_import()) {
    if (source.opset == 0 && is_standard(opset.domain())) source.opset = opset.version();
  }
}

SourceInput read_input(const onnx::ValueInfoProto& proto) {
  const auto& type = proto.type().tensor_type();
  SourceInput input{{proto.name()}, type.has_shape()};
  input.type_code = type.elem_type();
  try {
    input.dtype = dtype_from_onnx(type.elem_type());
  } catch (const Error& error) {
    input.refusal = proto.type().has_tensor_type() ? fmt::format("the input '{}': {}", proto.name(), error.what())
                                                   : fmt::format("the input '{}' is not a tensor", proto.name());
  }
  for (const auto& dim : type.shape().dim()) {
    if (dim.has_dim_value() && dim.dim_value() >= 0) {
      input.dims.push_back(std::to_string(dim.dim_value()));
    } else if (dim.dim_param().empty() || dim.dim_param() == "?") {
      input.dims.push_back(fmt::format("{}.{}", proto.name(), input.dims.size()));
    } else {
      input.dims.push_back(dim.dim_param());
    }
  }
  return input;
}

}  // namespace

DType dtype_from_onnx(int64_t code) {
  const auto* found = std::ranges::find(kTypeCodes, code, &TypeCode::code);
  if (found != kTypeCodes.end()) return found->dtype;
  if (const HeldType* held = find_held_type(code)) return held->holder;
  if (code == onnx::TensorProto::STRING) throw bad_input("strings are not supported");
  throw bad_input("the ONNX element {} is not supported", onnx_type_name(code));
}

bool has_dtype(int64_t code) {
  return std::ranges::count(kTypeCodes, code, &TypeCode::code) > 0 || find_held_type(code) != nullptr;
}

std::string onnx_type_name(int64_t code) {
  static const std::map<int64_t, std::string_view> kNames{
      {8, "string"}, {14, "complex64"}, {15, "complex128"}, {27, "float6e2m3"}, {28, "float6e3m2"}};
  const auto name = kNames.find(code);
  return name == kNames.end() ? fmt::format("type {}", code) : fmt::format("type {} ({})", code, name->second);
}

int onnx_code_of(DType dtype) { return std::ranges::find(kTypeCodes, dtype, &TypeCode::dtype)->code; }

static Source read_source(const std::string& path, const std::shared_ptr<ModelFile>& file) {
  const SharedBytes bytes = map_file(path);
  const onnx::ModelProto& model = file->proto;
  if (!parse(bytes.span, file->proto) || !model.has_graph() || model.opset_import().empty()) {
    throw bad_input("{} is not an ONNX model, or is truncated", path);
  }
  Source source{read_graph(model.graph(), file)};
  for (const auto& opset : model.opset_import()) {
    if (is_standard(opset.domain())) source.opset = opset.version();
  }
  for (const auto& function : model.functions()) read_function(function, file, source);
  for (const auto& input : model.graph().input()) {
    const bool has_default = source.initializers.contains(input.name());
    // Old models list every weight here, even those of a type that is not supported and that no node needs.
    const int code = input.type().tensor_type().elem_type();
    if (has_default && !has_dtype(code)) continue;
    source.inputs.emplace_back(read_input(input)).has_default = has_default;
  }
  return source;
}

Source read_source(const std::string& path) {
  return read_source(path, std::make_shared<ModelFile>(ModelFile{{}, WeightFiles(path)}));
}

std::map<std::string, std::string> weight_files_of(const std::string& model_path) {
  const auto file = std::make_shared<ModelFile>(ModelFile{{}, WeightFiles(model_path)});
  read_source(model_path, file);
  std::map<std::string, std::string> paths;
  for (const std::string& location : file->locations) paths[location] = file->weights.resolve(location);
  return paths;
}

std::vector<ModelInput> read_model_inputs(const std::string& path) {
  Source source = read_source(path);
  std::erase_if(source.inputs, [](const SourceInput& input) { return input.has_default || !input.refusal.empty(); });
  return {source.inputs.begin(), source.inputs.end()};
}

Tensor read_stored_tensor(const onnx::TensorProto& proto, const std::string& model_path) {
  WeightFiles files(model_path);
  return decode(proto, nullptr, files);
}

std::string read_tensor_name(const std::string& path) {
  onnx::TensorProto proto;
  return parse(map_file(path).span, proto) ? proto.name() : "";
}

Tensor read_tensor_file(const std::string& path) {
  const SharedBytes bytes = map_file(path);
  if (path.ends_with(".npy") || as_text(bytes.span).starts_with("\x93NUMPY")) return read_npy(path);
  const auto proto = std::make_shared<onnx::TensorProto>();
  if (!parse(bytes.span, *proto) || proto->data_type() == onnx::TensorProto::UNDEFINED) {
    throw bad_input("{} is neither a .npy file nor an ONNX tensor", path);
  }
  try {
    WeightFiles files(path);
    return decode(*proto, proto, files);
  } catch (const Error& error) {
    throw Error(error.cause(), fmt::format("cannot read {}: {}", path, error.what()));
  }
}

}  // namespace wg
