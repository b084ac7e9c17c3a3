// Matmuls, and convolutions as matmuls over unfolded windows.
#include <Eigen/Core>
#include <algorithm>
#include <numeric>

#include "engine/reference/numbers.h"
#include "engine/reference/stored_matmul.h"

namespace wg {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// result += left * right, all dense and row-major.
void add_matmul(const Sizes& sizes, const double* left, const double* right, double* result) {
  Eigen::Map<Matrix>(result, sizes.rows, sizes.columns).noalias() +=
      Eigen::Map<const Matrix>(left, sizes.rows, sizes.depth) *
      Eigen::Map<const Matrix>(right, sizes.depth, sizes.columns);
}

void add_matmul(const Sizes& sizes, const uint64_t* left, const uint64_t* right, uint64_t* result) {
  for (int64_t row = 0; row < sizes.rows; ++row) {
    for (int64_t k = 0; k < sizes.depth; ++k) {
      for (int64_t column = 0; column < sizes.columns; ++column) {
        result[row * sizes.columns + column] += left[row * sizes.depth + k] * right[k * sizes.columns + column];
      }
    }
  }
}

template <typename Number>
Tensor multiply(const Value& value, const Tensor& left, const Tensor& right) {
  const Sizes sizes{left.shape[left.shape.size() - 2], left.shape.back(), right.shape.back()};
  const auto a = numbers_of<Number>(left);
  const auto b = numbers_of<Number>(right);
  std::vector<Number> result(value.count());
  for (int64_t batch = 0; batch * sizes.rows * sizes.columns < std::ssize(result); ++batch) {
    add_matmul(sizes, a.data() + batch * sizes.rows * sizes.depth, b.data() + batch * sizes.depth * sizes.columns,
               result.data() + batch * sizes.rows * sizes.columns);
  }
  return result_of(value, std::move(result));
}

// Doubles are multiplied far faster than integers, and are exact for the sums of quantised codes.
bool fits_doubles(const Value& value, const Tensor& left, const Tensor& right) {
  if (is_float(value.dtype)) return true;
  const auto magnitudes = [](const Tensor& tensor) {
    std::vector<double> numbers = numbers_of<double>(tensor);
    for (double& number : numbers) number = std::abs(number);
    return numbers;
  };
  const std::vector<double> a = magnitudes(left);
  const std::vector<double> b = magnitudes(right);
  return a.empty() || std::ranges::max(a) * std::accumulate(b.begin(), b.end(), 0.0) < 0x1p53;
}

Shape space_of(const Shape& shape) { return {shape.begin() + 2, shape.end()}; }

// For one element of the kernel, where it falls in the plane at each position of the window; -1 in the padding.
Shape places_of_tap(const Conv& conv, const Shape& tap, const Shape& positions, const Shape& plane) {
  Shape places{0};
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    Shape finer;
    finer.reserve(places.size() * positions[axis]);
    for (const int64_t place : places) {
      for (int64_t position = 0; position < positions[axis]; ++position) {
        const int64_t at = position * conv.strides[axis] + tap[axis] * conv.dilations[axis] - conv.pads_begin[axis];
        finer.push_back(place < 0 || at < 0 || at >= plane[axis] ? -1 : place * plane[axis] + at);
      }
    }
    places = std::move(finer);
  }
  return places;
}

