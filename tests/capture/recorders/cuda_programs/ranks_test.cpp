// Jobs of three processes on the stand-in libnccl, under the real recorder. Rank 1 is the one at fault.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "engine/base/text.h"
#include "tests/capture/recorders/cuda_programs/drivers.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

class CudaRanks : public CudaStandIns {
 protected:
  enum class Way {
    UnderLauncher,  // As `srun warpglass record`.
    OverLauncher,   // As `warpglass record -- torchrun`.
    Spawned,        // As torch.multiprocessing, which tells the environment nothing.
  };

  // A job that hangs is killed once `check` of its growing captures has found a fault, which live.json then holds.
  // Or else once that has said `last_words`.
  void run_job(const std::string& scenario, Way way, const std::string& flags = "", bool hangs = false,
               const std::string& last_words = "^$^") const {
    for (const char* earlier : {"job", "world", "group"}) std::filesystem::remove_all(dir / earlier);
    const std::string record = fmt::format("{} record {} -o job/ --quiet --", warpglass_command(), flags);
    std::ofstream(dir / "rank.sh") << "echo $$ >pid$JOB_RANK; exec " << scenario_command(scenario) << "\n";
    std::ofstream(dir / "launch.sh") << fmt::format(
        "for r in 0 1 2; do JOB_RANK=$r JOB_SIZE=3 {} {} sh rank.sh & done; wait\n",
        way == Way::Spawned
            ? ""
            : (way == Way::OverLauncher ? "RANK=$r WORLD_SIZE=3" : "SLURM_PROCID=$r SLURM_STEP_NUM_TASKS=3"),
        way == Way::UnderLauncher ? record : "");
    std::ofstream(dir / "job.sh") << (way == Way::UnderLauncher ? "" : record) << " sh launch.sh &\n"
                                  << (hangs ? "for try in $(seq 30); do sleep 0.5; " + warpglass_command() +
                                                  " check job --json >live.json; [ $? = 1 ] && break; grep -q '" +
                                                  last_words +
                                                  "' live.json && break; done\n"
                                                  "kill -9 $(cat pid0 pid1 pid2)\n"
                                            : "")
                                  << "wait\n";
    ASSERT_EQ(
        std::system(fmt::format("cd {} && timeout -k 5 90 sh job.sh >job.log 2>&1", shell_quoted(dir.path())).c_str()),
        0);
  }

  std::string calls_of(int rank, const std::string& columns) const {
    return sql(dir / fmt::format("job/rank-{}.wgcap", rank),
               "SELECT " + columns + " FROM collectives LEFT JOIN passes ON id = pass_id");
  }

  static std::string text_of(const nlohmann::json& finding) {
    return finding["title"].get<std::string>() + ". " + finding["detail"].get<std::string>();
  }
};

class CudaRanksOfVersion : public CudaRanks, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override {
    CudaRanks::SetUp();
    set_variable("FAKE_NCCL_PROFILER", GetParam());
  }
};
INSTANTIATE_TEST_SUITE_P(Profiler, CudaRanksOfVersion, testing::Values("2", "4", "5"));

TEST_P(CudaRanksOfVersion, ReplaysAreCountedWithTheOtherCalls) {
  run_job("rank_replays", Way::UnderLauncher);
  std::string expected = "1|AllReduce|1\n";
  for (int step = 1; step <= 8; ++step)
    expected += fmt::format("{}|AllReduce|1\n{}|AllGather|1\n", 2 * step, 2 * step + 1);
  for (const int rank : {0, 1, 2})
    EXPECT_EQ(calls_of(rank, "sequence, function, instr(name, function) > 0"), expected + "18|AllGather|1\n");
  EXPECT_EQ(json("report job", 0)["job"]["joined_calls"], 18);
}

TEST_P(CudaRanksOfVersion, SendsAreJoinedWithTheirReceives) {
  run_job("rank_sends", Way::UnderLauncher);
  // The oldest interface does not say how many ranks there are.
  const bool has_size = GetParam() != std::string("2");
  EXPECT_EQ(calls_of(1, "substr(communicator, 17), sequence, function, bytes, id"),
            fmt::format(":0-1|1|Recv|256|1\n:1-2|1|Send|256|2\n{}|768|3\n|1|AllReduce|256|4\n",
                        has_size ? ":all|1|AllToAll" : "||SendRecv"));
  EXPECT_EQ(json("report job", 0)["job"]["joined_calls"], has_size ? 4 : 3);
}

TEST_F(CudaRanks, ASoundJobHasNoFault) {
  run_job("rank_sound", Way::UnderLauncher);
  EXPECT_EQ(calls_of(2, "DISTINCT function, bytes, communicator_size, communicator_rank, sequence_source"),
            "AllReduce|256|3|2|stated\nAllGather|768|3|2|stated\n");
  EXPECT_THAT(json("check job", 2)["faults"], IsEmpty());
}

TEST_F(CudaRanks, APartKeepsTheNumbersOfTheWhole) {
  run_job("rank_sound", Way::UnderLauncher, "--iterations 3:4");
  EXPECT_EQ(calls_of(0, "sequence, id"), "5|2\n6|3\n7|5\n8|6\n");
}

