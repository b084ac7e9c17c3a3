// Among thousands of workgroups, the survey finds the few that are worth running.
#include "engine/emulator/survey.h"

#include <gmock/gmock.h>

#include "engine/emulator/checks/checks.h"
#include "tests/engine/emulator/kernel.h"

namespace wg::emulator {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr uint32_t kSurveyedWorkgroups = 2000;

// x[i] is i as an integer, but for one element.
Survey survey_of(const std::string& body, uint32_t odd_value, uint64_t budget = 100'000'000) {
  Kernel kernel(body, uint64_t{16} * kSurveyedWorkgroups);
  kernel.launch.grid = {kSurveyedWorkgroups, 1, 1};
  std::vector<uint32_t> indices(kernel.count);
  std::iota(indices.begin(), indices.end(), 0);
  indices[16 * 1234] = odd_value;
  kernel.set_x(indices);
  return survey_grid(kernel.lower(), kernel.launch, {}, {budget, 1'000'000}, [] {});
}

const std::string kScatter = "void main() { float v = i; for (int k = 0; k < 9999; ++k) v = sin(v); y[xu[i]] = v; }";

TEST(Survey, FindsTheTwoWorkgroupsThatWriteOnePlace) {
  const Survey survey = survey_of(kScatter, 16 * 77);
  EXPECT_EQ(survey.followed, Addresses::All);
  EXPECT_THAT(survey.suspects, ElementsAre(77, 1234));
  EXPECT_THAT(survey_of(kScatter, 16 * 1234).suspects, IsEmpty());
}

TEST(Survey, FindsAReadOfWhatAnotherWorkgroupWrites) {
  EXPECT_THAT(survey_of("void main() { y[i] = y[xu[i]] + 1; }", 16 * 1500).suspects, ElementsAre(1234, 1500));
  EXPECT_THAT(survey_of("void main() { atomicAdd(yu[xu[i]], 1); }", 16 * 1500).suspects, IsEmpty());
}

TEST(Survey, FindsTheWorkgroupThatLeavesABinding) {
  EXPECT_THAT(survey_of("void main() { y[i] = x[xu[i]]; }", 1 << 30).suspects, ElementsAre(1234));
  EXPECT_THAT(survey_of("shared uint s[1]; void main() { atomicAdd(s[xu[i] - i], 1); }", 0).suspects,
              ElementsAre(1234));
}

TEST(Survey, FollowsLessWhereAllWouldTakeTooLong) {
  const std::string sum = "void main() { float v = 0; for (int k = 0; k < 999; ++k) v += x[k]; y[xu[i]] = v; }";
  const Survey survey = survey_of(sum, 0, 2'000'000);
  EXPECT_EQ(survey.followed, Addresses::OfWrittenMemory);
  EXPECT_THAT(survey.suspects, ElementsAre(0, 1234));
  EXPECT_FALSE(survey_of(sum, 0, 1000).followed);
}

// Each thread touches a page of its own, so the first workgroup's would be forgotten by the time the last runs.
TEST(Survey, LetsTheRaceCheckRememberSharedPages) {
  constexpr uint32_t kCount = kRememberedBytes / kPageBytes / 16 + 8;
  Kernel kernel("void main() { y[i % " + std::to_string(16 * (kCount - 1)) + " * 256] = i; }",
                uint64_t{kCount} * 16 * 256);
  kernel.launch.grid = {kCount, 1, 1};
  Checks checks(kernel.lower());
  checks.shared_pages = survey_grid(kernel.program, kernel.launch, {}, {UINT64_MAX, 1000}, [] {}).shared_pages;
  Workgroup workgroup(kernel.program, kernel.launch, checks.observers());
  for (uint32_t index = 0; index < kCount; ++index) workgroup.run({index, 0, 0});
  ASSERT_EQ(checks.findings().size(), 1);
  EXPECT_EQ(checks.findings()[0].kind, Finding::Kind::Race);
}

}  // namespace
}  // namespace wg::emulator
