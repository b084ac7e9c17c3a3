// What `check` says of recorded kernels, from scenarios/values.cpp. Expected places are worked out from the shaders.
#include <nlohmann/json.hpp>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

// From the start, and as the third of three equal passes, which changes nothing.
// Each from bytes, and from the statistics that the device takes of large buffers.
struct Choice {
  const char* size;
  const char* flags;
  int pass;
};
constexpr Choice kChoices[] = {{"", "--buffers stats", 1},
                               {"", "--buffers all --passes 3:3", 3},
                               {" large", "--buffers stats", 1},
                               {" large", "--buffers stats --passes 3:3", 3}};

class LayerFaults : public RecordingTest {
 protected:
  nlohmann::json check(int status) const { return json(std::string("check ") + kCapture, status); }

  // "kind pass slot index count" for each.
  static Rows summary(const nlohmann::json& faults) {
    Rows found;
    for (const nlohmann::json& fault : faults) {
      found.push_back(fault["kind"].get<std::string>() + " " + fault["pass"].dump() + " " + fault["slot"].dump() + " " +
                      fault["index"].dump() + " " + fault["count"].dump());
    }
    return found;
  }

  void expect_one(const std::string& scenario, const char* list, const std::string& kind, const std::string& place) {
    for (const Choice& choice : kChoices) {
      if (!record(scenario + choice.size, choice.flags)) return;
      SCOPED_TRACE(std::string(choice.flags) + choice.size);
      const nlohmann::json found = check(list == std::string("faults") ? 1 : 0);
      const std::string expected = kind + " " + std::to_string(choice.pass) + " " + place;
      EXPECT_THAT(summary(found[list]), ElementsAre(expected));
      EXPECT_EQ(found["faults"].size() + found["warnings"].size(), 1) << found;
      EXPECT_EQ(found["coverage"]["complete"], true) << found;
    }
  }

  void expect_sound(const std::string& scenario) {
    for (const Choice& choice : kChoices) {
      if (!record(scenario + choice.size, choice.flags)) return;
      const nlohmann::json found = check(0);
      EXPECT_EQ(found["faults"].size() + found["warnings"].size(), 0) << choice.flags << choice.size << found;
      EXPECT_EQ(found["coverage"]["left_out_passes"], choice.pass - 1);
    }
  }
};

TEST_F(LayerFaults, ANanThatALoopWritesAgain) { expect_one("loop_nan", "faults", "nan", "1 [20] 1"); }
TEST_F(LayerFaults, NansStoredAsIntegers) { expect_one("loop_nan_as_uint", "faults", "nan", "1 [0] 5"); }
TEST_F(LayerFaults, NansInAFormatOfTheKernelsOwnAreFoundFromItsInputsOrElseAGap) {
  if (!record("loop_nan_as_fp8", "--buffers all")) return;
  EXPECT_THAT(summary(check(1)["faults"]), ElementsAre("nan 1 1 null 5"));
  if (!record("loop_nan_as_fp8", "--buffers stats")) return;
  EXPECT_EQ(check(2)["coverage"]["gaps"].at(0)["slot"], 1);
}
TEST_F(LayerFaults, ATexelOutsideItsImageIsAnOverrunWhereItIsUsed) {
  if (!record("next_texel", "--buffers all")) return;
  const nlohmann::json found = json(std::string("check --kernels ") + kCapture, 1);
  ASSERT_EQ(found["faults"].size() + found["warnings"].size(), 1) << found;
  EXPECT_EQ(found["faults"][0]["kind"], "out_of_bounds");
  if (record("images", "--buffers all")) json(std::string("check --kernels ") + kCapture, 0);
}
TEST_F(LayerFaults, ASumIntoABufferThatNothingHasWrittenIsUninitialised) {
  const std::string command = std::string("check --kernels ") + kCapture;
  if (record("uncleared", "--buffers all")) {
    EXPECT_EQ(json(command, 1)["faults"].at(0)["kind"], "uninitialised");
  }
  if (record("cleared", "--buffers all")) json(command, 0);
  if (!record("queried", "--buffers all")) return;
  // A timestamp's bits may be those of any float.
  const nlohmann::json found = nlohmann::json::parse(warpglass(command + " --json").out);
  for (const auto& fault : found.at("faults")) EXPECT_NE(fault["kind"], "uninitialised");
}

// Ray 20 starts at word 80.
TEST_F(LayerFaults, NansInAStruct) { expect_one("loop_nan_in_struct", "faults", "nan", "1 [80] 2"); }
// 33 * 2000 is the first product past 65,504, and lies in the second half of pair 33.
TEST_F(LayerFaults, AnOverflowInPackedFp16) { expect_one("loop_overflow", "faults", "inf", "1 [67] 31"); }
TEST_F(LayerFaults, AnOverflowToMinusInfinity) { expect_one("loop_negative_overflow", "faults", "inf", "1 [67] 31"); }
TEST_F(LayerFaults, Fp16NearItsLimit) { expect_one("loop_near_limit", "warnings", "near_limit", "1 [67] 31"); }

