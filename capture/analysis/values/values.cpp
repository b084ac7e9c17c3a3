#include "capture/analysis/values/values.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "capture/analysis/values/cursor.h"
#include "capture/analysis/values/slices.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/tensor/partial_stats.h"

namespace wg::capture {
namespace {

Shape parse_shape(std::string_view text, std::string_view layout) {
  Shape shape;
  if (text == "scalar") return shape;
  for (size_t start = 0; start <= text.size();) {
    const std::string_view part = text.substr(start, text.find('x', start) - start);
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), shape.emplace_back());
    if (error != std::errc{} || end != part.data() + part.size()) {
      throw bad_input("'{}' is no type and shape; write them as in f16:2x64, f16 or 2x64", layout);
    }
    start += part.size() + 1;
  }
  return shape;
}

// The hash stays 0: it describes stored values alone.
TensorStats scan_stats(const Reader& reader, const Value& value, const Progress& progress) {
  Cursor cursor(reader, value, progress);
  PartialStats stats;
  for (int64_t i = 0, count = element_count(value.shape); i < count; ++i) stats.add_element(cursor.real(i));
  return stats.finish();
}

}  // namespace

Value reinterpret(const Reader& reader, const Value& value, std::string_view layout, const Progress& progress) {
  Value result = value;
  const size_t colon = layout.find(':');
  const std::optional<DType> dtype = parse_dtype(layout.substr(0, colon));
  if (colon != std::string_view::npos && !dtype)
    throw bad_input("'{}' is no element type; try f32, f16, bf16, i32 or u8", layout.substr(0, colon));
  result.dtype = dtype.value_or(value.dtype);
  result.is_guess = value.is_guess && !dtype;
  if (dtype && colon == std::string_view::npos) {
    result.shape = {value.size() * 8 / bits_of(*dtype)};
  } else {
    result.shape = parse_shape(dtype ? layout.substr(colon + 1) : layout, layout);
  }
  if (result.size() > value.size())
    throw bad_input("{} needs {} bytes, and the tensor has {}", layout, result.size(), value.size());
  result.stats = scan_stats(reader, result, progress);
  return result;
}

Value parameter_value(const Reader& reader, Id tensor) {
  if (const auto snapshot = reader.tensor_snapshot(tensor)) return snapshot->value;
  throw bad_input("no values of '{}' were kept; run again with an --only that takes it in", reader.tensor(tensor).name);
}

Value decoded(const Reader& reader, const Value& codes, const Quantisation& quantisation, const Progress& progress) {
  const auto require_count = [](const Shape& shape, const Shape& expected) {
    if (element_count(shape) != element_count(expected))
      throw bad_input("the capture is damaged: its codes and scales do not fit together");
  };
  // One number for all the blocks is held as a scalar.
  const auto load = [&](const Quantisation::Parameter& parameter) {
    if (parameter.tensor == 0) return tensor_from_reals(DType::F64, {}, {parameter.number});
    const Value value = parameter_value(reader, parameter.tensor);
    if (!value.has_bytes) {
      throw bad_input("only the statistics of '{}' were kept; run again with --buffers all, or a larger --budget",
                      reader.tensor(parameter.tensor).name);
    }
    Tensor tensor = read_tensor(reader, value, progress);
    if (tensor.count() == 1) return Tensor{tensor.dtype, {}, tensor.bytes};
    require_count(tensor.shape, quantisation.scales_shape);
    return tensor;
  };
  require_count(codes.shape, quantisation.codes_shape);
  Value result = codes;
  result.dtype = DType::F32;
  result.shape = quantisation.codes_shape;
  result.decoder = std::make_shared<Decoder>(
      Decoder{codes.dtype, block_layout(quantisation.codes_shape, quantisation.scales_shape, quantisation.blocks),
              load(quantisation.scales), load(quantisation.zero_points)});
  result.stats = scan_stats(reader, result, progress);
  return result;
}

const Quantisation* quantisation_at(const Reader& reader, Id launch, int64_t slot) {
  const std::optional<Binding> binding = reader.binding(reader.launch(launch), slot);
  return binding ? reader.quantisation(binding->tensor) : nullptr;
}

