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
  slots("allocates");
  EXPECT_THAT(use.unseen, HasSubstr("compiled separately"));
  EXPECT_THAT(slots("prints"), ElementsAre("R-", "-W f32", "--"));
  EXPECT_TRUE(use.prints);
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

INSTANTIATE_TEST_SUITE_P(Each, MachineCodeOf, testing::Values("sm_75", "sm_86", "sm_90", "sm_100", "sm_120"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace wg::cuda_recorder::sass
