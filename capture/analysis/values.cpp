#include "capture/analysis/values.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {

struct Decoder {
  DType codes_dtype;
  BlockLayout layout;
  Tensor scales;
  Tensor zero_points;

  float element(double code, int64_t index) const {
    const int64_t block = layout.scale_index(index);
    const auto at = [block](const Tensor& tensor) { return tensor.real(tensor.shape.empty() ? 0 : block); };
    return static_cast<float>((code - at(zero_points)) * at(scales));
  }
};

namespace {

constexpr std::string_view kStage = "Reading values";

Value as_stored(Value value) {
  if (value.decoder) value.dtype = value.decoder->codes_dtype;
  return value;
}

// The elements of a value, with the one chunk in memory that was last asked for.
class Cursor {
 public:
  Cursor(const Reader& reader, const Value& value, const Progress& progress)
      : reader_(reader),
        value_(as_stored(value)),
        progress_(progress),
        per_chunk_(Reader::kChunkSize * 8 / bits_of(value_.dtype)) {}

  double real(int64_t index) {
    seek(index);
    const double stored = load_real(value_.dtype, chunk_.data(), index - first_);
    return value_.decoder ? value_.decoder->element(stored, index) : stored;
  }

  // Bit for bit, which keeps a NaN's payload and all of a 64-bit integer.
  void copy(int64_t index, std::byte* out, int64_t out_index) {
    if (value_.decoder) return store_real(DType::F32, out, out_index, real(index));
    seek(index);
    const int64_t width = bits_of(value_.dtype) / 8;
    if (width == 0) {
      store_integer(DType::U4, out, out_index, load_integer(DType::U4, chunk_.data(), index - first_));
    } else {
      std::copy_n(chunk_.data() + (index - first_) * width, width, out + out_index * width);
    }
  }

 private:
  void seek(int64_t index) {
    if (index >= first_ && index < end_) return;
    const int64_t position = index / per_chunk_;
    const int64_t offset = position * Reader::kChunkSize;
    progress_(kStage, offset, value_.size());
    chunk_.resize(static_cast<size_t>(std::min(Reader::kChunkSize, value_.size() - offset)));
    reader_.read_bytes(value_, offset, chunk_);
    first_ = position * per_chunk_;
    end_ = first_ + per_chunk_;
  }

  const Reader& reader_;
  Value value_;
  const Progress& progress_;
  int64_t per_chunk_;
  int64_t first_ = 0;
  int64_t end_ = 0;
  std::vector<std::byte> chunk_;
};

int64_t axis_size(const Shape& shape, int axis) {
  if (axis < -1 || axis >= std::ssize(shape)) throw bad_input("the shape {} has no axis {}", format_shape(shape), axis);
  return axis < 0 ? 1 : shape[static_cast<size_t>(axis)];
}

Region clip(const Shape& shape, const Slice& slice, const Region& region) {
  const int64_t rows = row_count(shape, slice);
  const int64_t columns = column_count(shape, slice);
  const int64_t row = std::clamp<int64_t>(region.row, 0, rows);
  const int64_t column = std::clamp<int64_t>(region.column, 0, columns);
  if (element_count(shape) == 0) return {row, column, 0, 0};
  return {row, column, std::clamp<int64_t>(region.rows, 0, rows - row),
          std::clamp<int64_t>(region.columns, 0, columns - column)};
}

// Calls visit(row, column, flat index) over a clipped region, in the order of memory, so that no chunk is read twice.
template <typename Visit>
void walk(const Shape& shape, const Slice& slice, const Region& region, Visit visit) {
  if (region.rows == 0 || region.columns == 0) return;
  if (slice.wrap > 0) {
    const int64_t count = element_count(shape);
    for (int64_t row = 0; row < region.rows; ++row) {
      const int64_t first = (region.row + row) * slice.wrap + region.column;
      for (int64_t column = 0; column < std::min(region.columns, count - first); ++column)
        visit(row, column, first + column);
    }
    return;
  }
  if (slice.index.size() != shape.size() || (slice.row_axis >= 0 && slice.row_axis == slice.column_axis)) {
    throw bad_input("a slice of {} needs two different axes, and an index for each axis", format_shape(shape));
  }
  const Shape strides = strides_of(shape);
  int64_t origin = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (static_cast<int>(axis) == slice.row_axis) {
      row_stride = strides[axis];
    } else if (static_cast<int>(axis) == slice.column_axis) {
      column_stride = strides[axis];
    } else if (slice.index[axis] < 0 || slice.index[axis] >= shape[axis]) {
      throw bad_input("axis {} of {} has no index {}", axis, format_shape(shape), slice.index[axis]);
    } else {
      origin += slice.index[axis] * strides[axis];
    }
  }
  origin += region.row * row_stride + region.column * column_stride;
  const bool rows_outside = slice.row_axis < slice.column_axis;
  for (int64_t outer = 0; outer < (rows_outside ? region.rows : region.columns); ++outer) {
    for (int64_t inner = 0; inner < (rows_outside ? region.columns : region.rows); ++inner) {
      const int64_t row = rows_outside ? outer : inner;
      const int64_t column = rows_outside ? inner : outer;
      visit(row, column, origin + row * row_stride + column * column_stride);
    }
  }
}

