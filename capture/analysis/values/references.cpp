#include "capture/analysis/values/references.h"

#include <algorithm>

#include "capture/analysis/values/values.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// `first` is even, so that it starts a byte in every type.
Tensor read_elements(const Reader& reader, const Value& value, int64_t first, int64_t count) {
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(value.dtype, count)));
  reader.read_bytes(value, size_in_bytes(value.dtype, first), bytes);
  return tensor_from_bytes(value.dtype, {count}, std::move(bytes));
}

double subtract(const Tensor& left, const Tensor& right, int64_t index) {
  // Neighbouring 64-bit integers may be the same double.
  if (left.dtype == right.dtype && !is_float(left.dtype) && left.real(index) == right.real(index)) {
    const uint64_t gap = static_cast<uint64_t>(left.integer(index)) - static_cast<uint64_t>(right.integer(index));
    return static_cast<double>(static_cast<int64_t>(gap));
  }
  const double a = left.real(index);
  const double b = right.real(index);
  return a == b || (std::isnan(a) && std::isnan(b)) ? 0 : a - b;
}

}  // namespace

std::string_view name_of(Reference reference) { return reference == Reference::Local ? "local" : "accumulated"; }

Comparisons::Comparisons(const Reader& reader) {
  for (const Comparison& comparison : reader.comparisons()) {
    const Id launch = reader.pass(comparison.pass).launch;
    places_.try_emplace({launch, comparison.slot}, all_.size());
    all_.push_back({launch, comparison});
  }
}

const Comparison* Comparisons::find(const Reader& reader, Id launch, int64_t slot, Moment moment) const {
  const std::optional<Binding> binding = reader.binding(reader.launch(launch), slot);
  if (!binding) return nullptr;
  const std::optional<TensorUse> use =
      binding->written && moment == Moment::After ? TensorUse{launch, slot} : writer_of(reader, launch, slot);
  const auto found = use ? places_.find({use->launch, use->slot}) : places_.end();
  return found == places_.end() ? nullptr : &all_[found->second].comparison;
}

ErrorRange error_range(const Comparisons& comparisons, std::initializer_list<double Comparison::*> kinds) {
  constexpr double kSmallest = 1e-18;
  constexpr double kLargest = 1e18;
  ErrorRange range{kLargest, 0};
  for (const LaunchComparison& one : comparisons.all()) {
    for (const auto kind : kinds) {
      const double error = one.comparison.*kind;
      if (!std::isfinite(error) || error <= 0) continue;
      range.least = std::clamp(error, kSmallest, range.least);
      range.most = std::clamp(error, range.most, kLargest);
    }
  }
  // With no error at all, the scale starts near f32's precision.
  if (range.most == 0) range.least = 1e-7;
  return {range.least, std::max(range.most, range.least * 10)};
}

std::optional<TensorUse> writer_of(const Reader& reader, Id launch, int64_t slot) {
  const std::optional<Binding> binding = reader.binding(reader.launch(launch), slot);
  if (!binding || binding->tensor == 0) return std::nullopt;
  std::optional<TensorUse> writer;
  for (const TensorUse& use : reader.uses(binding->tensor)) {
    if (use.written && use.launch < launch) writer = use;
  }
  return writer;
}

Value reference_value(const Reader& reader, const Comparison& comparison, Reference reference) {
  const Id id = reference == Reference::Local ? comparison.local_reference : comparison.accumulated_reference;
  if (id != 0) return reader.value(id);
  throw bad_input("the {} reference of this tensor was not kept; run again with --buffers all, or a larger --budget",
                  name_of(reference));
}

Value difference(const Reader& reader, const Value& value, const Value& reference, const Progress& progress) {
  const int64_t count = element_count(value.shape);
  if (count != element_count(reference.shape))
    throw bad_input("the capture is damaged: a tensor and its reference differ in size");
  const DType dtype = is_float(value.dtype) && value.dtype != DType::F64 ? DType::F32 : DType::F64;
  const auto source = [&reader, value, reference, dtype](int64_t offset, std::span<std::byte> out) {
    const int64_t width = bits_of(dtype) / 8;
    const int64_t first = offset / width / 2 * 2;
    const int64_t length = divide_up(offset + std::ssize(out), width) - first;
    const Tensor left = read_elements(reader, value, first, length);
    const Tensor right = read_elements(reader, reference, first, length);
    std::vector<std::byte> bytes(static_cast<size_t>(length * width));
    for (int64_t i = 0; i < length; ++i) store_real(dtype, bytes.data(), i, subtract(left, right, i));
    std::copy_n(bytes.begin() + (offset - first * width), out.size(), out.begin());
  };
  const Value result{
      .dtype = dtype, .shape = value.shape, .has_bytes = true, .source = std::make_shared<const ByteSource>(source)};
  // Reading it as what it is takes its statistics.
  return reinterpret(reader, result, format_shape(value.shape), progress);
}

}  // namespace wg::capture