TEST_F(LayerFaults, ANanFromTheHostIsTheInputs) { expect_one("loop_given_nan", "faults", "nan", "0 [20] 1"); }
TEST_F(LayerFaults, ANanThatIsOnlyReadIsAWarning) { expect_one("loop_absorbed_nan", "warnings", "nan", "0 [20] 1"); }

TEST_F(LayerFaults, IntegersInAStructAreNoNans) { expect_sound("loop_sound_struct"); }
TEST_F(LayerFaults, AMaskIsNoFault) { expect_sound("loop_mask"); }
TEST_F(LayerFaults, AnAddedMaskInFp16IsNoFault) { expect_sound("loop_added_mask"); }
TEST_F(LayerFaults, AMaskFromALogarithmIsNoFault) { expect_sound("loop_log_mask"); }
TEST_F(LayerFaults, AMaskFromTheLowestFloatIsNoFault) {
  if (!record("loop_lowest_mask", "--buffers stats")) return;
  EXPECT_EQ(check(0)["warnings"].size(), 0);
}
TEST_F(LayerFaults, AMasksConstantHidesNoOverflow) {
  if (!record("loop_masked_overflow", "--buffers stats")) return;
  EXPECT_THAT(summary(check(1)["faults"]), ElementsAre("inf 1 1 [113] 1"));
  // Without the bytes, the one that the mask does not account for may be either.
  if (!record("loop_masked_overflow large", "--buffers stats")) return;
  EXPECT_THAT(check(2)["coverage"]["reason"].get<std::string>(), testing::HasSubstr("a mask or an overflow"));
}
TEST_F(LayerFaults, TheStartOfAMaximumIsNoMask) { expect_one("loop_log_of_zero", "faults", "inf", "1 [0] 1"); }
TEST_F(LayerFaults, AMaskFromTheHostIsNoFault) { expect_sound("loop_given_mask"); }
TEST_F(LayerFaults, StaleNansPastTheOutputAreNoFault) { expect_sound("loop_stale_tail"); }

TEST_F(LayerFaults, PassesThatHandANanOnAreNotBlamed) {
  if (!record("handed_on", "--buffers stats")) return;
  const nlohmann::json found = check(1);
  EXPECT_THAT(summary(found["faults"]), ElementsAre("nan 1 1 [20] 1"));
  EXPECT_THAT(summary(found["notes"]), ElementsAre("spread 2 1 [20] 1", "spread 3 1 [20] 1"));
  EXPECT_THAT(rows("SELECT kind, severity, pass_id FROM faults"),
              ElementsAre("nan|fault|1", "spread|note|2", "spread|note|3"));
}

TEST_F(LayerFaults, ADroppedNanIsHarmlessOnlyWhereTheHostCannotReadIt) {
  if (!record("dropped_mapped_nan", "--buffers stats")) return;
  EXPECT_THAT(check(2)["coverage"]["reason"].get<std::string>(), HasSubstr("mapped memory"));
  if (!record("dropped_device_nan", "--buffers stats")) return;
  EXPECT_THAT(summary(check(0)["warnings"]), ElementsAre("nan 1 1 [20] 1"));
}

TEST_F(LayerFaults, ANanFromTheHostIsNotBlamedOnAnEarlierMaker) {
  if (!record("made_and_given_nan", "--buffers stats")) return;
  EXPECT_THAT(summary(check(1)["faults"]), ElementsAre("nan 1 1 [20] 1", "nan 2 0 [20] 1"));
}

TEST_F(LayerFaults, ANanIsFollowedThroughBuffersThatShareMemory) {
  if (!record("aliased_nan", "--buffers stats")) return;
  EXPECT_THAT(summary(check(1)["faults"]), ElementsAre("nan 1 1 [20] 1"));
  const nlohmann::json origin = json(std::string("origin ") + kCapture + " --pass 2 --slot 1", 0);
  EXPECT_EQ(origin["cause"], "computed");
  EXPECT_EQ(origin["origin"]["pass"], 1);
  EXPECT_EQ(origin["origin"]["index"].dump(), "[20]");
}

TEST_F(LayerFaults, AChosenPassThatOnlyReadsANanLeadsToItsMaker) {
  if (!record("handed_on", "--buffers all --passes 2:2")) return;
  const nlohmann::json fault = check(1)["faults"].at(0);
  EXPECT_THAT(fault["detail"].get<std::string>(), HasSubstr("there before this pass runs"));
  std::string flags;
  for (const nlohmann::json& word : fault["actions"].at(0)["flags"]) flags += " '" + word.get<std::string>() + "'";
  if (!record("handed_on", flags)) return;
  EXPECT_THAT(summary(check(1)["faults"]), ElementsAre("nan 1 1 [20] 1"));
}

TEST_F(LayerFaults, TheFirstFaultyPassKeepsItsBytes) {
  for (const char* flags : {"--buffers stats --passes 3:3", "--buffers all --budget 1 --passes 3:3"}) {
    if (!record("loop_nan", flags)) return;
    EXPECT_EQ(before(3, 0), ramp(0));
    EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE NOT has_bytes"), 0);
  }
}

}  // namespace
}  // namespace wg
