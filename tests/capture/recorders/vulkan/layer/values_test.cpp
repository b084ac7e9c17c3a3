// Choosing snapshots, and what `check` and `diff` find in them, from scenarios/values.cpp.
#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/capture/recorders/vulkan/layer/recording.h"

namespace wg {
namespace {

class LayerValues : public RecordingTest {
 protected:
  Rows passes_with_snapshots() const { return rows("SELECT DISTINCT pass_id FROM snapshots ORDER BY 1"); }
  nlohmann::json check(int status) const { return json(std::string("check ") + kCapture, status); }

  // What the second pass of a written_* scenario wrote.
  static void expect_second_pass(const nlohmann::json& found, const char* kind) {
    ASSERT_EQ(found.size(), 1) << found;
    EXPECT_EQ(found[0]["kind"], kind);
    EXPECT_EQ(found[0]["pass"], 2);
    EXPECT_EQ(found[0]["index"], nlohmann::json::array({20}));
    EXPECT_EQ(found[0]["count"], 3);
  }
};

TEST_F(LayerValues, TypesComeFromTheCodeOrFromTheUser) {
  if (!record("types")) return;
  EXPECT_THAT(rows("SELECT dtype, min, max FROM snapshots WHERE moment = 'after' ORDER BY slot"),
              ElementsAre("i32|-15.0|0.0", "u32|4294967280.0|4294967295.0", "f32|0.0|63.0"));
  EXPECT_EQ(after(1, 2), ramp(0));
  EXPECT_THAT(values(1, 1, "--as i32:4x4"),
              ElementsAre(-1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15, -16));
  EXPECT_THAT(check(0)["faults"], IsEmpty());
}

TEST_F(LayerValues, StatisticsAloneKeepNoBytes) {
  if (!record("direct", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT min, max, mean FROM snapshots WHERE pass_id = 1 AND moment = 'after'"),
              ElementsAre("100.0|163.0|131.5"));
  EXPECT_THAT(rows("SELECT count(*), sum(has_bytes) FROM snapshots"), ElementsAre("5|0"));
}

TEST_F(LayerValues, StoppingOnAFaultKeepsTheBytesOfALargePass) {
  if (!record("loop_nan large", "--buffers stats")) return;
  EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE has_bytes"), 0);
  run_recorded("loop_nan large", "--buffers stats --stop-on fault");
  EXPECT_EQ(check(1)["faults"].at(0)["pass"], 1);
  EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE pass_id = 1 AND has_bytes"), 3);
  EXPECT_EQ(before(1, 0).at(20), 20);
}

TEST_F(LayerValues, StatisticsOfEarlierSubmitsServeOnlyUntilTheBytesAreWritten) {
  if (!record("submit_after_submit", "--buffers stats")) return;
  const auto largest = [&](const std::string& where) {
    return rows("SELECT CAST(max AS INTEGER) FROM snapshots WHERE " + where + " ORDER BY pass_id");
  };
  EXPECT_THAT(largest("slot = 0"), ElementsAre("10", "10", "20", "21", "22", "30", "50", "60", "61"));
  EXPECT_THAT(largest("slot = 1 AND moment = 'before'"),
              ElementsAre("0", "11", "11", "20", "21", "23", "31", "51", "60"));
  EXPECT_THAT(largest("slot = 1 AND moment = 'after'"),
              ElementsAre("11", "11", "21", "22", "23", "31", "51", "61", "62"));
}

TEST_F(LayerValues, OnlyChoosesByKernelOrLabel) {
  if (!record("chain", "--buffers all --only 'ba*'")) return;
  EXPECT_EQ(passes().size(), 5);
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("2", "4"));
  EXPECT_EQ(after(4, 1), ramp(4));
  if (!record("chain", "--buffers all --only 'last*'")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("5"));
  EXPECT_EQ(after(5, 1), ramp(5));
}

TEST_F(LayerValues, PassesChoosesARangeWithBothEnds) {
  if (!record("chain", "--buffers all --passes 2:4")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("2", "3", "4"));
  EXPECT_EQ(number("SELECT count(*) FROM passes WHERE id BETWEEN 2 AND 4 AND disturbed"), 3);
  EXPECT_EQ(before(2, 0), ramp(1));
  EXPECT_EQ(after(4, 1), ramp(4));
  if (!record("chain", "--buffers all --passes 2:4 --only forth")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("3"));
}

TEST_F(LayerValues, PassesChoosesOneUseOfACommandBuffer) {
  if (!record("resubmitted", "--buffers all --passes 2:2")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("2"));
  EXPECT_EQ(after(2, 0), ramp(2));
  if (!record("secondary", "--buffers all --passes 3:3")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("3"));
  EXPECT_EQ(after(3, 0), ramp(21));
}

TEST_F(LayerValues, BudgetLimitsBytesButNotStatistics) {
  if (!record("noise", "--buffers all --budget 3MiB")) return;
  EXPECT_EQ(number("SELECT count(*) FROM snapshots WHERE min = pass_id - 1000 - (moment = 'before')"), 32);
  EXPECT_THAT(rows("SELECT DISTINCT min FROM snapshots WHERE has_bytes ORDER BY 1"),
              ElementsAre("-1000.0", "-999.0", "-998.0"));
  EXPECT_THAT(rows("SELECT kind FROM losses"), ElementsAre("budget"));
  EXPECT_LT(std::filesystem::file_size(dir / kCapture), 5 << 20);
}

TEST_F(LayerValues, FindsTheBytesThatEachPassChanged) {
  if (!record("stale_nan", "--buffers stats")) return;
  EXPECT_THAT(rows("SELECT * FROM changes ORDER BY 1"), ElementsAre("1|0|0|32", "2|0|80|12", "3|0|12000000|400"));
  if (!record("unchanged", "--buffers stats")) return;
  EXPECT_THAT(passes_with_snapshots(), ElementsAre("1"));
  EXPECT_THAT(rows("SELECT * FROM changes"), IsEmpty());
}

TEST_F(LayerValues, StaleNansRaiseNoAlarm) {
  if (!record("stale_nan", "--buffers all")) return;
  EXPECT_EQ(number("SELECT nan_count FROM snapshots WHERE pass_id = 3 AND moment = 'after'"), (1 << 22) - 164);
  const nlohmann::json found = check(0);
  for (const char* severity : {"faults", "warnings", "notes"}) EXPECT_THAT(found.at(severity), IsEmpty());
}

TEST_F(LayerValues, CheckNamesThePassThatWroteANan) {
  if (record("written_nan", "--buffers stats")) expect_second_pass(check(1)["faults"], "nan");
}

TEST_F(LayerValues, CheckNamesThePassThatWroteAnInfinity) {
  if (record("written_inf", "--buffers all")) expect_second_pass(check(1)["faults"], "inf");
}

TEST_F(LayerValues, MinusInfinityFromAnArgumentIsANote) {
  if (!record("written_minus_inf", "--buffers all")) return;
  const nlohmann::json found = check(0);
  EXPECT_THAT(found.at("faults"), IsEmpty());
  expect_second_pass(found.at("notes"), "inf");
}

TEST_F(LayerValues, CheckDoesNotPassACaptureWithoutValues) {
  if (!record("written_nan", "")) return;
  const Outcome outcome = warpglass(std::string("check ") + kCapture);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("--buffers"));
}

TEST_F(LayerValues, DiffNamesTheFirstPassWhereRecordingsPart) {
  if (!record("chain", "--buffers all")) return;
  std::filesystem::rename(dir / kCapture, dir / "first.wgcap");
  const std::string diff = std::string("diff --tolerance 0 first.wgcap ") + kCapture;
  if (!record("chain", "--buffers all")) return;
  EXPECT_TRUE(json(diff, 0).at("values").at("first").is_null());
  if (!record("chain_altered", "--buffers all")) return;
  const nlohmann::json first = json(diff, 1).at("values").at("first");
  EXPECT_EQ(first.at("a_pass"), 3);
  EXPECT_EQ(first.at("b_pass"), 3);
  EXPECT_EQ(first.at("b_slot"), 1);
}

TEST_F(LayerValues, DiffComparesWhatASteadyLoopWritesAgain) {
  if (!record("loop_nan", "--buffers all --passes 3:3")) return;
  std::filesystem::rename(dir / kCapture, dir / "first.wgcap");
  if (!record("loop_nan_elsewhere", "--buffers all --passes 3:3")) return;
  EXPECT_EQ(json(std::string("diff --tolerance 0 first.wgcap ") + kCapture, 1)["values"]["first"]["b_pass"], 3);
}

TEST_F(LayerValues, AnFp16RunPartsFromAnFp32OneAtItsOverflow) {
  if (!record("scale_in_fp32", "--buffers all")) return;
  std::filesystem::rename(dir / kCapture, dir / "fp32.wgcap");
  if (!record("scale_in_fp16", "--buffers all")) return;
  const nlohmann::json first = json(std::string("diff fp32.wgcap ") + kCapture, 0).at("values").at("first");
  EXPECT_EQ(first.at("b_pass"), 2);
  EXPECT_EQ(first.at("error"), "inf");
}

}  // namespace
}  // namespace wg
