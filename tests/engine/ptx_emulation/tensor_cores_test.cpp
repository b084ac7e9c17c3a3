#include <gmock/gmock.h>

#include <numeric>

#include "tests/engine/ptx_emulation/bench.h"

namespace wg::emulator {
namespace {

using testing::Contains;
using testing::Field;
using testing::IsEmpty;

// Triton's code uses cp.async, ldmatrix and mma for sm_80, and wgmma for sm_90.
TEST(PtxTensorCores, TritonsMatmulsGiveTheProduct) {
  constexpr int kRows = 64, kColumns = 16, kDepth = 48;
  const auto left = [](int place) { return place * 7 % 11 - 5; };
  const auto right = [](int place) { return place * 5 % 13 - 6; };
  const auto halves = [](int count, const auto& value) {
    std::vector<uint16_t> bits(count);
    for (int place = 0; place < count; ++place) bits[place] = from_real(Type::F16, value(place));
    return bits;
  };
  const auto product = [&](int place) {
    int sum = 0;
    for (int k = 0; k < kDepth; ++k)
      sum += left(place / kColumns * kDepth + k) * right(k * kColumns + place % kColumns);
    return sum;
  };
  for (const std::string target : {"sm80", "sm90"}) {
    Bench bench("matmul", 1, 128);
    bench.launch.dynamic_shared_bytes = 16 << 10;
    bench.pass_buffer(halves(kRows * kDepth, left));
    bench.pass_buffer(halves(kDepth * kColumns, right));
    bench.pass_buffer(std::vector<uint16_t>(kRows * kColumns));
    bench.pass(kDepth);
    bench.pass(std::array<uint64_t, 2>{});
    bench.run(read_file(WG_FIXTURES "/triton_matmul_" + target + ".ptx"));
    EXPECT_EQ(bench.buffer<uint16_t>(2), halves(kRows * kColumns, product)) << target;
    EXPECT_THAT(bench.findings, IsEmpty()) << target;
  }
}

// Thread 0 loads the box at (288, 2), and each thread then copies one element of shared memory out.
constexpr std::string_view kTensorCopy = R"(
.entry k(.param .u64 tensor, .param .u64 out, .param .u32 waits, .param .u32 bytes, .param .align 64 .b8 map[128]) {
  .shared .align 1024 .b16 tile[512];
  .shared .b64 full;
  .reg .pred first, skips, done; .reg .b32 n, r; .reg .b64 p;
  mov.u32 n, %tid.x;
  setp.eq.u32 first, n, 0;
  @first mbarrier.init.shared.b64 [full], 1;
  bar.sync 0;
  ld.param.u32 r, [bytes];
  @first mbarrier.arrive.expect_tx.shared.b64 _, [full], r;
  cvta.param.u64 p, map;
  @first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [p, {288, 2}], [full];
  ld.param.u32 r, [waits];
  setp.eq.u32 skips, r, 0;
  @skips bra read;
wait:
  mbarrier.try_wait.parity.shared.b64 done, [full], 0;
  @!done bra wait;
read:
  mad.lo.u32 r, n, 2, tile;
  ld.shared.u16 r, [r];
  ld.param.u64 p, [out];
  mad.wide.u32 p, n, 2, p;
  st.global.u16 [p], r;
})";

Bench run_tensor_copy(bool waits, uint32_t expected_bytes) {
  // cuTensorMapEncodeTiled's, for 200 rows of 300 f16, 1,024 bytes apart, in boxes of 32 × 16 with the 32-byte swizzle.
  struct alignas(64) Map {
    uint32_t words[32] = {0x30800000, 0x7fe5, 0x2310, 0x40,       0,  0, 0,     0, 299,  199,
                          0,          0,      0,      0x0f000000, 31, 0, 0x400, 0, 0x100};
  };
  std::vector<uint16_t> tensor(40 * 512);
  std::iota(tensor.begin(), tensor.end(), 0);
  Bench bench("k", 1, 512);
  bench.pass_buffer(tensor);
  bench.pass_buffer(std::vector<uint16_t>(512));
  bench.pass(uint32_t{waits});
  bench.pass(expected_bytes);
  bench.pass(Map{});
  bench.run(kTensorCopy);
  return bench;
}

TEST(PtxTensorCores, ATensorCopySwizzlesAndFillsWithZeros) {
  Bench bench = run_tensor_copy(true, 1024);
  std::vector<uint16_t> expected(512);
  for (int row = 0; row < 32; ++row) {
    // The two halves of a row change places in every other 128 bytes.
    for (int column = 0; column < 12; ++column)
      expected[row * 16 + (column ^ row / 4 % 2 * 8)] = (row + 2) * 512 + 288 + column;
  }
  EXPECT_EQ(bench.buffer<uint16_t>(1), expected);
  EXPECT_THAT(bench.findings, IsEmpty());
}

TEST(PtxTensorCores, AReadWithoutTheWaitRaces) {
  EXPECT_THAT(run_tensor_copy(false, 1024).findings, Contains(Field(&Finding::kind, Finding::Kind::Race)));
}

TEST(PtxTensorCores, AWaitForTooManyBytesIsADeadlock) {
  const Bench bench = run_tensor_copy(true, 2048);
  EXPECT_EQ(bench.ending.kind, Ending::Kind::Deadlock);
  EXPECT_EQ(bench.program.place_of(bench.ending.pc).opcode, "mbarrier.try_wait.parity.shared.b64");
}

// One warp fills a buffer for another, four times over, and two mbarriers say when it is full and when it is free.
TEST(PtxTensorCores, AProducerAndAConsumerDoNotRace) {
  Bench bench("k", 1, 64);
  std::vector<uint32_t> words(128);
  std::iota(words.begin(), words.end(), 1);
  bench.pass_buffer(words);
  bench.pass_buffer(std::vector<uint32_t>(128));
  bench.run(R"(
.entry k(.param .u64 in, .param .u64 out) {
  .shared .align 16 .b32 tile[32];
  .shared .b64 full, free;
  .reg .pred first, p; .reg .b32 n, round, parity, r; .reg .b64 from, to;
  ld.param.u64 from, [in]; ld.param.u64 to, [out];
  mov.u32 n, %tid.x; mov.u32 round, 0;
  setp.eq.u32 first, n, 32;
  @first mbarrier.init.shared.b64 [full], 1;
  @first mbarrier.init.shared.b64 [free], 32;
  bar.sync 0;
  mad.wide.u32 to, n, 4, to;
  setp.lt.u32 p, n, 32;
  @p bra consume;
  @!first ret;
produce:
  not.b32 parity, round; and.b32 parity, parity, 1;
  mbarrier.try_wait.parity.shared.b64 p, [free], parity;
  @!p bra produce;
  mbarrier.arrive.expect_tx.shared.b64 _, [full], 128;
  cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [from], 128, [full];
  add.u64 from, from, 128; add.u32 round, round, 1; setp.lt.u32 p, round, 4;
  @p bra produce;
  ret;
consume:
  and.b32 parity, round, 1;
  mbarrier.try_wait.parity.shared.b64 p, [full], parity;
  @!p bra consume;
  mad.lo.u32 r, n, 4, tile; ld.shared.u32 r, [r]; st.global.u32 [to], r;
  mbarrier.arrive.shared.b64 _, [free];
  add.u64 to, to, 128; add.u32 round, round, 1; setp.lt.u32 p, round, 4;
  @p bra consume;
})");
  EXPECT_EQ(bench.ending.kind, Ending::Kind::Finished);
  EXPECT_EQ(bench.buffer<uint32_t>(1), words);
  EXPECT_THAT(bench.findings, IsEmpty());
}

}  // namespace
}  // namespace wg::emulator
