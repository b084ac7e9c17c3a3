// Each kernel is sound as it stands, and has a finding once one of its waits or fences is taken out.
#include <gmock/gmock.h>

#include "tests/engine/ptx_emulation/bench.h"

namespace wg::emulator {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

// "lack: instruction, other instruction", with the first word of each.
Texts describe_findings(const Bench& bench) {
  constexpr const char* kLacks[] = {"order", "wait", "fence"};
  const auto word_of = [&](Pc pc) {
    const std::string& opcode = bench.program.place_of(pc).opcode;
    return opcode.substr(0, opcode.find('.'));
  };
  Texts texts;
  for (const Finding& one : bench.findings) {
    if (one.kind == Finding::Kind::Race)
      texts.push_back(kLacks[static_cast<int>(one.lack)] + (": " + word_of(one.pc)) + ", " + word_of(one.other_pc));
    if (one.kind == Finding::Kind::Uninitialised)
      texts.push_back("unset: " + word_of(one.pc) + ", " + word_of(one.other_pc));
  }
  return texts;
}

// On 4 KiB in, and as much out.
Texts findings_without(std::string ptx, const std::string& left_out, uint32_t threads = 128) {
  if (!left_out.empty()) ptx.erase(ptx.find(left_out), left_out.size());
  Bench bench("k", 1, threads);
  std::vector<uint32_t> words(1024);
  for (uint32_t index = 0; index < words.size(); ++index) words[index] = 0x3c000000 + index;
  bench.pass_buffer(words);
  bench.pass_buffer(std::vector<uint32_t>(1024));
  bench.run(ptx);
  EXPECT_EQ(bench.ending.kind, Ending::Kind::Finished);
  return describe_findings(bench);
}

const std::string kHead = R"(.entry k(.param .u64 in, .param .u64 out) {
  .shared .align 1024 .b32 tile[1024];
  .shared .b64 full;
  .reg .pred first, p; .reg .b32 n, r, own, other; .reg .b64 from, to, own_from, own_to, a, b; .reg .f32 d<4>;
  ld.param.u64 from, [in]; ld.param.u64 to, [out];
  mov.u32 n, %tid.x; setp.eq.u32 first, n, 0;
  mad.lo.u32 own, n, 4, tile; xor.b32 r, n, 127; mad.lo.u32 other, r, 4, tile;
  mad.wide.u32 own_from, n, 4, from; mad.wide.u32 own_to, n, 4, to;
)";

TEST(PtxWaits, ThreadCopiesInTwoTurns) {
  const std::string ptx = kHead + R"(
  cp.async.ca.shared.global [own], [own_from], 4; cp.async.commit_group; cp.async.wait_group 0; bar.sync 0;
  ld.shared.u32 r, [other]; st.global.u32 [own_to], r; bar.sync 1;
  cp.async.ca.shared.global [own], [own_from+512], 4; cp.async.commit_group; bar.sync 2; cp.async.wait_all; bar.sync 3;
  ld.shared.u32 r, [other]; st.global.u32 [own_to+512], r; })";
  EXPECT_THAT(findings_without(ptx, ""), IsEmpty());
  EXPECT_THAT(findings_without(ptx, "cp.async.wait_all;"), ElementsAre("wait: ld, cp"));
  EXPECT_THAT(findings_without(ptx, "bar.sync 3;"), ElementsAre("wait: ld, cp"));
  // The copy may land as soon as it is issued.
  EXPECT_THAT(findings_without(ptx, "bar.sync 1;"), testing::Not(IsEmpty()));
}

TEST(PtxWaits, AWaitLeavesTheLatestGroups) {
  const std::string ptx = kHead + R"(
  cp.async.ca.shared.global [own], [own_from], 4; cp.async.commit_group;
  cp.async.ca.shared.global [own+512], [own_from], 4; cp.async.commit_group; cp.async.wait_group 1;
  ld.shared.u32 r, [own+512]; st.global.u32 [own_to], r; })";
  EXPECT_THAT(findings_without(ptx, ""), ElementsAre("wait: ld, cp"));
  EXPECT_THAT(findings_without(ptx, "ld.shared.u32 r, [own+512];"), IsEmpty());
}

TEST(PtxWaits, ABarrierOfTheBlockDoesNotWaitForABulkLoad) {
  const std::string wait = "wait: mbarrier.try_wait.parity.shared.b64 p, [full], 0; @!p bra wait;";
  const std::string ptx = kHead + R"(
  @first mbarrier.init.shared.b64 [full], 1; bar.sync 0;
  @first mbarrier.arrive.expect_tx.shared.b64 _, [full], 512;
  @first cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [from], 512, [full];
  )" + wait + "bar.sync 0; ld.shared.u32 r, [own]; st.global.u32 [own_to], r; }";
  EXPECT_THAT(findings_without(ptx, ""), IsEmpty());
  EXPECT_THAT(findings_without(ptx, wait), ElementsAre("wait: ld, cp"));
}

TEST(PtxWaits, ABulkStoreNeedsAFenceAndAWait) {
  const std::string ptx = kHead + R"(
  st.shared.u32 [own], n; fence.proxy.async.shared::cta; bar.sync 0;
  @first cp.async.bulk.global.shared::cta.bulk_group [to], [tile], 512;
  cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; bar.sync 0;
  st.shared.u32 [own], other;
  cp.async.bulk.wait_group 0; bar.sync 0; st.global.u32 [own_to], other; })";
  EXPECT_THAT(findings_without(ptx, ""), IsEmpty());
  EXPECT_THAT(findings_without(ptx, "fence.proxy.async.shared::cta;"), ElementsAre("fence: st, cp"));
  EXPECT_THAT(findings_without(ptx, "cp.async.bulk.wait_group.read 0;"), ElementsAre("wait: st, cp"));
  EXPECT_THAT(findings_without(ptx, "cp.async.bulk.wait_group 0;"), ElementsAre("wait: st, cp"));
  EXPECT_THAT(findings_without(ptx, "st.shared.u32 [own], n;"), ElementsAre("unset: cp, cp"));
}

