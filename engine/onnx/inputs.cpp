#include "engine/onnx/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <random>
#include <set>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/graph/builder.h"
#include "engine/reference/reference.h"

namespace wg {
namespace {

using Sizes = std::map<std::string, int64_t>;

std::optional<int64_t> fixed_size(const std::string& dim) {
  int64_t size = 0;
  const auto [end, error] = std::from_chars(dim.data(), dim.data() + dim.size(), size);
  return error == std::errc() && end == dim.data() + dim.size() && size >= 0 ? std::optional(size) : std::nullopt;
}

std::string listed(const std::set<std::string>& names) {
  return names.empty() ? "none" : join({names.begin(), names.end()}, ", ");
}

void check_option_names(const std::vector<SourceInput>& inputs, const ImportOptions& options) {
  std::set<std::string> names;
  std::set<std::string> symbols;
  for (const SourceInput& input : inputs) {
    names.insert(input.name);
    for (const std::string& dim : input.dims) {
      if (!fixed_size(dim)) symbols.insert(dim);
    }
  }
  for (const auto& [name, path] : options.input_files) {
    if (!names.contains(name)) throw bad_input("the model has no input '{}'; it has {}", name, listed(names));
  }
  for (const auto& [name, size] : options.dims) {
    if (!symbols.contains(name)) throw bad_input("the model has no dimension '{}'; it has {}", name, listed(symbols));
    if (size < 0) throw bad_input("--dim {}={} is negative", name, size);
  }
}

bool exists(const std::string& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0;
}

// The file of each input that has one.
std::map<std::string, std::string> find_files(const std::vector<SourceInput>& inputs, const ImportOptions& options) {
  std::map<std::string, std::string> files = options.input_files;
  const std::string& folder = options.input_folder;
  if (folder.empty()) return files;
  if (!exists(folder + "/.")) throw bad_input("--inputs {} is not a folder", folder);
  bool found = inputs.empty();
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const std::string& path :
         {fmt::format("{}/input_{}.pb", folder, i), fmt::format("{}/{}.npy", folder, inputs[i].name)}) {
      if (!exists(path)) continue;
      files.emplace(inputs[i].name, path);
      found = true;
    }
  }
  if (!found) throw bad_input("--inputs {} holds neither input_0.pb nor {}.npy", folder, inputs[0].name);
  return files;
}

Tensor narrowed(const Tensor& tensor, const SourceInput& input, const std::string& path) {
  const DType dtype = computed_dtype(input.dtype);
  if (tensor.dtype == dtype) return tensor;
  const double largest = largest_of(dtype);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) {
    if (const double value = tensor.real(i); std::isfinite(value) && std::abs(value) > largest) {
      throw bad_input("the input '{}' is computed as {}, which cannot hold the value {} at element {} of {}",
                      input.name, name_of(dtype), value, i, path);
    }
  }
  return convert(tensor, dtype);
}

// Reads an input's file, and binds the symbols in its shape.
Tensor read_input(const SourceInput& input, const std::string& path, Sizes& sizes) {
  const Tensor tensor = read_tensor_file(path);
  // NumPy makes f64 unless told otherwise, and has no type for the narrowest floats.
  const bool numpy_lacks_type = is_float(input.dtype) && input.dtype > DType::F16;
  const bool converts =
      (computed_dtype(tensor.dtype) == DType::F32 && (computed_dtype(input.dtype) == DType::F32 || numpy_lacks_type)) ||
      (tensor.dtype == DType::F64 && input.dtype == DType::F16) ||
      // Its integers are i32 on Windows.
      (tensor.dtype == DType::I32 && input.dtype == DType::I64);
  if (tensor.dtype != input.dtype && !converts) {
    throw bad_input("the input '{}' must have the type {}, but {} holds {}", input.name, name_of(input.dtype), path,
                    name_of(tensor.dtype));
  }
  const auto wrong_shape = [&](const std::string& detail) {
    return bad_input("the input '{}' must have the shape {}{}, but {} holds {}", input.name,
                     input.dims.empty() ? "scalar" : join(input.dims, " x "), detail, path, format_shape(tensor.shape));
  };
  if (input.has_rank && input.dims.size() != tensor.shape.size()) throw wrong_shape("");
  for (size_t axis = 0; axis < input.dims.size(); ++axis) {
    const std::string& dim = input.dims[axis];
    const std::optional<int64_t> fixed = fixed_size(dim);
    const int64_t size = fixed ? *fixed : sizes.emplace(dim, tensor.shape[axis]).first->second;
    if (size != tensor.shape[axis]) throw wrong_shape(fixed ? "" : fmt::format(" with {}={}", dim, size));
  }
  return narrowed(tensor, input, path);
}

