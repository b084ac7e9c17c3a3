// Each check finds its fault at its line, and leaves the sound kernel beside it alone.
#include "engine/emulator/checks/checks.h"

#include <gmock/gmock.h>

#include <cmath>

#include "engine/emulator/checks/non_finite.h"
#include "tests/engine/emulator/kernel.h"

namespace wg::emulator {
namespace {

using testing::ElementsAre;
using Kind = Finding::Kind;

struct Case {
  std::string name;
  std::string body;
  std::vector<std::tuple<Kind, uint32_t, uint32_t>> expected;  // With the line and the other line.
};

const Case kCases[] = {
    {"ReadBeforeTheBarrier",
     "shared float s[16]; void main() { s[l] = 0; barrier();\n s[l] = x[i];\n y[i] = s[l ^ 1]; }",
     {{Kind::Race, 3, 2}}},
    {"ReuseWithoutASecondBarrier",
     "shared float s[16]; void main() { for (int k = 0; k < 2; ++k) {\n s[l] = 1; barrier();\n y[i] += s[15 - l]; } }",
     {{Kind::Race, 3, 2}}},
    {"SubgroupBarrierAcrossSubgroups",
     "shared float s[16]; void main() { s[l] = 0; barrier();\n s[l] = x[i]; subgroupBarrier();\n y[i] = s[l % 8]; }",
     {{Kind::Race, 3, 2}}},
    {"TheReadRunsBeforeAnotherSubgroupsWrite",
     "void main() {\n y[i] = x[i];\n y[32 + i] = y[i ^ 15]; }",
     {{Kind::Race, 3, 2}}},
    {"SubgroupBarrierWithinOne",
     "shared float s[16]; void main() { s[l] = x[i]; subgroupBarrier(); y[i] = s[l ^ 1]; }"},
    {"OverwritingWhatWasReduced",
     "shared float s[2]; void main() { if (l < 2) s[l] = 1; barrier(); s[l / 8] = subgroupAdd(s[l / 8]); }"},
    {"RedundantReadsOfWhatOneThreadUpdates", "void main() { float v = y[i / 16] + 1; if (l == 0) y[i / 16] = v; }"},
    {"WorkgroupsWriteOnePlace", "void main() { if (l == 0) y[0] = x[i]; }", {{Kind::Race, 1, 1}}},
    {"LanesWriteOnePlace", "void main() { y[i / 2] = x[i]; }", {{Kind::Race, 1, 1}}},
    {"AllWriteOneValue", "shared float s; void main() { s = x[3]; y[0] = s; }"},
    {"HalvesOfAWord", "layout(binding = 1) buffer H { float16_t h[]; }; void main() { h[i] = float16_t(x[i]); }"},
    {"Atomics", "void main() { atomicAdd(yu[0], 1); uint old = yu[1]; atomicCompSwap(yu[1], old, old + 1); }"},
    {"ReadingASumEarly", "void main() { atomicAdd(yu[0], 1);\n yu[i + 1] = yu[0]; }", {{Kind::Race, 2, 1}}},
    {"AtomicsRightAfterTheirStart",
     "shared uint s; void main() { if (l == 0) s = 0;\n atomicAdd(s, 1); barrier(); yu[i] = s; }",
     {{Kind::Race, 2, 1}}},
    {"ReadingAMaximumEarly", "void main() { atomicMax(yu[0], i);\n yu[i + 1] = yu[0]; }", {{Kind::Race, 2, 1}}},
    {"ReadingAMaximumToSpareAnAtomic", "void main() { if (i > yu[0]) atomicMax(yu[0], i); }"},
    {"TheLastWorkgroupSums", R"(void main() { if (l != 0) return;
       y[1 + gl_WorkGroupID.x] = x[i]; memoryBarrierBuffer();
       if (atomicAdd(yu[0], 1) == 1) y[3] = y[1] + y[2]; })"},
    {"EachWorkgroupCountsAtItsOwnPlace",
     R"(void main() { if (l != 0) return;
       y[9 + gl_WorkGroupID.x] = x[i]; memoryBarrierBuffer(); atomicAdd(yu[4 * gl_WorkGroupID.x], 1);
       if (gl_WorkGroupID.x == 1) y[20] = y[9]; })",
     {{Kind::Race, 3, 2}}},
    {"BarrierInABranch", "void main() { if (l < 4)\n barrier();\n y[i] = 1; }", {{Kind::DivergentBarrier, 2, 0}}},
    {"TwoBarriers", "void main() { if (l < 8)\n barrier();\n else barrier(); }", {{Kind::DivergentBarrier, 2, 3}}},
    {"BarrierInAUniformBranch", "void main() { if (gl_WorkGroupID.x == 0) barrier(); }"},
    {"BeforeTheStart", "void main() {\n y[i] = x[i - 1]; }", {{Kind::OutOfBounds, 2, 0}}},
    {"PastASharedArray",
     "shared float s[16], t[16]; void main() { t[l] = 0;\n s[l + 1] = 1; }",
     {{Kind::OutOfBounds, 2, 0}}},
    {"IntoTheNextMember",
     "layout(binding = 0) buffer S { float a[4]; float b[60]; }; void main() {\n y[i] = a[l]; }",
     {{Kind::OutOfBounds, 2, 0}}},
    {"UnsetSharedIsStored",
     "shared float s[17]; void main() { s[l] = 1; barrier();\n float v = s[l + 1];\n y[i] = v * 2; }",
     {{Kind::Uninitialised, 2, 3}}},
    {"UnsetSharedIsDropped",
     "shared float s[17]; void main() { s[l] = 1; barrier(); float v = s[l + 1] * 2; y[i] = mix(0, v, l < 15); }"},
    {"UnsetVariableDecides",
     "void main() { float v; if (l > 0) v = 1;\n if (v > 0) y[i] = 1; }",
     {{Kind::Uninitialised, 2, 2}}},
    {"UnsetElementIsAnIndex",
     "void main() { uint a[2]; a[0] = 0;\n y[i] = x[a[l % 2]]; }",
     {{Kind::Uninitialised, 2, 2}}},
    {"UnsetHalfIsMaskedOff", "void main() { vec2 v; v.x = 1; yu[i] = packHalf2x16(v) & 0xffff; }"},
    {"HistogramIsNotCleared",
     "shared uint n; void main() { atomicAdd(n, 1); barrier();\n yu[i] = n; }",
     {{Kind::Uninitialised, 1, 2}}},
};