TEST_F(CudaRanks, TheSlowRankIsNamed) {
  for (const Way way : {Way::UnderLauncher, Way::OverLauncher, Way::Spawned}) {
    run_job("rank_slow", way);
    const nlohmann::json job = json("report job", 0)["job"];
    ASSERT_EQ(job["ranks"].size(), 3);
    ASSERT_EQ(job["straggler"]["rank"], 1) << job.dump(2);
    EXPECT_THAT(text_of(job["straggler"]), HasSubstr("more on the host before"));
    const std::string capture = job["straggler"]["capture"];
    if (way != Way::UnderLauncher) {
      EXPECT_THAT(warpglass("report " + capture).out, HasSubstr("Rank 1 is the straggler"));
    }
  }
}

TEST_F(CudaRanks, TheRankThatSkipsACollectiveIsNamed) {
  for (const Way way : {Way::UnderLauncher, Way::OverLauncher}) {
    run_job("rank_skips", way, "", true);
    for (const nlohmann::json& result :
         {nlohmann::json::parse(std::ifstream(dir / "live.json")), json("check job", 1)}) {
      ASSERT_EQ(result["faults"].size(), 1) << result.dump(2);
      const nlohmann::json& fault = result["faults"][0];
      EXPECT_EQ(fault["kind"], "missed_collective");
      EXPECT_THAT(fault["ranks"], ElementsAre(1));
      EXPECT_EQ(fault["sequence"], 8);
      EXPECT_THAT(text_of(fault), HasSubstr("Ranks 0, 2 entered it"));
    }
    EXPECT_THAT(warpglass("report job").out, HasSubstr("It may have left out call 5"));
  }
}

TEST_F(CudaRanks, TheRankThatEntersAnotherCollectiveIsNamed) {
  run_job("rank_mismatches", Way::UnderLauncher);
  const nlohmann::json fault = json("check job", 1)["faults"][0];
  EXPECT_EQ(fault["kind"], "collective_mismatch");
  EXPECT_EQ(fault["sequence"], 5);
  EXPECT_THAT(text_of(fault), HasSubstr("Rank 1 entered AllGather 5"));
}

TEST_F(CudaRanks, RanksThatWaitForOneAnotherAreTold) {
  run_job("rank_deadlocks", Way::UnderLauncher, "", true);
  const nlohmann::json faults = json("check job", 1)["faults"];
  ASSERT_EQ(faults.size(), 1) << faults.dump(2);
  EXPECT_THAT(faults[0]["ranks"], ElementsAre(1));
  EXPECT_THAT(text_of(faults[0]), HasSubstr("Rank 1 waits in AllReduce 5"));
}

TEST_F(CudaRanks, TheRankThatDoesNotHelpToMakeACommunicatorIsNamed) {
  for (const Way way : {Way::UnderLauncher, Way::OverLauncher}) {
    run_job("rank_joins_no_group", way, "", true, "Ranks 0, 2 entered it");
    const nlohmann::json faults = json("check job", 1)["faults"];
    ASSERT_EQ(faults.size(), 1) << faults.dump(2);
    EXPECT_EQ(faults[0]["kind"], "missed_communicator");
    EXPECT_THAT(faults[0]["ranks"], ElementsAre(1));
    EXPECT_THAT(text_of(faults[0]),
                testing::AllOf(HasSubstr("Rank 1 did not enter ncclCommInitRank"),
                               HasSubstr("Ranks 0, 2 entered it at "), HasSubstr("last launched bump")));
  }
}

TEST_F(CudaRanks, RanksThatAllWaitToMakeACommunicatorAreTold) {
  run_job("ranks_join_in_different_orders", Way::UnderLauncher, "", true, "Ranks 0-2 entered it");
  const nlohmann::json faults = json("check job", 1)["faults"];
  ASSERT_EQ(faults.size(), 1) << faults.dump(2);
  EXPECT_EQ(faults[0]["kind"], "communicator_hang");
  EXPECT_THAT(json("check job/rank-1.wgcap", 1)["faults"].at(0)["title"].get<std::string>(),
              testing::StartsWith("The program had been stuck in ncclCommInitRank for"));
}

TEST_F(CudaRanks, TheRankThatMakesTheFirstNanIsNamed) {
  for (const Way way : {Way::UnderLauncher, Way::OverLauncher}) {
    run_job("rank_makes_nan", way, "--buffers stats");
    const nlohmann::json faults = json("check job", 1)["faults"];
    ASSERT_EQ(faults.size(), 1) << faults.dump(2);
    EXPECT_EQ(faults[0]["kind"], "first_nan");
    EXPECT_EQ(faults[0]["rank"], 1);
    EXPECT_THAT(text_of(faults[0]),
                testing::AllOf(HasSubstr("(root)"), HasSubstr("iteration 5"), HasSubstr("hands it to ranks 0, 2")));
  }
}

TEST_F(CudaRanks, AnotherProfilerPluginIsLeftInPlace) {
  set_variable("NCCL_PROFILER_PLUGIN", "none");
  run_job("rank_slow", Way::UnderLauncher);
  EXPECT_EQ(calls_of(0, "DISTINCT communicator, sequence_source"), "unnamed AllReduce|guessed\n");
  EXPECT_EQ(json("report job", 0)["job"]["straggler"]["rank"], 1);
}

}  // namespace
}  // namespace wg
