#include "capture/code/links.h"

#include <gmock/gmock.h>

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Links, GoStraightToTheSameTargetsPtxAndOtherwiseThroughTheSource) {
  const CodeUnit unit{.held = {{"cuda", "a\nb\n"}}};
  const StageResult source{.listing = {.stage = "cuda"}};
  const StageResult ptx{.listing = {.stage = "ptx", .source_lines = {0, 2, 2, 1}}, .target = "sm_90"};
  StageResult sass{.listing = {.stage = "sass", .source_lines = {2, 2, 0}}, .ptx_lines = {3, 2, 0}, .target = "sm_90"};
  EXPECT_THAT(linked_lines(unit, source, 2, ptx), ElementsAre(2, 3));
  EXPECT_THAT(linked_lines(unit, ptx, 4, source), ElementsAre(1));
  EXPECT_THAT(linked_lines(unit, ptx, 3, sass), ElementsAre(1));
  EXPECT_THAT(linked_lines(unit, sass, 2, ptx), ElementsAre(2));
  EXPECT_THAT(linked_lines(unit, sass, 3, ptx), IsEmpty());
  EXPECT_THAT(linked_lines(unit, ptx, 9, source), IsEmpty());
  sass.target = "sm_80";
  EXPECT_THAT(linked_lines(unit, ptx, 3, sass), ElementsAre(1, 2));
}

}  // namespace
}  // namespace wg::capture