size_t cell_of(const HeatMap& map, int64_t row, int64_t column) {
  return static_cast<size_t>(row * map.rows / map.region.rows * map.columns +
                             column * map.columns / map.region.columns);
}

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
  TensorStats stats;
  double sum = 0;
  const int64_t count = element_count(value.shape);
  for (int64_t i = 0; i < count; ++i) {
    const double element = cursor.real(i);
    if (!std::isfinite(element)) {
      ++(std::isnan(element) ? stats.nan_count : stats.inf_count);
      continue;
    }
    stats.min = std::fmin(stats.min, element);
    stats.max = std::fmax(stats.max, element);
    stats.zero_count += element == 0 ? 1 : 0;
    sum += element;
  }
  if (const int64_t finite = count - stats.nan_count - stats.inf_count; finite > 0)
    stats.mean = sum / static_cast<double>(finite);
  return stats;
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
  for (const Binding& binding : reader.launch(launch).bindings) {
    if (binding.slot == slot) return reader.quantisation(binding.tensor);
  }
  return nullptr;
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

Slice default_slice(const Shape& shape) {
  const int rank = static_cast<int>(shape.size());
  return {.row_axis = std::max(rank - 2, -1), .column_axis = rank - 1, .index = Shape(shape.size(), 0)};
}

int64_t row_count(const Shape& shape, const Slice& slice) {
  return slice.wrap > 0 ? divide_up(element_count(shape), slice.wrap) : axis_size(shape, slice.row_axis);
}

int64_t column_count(const Shape& shape, const Slice& slice) {
  return slice.wrap > 0 ? std::min(element_count(shape), slice.wrap) : axis_size(shape, slice.column_axis);
}

int64_t default_wrap(int64_t count) {
  int64_t wrap = 1;
  while (2 * wrap <= count / (2 * wrap)) wrap *= 2;
  return wrap;
}

HeatMap heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows, int64_t max_columns,
                 const Region& region, const Progress& progress) {
  constexpr int64_t kMaxSide = 16384;
  HeatMap map{.region = clip(value.shape, slice, region)};
  map.rows = std::min(map.region.rows, std::clamp<int64_t>(max_rows, 1, kMaxSide));
  map.columns = std::min(map.region.columns, std::clamp<int64_t>(max_columns, 1, kMaxSide));
  map.cells.resize(static_cast<size_t>(map.rows * map.columns));
  Cursor cursor(reader, value, progress);
  double min = INFINITY;
  double max = -min;
  walk(value.shape, slice, map.region, [&](int64_t row, int64_t column, int64_t index) {
    const double element = cursor.real(index);
    double& cell = map.cells[cell_of(map, row, column)];
    if (std::isnan(element) || std::abs(element) > std::abs(cell)) cell = element;
    if (std::isfinite(element)) {
      min = std::min(min, element);
      max = std::max(max, element);
    }
  });
  if (min <= max) {
    map.min = min;
    map.max = max;
  }
  return map;
}

