#include "capture/code/tiles/plan.h"

#include <gmock/gmock.h>

#include <cstring>
#include <random>

#include "capture/code/tiles/review.h"
#include "engine/base/error.h"

namespace wg::tiles {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Bytes = std::vector<std::byte>;

std::vector<std::string> texts_of(const Block& block) {
  std::vector<std::string> texts(block.calls.size());
  std::ranges::transform(block.calls, texts.begin(), format_call);
  return texts;
}

TEST(TileCycles, FollowThePublishedTableAndAreLinearInBetween) {
  for (const auto& [repeat, rate] : std::vector<std::pair<int, double>>{{1, 12.58},
                                                                        {2, 24.6},
                                                                        {4, 49.51},
                                                                        {8, 94.53},
                                                                        {16, 175.65},
                                                                        {24, 211.14},
                                                                        {48, 216.78},
                                                                        {96, 226.05},
                                                                        {128, 229.42}})
    EXPECT_DOUBLE_EQ(bytes_per_cycle(repeat), rate);
  EXPECT_NEAR(bytes_per_cycle(3), 37.055, 1e-9);
  EXPECT_NEAR(bytes_per_cycle(10), 114.81, 1e-9);
  EXPECT_NEAR(bytes_per_cycle(112), 227.735, 1e-9);
  EXPECT_DOUBLE_EQ(bytes_per_cycle(255), 229.42);
  EXPECT_NEAR(cost_of({.repeat = 128}).cycles, 285.66, 0.01);
  EXPECT_EQ(cost_of({.repeat = 0}).cycles, 0);
}

TEST(TilePlan, TheWorkedColumnMajorMatrixTakesTwoCalls) {
  const Plan plan(Operand({32, 48}, DType::F16, Layout::ColumnMajor));
  ASSERT_EQ(plan.block_count(), 1);
  const Block block = plan.block(0);
  ASSERT_EQ(block.calls.size(), 2);
  EXPECT_EQ(describe_moves(block.calls[0]), "fractals 0, 2, 4 into slots 0, 1, 2");
  EXPECT_EQ(describe_moves(block.calls[1]), "fractals 1, 3, 5 into slots 3, 4, 5");
  EXPECT_THAT(texts_of(block),
              ElementsAre("load_gm_to_ca(dst, src, 0, 3, 2, 0);", "load_gm_to_ca(dst + 768, src, 1, 3, 2, 0);"));
  EXPECT_EQ(plan.cost().bytes, 3072);
  EXPECT_NEAR(plan.cost().cycles, 3072 / 37.055, 1e-9);
}

TEST(TilePlan, TakesTheFewestCalls) {
  EXPECT_THAT(texts_of(Plan(Operand({32, 48}, DType::F16, Layout::RowMajor)).block(0)),
              ElementsAre("load_gm_to_ca(dst, src, 0, 6, 1, 0);"));
  EXPECT_THAT(texts_of(Plan(Operand({64, 16}, DType::F32, Layout::ColumnMajor)).block(0)),
              ElementsAre("load_gm_to_ca(dst, src, 0, 4, 1, 1, 0, inc);",
                          "load_gm_to_ca(dst + 128, src, 4, 4, 1, 1, 0, inc);"));
}

TEST(TilePlan, CountsPadding) {
  const Operand operand({3, 17, 33}, DType::I8, Layout::RowMajor);
  EXPECT_EQ(operand.fractals(), 12);
  EXPECT_EQ(operand.padding_bytes(), 3 * (32 * 64 - 17 * 33));
}

// Both strides and most indices are past 16 bits here.
TEST(TilePlan, AHugeMatrixKeepsItsFieldsInRange) {
  for (const Layout layout : {Layout::RowMajor, Layout::ColumnMajor}) {
    const Plan plan(Operand({1 << 24, 1 << 24}, DType::F16, layout));
    EXPECT_EQ(plan.block_count(), int64_t{1} << 33);
    EXPECT_EQ(plan.cost().bytes, int64_t{1} << 49);
    const Review last(plan.listing(plan.block_count() - 1, plan.block_count()), DType::F16, plan.operand());
    EXPECT_TRUE(last.problems.empty());
    const Slots slots = last.slots_after(0);
    const int64_t end = (int64_t{1} << 40) - 1;
    EXPECT_EQ(slots[127].value_or(Move()).fractal, end);
    EXPECT_EQ(slots[126].value_or(Move()).fractal, end - (layout == Layout::RowMajor ? 1 : 1 << 20));
  }
}

TEST(TilePlan, RefusesWhatCannotBePlanned) {
  const Operand operand({1000, 1000}, DType::F32, Layout::RowMajor);
  EXPECT_THAT([&] { Plan(operand, {128, 256}); }, ThrowsMessage<Error>(HasSubstr("256 fractals")));
  EXPECT_THAT([] { Operand({0, 4}, DType::F16, Layout::RowMajor); }, ThrowsMessage<Error>(HasSubstr("empty")));
  EXPECT_THROW(Operand({INT64_MAX, 2}, DType::F16, Layout::RowMajor), Error);
  EXPECT_THROW(Operand({4, 4}, DType::F64, Layout::RowMajor), Error);
  for (const char* text : {"", "4", "4x", "x4", "4x0", "4x-1", "4*4", "99999999999999999999x1"})
    EXPECT_THROW(read_shape(text), Error) << text;
}

// A tensor of random bytes, with the layouts and the instruction written out from their descriptions.
struct Matrices {
  Matrices(const Shape& shape, int64_t element_size)
      : batch(shape[0]), rows(shape[1]), row_bytes(shape[2] * element_size), bytes(batch * rows * row_bytes) {
    std::mt19937 random(7);  // NOLINT(cert-msc32-c,cert-msc51-cpp)
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random() % 255 + 1);
  }