// Unfolds one element of the kernel at a time, so that no buffer is larger than the image or the result.
template <typename Number>
Tensor convolve(const Value& value, const Tensor& image, const Tensor& weights) {
  const Conv& conv = *value.as<Conv>();
  const Shape kernel = space_of(weights.shape);
  const Shape positions = space_of(conv.transposed ? image.shape : value.shape);
  const Shape plane = space_of(conv.transposed ? value.shape : image.shape);
  const int64_t tap_count = element_count(kernel);
  const int64_t plane_size = element_count(plane);
  const Sizes sizes{value.shape[1] / conv.groups, image.shape[1] / conv.groups, element_count(positions)};
  const int64_t plane_channels = weights.shape[1];

  const auto x = numbers_of<Number>(image);
  const auto w = numbers_of<Number>(weights);
  std::vector<Number> result(value.count());
  std::vector<Number> filter(sizes.rows * sizes.depth);
  std::vector<Number> unfolded(plane_channels * sizes.columns);
  for (int64_t tap = 0; tap < tap_count; ++tap) {
    const Shape places = places_of_tap(conv, unravel(tap, kernel), positions, plane);
    const auto for_each_place = [&](int64_t block, auto visit) {
      for (int64_t channel = 0; channel < plane_channels; ++channel) {
        const int64_t start = (block * plane_channels + channel) * plane_size;
        for (int64_t i = 0; i < sizes.columns; ++i) {
          if (places[i] >= 0) visit(unfolded[channel * sizes.columns + i], start + places[i]);
        }
      }
    };
    // A block is one group of one image.
    for (int64_t block = 0; block < image.shape[0] * conv.groups; ++block) {
      for (int64_t i = 0; i < std::ssize(filter); ++i) {
        const int64_t stored = conv.transposed ? i % sizes.depth * sizes.rows + i / sizes.depth : i;
        filter[i] = w[(block % conv.groups * std::ssize(filter) + stored) * tap_count + tap];
      }
      std::ranges::fill(unfolded, 0);
      if (conv.transposed) {
        add_matmul(sizes, filter.data(), x.data() + block * sizes.depth * sizes.columns, unfolded.data());
        for_each_place(block, [&](Number element, int64_t place) { result[place] += element; });
      } else {
        for_each_place(block, [&](Number& element, int64_t place) { element = x[place]; });
        add_matmul(sizes, filter.data(), unfolded.data(), result.data() + block * sizes.rows * sizes.columns);
      }
    }
  }
  return result_of(value, std::move(result));
}

// The elements from `first` on, of the stored matrix or of what its codes stand for.
void read_stored(const StoredMatmul& form, const std::vector<Tensor>& operands, int64_t first, std::span<double> out) {
  read_reals(operands[1], first, out);
  if (!form.blocks) return;
  const BlockLayout layout = block_layout(operands[1].shape, operands[2].shape, *form.blocks);
  const bool has_one_zero = operands[3].count() == 1;
  for (int64_t i = 0; i < std::ssize(out);) {
    const int64_t along = (first + i) / layout.inner % layout.length;
    const int64_t run = layout.inner > 1 ? 1 : std::min(layout.block - along % layout.block, layout.length - along);
    const int64_t index = layout.scale_index(first + i);
    const double scale = operands[2].real(index);
    const double zero = operands[3].real(has_one_zero ? 0 : index);
    for (const int64_t end = std::min(i + run, std::ssize(out)); i < end; ++i) out[i] = (out[i] - zero) * scale;
  }
}

// Whether the value needs no computing.
bool is_at_hand(const Graph& graph, const TensorMap& known, ValueId id) {
  while (!known.contains(id) && is_reshape(graph, graph[id])) id = graph[id].inputs[0];
  return known.contains(id) || graph[id].is<Constant>();
}

// What a matrix repeats down its rows: one number, or one for each column.
std::optional<ValueId> column_numbers(const Graph& graph, const TensorMap& known, ValueId id) {
  const View* view = known.contains(id) ? nullptr : graph[id].as<View>();
  if (view == nullptr || view->offset != 0 || view->strides[0] != 0) return std::nullopt;
  const int64_t count = graph[graph[id].inputs[0]].count();
  const bool fits = count == 1 || (view->strides[1] == 1 && count == graph[id].shape[1]);
  return fits ? std::optional(graph[id].inputs[0]) : std::nullopt;
}

}  // namespace