Shape shape_from_dims(const SourceInput& input, Sizes& sizes, std::vector<std::string>& notices) {
  if (!input.has_rank) {
    throw bad_input("the model gives no shape for the input '{0}'; give it with --input {0}=FILE", input.name);
  }
  Shape shape;
  for (const std::string& dim : input.dims) {
    const std::optional<int64_t> fixed = fixed_size(dim);
    if (!fixed && sizes.emplace(dim, 1).second) {
      notices.push_back(fmt::format("the dimension '{0}' is taken as 1; set it with --dim {0}=N", dim));
    }
    shape.push_back(fixed ? *fixed : sizes.at(dim));
  }
  return shape;
}

// The length of the axis that a Gather or a Scatter indexes.
int64_t indexed_length(const Graph& graph, const Value& value) {
  return graph[value.inputs[0]].shape[value.is<Gather>() ? value.as<Gather>()->axis : value.as<Scatter>()->axis];
}

// Looks through the views that only repeat or reorder a value, which can be far larger than it.
ValueId before_spreading(const Graph& graph, ValueId id) {
  while (const View* view = graph[id].as<View>()) {
    int64_t distinct = 1;
    for (size_t axis = 0; axis < view->strides.size(); ++axis) {
      if (view->strides[axis] != 0) distinct *= graph[id].shape[axis];
    }
    if (distinct != graph[graph[id].inputs[0]].count()) break;
    id = graph[id].inputs[0];
  }
  return id;
}

// For each value that integer steps make from given inputs and constants, one of those inputs; negative for the others.
std::vector<ValueId> given_origins(const Model& model) {
  constexpr ValueId kConstant = -1;
  constexpr ValueId kUnknown = -2;
  std::vector<ValueId> origins(model.graph.size(), kConstant);
  for (ValueId id = 0; id < model.graph.size(); ++id) {
    const Value& value = model.graph[id];
    ValueId& origin = origins[id];
    if (value.is<Input>()) origin = model.inputs.contains(id) ? id : kUnknown;
    for (const ValueId input : value.inputs) {
      if (origin == kConstant || origins[input] == kUnknown) origin = origins[input];
    }
    if (origin != kConstant && is_float(value.dtype)) origin = kUnknown;
  }
  return origins;
}

// For each integer value that ends up as an index, the length of the shortest axis that it indexes; 0 for the others.
std::vector<int64_t> index_limits(const Graph& graph) {
  std::vector<int64_t> limits(graph.size());
  const auto limit = [&](ValueId id, int64_t length) {
    if (is_float(graph[id].dtype) || graph[id].dtype == DType::Bool) return;
    limits[id] = limits[id] == 0 ? length : std::min(limits[id], length);
  };
  for (ValueId id = graph.size() - 1; id >= 0; --id) {
    const Value& value = graph[id];
    if (value.is<Gather>() || value.is<Scatter>()) {
      limit(value.inputs[1], std::max<int64_t>(indexed_length(graph, value), 1));
      if (limits[id] > 0) limit(value.inputs[0], limits[id]);
    } else if (limits[id] > 0) {
      // Only zero is sure to stay in range when it is scaled or summed.
      const bool grows = value.is(ScalarOp::Mul) || value.is<Reduce>() || value.is<Scan>();
      for (const ValueId input : value.inputs) limit(input, grows ? 1 : limits[id]);
    }
  }
  return limits;
}

bool is_mask(const Value& input) {
  std::string name = input.name;
  for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return input.dtype == DType::Bool || name.find("mask") != std::string::npos;
}

