// What the recorder reads from the machine code of the kernels of memory_use.cu, as nvcc compiles them for each GPU.
#include "capture/recorders/cuda/sass/memory_use.h"

#include <gmock/gmock.h>

#include <filesystem>
#include <random>

#include "engine/base/file.h"

namespace wg::cuda_recorder::sass {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Arguments arguments_with(int32_t number) {
  const std::array<uint64_t, 4> words{0x7f00'0000'1000, 0x7f00'0000'2000, 0x7f00'0000'3000,
                                      static_cast<uint64_t>(number)};
  return {std::string(reinterpret_cast<const char*>(words.data()), 28), {{0, 0}, {8, 1}, {16, 2}}, 3};
}

class MachineCodeOf : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string path = WG_COMPILED "/" + GetParam() + ".cubin";
    if (!std::filesystem::exists(path)) GTEST_SKIP() << "needs an nvcc that knows " << GetParam();
    cubin = as_text(map_file(path).span);
  }

  // For each slot, "R" or "W" where it is read or written, "r" or "w" where it may be, and the stored type.
  std::vector<std::string> slots(const char* kernel, int32_t number = 9) {
    use = find_memory_use(cubin_machine_code(cubin, kernel).value(), arguments_with(number));
    std::vector<std::string> texts;
    for (const SlotUse& slot : use.slots) {
      texts.push_back({"-rR"[static_cast<int>(slot.reads)], "-wW"[static_cast<int>(slot.writes)]});
      if (!slot.dtype.empty()) texts.back() += " " + slot.dtype;
    }
    return texts;
  }

  std::string cubin;
  MemoryUse use;
};

TEST_P(MachineCodeOf, ALoadedIndexIsNoAddressAndAnAssertionWritesNothing) {
  EXPECT_THAT(slots("scatter"), ElementsAre("R-", "R-", "-W f16"));
  EXPECT_EQ(use.unseen, "");
}

TEST_P(MachineCodeOf, TypesAreThoseOfTheStoredValues) {
  const auto found = slots("types");
  EXPECT_EQ(found[0], "RW f64");
  // Before sm_80, floats are rounded to bf16 by integer arithmetic.
  if (GetParam() != "sm_75") {
    EXPECT_EQ(found[1], "-W bf16");
  }
  EXPECT_EQ(found[2], "-W f32");
  EXPECT_THAT(slots("copy"), ElementsAre("R-", "-W", "-W u8"));
  EXPECT_TRUE(use.slots[1].only_copies);
  EXPECT_THAT(slots("atomics"), ElementsAre("R-", "RW f32", "RW i32"));
  EXPECT_FALSE(use.slots[1].only_copies);
}

TEST_P(MachineCodeOf, TheBitsOfFloatsAreFloatsAndTheirExponentsAreNot) {
  EXPECT_THAT(slots("float_bits"), ElementsAre("-W f32", "-W f16", testing::_));
  EXPECT_TRUE(use.slots[0].stores_floats);
  EXPECT_TRUE(use.slots[1].stores_floats);
  EXPECT_FALSE(use.slots[2].stores_floats);
  slots("with_indices");
  EXPECT_FALSE(use.slots[2].stores_floats);
}

TEST_P(MachineCodeOf, TheUpperHalfOfAFloatIsABf16) {
  EXPECT_THAT(slots("bf16_by_hand"), testing::Each("-W bf16"));
  EXPECT_THAT(use.slots, testing::Each(testing::Field(&SlotUse::stores_floats, true)));
}

TEST_P(MachineCodeOf, Fp8IsKnownByItsInstructionOrElseCalledEncoded) {
  const auto found = slots("fp8_bytes");
  EXPECT_TRUE(use.slots[2].encodes_floats);
  // Earlier GPUs have no such instruction.
  if (GetParam() == "sm_75" || GetParam() == "sm_86") {
    EXPECT_TRUE(use.slots[0].encodes_floats);
    return;
  }
  EXPECT_THAT(found, ElementsAre("-W f8e4m3", "-W f8e5m2", "-W u8"));
  EXPECT_TRUE(use.slots[0].stores_floats && use.slots[1].stores_floats);
}

TEST_P(MachineCodeOf, IntegersThatAreMadeFromAFloatsBitsAreIntegers) {
  slots("integers_from_bits");
  for (const SlotUse& slot : use.slots)
    EXPECT_FALSE(slot.stores_floats || slot.encodes_floats) << &slot - use.slots.data();
}

