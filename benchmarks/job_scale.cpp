// Times `warpglass report` on a simulated job of 1,024 ranks and 100 million passes. See docs/performance.md.
// Usage: job_benchmark WARPGLASS FOLDER [RANKS]. A folder that exists is taken for the job, and not written again.
//
// Three captures are written pass by pass: the straggler's, a neighbour's and another group's. The rest are copies of
// those with their own ranks, hosts and communicators.
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>
#include <filesystem>

#include "capture/analysis/index.h"
#include "capture/store/database.h"
#include "engine/base/process.h"
#include "tests/support/made_up_job.h"

namespace wg {
namespace {

void write_job(const MadeUpJob& job, const std::string& folder) {
  std::filesystem::create_directories(folder);
  std::map<int, std::string> originals;  // By nearness to the straggler.
  for (int64_t rank = 0; rank < job.ranks; ++rank) {
    const std::string path = fmt::format("{}/rank-{}.wgcap", folder, rank);
    const int64_t group = job.group_of(rank);
    const auto [original, is_new] =
        originals.try_emplace((rank == job.slow_rank ? 1 : 0) + (group == job.group_of(job.slow_rank) ? 1 : 0), path);
    if (is_new) {
      job.write_rank(path, rank);
      capture::write_index(path);
      continue;
    }
    std::filesystem::copy_file(original->second, path);
    capture::Database copy(path, capture::Database::Mode::Write);
    copy.execute("PRAGMA synchronous = OFF; BEGIN");
    copy.write("UPDATE process SET rank = ?, host = ?", rank, fmt::format("node{}", group));
    copy.write("UPDATE communicator SET name = ?, rank = ? WHERE id = 1", MadeUpJob::group_name(group),
               rank % job.group_size);
    copy.write("UPDATE communicator SET rank = ? WHERE id = 2", rank);
    copy.execute("COMMIT");
  }
}

int time_report(const std::string& program, const std::string& folder) {
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  rusage usage{};
  wait4(start_process({.command = {program, "report", folder, "--top", "3"}}), &status, 0, &usage);
  fmt::print("report: {:.1f} s, {} s of processor time, {:.0f} MB at most\n",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
             usage.ru_utime.tv_sec + usage.ru_stime.tv_sec, static_cast<double>(usage.ru_maxrss) * 1024 / 1e6);
  return status == 0 ? 0 : 1;
}

}  // namespace
}  // namespace wg

int main(int count, char** words) {
  if (count < 3) {
    fmt::print(stderr, "usage: job_benchmark WARPGLASS FOLDER [RANKS]\n");
    return 2;
  }
  const int64_t ranks = count > 3 ? std::stoll(words[3]) : 1024;
  const wg::MadeUpJob job{.ranks = ranks,
                          .group_size = 8,
                          .iterations = 100,
                          .layers = 32,
                          .kernels = 29,
                          .optimiser_kernels = 16,
                          .slow_rank = ranks * 2 / 3,
                          .slower_by_ns = 100'000};
  if (!std::filesystem::exists(words[2])) wg::write_job(job, words[2]);
  fmt::print("{} ranks and {} passes. Rank {} is slow by {} µs in each iteration of {} µs.\n\n", ranks,
             ranks * job.passes_of_rank(), job.slow_rank, job.layers * job.slower_by_ns / 1000,
             job.iteration_ns() / 1000);
  std::fflush(stdout);
  return wg::time_report(words[1], words[2]);
}
