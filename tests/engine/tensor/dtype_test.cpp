#include "engine/tensor/dtype.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "engine/base/error.h"
#include "engine/tensor/tensor.h"

namespace wg {
namespace {

double decoded(DType dtype, uint64_t code) { return load_real(dtype, std::as_bytes(std::span(&code, 1)).data(), 0); }

uint64_t encoded(DType dtype, double value) {
  uint64_t code = 0;
  store_real(dtype, std::as_writable_bytes(std::span(&code, 1)).data(), 0, value);
  return code;
}

// From IEEE 754, and the Open Compute Project's FP8 and Microscaling specifications.
TEST(DType, CodesHaveTheirSpecifiedValues) {
  struct Code {
    DType dtype;
    uint64_t bits;
    double value;
  };
  using enum DType;
  const std::vector<Code> codes{
      {F16, 0x3c00, 1},         {F16, 0xc000, -2},         {F16, 0x7bff, 65504},    {F16, 0x0001, 0x1p-24},
      {F16, 0x0400, 0x1p-14},   {F16, 0x7c00, INFINITY},   {BF16, 0x3f80, 1},       {BF16, 0x4049, 3.140625},
      {BF16, 0x0001, 0x1p-133}, {BF16, 0xff80, -INFINITY}, {F8E4M3, 0x38, 1},       {F8E4M3, 0x7e, 448},
      {F8E4M3, 0x78, 256},      {F8E4M3, 0x08, 0x1p-6},    {F8E4M3, 0x81, -0x1p-9}, {F8E5M2, 0x3c, 1},
      {F8E5M2, 0x7b, 57344},    {F8E5M2, 0x01, 0x1p-16},   {I4, 0x8, -8},           {U4, 0xf, 15}};
  for (const Code& code : codes) {
    EXPECT_EQ(decoded(code.dtype, code.bits), code.value) << name_of(code.dtype);
    EXPECT_EQ(encoded(code.dtype, code.value), code.bits) << name_of(code.dtype);
  }
  EXPECT_TRUE(std::isnan(decoded(F16, 0x7c01)));
  EXPECT_TRUE(std::isnan(decoded(F8E4M3, 0x7f)));
  EXPECT_TRUE(std::isnan(decoded(F8E5M2, 0x7d)));
  EXPECT_EQ(decoded(F8E5M2, 0x7c), INFINITY);
}

TEST(DType, EveryFp4CodeHasItsSpecifiedValue) {
  constexpr std::array kMagnitudes{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0};
  for (uint64_t code = 0; code < 8; ++code) {
    EXPECT_EQ(decoded(DType::F4E2M1, code), kMagnitudes[code]);
    EXPECT_EQ(decoded(DType::F4E2M1, code + 8), -kMagnitudes[code]);
  }
}

TEST(DType, EveryFiniteCodeSurvivesARoundTrip) {
  for (const DType dtype : {DType::F16, DType::BF16, DType::F8E4M3, DType::F8E5M2, DType::F4E2M1}) {
    for (uint64_t code = 0; code < uint64_t{1} << bits_of(dtype); ++code) {
      const double value = decoded(dtype, code);
      if (!std::isfinite(value)) continue;
      ASSERT_EQ(encoded(dtype, value), code) << name_of(dtype);
    }
  }
}

TEST(DType, FloatsRoundHalvesToEven) {
  EXPECT_EQ(round_to(DType::F16, 2049), 2048);
  EXPECT_EQ(round_to(DType::F16, 2051), 2052);
  EXPECT_EQ(round_to(DType::F16, 0x1p-25), 0);
  EXPECT_EQ(round_to(DType::F4E2M1, 2.5), 2);
  EXPECT_EQ(round_to(DType::F4E2M1, 3.5), 4);
}

TEST(DType, HalvesOverflowAndNarrowerFloatsSaturate) {
  EXPECT_EQ(round_to(DType::F16, 65519), 65504);
  EXPECT_EQ(round_to(DType::F16, 65520), INFINITY);
  EXPECT_EQ(round_to(DType::F8E4M3, -1e9), -448);
  EXPECT_EQ(round_to(DType::F4E2M1, 100), 6);
}

TEST(DType, IntegersTruncateAndWrap) {
  EXPECT_EQ(round_to(DType::I32, -2.9), -2);
  EXPECT_EQ(round_to(DType::I32, NAN), 0);
  EXPECT_EQ(wrap_to(DType::I8, 200), -56);
  EXPECT_EQ(wrap_to(DType::U16, -1), 65535);
  EXPECT_EQ(wrap_to(DType::Bool, 256), 1);
}

TEST(Tensor, PacksTheFirstOfTwoNibblesLow) {
  EXPECT_EQ(as_text(tensor_from_integers(DType::I4, {3}, {1, -2, 7}).bytes.span), "\xe1\x07");
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THROW(element_count(Shape{2, -1}), Error);
  EXPECT_THROW(element_count(Shape{int64_t{1} << 40, int64_t{1} << 40}), Error);
  EXPECT_THROW(tensor_from_reals(DType::F32, {2, 2}, {1, 2, 3}), Error);
}

TEST(Tensor, RelativeErrorTreatsNonFiniteElementsByPlace) {
  const auto pair = [](double a, double b) { return tensor_from_reals(DType::F64, {2}, {a, b}); };
  EXPECT_DOUBLE_EQ(relative_l2_error(pair(3, 5), pair(3, 4)), 0.2);
  EXPECT_EQ(relative_l2_error(pair(NAN, 4), pair(NAN, 4)), 0);
  EXPECT_EQ(relative_l2_error(pair(NAN, 4), pair(3, 4)), INFINITY);
}

}  // namespace
}  // namespace wg
