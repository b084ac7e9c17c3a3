#include "capture/code/tiles/review.h"

#include <gmock/gmock.h>

#include <map>

namespace wg::tiles {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Filled = std::map<int64_t, int64_t>;

// The operand has 8 fractals of half.
Review review_of(const std::string& text) {
  return {text, DType::F16, Operand({32, 64}, DType::F16, Layout::RowMajor)};
}

Filled filled(const std::string& text, int64_t block = 0) {
  const Review review = review_of(text);
  EXPECT_TRUE(review.problems.empty()) << review.problems[0].message;
  Filled fractals;
  for (const std::optional<Move>& move : review.slots_after(block)) {
    if (move) fractals[move->slot] = move->fractal;
  }
  return fractals;
}

std::vector<std::string> problems(const std::string& text) {
  std::vector<std::string> lines;
  for (const Problem& problem : review_of(text).problems)
    lines.push_back(std::to_string(problem.line) + " " + std::string(name_of(problem.kind)) + ": " + problem.message);
  return lines;
}

TEST(TypedTiles, TheWorkedExamplesHold) {
  const Filled descending{{0, 6}, {3, 4}, {6, 2}, {9, 0}};
  EXPECT_EQ(filled("load_gm_to_ca(dst, src, 6, 4, 2, 2, 0, dec);"), descending);
  EXPECT_EQ(filled("load_gm_to_ca(dst, src, 6, 4, 2, 2, 0, false, addr_cal_mode_t::dec);"), descending);
  EXPECT_EQ(filled("load_gm_to_ca(a, b, 0, 3, 2, 0)\nload_gm_to_ca(a + 3 * 256, b, 1, 3, 2, 0)"),
            (Filled{{0, 0}, {1, 2}, {2, 4}, {3, 1}, {4, 3}, {5, 5}}));
}

TEST(TypedTiles, PointersAndNumbersAreThoseOfC) {
  EXPECT_EQ(filled(R"(#include "kernel.h"
      constexpr uint16_t first = (1 << 2) - 0x3u;  // one
      __gm__ float* in; /* 128 elements
                           to a fractal */
      __ca__ float* out = (__ca__ float*)1024;
      pipe_barrier(PIPE_ALL);
      load_gm_to_ca(&out[128], in + 256, first,
                    2, 010 / 4, 0, 0, inc);)"),
            (Filled{{3, 3}, {4, 5}}));
  EXPECT_EQ(filled("load_gm_to_ca((int8_t*)dst + 512, src + 1024, 0, 1, 1, 0);"), (Filled{{1, 2}}));
}

TEST(TypedTiles, EveryTypeTakesTheLongFormsAndOnlyNarrowOnesTheShort) {
  for (const std::string type : {"half", "bfloat16_t", "int8_t", "uint8_t", "float", "int32_t", "uint32_t"}) {
    const std::string start = "load_gm_to_ca((__ca__ " + type + "*)dst, (__gm__ " + type + "*)src, 1, 1, 1, ";
    EXPECT_EQ(filled(start + "0, 0, inc);"), (Filled{{0, 1}}));
    EXPECT_EQ(filled(start + "0, 0, true, inc);"), (Filled{{0, 1}}));
    if (type == "float" || type.ends_with("32_t")) {
      EXPECT_THAT(problems(start + "0);"), ElementsAre(HasSubstr("1 type: the form of 6 arguments")));
    } else {
      EXPECT_THAT(problems(start + "0);"), IsEmpty());
    }
  }
}

TEST(TypedTiles, EachErrorIsAtItsLine) {
  EXPECT_THAT(problems(R"(load_gm_to_ca(dst, src, 0, 4, 1, 0);
                          load_gm_to_ca(dst + 768, src, 4, 1, 1, 0);
                          load_gm_to_ca(dst + 126 * 256, src, 0, 4, 1, 0);
                          load_gm_to_ca(dst + 100, src + 1, 0, 1, 1, 0);
                          load_gm_to_ca(dst + 2560, src, 7, 2, 1, 0);
                          load_gm_to_ca(dst + 5120, src, 1, 2, 2, 0, 0, dec);
                          load_gm_to_ca(dst, src, 65536, 256, -1, 65536, 0, 2);
                          load_gm_to_ca(dst + 7680, src, 0, 1, 1, 3);
                          load_gm_to_ca((half*)dst, (int8_t*)src, 0, 0, 1, 0);)"),
              ElementsAre("2 overwritten: step 0 overwrites slot 3, which line 1 filled with fractal 3",
                          "3 overflow: step 2 writes slot 128, and L0A has 0 to 127 (and 1 more step)",
                          HasSubstr("4 misaligned: dst is at byte 200"), HasSubstr("4 misaligned: src is at byte 2,"),
                          "5 out_of_range: step 1 reads fractal 8, and the operand has 0 to 7",
                          HasSubstr("6 out_of_range: step 1 reads fractal -1"), HasSubstr("7 field: baseIdx"),
                          HasSubstr("7 field: repeat"), HasSubstr("7 field: srcStride"),
                          HasSubstr("7 field: dstStride"), HasSubstr("7 field: addr_cal_mode"), HasSubstr("8 sid"),
                          "9 type: dst points to half and src to int8_t"));
}

TEST(TypedTiles, AMatmulFreesTheSlots) {
  const std::string text = "load_gm_to_ca(a, b, 0, 2, 1, 0); mad(c, a, w, (16), 32); load_gm_to_ca(a, b, 7, 1, 1, 0);";
  EXPECT_EQ(filled(text, 0), (Filled{{0, 0}, {1, 1}}));
  EXPECT_EQ(filled(text, 1), (Filled{{0, 7}}));
}

TEST(TypedTiles, WhatCannotBeReadIsNamedAndTheRestStillRuns) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"load_gm_to_ca(a, b, 0, 1, 1)", "not 5"},
           {"load_gm_to_ca(a, b, 0, 1", "expected ')'"},
           {"load_gm_to_ca(a, b, n, 1, 1, 0);", "'n' is not declared"},
           {"load_gm_to_ca(a, b, 1 / 0, 1, 1, 0);", "division by zero"},
           {"load_gm_to_ca(a, b, 99999999999999999999, 1, 1, 0);", "too large"},
           {"load_gm_to_ca(a + (1 << 61), b, 0, 1, 1, 0);", "too large"},
           {"load_gm_to_ca((double*)a, b, 0, 1, 1, 0);", "not 'double'"},
           {"load_gm_to_ca((__gm__ half*)b, a, 0, 1, 1, 0);", "dst must point into __ca__"},
           {"load_gm_to_cb(a, b, 0, 1, 1, 0);", "not 'load_gm_to_cb'"},
           {"load_gm_to_ca" + std::string(100'000, '('), "levels deep"}}) {
    const std::string both = text + "\nload_gm_to_ca(a, b, 0, 1, 1, 0);";
    EXPECT_THAT(problems(both), ElementsAre(testing::AllOf(testing::StartsWith("1 syntax"), HasSubstr(message))));
    EXPECT_EQ(review_of(both).calls.size(), 1) << message;
  }
  EXPECT_THAT(problems("load_gm_to_ca(a, b, 0, 1, 1, 0); load_gm_to_ca(c, b, 1, 1, 1, 0);"),
              ElementsAre(HasSubstr("'c' needs a place")));
}

}  // namespace
}  // namespace wg::tiles