// Both operands lie in the first 512 bytes, since the descriptor's strides are 0.
const std::string kProduct = kHead + R"(
  st.shared.u32 [own], n; fence.proxy.async; bar.sync 0;
  mov.u32 r, tile; shr.u32 r, r, 4; cvt.u64.u32 a, r;
  setp.eq.u32 p, 0, 1;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, a, a, p, 1, 1, 0, 0;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {d0, d1, d2, d3}, a, a, 1, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned;
  mov.f32 d1, d0;
  wgmma.wait_group.sync.aligned 0;
)";

TEST(PtxWaits, AProductsSumsAndOperandsAreNotFreeBeforeItsWait) {
  const std::string wait = "wgmma.wait_group.sync.aligned 0;";
  const std::string uses_sums = kProduct + "st.global.f32 [own_to], d1; }";
  EXPECT_THAT(findings_without(uses_sums, ""), IsEmpty());
  EXPECT_THAT(findings_without(uses_sums, wait), ElementsAre("wait: st, wgmma"));
  EXPECT_THAT(findings_without(uses_sums, "wgmma.commit_group.sync.aligned;"), ElementsAre("wait: st, wgmma"));
  EXPECT_THAT(findings_without(uses_sums, "fence.proxy.async;"), ElementsAre("fence: st, wgmma"));
  EXPECT_THAT(findings_without(uses_sums, "st.shared.u32 [own], n;"), ElementsAre("unset: wgmma, st"));
  // One thread may hand the tile back for its warpgroup, with no barrier.
  const std::string refills = kProduct + "@first st.shared.u32 [own], other; }";
  EXPECT_THAT(findings_without(refills, ""), IsEmpty());
  EXPECT_THAT(findings_without(kProduct + "bar.sync 0; st.shared.u32 [own], other; }", wait),
              ElementsAre("wait: st, wgmma"));
}

// The second register of A holds its rows from 8 on, whose sums are d2 and d3.
TEST(PtxWaits, OnlyTheSumsThatComeFromUnsetElementsAreUnset) {
  const std::string ptx = kHead + R"(
  ld.shared.u32 r, [own];
  mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {d0, d1, d2, d3}, {n, r}, {n}, {0f00000000, 0f00000000, 0f00000000, 0f00000000};
  st.global.f32 [own_to], d1; st.global.f32 [own_to], d2; })";
  EXPECT_THAT(findings_without(ptx, "", 32), ElementsAre("unset: ld, st"));
  EXPECT_THAT(findings_without(ptx, "st.global.f32 [own_to], d2;", 32), IsEmpty());
}

TEST(PtxMemory, MemoryThatNothingHasWrittenMayOnlyBeCopied) {
  const auto findings_of = [](const std::string& body) {
    Bench bench("k", 1, 32);
    bench.pass_buffer(std::vector<float>(32));
    bench.pass_buffer(std::vector<float>(32));
    bench.launch.memory.region_at(Bench::kFirstAddress, 1)->is_initialised = false;
    bench.run(kHead + body + "}");
    return describe_findings(bench);
  };
  EXPECT_THAT(findings_of("ld.global.f32 d0, [own_from]; st.global.f32 [own_to], d0;"), IsEmpty());
  EXPECT_THAT(findings_of("ld.global.f32 d0, [own_from]; mul.f32 d0, d0, 0f00000000; st.global.f32 [own_to], d0;"),
              ElementsAre("unset: ld, st"));
  EXPECT_THAT(findings_of("red.global.add.u32 [from], n;"), ElementsAre("unset: red, red"));
  EXPECT_THAT(findings_of("st.global.u32 [own_from], n; red.global.add.u32 [own_from], n;"), IsEmpty());
}

TEST(PtxMemory, OverrunsAreFoundInGapsAndPastAllocations) {
  // The first tensor has 32 floats, and the thread of each takes the one so many bytes further.
  const auto finding_of = [](int offset, const std::function<void(Binding&)>& describe) {
    Bench bench("k", 1, 32);
    bench.pass_buffer(std::vector<float>(32));
    bench.pass_buffer(std::vector<float>(32));
    describe(bench.launch.bindings[0]);
    bench.run(kHead + "ld.global.f32 d0, [own_from+" + std::to_string(offset) + "]; st.global.f32 [own_to], d0; }");
    const auto found =
        std::ranges::find_if(bench.findings, [](const Finding& one) { return one.kind != Finding::Kind::Race; });
    return found == bench.findings.end() ? std::nullopt : std::optional(*found);
  };
  const auto in_gap =
      finding_of(0, [](Binding& binding) { binding.is_gap = [](uint64_t at) { return at % 32 >= 16; }; });
  EXPECT_TRUE(in_gap.value().is_in_gap && !in_gap->is_unused);
  EXPECT_EQ(in_gap->thread.local[0], 4);
  const auto guess = [](Binding& binding) {
    binding.is_size_guessed = true;
    binding.allocation_address = binding.address;
    binding.allocation_size = 256;
  };
  EXPECT_FALSE(finding_of(0, guess));
  EXPECT_EQ(finding_of(4, guess).value().kind, Finding::Kind::Unbounded);
  EXPECT_EQ(finding_of(-4, guess).value().kind, Finding::Kind::OutOfBounds);
}

}  // namespace
}  // namespace wg::emulator