std::optional<HeatMap> sampled_heat_map(const Reader& reader, const Value& value, const Slice& slice, int64_t max_rows,
                                        int64_t max_columns, const Region& region, const Progress& progress) {
  constexpr int64_t kLeastElements = int64_t{16} << 20;
  constexpr int64_t kMostChunks = 128;
  HeatMap map{.region = clip(value.shape, slice, region)};
  const Region& whole = map.region;
  if (whole.rows * whole.columns < kLeastElements) return std::nullopt;
  const auto index_at = [&](int64_t row, int64_t column) {
    int64_t found = element_count(value.shape) - 1;
    walk(value.shape, slice, {whole.row + row, whole.column + column, 1, 1},
         [&](int64_t /*row*/, int64_t /*column*/, int64_t index) { found = index; });
    return found;
  };
  // A line is a row or a column, whichever lies closer together in memory.
  const bool by_rows = slice.wrap > 0 || slice.row_axis < slice.column_axis;
  const int64_t line_elements =
      (by_rows ? index_at(0, whole.columns - 1) : index_at(whole.rows - 1, 0)) - index_at(0, 0);
  const int64_t line_chunks = size_in_bytes(as_stored(value).dtype, line_elements) / Reader::kChunkSize + 1;
  map.rows = std::min(whole.rows, std::max<int64_t>(max_rows, 1));
  map.columns = std::min(whole.columns, std::max<int64_t>(max_columns, 1));
  int64_t& lines = by_rows ? map.rows : map.columns;
  int64_t& along = by_rows ? map.columns : map.rows;
  lines = std::min(lines, std::max<int64_t>(kMostChunks / line_chunks, 8));
  if (lines * line_chunks > kMostChunks) along = std::min(along, kMostChunks / lines);
  map.cells.resize(static_cast<size_t>(map.rows * map.columns));
  Cursor cursor(reader, value, progress);
  for (int64_t cell = 0; cell < lines * along; ++cell) {
    const int64_t row = by_rows ? cell / along : cell % along;
    const int64_t column = by_rows ? cell % along : cell / along;
    const double element = cursor.real(index_at(row * whole.rows / map.rows, column * whole.columns / map.columns));
    map.cells[row * map.columns + column] = element;
    if (!std::isfinite(element)) continue;
    map.min = std::fmin(map.min, element);
    map.max = std::fmax(map.max, element);
  }
  return map;
}

std::vector<bool> cells_within(const HeatMap& map, const Shape& shape, const Slice& slice,
                               const std::vector<ElementRange>& ranges) {
  std::vector<bool> cells(map.cells.size());
  auto range = ranges.begin();
  walk(shape, slice, map.region, [&](int64_t row, int64_t column, int64_t index) {
    while (range != ranges.end() && range->end <= index) ++range;
    if (range != ranges.end() && range->first <= index) cells[cell_of(map, row, column)] = true;
  });
  return cells;
}

Tensor read_region(const Reader& reader, const Value& value, const Slice& slice, const Region& region,
                   const Progress& progress) {
  const Region clipped = clip(value.shape, slice, region);
  std::vector<std::byte> bytes(static_cast<size_t>(size_in_bytes(value.dtype, clipped.rows * clipped.columns)));
  Cursor cursor(reader, value, progress);
  walk(value.shape, slice, clipped, [&](int64_t row, int64_t column, int64_t index) {
    cursor.copy(index, bytes.data(), row * clipped.columns + column);
  });
  return tensor_from_bytes(value.dtype, {clipped.rows, clipped.columns}, std::move(bytes));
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
    progress(kStage, offset, size);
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