std::string describe(const Quantisation& quantisation) {
  const Blocks& blocks = quantisation.blocks;
  std::string text;
  if (quantisation.scales.tensor == 0) {
    text = fmt::format("scale {:g}", quantisation.scales.number);
  } else if (element_count(quantisation.scales_shape) == 1) {
    text = "one scale";
  } else if (blocks.size == 0) {
    text = fmt::format("a scale for each index of axis {}", blocks.axis);
  } else {
    const bool runs_on = quantisation.scales_shape.size() < quantisation.codes_shape.size();
    text = fmt::format("blocks of {} {} axis {}", blocks.size, runs_on ? "from" : "along", blocks.axis);
  }
  if (quantisation.zero_points.number != 0) text += fmt::format(", zero point {:g}", quantisation.zero_points.number);
  return text;
}

Histogram histogram(const Reader& reader, const Value& value, int bins, const Progress& progress) {
  if (bins < 1 || !std::isfinite(value.stats.min) || !std::isfinite(value.stats.max)) return {};
  Histogram result{
      .min = value.stats.min, .max = value.stats.max, .counts = std::vector<int64_t>(static_cast<size_t>(bins))};
  // Halved, so that the widest range of doubles does not overflow.
  const double half_range = result.max / 2 - result.min / 2;
  Cursor cursor(reader, value, progress);
  const int64_t count = element_count(value.shape);
  for (int64_t i = 0; i < count; ++i) {
    const double element = cursor.real(i);
    if (!std::isfinite(element)) continue;
    const double bin = half_range > 0 ? (element / 2 - result.min / 2) / half_range * bins : 0;
    ++result.counts[static_cast<size_t>(std::clamp(bin, 0.0, bins - 1.0))];
  }
  return result;
}

std::optional<int64_t> find_non_finite(const Reader& reader, const Value& value, const Progress& progress) {
  if (value.stats.nan_count + value.stats.inf_count == 0) return std::nullopt;
  Cursor cursor(reader, value, progress);
  const int64_t count = element_count(value.shape);
  for (int64_t i = 0; i < count; ++i) {
    if (!std::isfinite(cursor.real(i))) return i;
  }
  return std::nullopt;
}

Tensor read_tensor(const Reader& reader, const Value& value, const Progress& progress) {
  // Equal chunks are stored once, so a small file can hold a tensor of any size.
  if (const int64_t room = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 3; value.size() > room) {
    throw bad_input("a tensor of {} takes {}, which is too large for this machine's memory", format_shape(value.shape),
                    format_bytes(value.size()));
  }
  if (value.decoder) {
    Value flat = value;
    flat.shape = {element_count(value.shape)};
    return {value.dtype, value.shape, read_region(reader, flat, default_slice(flat.shape), {}, progress).bytes};
  }
  const int64_t size = value.size();
  // The last byte first, so that a shape which lies about the size reserves nothing.
  std::vector<std::byte> bytes(size > 0 ? 1 : 0);
  reader.read_bytes(value, size - std::ssize(bytes), bytes);
  bytes.reserve(static_cast<size_t>(size));
  for (int64_t offset = 0; offset < size; offset += Reader::kChunkSize) {
    progress(kReadingStage, offset, size);
    bytes.resize(static_cast<size_t>(std::min(offset + Reader::kChunkSize, size)));
    reader.read_bytes(value, offset, std::span(bytes).subspan(static_cast<size_t>(offset)));
  }
  return tensor_from_bytes(value.dtype, value.shape, std::move(bytes));
}

std::string format_element(const Tensor& tensor, int64_t index) {
  if (tensor.dtype == DType::U64) return std::to_string(static_cast<uint64_t>(tensor.integer(index)));
  if (!is_float(tensor.dtype)) return std::to_string(tensor.integer(index));
  const double element = tensor.real(index);
  if (std::isnan(element)) return "NaN";
  if (std::isinf(element)) return element > 0 ? "Inf" : "-Inf";
  if (tensor.dtype == DType::F32) return fmt::format("{}", static_cast<float>(element));
  // Shortening the whole part would show 65504 as 65500.
  constexpr int kNarrowDigits = 5;
  if (tensor.dtype == DType::F64 || (element == std::trunc(element) && std::abs(element) < 1e6))
    return fmt::format("{}", element);
  for (int digits = 1; digits < kNarrowDigits; ++digits) {
    std::string text = fmt::format("{:.{}g}", element, digits);
    double parsed = 0;
    std::from_chars(text.data(), text.data() + text.size(), parsed);
    if (round_to(tensor.dtype, parsed) == element) return text;
  }
  return fmt::format("{:.{}g}", element, kNarrowDigits);
}

}  // namespace wg::capture
