#include "capture/recorders/cuda/values/pointers.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace wg::cuda_recorder {
namespace {

// A signature that does not count its parameters as the driver does has been misread.
const Signature::Parameter& stated_type(const Signature& signature, size_t count, size_t index) {
  static const Signature::Parameter kUnstated;
  return signature.parameters.size() == count ? signature.parameters[index] : kUnstated;
}

// The layout is not documented. The address is followed by a word with the element type in bits 7 to 10.
std::string tensor_map_dtype(const std::string& arguments, int64_t offset) {
  constexpr std::array<const char*, 16> kTypes{"u8",  "u16", "u32",  "i32", "u64", "i64", "f16", "f32",
                                               "f32", "f64", "bf16", "f32", "f32", "",    "",    ""};
  uint16_t word = 0;
  if (offset < 0 || offset + 10 > std::ssize(arguments)) return "";
  std::memcpy(&word, &arguments[offset + 8], sizeof word);
  const std::string dtype = kTypes[word >> 7 & 15];
  // Floats are often moved as unsigned integers of their width.
  return dtype.starts_with('u') ? "" : dtype;
}

std::pair<std::string, TypeSource> choose_dtype(const Signature& signature, const std::string& stated,
                                                const sass::SlotUse& use, const std::string& arguments) {
  if (is_float(stated)) return {stated, TypeSource::Stated};
  if (std::string mapped = tensor_map_dtype(arguments, use.tensor_map); !mapped.empty())
    return {mapped, TypeSource::Stated};
  // Floats may be stored through a pointer to integers.
  if (use.is_dtype_sure && is_float(use.dtype) && (use.stores_floats || stated.empty()))
    return {use.dtype, TypeSource::Inferred};
  if (use.stores_floats && !stated.empty()) return {use.dtype, TypeSource::Guessed};
  if (!stated.empty()) return {stated, TypeSource::Stated};
  if (use.dtype == signature.dtype || use.dtype == "u8") return {use.dtype, TypeSource::Inferred};
  // The code does not show how wide an integer is.
  if (use.dtype == "i32") return {signature.dtype == "i64" ? "i64" : "i32", TypeSource::Guessed};
  // Nearly every kernel computes in f32, whatever it stores.
  return {use.dtype.empty() || use.dtype == "f32" ? signature.dtype : use.dtype, TypeSource::Guessed};
}

// From "cupy_add__float32_int64_float64", which lists the inputs' types and then the outputs'.
std::string_view cupy_dtype(std::string_view kernel, int64_t width, bool is_output) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> kTypes{{{"float16", "f16"},
                                                                                 {"float32", "f32"},
                                                                                 {"float64", "f64"},
                                                                                 {"bfloat16", "bf16"},
                                                                                 {"int32", "i32"},
                                                                                 {"int64", "i64"},
                                                                                 {"uint32", "u32"},
                                                                                 {"uint64", "u64"}}};
  std::string_view chosen;
  for (size_t at = kernel.rfind("__"); at != std::string_view::npos; at = kernel.find('_', at + 1)) {
    const std::string_view word = kernel.substr(at + 1, kernel.find('_', at + 1) - at - 1);
    for (const auto& [name, dtype] : kTypes) {
      if (word == name && flat_tensor(0, 8, dtype).width == width && (is_output || chosen.empty())) chosen = dtype;
    }
  }
  return chosen;
}

}  // namespace

std::vector<spool::Parameter> describe_parameters(const Signature& signature, const std::vector<ParameterSpan>& spans) {
  std::vector<spool::Parameter> parameters;
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto [offset, size] = spans[index];
    const Signature::Parameter& type = stated_type(signature, spans.size(), index);
    std::string dtype = type.is_pointer ? "pointer" : type.dtype;
    if (dtype.empty() && size % 4 == 0) dtype = size % 8 == 0 ? "pointer" : "i32";
    parameters.push_back(
        {"argument " + std::to_string(index), dtype, static_cast<int64_t>(offset), static_cast<int64_t>(size)});
  }
  return parameters;
}

