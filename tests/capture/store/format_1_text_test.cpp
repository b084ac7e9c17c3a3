#include "capture/store/migrations/format_1_text.h"

#include <gmock/gmock.h>

namespace wg::capture::format_1 {
namespace {

using testing::ElementsAre;

TEST(Format1Text, ACommandLineGivesItsWords) {
  EXPECT_THAT(words_of(R"(run 'a b' '' 'it'\''s' 'back\slash')"),
              ElementsAre("run", "a b", "", "it's", R"(back\slash)"));
}

TEST(Format1Text, APlaceGivesItsNumbers) {
  EXPECT_EQ(location_of("set 2, binding 11[3]"), (Location{Location::Kind::Descriptor, 2, 11, 3}));
  EXPECT_EQ(location_of("push constants +8"), (Location{.kind = Location::Kind::PushConstant, .offset = 8}));
  EXPECT_EQ(location_of("argument 2 +16"), (Location{.kind = Location::Kind::Argument, .number = 2, .offset = 16}));
  EXPECT_EQ(location_of(""), Location());
  for (const char* place :
       {"set 0, binding 1", "set 2, binding 11[3]", "push constants +0", "argument 0", "argument 2 +0"})
    EXPECT_EQ(describe(location_of(place)), place);
}

TEST(Format1Text, ASourceLineGivesItsFileAndLine) {
  EXPECT_THAT(stack_of("C:/net.py:41"), ElementsAre(Frame{"C:/net.py", 41}));
  EXPECT_THAT(stack_of(""), ElementsAre());
}

TEST(Format1Text, ConstantsGiveTheirBytes) {
  EXPECT_THAT(constants_of("0 width = 258 (02010000)\n7 (odd) = 1 (01)\n"),
              ElementsAre(std::pair(0U, std::string("\2\1\0\0", 4)), std::pair(7U, std::string("\1"))));
}

TEST(Format1Text, AdviceGivesItsFlags) {
  EXPECT_THAT(fixes_of(R"(Run again with --no-fuse=a.b. Or --keep-fp32 'it'\''s, big.' to store it.)"),
              ElementsAre(ElementsAre("--no-fuse=a.b"), ElementsAre("--keep-fp32", "it's, big.")));
  EXPECT_THAT(fixes_of("Run again on another --device."), ElementsAre());
}

}  // namespace
}  // namespace wg::capture::format_1
