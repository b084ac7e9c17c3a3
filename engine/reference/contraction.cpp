// Matmuls, and convolutions as matmuls over unfolded windows.
#include <Eigen/Core>
#include <algorithm>

#include "engine/reference/numbers.h"

namespace wg {
namespace {

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// result += left * right, all dense and row-major.
void add_matmul(const Sizes& sizes, const double* left, const double* right, double* result) {
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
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

}  // namespace

Tensor evaluate_matmul(const Value& value, const Tensor& left, const Tensor& right) {
  return is_float(value.dtype) ? multiply<double>(value, left, right) : multiply<uint64_t>(value, left, right);
}

Tensor evaluate_conv(const Value& value, const Tensor& image, const Tensor& weights) {
  return is_float(value.dtype) ? convolve<double>(value, image, weights) : convolve<uint64_t>(value, image, weights);
}

}  // namespace wg