std::vector<Pointer> find_pointers(Step& step, const KernelLaunch& launch, Allocations& allocations) {
  KernelCodeFacts& kernel = *step.kernel;
  step.grid = launch.grid;
  step.shape = kernel.shape(launch);
  step.attributes = describe_attributes(launch);
  step.arguments = argument_bytes(launch, kernel.spans);
  const std::string& bytes = step.arguments;

  std::vector<ArgumentPointer> words;
  std::vector<Allocations::Place> places;
  for (size_t at = 0; at + 8 <= bytes.size(); at += 8) {
    uint64_t address = 0;
    std::memcpy(&address, &bytes[at], sizeof address);
    if (const std::optional<Allocations::Place> place = allocations.find(address)) {
      words.push_back({static_cast<int64_t>(at), address});
      places.push_back(*place);
    }
  }
  const std::shared_ptr<const Walk> walk = kernel.walk(bytes, words);
  step.unseen = walk->use.unseen;
  step.is_unseen_loaded = walk->use.is_unseen_loaded;
  step.can_run_twice = !walk->use.prints && !walk->use.may_wait;

  std::vector<Pointer> pointers;
  pointers.reserve(words.size());
  size_t index = 0;
  for (size_t word = 0; word < words.size(); ++word) {
    const auto at = static_cast<size_t>(words[word].offset);
    while (index + 1 < kernel.spans.size() && kernel.spans[index + 1].offset <= at) ++index;
    const ParameterSpan span = kernel.spans.empty() ? ParameterSpan{0, bytes.size()} : kernel.spans[index];
    const sass::SlotUse& used = walk->use_at(words[word].offset);
    const bool is_in_struct = span.size != 8;
    if (at + 8 > span.offset + span.size || (is_in_struct && used.reads == Access::No && used.writes == Access::No))
      continue;
    const Signature::Parameter& type = stated_type(kernel.signature, kernel.spans.size(), index);
    Pointer& pointer = pointers.emplace_back();
    Slot& slot = pointer.slot;
    slot.location = {.kind = capture::Location::Kind::Argument, .number = static_cast<int64_t>(index)};
    if (is_in_struct) slot.location.offset = static_cast<int64_t>(at - span.offset);
    slot.pointer = words[word].address;
    slot.place = places[word];
    slot.use = {used.reads, used.writes, used.only_copies};
    slot.use.only_copies = used.only_copies;
    std::tie(pointer.dtype, slot.type_source) =
        choose_dtype(kernel.signature, type.is_pointer ? type.dtype : "", used, bytes);
    if (used.stores_floats) slot.floats = {flat_tensor(0, 8, used.dtype).dtype, used.is_dtype_sure};
    slot.floats.is_encoded = used.encodes_floats;
    pointer.offset = words[word].offset;
    pointer.is_tensor_map = used.tensor_map >= 0;
  }
  return pointers;
}

std::optional<Tensor> cupy_array_at(const Step& step, const Pointer& pointer) {
  const KernelCodeFacts& kernel = *step.kernel;
  if (pointer.slot.location.offset != 0 || kernel.spans.empty()) return std::nullopt;
  const size_t size = kernel.spans[pointer.slot.location.number].size;
  std::array<int64_t, 2 + 2 * Tensor::kMostAxes> words{};
  if (size % 16 != 0 || size < 32 || size > sizeof words || pointer.offset + size > step.arguments.size() ||
      kernel.signature.name != kernel.signature.symbol)
    return std::nullopt;
  std::memcpy(words.data(), &step.arguments[pointer.offset], size);
  const auto rank = static_cast<int>(size / 16 - 1);
  const std::span<const int64_t> strides = std::span(words).subspan(2 + rank, rank);
  // The widest type that the strides allow, unless the kernel names a narrower one.
  int64_t width = 8;
  while (std::ranges::any_of(strides, [&](int64_t stride) { return stride % width != 0; })) width /= 2;
  std::string_view dtype;
  for (int64_t each = width; dtype.empty() && each > 1 && (each == width || std::ranges::count(strides, width) == 0);
       each /= 2)
    dtype = cupy_dtype(kernel.signature.name, each, pointer.slot.is_written());
  if (dtype.empty()) dtype = width == 1 ? std::string_view("u8") : pointer.dtype;
  Tensor array = flat_tensor(pointer.slot.pointer, width, dtype);
  if (array.dtype.empty()) return std::nullopt;
  array.rank = rank;
  int64_t count = 1;
  for (int axis = 0; axis < rank; ++axis) {
    array.shape[axis] = words[2 + axis];
    array.strides[axis] = strides[axis] / array.width;
    const bool is_sound = array.shape[axis] > 0 && strides[axis] >= 0 &&
                          strides[axis] <= pointer.slot.place.size / std::max<int64_t>(array.shape[axis] - 1, 1);
    if (!is_sound || __builtin_mul_overflow(count, array.shape[axis], &count)) return std::nullopt;
  }
  return count == words[1] ? std::optional(array) : std::nullopt;
}

const char* role_of(const spool::CodeUse& use) {
  if (use.writes == Access::No) return "input";
  return use.reads == Access::No ? "output" : "inout";
}

}  // namespace wg::cuda_recorder