std::optional<StoredMatmul> as_stored_matmul(const Graph& graph, const TensorMap& known, ValueId id, bool may_decode) {
  const Value& value = graph[id];
  if (!value.is<MatMul>() || value.shape.size() != 2 || value.count() == 0) return std::nullopt;
  ValueId stored = value.inputs[1];
  std::optional<ValueId> shifts;
  if (!is_float(value.dtype)) {
    // So many products of 32 by 8 bits have a sum that a double holds exactly.
    constexpr int64_t kLongestExactSum = 8192;
    if (value.dtype != DType::I32 || graph[stored].shape[0] > kLongestExactSum) return std::nullopt;
    if (!known.contains(stored) && graph[stored].is(ScalarOp::Sub)) {
      if (!(shifts = column_numbers(graph, known, graph[stored].inputs[1]))) return std::nullopt;
      stored = graph[stored].inputs[0];
    }
    if (known.contains(stored) || !graph[stored].is(ScalarOp::Cast)) return std::nullopt;
    stored = graph[stored].inputs[0];
    if (is_float(graph[stored].dtype) || bits_of(graph[stored].dtype) > 8) return std::nullopt;
  }
  const Value& right = graph[stored];
  const View* view = known.contains(stored) ? nullptr : right.as<View>();
  const bool is_transposed = view != nullptr && view->offset == 0 && view->strides == Shape{1, right.shape[0]} &&
                             graph[right.inputs[0]].count() == right.count();
  if (is_transposed) stored = right.inputs[0];
  while (!known.contains(stored) && is_reshape(graph, graph[stored])) stored = graph[stored].inputs[0];
  const std::optional<Decoding> codes =
      may_decode && !known.contains(stored) ? decoding_of(graph, stored) : std::nullopt;
  if (codes && is_at_hand(graph, known, codes->scales) && is_at_hand(graph, known, codes->zero_points))
    return StoredMatmul{
        {value.inputs[0], codes->codes, codes->scales, codes->zero_points}, is_transposed, codes->blocks};
  if (shifts) return StoredMatmul{{value.inputs[0], stored, *shifts}, is_transposed, std::nullopt, true};
  return StoredMatmul{{value.inputs[0], stored}, is_transposed};
}

Tensor evaluate_stored_matmul(const Value& value, const StoredMatmul& form, const std::vector<Tensor>& operands) {
  constexpr int64_t kPanelCount = 1 << 16;
  const Sizes sizes{value.shape[0], operands[0].shape[1], value.shape[1]};
  const std::vector<double> numbers = numbers_of<double>(operands[0]);
  std::vector<double> sums(value.count());
  const Eigen::Map<const Matrix> left(numbers.data(), sizes.rows, sizes.depth);
  Eigen::Map<Matrix> result(sums.data(), sizes.rows, sizes.columns);
  const int64_t row_count = form.is_transposed ? sizes.columns : sizes.depth;
  const int64_t width = form.is_transposed ? sizes.depth : sizes.columns;
  // With many rows on the left the products outweigh the reading, and are quicker in wide panels.
  const int64_t step = std::max(kPanelCount / std::max<int64_t>(width, 1), sizes.rows);
  Matrix panel;
  for (int64_t first = 0; first < row_count; first += step) {
    panel.resize(std::min(step, row_count - first), width);
    read_stored(form, operands, first * width, std::span(panel.data(), panel.size()));
    if (form.is_transposed) {
      result.middleCols(first, panel.rows()).noalias() = left * panel.transpose();
    } else {
      result.noalias() += left.middleCols(first, panel.rows()) * panel;
    }
  }
  if (!form.is_shifted) return result_of(value, std::move(sums));
  const std::vector<uint64_t> shifts = numbers_of<uint64_t>(operands[2]);
  std::vector<uint64_t> exact;
  for (int64_t row = 0; row < sizes.rows; ++row) {
    const auto row_sum = static_cast<uint64_t>(static_cast<int64_t>(left.row(row).sum()));
    for (int64_t column = 0; column < sizes.columns; ++column)
      exact.push_back(static_cast<int64_t>(result(row, column)) - row_sum * shifts[column % shifts.size()]);
  }
  return result_of(value, std::move(exact));
}

Tensor evaluate_matmul(const Value& value, const Tensor& left, const Tensor& right) {
  if (is_float(value.dtype) && value.shape.size() == 2) return evaluate_stored_matmul(value, {}, {left, right});
  return fits_doubles(value, left, right) ? multiply<double>(value, left, right)
                                          : multiply<uint64_t>(value, left, right);
}

Tensor evaluate_conv(const Value& value, const Tensor& image, const Tensor& weights) {
  return fits_doubles(value, image, weights) ? convolve<double>(value, image, weights)
                                             : convolve<uint64_t>(value, image, weights);
}

}  // namespace wg
