// The commands on a job's folder, and on a folder of traces.
#include <fmt/core.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "tests/app/cli/program.h"
#include "tests/support/made_up_job.h"
#include "tests/support/sql.h"

namespace wg {
namespace {

using testing::HasSubstr;

class JobCommands : public ProgramTest {
 protected:
  void make(const std::string& name, const MadeUpJob& job) const {
    std::filesystem::create_directory(dir / name);
    job.write(dir / name);
  }

  // Twelve all-reduces of 100 µs at uneven times. Rank 1 computes 400 µs longer before each, which the others wait for.
  // A rank's clock is 5 ms ahead of the one before.
  void write_trace(int rank, const std::set<int>& lost_calls, bool names_group) const {
    std::filesystem::create_directory(dir / "traces");
    std::ofstream out(dir / fmt::format("traces/worker{}.pt.trace.json", 2 - rank));
    out << fmt::format(R"({{"distributedInfo": {{"rank": {}, "world_size": 3}}, "traceEvents": [)", rank);
    const auto kernel = [&](const char* name, int start_us, int duration_us, const char* arguments) {
      out << fmt::format(
          R"({{"ph": "X", "cat": "kernel", "name": "{}", "pid": 0, "tid": 7, "ts": {}, "dur": {}, "args": {{"stream": 7{}}}}},)",
          name, start_us + 5000 * rank, duration_us, arguments);
    };
    const char* group =
        R"(, "Collective name": "allreduce", "Process Group Name": "0", "Process Group Ranks": "[0, 1, 2]",
                           "Group size": 3, "dtype": "BFloat16", "In msg nelems": 1024, "Out msg nelems": 1024)";
    for (int call = 0, now_us = 1000; call < 12; ++call) {
      const int compute_us = 1000 + call * call * 37 % 200;
      const int own_us = compute_us + (rank == 1 ? 400 : 0);
      if (!lost_calls.contains(call)) {
        kernel("gemm", now_us, own_us, "");
        kernel("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", now_us + own_us, compute_us + 500 - own_us,
               names_group ? group : "");
      }
      now_us += compute_us + 500;
    }
    out << "{}]}";
  }
};

TEST_F(JobCommands, ReportNamesTheStraggler) {
  make("job", {});
  const std::string text = run("report job");
  EXPECT_THAT(text, HasSubstr("job · 6 ranks on 3 hosts"));
  EXPECT_THAT(text, HasSubstr("Rank 3 is the straggler: the others wait for it 100 µs of each iteration (28%)"));
  EXPECT_THAT(run("report job --by rank"), HasSubstr("rank-5.wgcap"));
  const nlohmann::json report = json("report job --by module");
  EXPECT_EQ(report["job"]["straggler"]["rank"], 3);
  EXPECT_EQ(report["job"]["ranks"][0]["waiting_ns"], 600'000);
  // The sum over all ranks, which lies in no module, takes longest.
  EXPECT_EQ(report["tree"][1]["path"], "model");
  EXPECT_EQ(report["tree"][1]["pass_count"], 6 * 6 * 8);
}

TEST_F(JobCommands, WhatNeedsOneCaptureSaysSo) {
  make("job", {});
  EXPECT_THAT(run("report job --by iteration", 2), HasSubstr("one capture"));
  EXPECT_THAT(run("passes job", 2), HasSubstr("job/rank-0.wgcap"));
  EXPECT_THAT(run("check job", 2), HasSubstr("there may be faults that were not seen"));
  std::filesystem::create_directory(dir / "empty");
  EXPECT_THAT(run("report empty", 2), HasSubstr("holds no .wgcap file"));
}

TEST_F(JobCommands, ARankOfAnEarlierRunIsLeftOut) {
  launcher = "RANK=2 WORLD_SIZE=3";
  run("record -o job/ -- false", 1);
  for (const char* task : {"RANK=0 WORLD_SIZE=2", "RANK=1 WORLD_SIZE=2"}) {
    launcher = task;
    run("record -o job/ --force -- true");
  }
  launcher = "";
  const std::string text = run("report job");
  EXPECT_THAT(text, HasSubstr("job · 2 ranks"));
  EXPECT_THAT(text, HasSubstr("rank-2.wgcap is of an earlier run"));
  EXPECT_THAT(text, testing::Not(HasSubstr("failed")));
}

TEST_F(JobCommands, DiffGatesOnEveryRank) {
  make("a", {.slower_by_ns = 0});
  make("b", {});
  make("fewer", {.ranks = 4, .slower_by_ns = 0});
  const nlohmann::json diff = json("diff a b");
  EXPECT_DOUBLE_EQ(diff["a"]["wall_ns"].get<double>(), 260'000);
  EXPECT_DOUBLE_EQ(diff["b"]["wall_ns"].get<double>(), 360'000);
  EXPECT_EQ(diff["b"]["findings"][0]["rank"], 3);
  EXPECT_EQ(diff["pairs"].size(), 6);
  run("diff a a --slower-than 5");
  run("diff a b --slower-than 5", 1);
  EXPECT_THAT(run("diff a fewer --slower-than 5", 2), HasSubstr("ranks 4, 5"));
}

TEST_F(JobCommands, AFolderOfTracesBecomesAJob) {
  for (const int rank : {0, 1, 2}) write_trace(rank, rank == 2 ? std::set{0, 1, 2} : std::set<int>(), true);
  const nlohmann::json job = json("import traces -o job")["job"];
  EXPECT_EQ(job["straggler"]["rank"], 1);
  EXPECT_EQ(job["ranks"][0]["waiting_ns"], 12 * 400'000);
  EXPECT_EQ(job["ranks"][1]["waiting_ns"], 0);
  EXPECT_EQ(job["ranks"][2]["waiting_ns"], 9 * 400'000);
  EXPECT_EQ(job["ranks"][2]["transfer_ns"], 9 * 100'000);
  // Its trace began three calls late.
  EXPECT_EQ(
      sql(dir / "job/worker0.wgcap",
          "SELECT communicator, min(sequence), max(sequence), function, bytes, communicator_size, sequence_source "
          "FROM collectives JOIN passes ON id = pass_id WHERE name LIKE 'nccl%'"),
      "group 0 [0, 1, 2]|4|12|AllReduce|2048|3|inferred\n");
  EXPECT_THAT(run("import traces -o job", 2), HasSubstr("--force"));
}

TEST_F(JobCommands, CallsAfterALostOneAreJoinedByTheirEnds) {
  for (const int rank : {0, 1, 2}) write_trace(rank, rank == 1 ? std::set{4, 8} : std::set<int>(), true);
  EXPECT_EQ(json("import traces -o job")["job"]["ranks"][0]["waiting_ns"], 10 * 400'000);
  EXPECT_EQ(sql(dir / "job/worker1.wgcap", "SELECT group_concat(sequence) FROM collectives"),
            "1,2,3,4,6,7,8,10,11,12\n");
}

TEST_F(JobCommands, TracesWithNoGroupsAreJoinedByOrder) {
  for (const int rank : {0, 1, 2}) write_trace(rank, {}, false);
  std::ofstream(dir / "traces/config.json") << R"({"layers": 2})";
  EXPECT_THAT(run("import traces -o job", 2), HasSubstr("config.json"));
  const std::string text = run("report job");
  EXPECT_THAT(text, HasSubstr("Rank 1 is the straggler"));
  EXPECT_THAT(text, HasSubstr("more in the kernel gemm"));
  EXPECT_THAT(text, HasSubstr("joined by their order"));
}

}  // namespace
}  // namespace wg
