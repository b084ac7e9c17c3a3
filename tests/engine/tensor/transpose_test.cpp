#include "engine/tensor/transpose.h"

#include <gtest/gtest.h>

#include <random>

#include "engine/base/error.h"

namespace wg {
namespace {

TEST(Transpose, SwapsTheLastTwoAxesOfEachMatrix) {
  const Tensor swapped =
      transpose_bytes(tensor_from_integers(DType::U4, {2, 2, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}), 2, 3);
  const Tensor expected = tensor_from_integers(DType::U4, {2, 2, 3}, {1, 4, 2, 5, 3, 6, 7, 10, 8, 11, 9, 12});
  EXPECT_EQ(swapped.shape, expected.shape);
  EXPECT_EQ(as_text(swapped.bytes.span), as_text(expected.bytes.span));
}

TEST(Transpose, HandlesEveryWidthAndOddSizes) {
  std::mt19937 generator(1);
  for (const DType dtype : {DType::U4, DType::U8, DType::U16, DType::U32, DType::U64}) {
    for (const Shape& shape : {Shape{3, 5, 7}, {70, 3, 9}, {2, 129, 65}, {1, 1, 9}, {1, 1031, 1029}}) {
      const int64_t rows = shape[1];
      const int64_t columns = shape[2];
      std::vector<int64_t> values(element_count(shape));
      std::vector<int64_t> swapped(values.size());
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = static_cast<int64_t>(generator()) << 20 | static_cast<int64_t>(generator());
        swapped[(i / columns / rows * columns + i % columns) * rows + i / columns % rows] = values[i];
      }
      EXPECT_TRUE(as_text(transpose_bytes(tensor_from_integers(dtype, shape, values), rows, columns).bytes.span) ==
                  as_text(tensor_from_integers(dtype, shape, swapped).bytes.span))
          << name_of(dtype) << ' ' << format_shape(shape);
    }
  }
}

TEST(Transpose, RefusesSizesThatDoNotFit) {
  const Tensor tensor = tensor_from_integers(DType::U8, {6}, {1, 2, 3, 4, 5, 6});
  EXPECT_THROW(transpose_bytes(tensor, 2, 2), Error);
  EXPECT_THROW(transpose_bytes(tensor, 0, 3), Error);
}

}  // namespace
}  // namespace wg