class Checked : public testing::TestWithParam<Case> {};

TEST_P(Checked, GivesItsFindings) {
  Kernel kernel(GetParam().body);
  const Checks checks(kernel.lower());
  Workgroup workgroup(kernel.program, kernel.launch, checks.observers());
  for (const uint32_t index : {0, 1}) ASSERT_EQ(workgroup.run({index, 0, 0}).kind, Ending::Kind::Finished);
  std::vector<std::tuple<Kind, uint32_t, uint32_t>> found;
  for (const Finding& one : checks.findings())
    found.emplace_back(one.kind, kernel.line_of(one.pc), kernel.line_of(one.other_pc));
  EXPECT_EQ(found, GetParam().expected);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Checked, testing::ValuesIn(kCases), [](const auto& one) { return one.param.name; });

TEST(BoundsCheck, SaysWhetherAnOverreadIsUsed) {
  Kernel kernel(
      "void main() { float dropped = x[l + 250];\n float kept = x[l + 241];\n y[l] = l < 6 ? dropped : kept; }");
  const Checks checks(kernel.lower());
  Workgroup(kernel.program, kernel.launch, checks.observers()).run({0, 0, 0});
  ASSERT_EQ(checks.findings().size(), 2U);
  EXPECT_TRUE(checks.findings()[0].is_unused);
  EXPECT_FALSE(checks.findings()[1].is_unused);
}

TEST(NonFiniteWatch, GivesTheMakerOfWhatIsStoredAndNotOfWhatIsDropped) {
  Kernel kernel(R"(shared float s[16]; void main() {
    float dropped = sqrt(-x[l + 1]);
    float large = exp(x[l] * 50);
    s[l] = l == 3 ? large - large : mix(dropped, large, l < 16);
    barrier();
    y[l] = l == 0 ? uintBitsToFloat(0xff800000) : s[l ^ 1] + 1;
  })");
  NonFiniteWatch watch(kernel.lower());
  Workgroup(kernel.program, kernel.launch, {&watch}).run({0, 0, 0});
  const auto origin_of = [&](int element) {
    return watch.origins().at(watch.origin_at(kernel.y_address() + 4 * element));
  };
  EXPECT_EQ(origin_of(0).how, NonFiniteOrigin::How::Constant);
  EXPECT_EQ(watch.origin_at(kernel.y_address() + 4), kNone);
  EXPECT_EQ(kernel.line_of(origin_of(3).pc), 3U);
  EXPECT_THAT(origin_of(3).operands, ElementsAre(100));
  EXPECT_TRUE(std::isnan(origin_of(2).value));
  EXPECT_EQ(kernel.line_of(origin_of(2).pc), 4U);
  EXPECT_EQ(kernel.line_of(watch.origins().at(origin_of(2).cause).pc), 3U);
}

TEST(NonFiniteWatch, FollowsANanThatBecomesANumberToItsStore) {
  Kernel kernel(R"(void main() { float unstored = max(sqrt(-x[l + 1]), 0);
    y[l] = max(sqrt(x[l] - 8), 0) * 2 + (l > 99 ? unstored : 1);
    yu[16 + l] = uint(x[l] / x[l]); })");
  NonFiniteWatch watch(kernel.lower());
  Workgroup(kernel.program, kernel.launch, {&watch}).run({0, 0, 0});
  std::vector<uint32_t> lines;
  for (const auto& [origin, address] : watch.lost_nans()) lines.push_back(kernel.line_of(watch.origins()[origin].pc));
  EXPECT_THAT(lines, ElementsAre(2, 3));
}

}  // namespace
}  // namespace wg::emulator