// The standard fixes the engine's output but not its distributions', so the words are scaled here.
Tensor seeded_tensor(const Value& input, int64_t index_limit, std::mt19937_64& random) {
  const int64_t count = input.count();
  const bool ones = is_mask(input) && index_limit != 1;
  // Other integers are small, and never a divisor of zero.
  const int64_t lowest = index_limit > 0 ? 0 : 1;
  const int64_t type_limit = int64_t{1} << (std::min(bits_of(input.dtype), 32) - 1);
  const int64_t choices = index_limit > 0 ? std::min(index_limit, type_limit) : 7;
  std::vector<std::byte> bytes(size_in_bytes(input.dtype, count));
  for (int64_t i = 0; i < count; ++i) {
    if (ones) {
      store_integer(input.dtype, bytes.data(), i, 1);
    } else if (const auto bits = static_cast<int64_t>(random() >> 11); is_float(input.dtype)) {
      store_real(input.dtype, bytes.data(), i, static_cast<double>(bits) * 0x1p-52 - 1);
    } else {
      store_integer(input.dtype, bytes.data(), i, lowest + bits % choices);
    }
  }
  return tensor_from_bytes(input.dtype, input.shape, std::move(bytes));
}

}  // namespace

void bind_inputs(const std::vector<SourceInput>& inputs, const ImportOptions& options, Model& model) {
  check_option_names(inputs, options);
  const std::map<std::string, std::string> files = find_files(inputs, options);
  Sizes sizes = options.dims;
  std::map<std::string, Tensor> given;
  for (const SourceInput& input : inputs) {
    if (files.contains(input.name)) given[input.name] = read_input(input, files.at(input.name), sizes);
  }

  Builder builder(model.graph);
  int64_t room_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  for (const SourceInput& input : inputs) {
    const DType dtype = computed_dtype(input.dtype);
    if (const auto found = given.find(input.name); found != given.end()) {
      model.inputs[builder.input(input.name, dtype, found->second.shape)] = found->second;
      continue;
    }
    if (!files.empty())
      model.notices.push_back(fmt::format("the input '{}' is not given, so it is seeded", input.name));
    const Shape shape = shape_from_dims(input, sizes, model.notices);
    const int64_t size = size_in_bytes(dtype, element_count(shape));
    room_bytes -= size;
    if (room_bytes < 0) {
      throw bad_input("the input '{}' of {} {} takes {}, which is too large for this machine's memory", input.name,
                      name_of(dtype), format_shape(shape), format_bytes(size));
    }
    builder.input(input.name, dtype, shape);
  }
}

void check_given_indices(const Model& model) {
  const Graph& graph = model.graph;
  const std::vector<ValueId> origins = given_origins(model);
  TensorMap known = model.inputs;
  for (const Value& value : graph.values) {
    if (!(value.is<Gather>() || value.is<Scatter>()) || origins[value.inputs[1]] < 0) continue;
    const ValueId id = before_spreading(graph, value.inputs[1]);
    const Tensor indices = known[id] = evaluate(graph, known, {id})[0];
    const int64_t length = indexed_length(graph, value);
    for (int64_t i = 0, count = indices.count(); i < count; ++i) {
      if (const int64_t index = indices.integer(i); index < -length || index >= length) {
        throw bad_input("the input '{}' gives the index {}, but node '{}' indexes a table of {}",
                        graph[origins[id]].name, index, graph.nodes[value.nodes[0]].name,
                        counted(length, "entry", "entries"));
      }
    }
  }
}

void seed_inputs(uint64_t seed, Model& model) {
  const std::vector<int64_t> limits = index_limits(model.graph);
  for (const ValueId id : model.graph.inputs) {
    if (model.inputs.contains(id)) continue;
    // An input's values do not depend on which others were given.
    std::seed_seq words{seed, seed >> 32, static_cast<uint64_t>(id)};
    std::mt19937_64 random(words);
    model.inputs[id] = seeded_tensor(model.graph[id], limits[id], random);
  }
}

}  // namespace wg
