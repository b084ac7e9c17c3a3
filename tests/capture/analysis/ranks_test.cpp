// Jobs of several ranks, whose right figures follow from how they were made up.
#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "capture/analysis/findings.h"
#include "capture/analysis/index.h"
#include "capture/analysis/ranks/job_findings.h"
#include "capture/analysis/ranks/job_sums.h"
#include "capture/analysis/ranks/sweep.h"
#include "capture/analysis/ranks/waiting_map.h"
#include "capture/store/job_folder.h"
#include "tests/support/made_up_job.h"
#include "tests/support/sql.h"
#include "tests/support/temp_dir.h"

namespace wg::capture {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Ranks : public testing::Test {
 protected:
  Job job_of(const MadeUpJob& made) const {
    made.write(dir.path());
    return analyse_job(dir.path());
  }

  static std::vector<std::string> kinds_of(const std::vector<JobFinding>& findings) {
    std::vector<std::string> kinds;
    kinds.reserve(findings.size());
    for (const JobFinding& finding : findings) kinds.push_back(finding.kind);
    return kinds;
  }

  TempDir dir;
};

TEST_F(Ranks, ACallIsSplitIntoTransferAndWaiting) {
  const Job job = job_of({});
  ASSERT_EQ(job.ranks.size(), 6);
  EXPECT_EQ(job.joined_calls, 6 * (2 * 3 + 1));
  for (const JobRank& rank : job.ranks) {
    EXPECT_EQ(rank.whole.transfer_ns, 6 * (2 * 10'000 + 100'000));
    EXPECT_EQ(rank.whole.waiting_ns, rank.rank == 3 ? 0 : 6 * 2 * 50'000);
    EXPECT_EQ(rank.whole.exposed_ns, rank.whole.transfer_ns + rank.whole.waiting_ns);
    EXPECT_EQ(rank.whole.wall_ns, 6 * MadeUpJob().iteration_ns());
    EXPECT_EQ(rank.whole.idle_ns(), 0);
  }
  // 8 MiB in 100 µs, of which each of six ranks sends 2 × 5/6.
  EXPECT_NEAR(job.collectives.at(0).bytes_per_second(), 139.81e9, 0.01e9);
}

// Its neighbour is as late to the sum of all ranks, but only for having waited for it.
TEST_F(Ranks, TheStragglerIsNamedWithItsKernelAndTheGain) {
  const Job job = job_of({});
  const std::vector<JobFinding> findings = list_job_findings(job);
  ASSERT_THAT(kinds_of(findings), ElementsAre("straggler", "exposed_communication"));
  const JobFinding& straggler = findings[0];
  EXPECT_THAT(straggler.ranks, ElementsAre(3));
  EXPECT_EQ(straggler.at_stake_ns, 6 * 100'000);
  EXPECT_THAT(straggler.detail, HasSubstr("100 µs more in the kernel matmul at model.py:12 in forward"));
  EXPECT_THAT(straggler.advice, HasSubstr("260 µs in place of 360 µs"));
  EXPECT_EQ(findings[1].at_stake_ns, 6 * 120'000);
  EXPECT_EQ(findings[1].source, "train.py:32 in main");
}

// Two copies of a pipeline of two stages. Ranks 0 and 2 compute for 100 µs and send to 1 and 3, which compute three
// kernels of 100 µs and send back. Then all ranks sum. Each call transfers for 10 µs.
void write_pipeline(const std::string& folder, int64_t rank_3_slower_ns) {
  constexpr int64_t kWorkNs = 100'000;
  constexpr int64_t kCallNs = 10'000;
  for (int64_t rank = 0; rank < 4; ++rank) {
    Writer writer(fmt::format("{}/rank-{}.wgcap", folder, rank));
    const Id process = writer.add_process({.rank = rank});
    const int64_t queue = writer.add_queue({"stream", false, process, writer.add_device({.process = process})});
    const Id pair = add_communicator(writer.next_record(), {0, process, fmt::format("pair{}", rank / 2), 2, rank % 2,
                                                            SequenceSource::Stated, "world", rank ^ 1});
    const Id world = add_communicator(writer.next_record(), {0, process, "world", 4, rank});
    const Id run = writer.add_run(RunKind::Recorded, 0);
    int64_t now_ns = 0;
    int64_t step = 0;
    const auto add = [&](const std::string& name, int64_t duration_ns) {
      const Id launch = writer.add_launch(
          {0, writer.add_group({.name = name}), writer.add_kernel({.name = name, .api = "cuda"}), name});
      now_ns += duration_ns;
      return writer.add_pass({0, run, step++, launch, queue, now_ns - duration_ns, duration_ns});
    };
    const auto call = [&](Id communicator, int64_t sequence, const char* function, int64_t waiting_ns) {
      const Id pass = add(fmt::format("ncclDevKernel_{}", function), waiting_ns + kCallNs);
      add_collective(writer.next_record(), {pass, communicator, sequence, function});
    };
    const int64_t own_delay_ns = rank >= 2 ? rank_3_slower_ns : 0;
    if (rank % 2 == 0) {
      add("embedding", kWorkNs);
      call(pair, 1, "Send", 0);
      call(pair, 2, "Recv", 3 * kWorkNs + own_delay_ns);
    } else {
      call(pair, 1, "Recv", kWorkNs);
      for (const char* name : {"attention", "mlp"}) add(name, kWorkNs);
      add("head", kWorkNs + own_delay_ns);
      call(pair, 2, "Send", 0);
    }
    call(world, 1, "AllReduce", rank_3_slower_ns - own_delay_ns);
    writer.set_run_duration(run, now_ns);
    writer.finish();
  }
}

TEST_F(Ranks, APipelinesBusiestStageIsNoStraggler) {
  write_pipeline(dir.path(), 0);
  const std::vector<JobFinding> findings = list_job_findings(analyse_job(dir.path()));
  ASSERT_THAT(kinds_of(findings),
              ElementsAre("no_straggler", "busiest_stage", "pipeline_bubble", "exposed_communication"));
  EXPECT_THAT(findings[1].ranks, ElementsAre(1, 3));
  EXPECT_EQ(findings[1].at_stake_ns, 100'000);
  EXPECT_EQ(findings[2].at_stake_ns, 100'000);
}

TEST_F(Ranks, AStragglerInAPipelineIsSlowerThanItsOwnStage) {
  write_pipeline(dir.path(), 80'000);
  const std::vector<JobFinding> findings = list_job_findings(analyse_job(dir.path()));
  ASSERT_EQ(findings.at(0).kind, "straggler");
  EXPECT_THAT(findings[0].ranks, ElementsAre(3));
  EXPECT_EQ(findings[0].at_stake_ns, 80'000);
  EXPECT_THAT(findings[0].detail, HasSubstr("Beside rank 1, it spends 80.0 µs more in the kernel head"));
  EXPECT_EQ(findings.at(1).at_stake_ns, 100'000);
}

// The others wait for the slow rank in a barrier on the host, so they all come to the sum together.
TEST_F(Ranks, WaitingOnTheHostIsNotRuledOut) {
  const std::vector<JobFinding> findings = list_job_findings(job_of({.waits_on_host = true}));
  ASSERT_EQ(findings.at(0).kind, "no_straggler");
  EXPECT_EQ(findings[0].title, "No rank is late to the collectives, but the others may wait for one on the host");
  EXPECT_THAT(findings[0].detail, HasSubstr("Rank 3 computes 100 µs of each iteration (28%) more"));
}

// Every rank sends, as in an exchange of halos, and the slow one's extra time is a kernel of its own.
TEST_F(Ranks, ARankWithAKernelMoreIsNoStage) {
  Job job = job_of({});
  std::ranges::fill(job.functions, "SendRecv");
  job.ranks[3].steady.passes += 6;
  const std::vector<JobFinding> findings = find_slow_ranks(job);
  ASSERT_EQ(findings.at(0).kind, "straggler");
  EXPECT_THAT(findings[0].ranks, ElementsAre(3));
}

TEST_F(Ranks, CapturesOfAnEarlierAndLargerRunAreLeftOut) {
  MadeUpJob{.slow_rank = 5, .world_name = "earlier"}.write(dir.path());
  // As after copying the folder, the old files seem the newest.
  const auto later = std::filesystem::file_time_type::clock::now() + std::chrono::hours(1);
  for (int rank = 0; rank < 6; ++rank) {
    const std::string path = dir / fmt::format("rank-{}.wgcap", rank);
    rank < 4 ? static_cast<void>(std::filesystem::remove(path)) : std::filesystem::last_write_time(path, later);
  }
  const Job job = job_of({.ranks = 4, .slow_rank = 1});
  EXPECT_EQ(job.ranks.size(), 4);
  const std::vector<JobFinding> gaps = list_job_gaps(job);
  ASSERT_THAT(kinds_of(gaps), ElementsAre("unreadable", "unreadable"));
  EXPECT_THAT(gaps[1].detail, HasSubstr("rank-5.wgcap is of an earlier run"));
}

TEST_F(Ranks, IdleTimeOnSeveralDevicesSaysWhatItMeans) {
  {
    Writer writer(dir / "two.wgcap");
    const Id process = writer.add_process({});
    for (const char* name : {"first", "second"})
      writer.add_queue({"stream", false, process, writer.add_device({.process = process, .name = name})});
    writer.finish();
  }
  const Reader reader(dir / "two.wgcap");
  const std::vector<Finding> findings = list_findings(reader, analyse_timing(reader));
  const auto note = std::ranges::find(findings, "several_devices", &Finding::kind);
  ASSERT_NE(note, findings.end());
  EXPECT_EQ(note->title, "The program uses 2 devices");
}

TEST_F(Ranks, AnIndexChangesNoFigure) {
  const Job plain = job_of({});
  for (const JobCapture& capture : plain.captures) write_index(capture.path);
  const Job indexed = analyse_job(dir.path());
  for (size_t rank = 0; rank < plain.ranks.size(); ++rank) {
    EXPECT_EQ(indexed.ranks[rank].whole.passes, MadeUpJob().passes_of_rank());
    EXPECT_EQ(indexed.ranks[rank].whole.waiting_ns, plain.ranks[rank].whole.waiting_ns);
    EXPECT_EQ(indexed.ranks[rank].steady.compute_ns, plain.ranks[rank].steady.compute_ns);
  }
}

TEST_F(Ranks, ALateStartMakesNoStraggler) {
  const Job job = job_of({.slower_by_ns = 0, .start_up_ns = 1'000'000'000});
  EXPECT_EQ(job.steady.first, 2);
  EXPECT_EQ(job.ranks[1].whole.waiting_ns, 1'000'000'000);
  EXPECT_THAT(kinds_of(list_job_findings(job)), ElementsAre("no_straggler", "exposed_communication"));
}

TEST_F(Ranks, ClocksAreAlignedWithTheirDrift) {
  const Job job = job_of(
      {.ranks = 4, .iterations = 40, .slower_by_ns = 50'000'000, .clock_step_ns = 7'000'000'000, .clock_drift = 20e-6});
  for (const JobRank& rank : job.ranks) {
    // Four seconds in, it is ahead by 7 s and by 80 µs for each of its number.
    const int64_t own_ns = 4'000'000'000 + rank.rank * 7'000'080'000;
    EXPECT_NEAR(job.captures[rank.capture].clock.job_time_ns(own_ns), 4e9, 100);
  }
}

TEST_F(Ranks, ManyIterationsShareColumns) {
  const Job job = job_of({.ranks = 2, .iterations = 1500, .layers = 1, .kernels = 1, .slow_rank = 1});
  const WaitingMap map = map_iterations(job);
  ASSERT_EQ(map.columns.size(), 375);
  EXPECT_EQ(map.columns[1].first, 5);
  EXPECT_EQ(map.cells[0][1].waiting_ns, 50'000);
  EXPECT_EQ(map.cells[1][1].waiting_ns, 0);
  EXPECT_EQ(job.ranks[0].steady.waiting_ns, job.steady.count() * 50'000);
  const WaitingMap calls = map_calls(job, job.channels.front());
  EXPECT_EQ(calls.columns.size(), 500);
  EXPECT_EQ(calls.cells[0][499].waiting_ns, 50'000);
}

TEST_F(Ranks, ModulesAreSummedOverTheRanks) {
  const std::vector<RollUp> rows = roll_up_job(job_of({.slower_by_ns = 0}), RollUpBy::Module);
  const auto layer = std::ranges::find(rows, "model.layers.1", &RollUp::name);
  ASSERT_NE(layer, rows.end());
  EXPECT_EQ(layer->total_ns, 6 * 6 * (3 * 20'000 + 10'000));
  EXPECT_EQ(layer->totals.passes, 6 * 6 * 4);
}

TEST_F(Ranks, MissingAndUnreadableCapturesAreNamed) {
  MadeUpJob().write(dir.path());
  std::filesystem::remove(dir / "rank-5.wgcap");
  std::ofstream(dir / "rank-1.wgcap") << "";
  const std::vector<JobFinding> gaps = list_job_gaps(analyse_job(dir.path()));
  ASSERT_THAT(kinds_of(gaps), ElementsAre("unreadable", "missing_ranks", "unjoined_calls"));
  EXPECT_THAT(gaps[0].title, HasSubstr("rank-1.wgcap"));
  EXPECT_EQ(gaps[1].title, "There is no capture of ranks 1, 5");
}

TEST_F(Ranks, AMissingRankMayBeTheStraggler) {
  MadeUpJob().write(dir.path());
  std::filesystem::remove(dir / "rank-3.wgcap");
  const std::vector<JobFinding> findings = list_job_findings(analyse_job(dir.path()));
  ASSERT_THAT(kinds_of(findings), testing::Not(testing::Contains("exposed_communication")));
  EXPECT_THAT(findings.at(0).title + findings.at(0).detail, HasSubstr("rank 3, whose calls are not known"));
}

TEST_F(Ranks, AFolderListsItsNewestCapturesInOrder) {
  EXPECT_THAT(error_of([&] { list_job_captures(dir.path()); }), HasSubstr("holds no .wgcap file"));
  for (const char* name :
       {"rank-10.wgcap", "rank-2.wgcap", "rank-3.wgcap", "rank-3.partial.wgcap", "rank-2.wgcap-wal", "log.txt"})
    std::ofstream(dir / name) << "";
  EXPECT_THAT(list_job_captures(dir.path()),
              ElementsAre(dir / "rank-2.wgcap", dir / "rank-3.partial.wgcap", dir / "rank-10.wgcap"));
}

TEST(RankNumbers, AreGivenAsRanges) {
  EXPECT_EQ(describe_rank_numbers({4}), "rank 4");
  EXPECT_EQ(describe_rank_numbers({7, 0, 1, 2, 4, 5}), "ranks 0-2, 4, 5, 7");
}

TEST(RankSweep, TellsHiddenCommunicationFromExposed) {
  struct Span {
    int64_t start_ns = 0;
    int64_t end_ns = 0;
    bool is_collective = false;
  };
  std::map<Stretch, int64_t> sums_ns;
  const auto add = [&](Stretch stretch, int64_t from_ns, int64_t to_ns, const Span& /*span*/) {
    sums_ns[stretch] += to_ns - from_ns;
  };
  Sweep<Span, decltype(add)> sweep(add);
  for (const Span& span : {Span{0, 10}, {30, 40}, {5, 35, true}, {2, 12}, {20, 25, true}, {50, 60, true}})
    sweep.add(span);
  sweep.finish();
  EXPECT_EQ(sums_ns[Stretch::Compute], 12 + 10);
  EXPECT_EQ(sums_ns[Stretch::HiddenCommunication], 7 + 5);
  EXPECT_EQ(sums_ns[Stretch::ExposedCommunication], 18 + 10);
  EXPECT_EQ(sums_ns[Stretch::Idle], 10);
}

}  // namespace
}  // namespace wg::capture
