// A distributed job: its ranks, their collectives joined, and where each rank's time goes.
#pragma once

#include "capture/store/collectives.h"
#include "engine/base/progress.h"

namespace wg::capture {

// What to add to a capture's times to get those of the job.
struct Clock {
  bool is_aligned = false;
  double offset_ns = 0;
  double drift = 0;      // In nanoseconds to each of its own.
  double spread_ns = 0;  // How far the ends of its collectives lie from those of the others, typically.

  double job_time_ns(int64_t own_ns) const { return offset_ns + (1 + drift) * static_cast<double>(own_ns); }
};

struct JobCapture {
  std::string path;
  std::string error;  // Why it could not be read. It then has no ranks.
  bool is_complete = false;
  bool is_partial = false;  // Only a part of the program was recorded.
  bool has_failed = false;  // The program's exit status is not 0.
  bool has_halts = false;   // Some work did not finish, a device failed, or memory was refused.
  bool has_snapshots = false;
  int64_t world_size = 0;  // Where the capture states it.
  Clock clock;
};

struct RankTime {
  int64_t wall_ns = 0;           // From the start of the first pass to the end of the last.
  int64_t compute_ns = 0;        // While any kernel but a collective runs.
  int64_t communication_ns = 0;  // While any collective runs.
  int64_t exposed_ns = 0;        // While only collectives run.
  // Sums over the joined calls. A call's transfer is its shortest duration on any rank, and the rest is waiting.
  int64_t transfer_ns = 0;
  int64_t waiting_ns = 0;
  int64_t calls = 0;
  int64_t last_arrivals = 0;
  int64_t passes = 0;  // Those that have a time.

  int64_t idle_ns() const { return wall_ns - compute_ns - exposed_ns; }
  void add(const RankTime& other);
};

// A rank's share of one or more iterations.
struct RankColumn {
  RankTime time;
  Id first_pass = 0;
};

// A process, or one of its devices where it drives several ranks.
struct JobRank {
  int64_t rank = 0;
  size_t capture = 0;  // An index into Job::captures.
  Id process = 0;
  Id device = 0;  // 0 for all of the process's.
  std::string host;
  int64_t pass_count = 0;
  int64_t disturbed_passes = 0;
  int64_t timed_calls = 0;    // Joined or not.
  int64_t last_entry_ns = 0;  // When the host made the last of its collectives that finished.
  RankTime whole;
  RankTime steady;                  // The same as `whole` where the job has no steady iterations.
  std::vector<RankColumn> columns;  // As Job::columns has them.
};

// One rank's call of a collective.
struct RankCall {
  enum class State : uint8_t { Unfinished, Disturbed, Timed };

  int64_t sequence = 0;
  Id pass = 0;
  int64_t start_ns = 0;  // Of an unfinished one, when the host made the call.
  int64_t duration_ns = 0;
  int64_t bytes = 0;
  int32_t iteration = 0;  // 0 outside any.
  uint16_t function = 0;  // An index into Job::functions.
  State state = State::Unfinished;
  bool is_launched = false;

  int64_t end_ns() const { return start_ns + duration_ns; }
  bool has_ended() const { return state != State::Unfinished; }
};

// The calls of one communicator on all ranks.
struct Channel {
  struct Member {
    size_t rank = 0;  // An index into Job::ranks.
    Communicator communicator;
    std::vector<RankCall> calls;  // In order of sequence.
    bool is_renumbered = false;   // The capture has other sequence numbers, which were out of step.

    const RankCall* find(int64_t sequence) const;
  };

  std::string name;
  int64_t size = 0;
  SequenceSource source = SequenceSource::Stated;
  std::vector<Member> members;
};

// The joined calls of one function and size.
struct CollectiveSum {
  std::string function;
  int64_t ranks = 0;
  int64_t bytes = 0;  // 0 where it is unknown, or there are too many sizes.
  int64_t calls = 0;
  double transfer_ns = 0;
  double waiting_ns = 0;  // The mean over the ranks.

  // As nccl-tests' "bus bandwidth". 0 where it is unknown.
  double bytes_per_second() const;
};

struct IterationRange {
  int64_t first = 0;
  int64_t last = -1;

  int64_t count() const { return std::max<int64_t>(last - first + 1, 0); }
  bool holds(int64_t iteration) const { return iteration >= first && iteration <= last; }
};

struct Job {
  std::string path;
  std::vector<JobCapture> captures;
  std::vector<JobRank> ranks;  // In order of rank.
  std::vector<Channel> channels;
  std::vector<std::string> functions;
  std::vector<IterationRange> columns;     // The iterations in each. There are a few hundred at most.
  IterationRange steady;                   // Those that are steady on every rank.
  std::vector<CollectiveSum> collectives;  // Of the steady iterations, if there are any. The slowest come first.
  int64_t joined_calls = 0;

  const JobCapture& capture_of(size_t rank) const { return captures[ranks[rank].capture]; }
  // Whether snapshots or counters spoilt so many times that the rest say nothing.
  bool is_disturbed() const;
};

// Whether it holds several ranks, and so is a job by itself.
bool has_several_ranks(const Reader& reader);

// Of a job's folder or of one capture. Memory grows with the ranks and their collectives, and not with the other
// passes.
Job analyse_job(const std::string& path, const Progress& progress = no_progress);

// "rank 3", or "ranks 0-2, 5". They are indices into Job::ranks. A long list is cut short.
std::string describe_ranks(const Job& job, const std::vector<size_t>& ranks);
// Likewise of the ranks' own numbers.
std::string describe_rank_numbers(std::vector<int64_t> numbers);

}  // namespace wg::capture