TEST_P(MachineCodeOf, OnlyTheModeThatTheArgumentsChooseCounts) {
  EXPECT_THAT(slots("by_mode", 0), ElementsAre("-W f32", "--", "--"));
  EXPECT_THAT(slots("by_mode", 1), ElementsAre("--", "-W f32", "--"));
  EXPECT_EQ(use.unseen, "");
  EXPECT_THAT(slots("by_mode", 2), ElementsAre("-w", "-w", "Rw"));
  EXPECT_THAT(use.unseen, HasSubstr("not among its arguments"));
}

TEST_P(MachineCodeOf, APointerThatIsChosenAtRunTimeMayBeAny) {
  for (const char* kernel : {"by_data", "by_local_array"}) {
    EXPECT_THAT(slots(kernel), ElementsAre("-w f32", "-w f32", "R-")) << kernel;
    EXPECT_EQ(use.unseen, "") << kernel;
  }
  EXPECT_THAT(slots("by_index"), ElementsAre(testing::StartsWith("R"), "-w f32", "-w f32"));
  EXPECT_EQ(use.unseen, "");
  EXPECT_THAT(slots("by_switch"), ElementsAre("R-", "-W f32", "RW f32"));
  EXPECT_EQ(use.unseen, "");
}

TEST_P(MachineCodeOf, EffectsOutsideTheSlotsAreNamed) {
  slots("to_variable");
  EXPECT_THAT(use.unseen, HasSubstr("not among its arguments"));
  slots("to_table_and_variable");
  EXPECT_FALSE(use.is_unseen_loaded);
  slots("by_mode", 2);
  EXPECT_TRUE(use.is_unseen_loaded);
  slots("allocates");
  EXPECT_THAT(use.unseen, HasSubstr("compiled separately"));
  EXPECT_THAT(slots("prints"), ElementsAre("R-", "-W f32", "--"));
  EXPECT_TRUE(use.prints);
}

TEST_P(MachineCodeOf, ATensorMapThatTheKernelMakesLeadsToItsArgument) {
  if (GetParam() != "sm_90") return;
  EXPECT_THAT(slots("makes_tensor_map"), ElementsAre(testing::StartsWith("-W"), testing::StartsWith("-W"), "--"));
  EXPECT_EQ(use.unseen, "");
}

TEST_P(MachineCodeOf, AKernelThatPollsMayWait) {
  slots("polls");
  EXPECT_TRUE(use.may_wait);
  slots("scatter");
  EXPECT_FALSE(use.may_wait);
  slots("atomics");
  EXPECT_FALSE(use.may_wait);
}

TEST_P(MachineCodeOf, DamagedCodeEndsTheSearch) {
  std::mt19937 random(1);
  for (int turn = 0; turn < 50; ++turn) {
    MachineCode code = cubin_machine_code(cubin, "scatter").value();
    std::string damaged(code.instructions);
    for (int i = 0; i < 100; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    code.instructions = damaged;
    EXPECT_EQ(find_memory_use(code, arguments_with(9)).slots.size(), 3);
  }
  EXPECT_THAT(find_memory_use({.architecture = 61}, arguments_with(9)).unseen, HasSubstr("sm_61"));
  EXPECT_FALSE(cubin_machine_code(cubin, "no_such_kernel"));
}

// One predicate guards the making of the second map's address, and another that is equal to it the store.
TEST(MachineCode, AStoreThroughATensorMapGoesToThatMapAlone) {
  const uint64_t words[] = {0x0000660000067ab9, 0x000fe20000000a00,   // ULDC.64 UR6, c[0x0][0x198]
                            0x000000b006080890, 0x000fc6000ff3e03f,   // @UP0 UIADD3 UR8, UP1, UR6, 0xb0, URZ
                            0x000000073f090290, 0x000fc60008ffe43f,   // @UP0 UIADD3.X UR9, URZ, UR7, URZ, UP1, !UPT
                            0x00000004080013b5, 0x0003e20008008000,   // @UP1 UTMASTG.2D [UR4], [UR8]
                            0x000000000000794d, 0x002fea0003800000};  // EXIT
  const MachineCode code{90, {reinterpret_cast<const char*>(words), sizeof words}, 0x210};
  const MemoryUse use = find_memory_use(code, {std::string(0x130, 1), {{0x30, 0}, {0xb0, 1}}, 2});
  EXPECT_EQ(use.slots[0].writes, spool::Access::No);
  EXPECT_EQ(use.slots[1].writes, spool::Access::Yes);
}

INSTANTIATE_TEST_SUITE_P(Each, MachineCodeOf, testing::Values("sm_75", "sm_86", "sm_90", "sm_100", "sm_120"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace wg::cuda_recorder::sass
