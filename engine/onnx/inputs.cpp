#include "engine/onnx/inputs.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/graph/builder.h"
#include "engine/onnx/dimensions.h"

namespace wg {
namespace {

using Files = std::map<std::string, std::string>;  // by the input's name

bool exists(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored);
}

bool has_input(const std::vector<SourceInput>& inputs, const std::string& name) {
  return std::ranges::count(inputs, name, &SourceInput::name) > 0;
}

void check_input_names(const std::vector<SourceInput>& inputs, const Files& files) {
  std::set<std::string> required;
  for (const SourceInput& input : inputs) {
    if (!input.has_default) required.insert(input.name);
  }
  for (const auto& [name, path] : files) {
    if (has_input(inputs, name)) continue;
    throw bad_input("the model has no input '{}'; it has {}", name,
                    required.empty() ? "none" : join({required.begin(), required.end()}, ", "));
  }
}

// The files input_N.pb. Test cases number either all the inputs, or only those without a default. The names in the
// files tell which; where they have none, a number too high for the second way does.
Files numbered_files(const std::vector<SourceInput>& inputs, const std::string& folder) {
  std::map<size_t, std::string> paths;
  std::vector<std::string> required;
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (std::string path = fmt::format("{}/input_{}.pb", folder, place); exists(path)) paths[place] = std::move(path);
    if (!inputs[place].has_default) required.push_back(inputs[place].name);
  }
  const bool numbers_all = !paths.empty() && paths.rbegin()->first >= required.size();
  Files files;
  for (const auto& [place, path] : paths) {
    std::string name = required.size() == inputs.size() ? "" : read_tensor_name(path);
    if (!has_input(inputs, name)) name = numbers_all ? inputs[place].name : required[place];
    files.emplace(name, path);
  }
  return files;
}

Files files_in(const std::string& folder, const std::vector<SourceInput>& inputs) {
  if (!exists(folder + "/.")) throw bad_input("--inputs {} is not a folder", folder);
  Files files = numbered_files(inputs, folder);
  for (const SourceInput& input : inputs) {
    if (const std::string path = fmt::format("{}/{}.npy", folder, input.name); exists(path))
      files.emplace(input.name, path);
  }
  const auto required = std::ranges::find(inputs, false, &SourceInput::has_default);
  if (files.empty() && required != inputs.end())
    throw bad_input("--inputs {} holds neither input_0.pb nor {}.npy", folder, required->name);
  return files;
}

Tensor narrowed(const Tensor& tensor, const SourceInput& input, const std::string& path) {
  const DType dtype = input.dtype;
  if (tensor.dtype == dtype || !is_float(dtype)) return convert(tensor, dtype);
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
Tensor read_input(const SourceInput& input, const std::string& path, Dimensions& dimensions) {
  const Tensor tensor = read_tensor_file(path);
  // NumPy makes f64 unless told otherwise, and has no type for the narrowest floats.
  const bool numpy_lacks_type = is_float(input.dtype) && input.dtype > DType::F16;
  const bool converts = (tensor.dtype == DType::F64 && is_float(input.dtype)) ||
                        (tensor.dtype == DType::F32 && (input.dtype == DType::F64 || numpy_lacks_type)) ||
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
    const int64_t size = dimensions.bind(dim, tensor.shape[axis]);
    if (size != tensor.shape[axis]) throw wrong_shape(fixed_size(dim) ? "" : fmt::format(" with {}={}", dim, size));
  }
  return narrowed(tensor, input, path);
}

}  // namespace

std::map<std::string, std::string> input_files_in(const std::string& folder, const std::string& model_path) {
  return files_in(folder, read_source(model_path).inputs);
}

void settle_inputs(Source& source, ImportOptions& options) {
  Files& files = options.input_files;
  check_input_names(source.inputs, files);
  if (!options.input_folder.empty()) files.merge(files_in(options.input_folder, source.inputs));
  std::erase_if(source.inputs,
                [&](const SourceInput& input) { return input.has_default && !files.contains(input.name); });
  for (const SourceInput& input : source.inputs) source.initializers.erase(input.name);
}

void bind_inputs(const std::vector<SourceInput>& inputs, const ImportOptions& options, Model& model) {
  const Files& files = options.input_files;
  Dimensions dimensions(inputs, options.dims);
  std::map<std::string, Tensor> given;
  for (const SourceInput& input : inputs) {
    if (files.contains(input.name)) given[input.name] = read_input(input, files.at(input.name), dimensions);
  }

  Builder builder(model.graph);
  int64_t room_bytes = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
  for (const SourceInput& input : inputs) {
    const DType dtype = input.dtype;
    if (const auto found = given.find(input.name); found != given.end()) {
      model.inputs[builder.input(input.name, dtype, found->second.shape)] = found->second;
      continue;
    }
    if (!input.has_rank) {
      throw bad_input("the model gives no shape for the input '{0}'; give it with --input {0}=FILE", input.name);
    }
    Shape shape;
    for (const std::string& dim : input.dims) shape.push_back(dimensions.size_of(dim, model.notices));
    const int64_t size = size_in_bytes(dtype, element_count(shape));
    if (!files.empty() && size > 0)
      model.notices.push_back(fmt::format("the input '{}' is not given, so it is seeded", input.name));
    room_bytes -= size;
    if (room_bytes < 0) {
      throw bad_input("the input '{}' of {} {} takes {}, which is too large for this machine's memory", input.name,
                      name_of(dtype), format_shape(shape), format_bytes(size));
    }
    builder.input(input.name, dtype, shape);
  }
}

}  // namespace wg
