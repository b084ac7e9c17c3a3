// `record --sample`, and its samples in `warpglass code`.
#include "tests/capture/recorders/cuda_programs/drivers.h"

namespace wg {
namespace {

using testing::ContainsRegex;
using testing::Not;

TEST_P(CudaPrograms, StallsAreAtTheLoadsLine) {
  if (!record("chases", "--sample")) return;
  const Rows losses = rows("SELECT detail FROM losses");
  if (!losses.empty() && losses[0].find("administrators") != std::string::npos) return skip(losses[0]);
  EXPECT_THAT(losses, IsEmpty());
  const nlohmann::json first = json("code run.wgcap --pass 1", 0);
  EXPECT_EQ(first["stage"], "source");
  EXPECT_THAT(first["text"], HasSubstr("at = next[at] % 64;"));
  EXPECT_EQ(first["stalls"], json("code run.wgcap --pass 2", 0)["stalls"]);
  EXPECT_EQ(first["stalls"]["samples"],
            number("SELECT sum(samples) FROM stall_samples JOIN kernels k ON k.id = kernel_id WHERE name = 'chase'"));
  const nlohmann::json& hottest = first["stalls"]["lines"][0];
  EXPECT_THAT(hottest["file"], testing::EndsWith("chase.cu"));
  EXPECT_GT(hottest["reasons"]["long_scoreboard"], hottest["samples"].get<int>() / 4);
  if (GetParam() == "gpu") {
    EXPECT_EQ(hottest["line"], 6);
  }
}

// The stand-in gives each launch three samples at its second instruction, and one at its third.
TEST_F(CudaStandIns, StallsStandBesideTheInstructionsAndTheSource) {
  if (!record("chases", "--sample")) return;
  EXPECT_THAT(
      rows("SELECT kernel_id, offset, reason, samples, line > 0 FROM stall_samples"),
      ElementsAre("1|16|long_scoreboard|6|1", "1|32|selected|2|1", "3|16|long_scoreboard|3|", "3|32|selected|1|"));
  const Outcome source = warpglass("code run.wgcap --pass 1");
  EXPECT_THAT(source.out, ContainsRegex("(75|100)\\.0% long_scoreboard +\\| .*(chase|threadIdx|steps)"));
  EXPECT_THAT(source.err, ContainsRegex("75.0% +long_scoreboard +waiting for a load"));
  EXPECT_THAT(warpglass("code run.wgcap --pass 1 --stage ptx").out, HasSubstr("% long_scoreboard"));
  EXPECT_THAT(warpglass("code run.wgcap --pass 3 --stage ptx").err, HasSubstr("-lineinfo"));
  const Outcome sass = warpglass("code run.wgcap --pass 1 --stage sass");
  if (sass.err.find("nvdisasm is not installed") != std::string::npos) return skip(sass.err);
  EXPECT_THAT(sass.out, ContainsRegex("75.0% long_scoreboard +\\| +/\\*0010\\*/"));
  EXPECT_THAT(warpglass("code run.wgcap --pass 1 --target sm_100").out, Not(HasSubstr("long_scoreboard")));
}

TEST_F(CudaStandIns, SamplesThatWereNotTakenAreExplained) {
  set_variable("FAKE_CUPTI", "restricted");
  EXPECT_THAT(run_recorded("chases", "--sample").err, ContainsRegex("no stall samples .* only administrators"));
  EXPECT_EQ(passes().size(), 3);
  set_variable("FAKE_CUPTI", "dropping");
  if (!record("chases", "--sample")) return;
  EXPECT_THAT(rows("SELECT count FROM losses WHERE kind = 'samples'"), ElementsAre("6"));
  EXPECT_EQ(run_recorded("chases", "--sample --counters").status, 2);
}

}  // namespace
}  // namespace wg