  // Whatever the type, a fractal is 16 rows of 32 bytes.
  Bytes in_fractals(Layout layout) const {
    const int64_t down = (rows + 15) / 16;
    const int64_t across = (row_bytes + 31) / 32;
    Bytes memory(batch * down * across * 512);
    for (int64_t i = 0; i < std::ssize(bytes); ++i) {
      const int64_t row = i / row_bytes % rows;
      const int64_t byte = i % row_bytes;
      const int64_t fractal = layout == Layout::RowMajor ? row / 16 * across + byte / 32 : byte / 32 * down + row / 16;
      memory.at((i / row_bytes / rows * down * across + fractal) * 512 + row % 16 * 32 + byte % 32) = bytes[i];
    }
    return memory;
  }

  int64_t batch, rows, row_bytes;
  Bytes bytes;
};

// The casts lose whatever the instruction's fields cannot hold.
void execute(const Call& call, const Bytes& memory, Bytes& l0a) {
  const int64_t gap = call.form == Form::Short ? 0 : static_cast<uint16_t>(call.dst_gap);
  for (int64_t i = 0; i < static_cast<uint8_t>(call.repeat); ++i) {
    const int64_t step = (call.mode == 0 ? i : -i) * static_cast<uint16_t>(call.src_stride);
    const int64_t from = call.src_bytes + (static_cast<uint16_t>(call.base_index) + step) * 512;
    const int64_t to = call.dst_bytes + i * (gap + 1) * 512;
    ASSERT_TRUE(from >= 0 && from + 512 <= std::ssize(memory) && to >= 0 && to + 512 <= std::ssize(l0a));
    std::memcpy(&l0a[to], &memory[from], 512);
  }
}

// The calls are those read back from the listing, as a user would copy them.
void expect_rebuilt(const Shape& shape, DType dtype, int64_t element_size, Layout layout, const Shape& block_shape) {
  SCOPED_TRACE(format_shape(shape) + " " + std::string(name_of(layout)) + " " + format_shape(block_shape));
  const Matrices matrices(shape, element_size);
  const Bytes memory = matrices.in_fractals(layout);
  const Plan plan(Operand(shape, dtype, layout), block_shape);
  const Review review(plan.listing(0, plan.block_count()), DType::F16, plan.operand());
  ASSERT_TRUE(review.problems.empty()) << review.problems[0].message;
  ASSERT_EQ(review.block_count(), plan.block_count());

  Bytes rebuilt(matrices.bytes.size());
  for (int64_t number = 0; number < plan.block_count(); ++number) {
    Bytes l0a(65536);
    for (const TypedCall& typed : review.calls) {
      if (typed.block == number) execute(typed.call, memory, l0a);
    }
    const Block block = plan.block(number);
    const int64_t width = block.columns * element_size;
    for (int64_t row = 0; row < block.rows; ++row) {
      const int64_t start = (block.matrix * matrices.rows + block.first_row + row) * matrices.row_bytes +
                            block.first_column * element_size;
      for (int64_t byte = 0; byte < width; ++byte)
        rebuilt.at(start + byte) =
            l0a.at((row / 16 * ((width + 31) / 32) + byte / 32) * 512 + row % 16 * 32 + byte % 32);
    }
  }
  EXPECT_TRUE(rebuilt == matrices.bytes);
  EXPECT_EQ(plan.cost().bytes, std::ssize(memory));
  EXPECT_EQ(plan.cost().calls, std::ssize(review.calls));
  EXPECT_NEAR(plan.cost().cycles, review.cost.cycles, 1e-6);
}

class TileRebuild : public testing::TestWithParam<std::pair<std::string, int>> {};

TEST_P(TileRebuild, ThePlannedCallsRebuildATensorOfOddSize) {
  const DType dtype = read_type(GetParam().first);
  const int size = GetParam().second;
  for (const Layout layout : {Layout::RowMajor, Layout::ColumnMajor}) {
    expect_rebuilt({2, 167, 601 / size | 1}, dtype, size, layout, {});
    expect_rebuilt({1, 2101, 7}, dtype, size, layout, {});
    expect_rebuilt({1, 3, 4133}, dtype, size, layout, {});
    expect_rebuilt({3, 101, 75}, dtype, size, layout, {80, 64 / size});
    expect_rebuilt({1, 1, 1}, dtype, size, layout, {});
  }
}

INSTANTIATE_TEST_SUITE_P(
    Types, TileRebuild,
    testing::ValuesIn(std::vector<std::pair<std::string, int>>{
        {"half", 2}, {"bfloat16", 2}, {"float", 4}, {"int8", 1}, {"uint8", 1}, {"int32", 4}, {"uint32", 4}}),
    [](const auto& test) { return test.param.first; });

// 70,001 fractals are more than baseIdx can count.
TEST(TilePlan, RebuildsATensorPastTheSixteenBitFields) {
  expect_rebuilt({1, 1, 70'001 * 32 - 5}, DType::U8, 1, Layout::RowMajor, {});
}

}  // namespace
}  // namespace wg::tiles
