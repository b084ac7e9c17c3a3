#include "capture/analysis/ranks/job.h"

#include <algorithm>
#include <set>

#include "capture/analysis/ranks/capture_scan.h"
#include "capture/analysis/ranks/clocks.h"
#include "capture/analysis/ranks/earlier_runs.h"
#include "capture/analysis/ranks/joining.h"
#include "capture/analysis/ranks/parallel.h"
#include "capture/analysis/ranks/sequences.h"
#include "capture/store/job_folder.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

// A host that died may leave a file that cannot be read, and the others still tell what happened.
std::vector<ScannedCapture> scan_captures(const std::string& path, const Progress& progress) {
  const std::vector<std::string> paths = list_job_captures(path);
  std::vector<ScannedCapture> captures(paths.size());
  for_each_in_parallel(paths.size(), "Reading the ranks", progress, [&](size_t index, const Progress& inner) {
    try {
      captures[index] = scan_capture(paths[index], inner);
    } catch (const Error& error) {
      if (error.cause() != Cause::BadInput) throw;
      captures[index].capture = {.path = paths[index], .error = error.what()};
    }
  });
  if (std::ranges::all_of(captures, [](const ScannedCapture& one) { return one.ranks.empty(); }))
    throw Error(Cause::BadInput, captures.front().capture.error);
  leave_out_earlier_runs(captures);
  return captures;
}

// Those with no number get the lowest free ones, in the order of their files.
std::vector<ScannedRank> gather_ranks(std::vector<ScannedCapture> captures, Job& job) {
  std::vector<ScannedRank> ranks;
  std::map<std::string, size_t> function_numbers;
  std::set<int64_t> taken;
  for (ScannedCapture& scanned : captures) {
    std::vector<uint16_t> functions;
    for (const std::string& function : scanned.functions) {
      const auto [number, is_new] = function_numbers.try_emplace(function, job.functions.size());
      if (is_new) job.functions.push_back(function);
      functions.push_back(static_cast<uint16_t>(number->second));
    }
    for (ScannedRank& one : scanned.ranks) {
      one.rank.capture = job.captures.size();
      for (Channel::Member& member : one.memberships) {
        for (RankCall& call : member.calls) call.function = functions[call.function];
      }
      if (one.is_numbered) taken.insert(one.rank.rank);
      ranks.push_back(std::move(one));
    }
    job.captures.push_back(std::move(scanned.capture));
  }
  int64_t next = 0;
  for (ScannedRank& one : ranks) {
    while (taken.contains(next)) ++next;
    if (!one.is_numbered) one.rank.rank = next++;
  }
  std::ranges::stable_sort(ranks, {}, [](const ScannedRank& one) { return one.rank.rank; });
  return ranks;
}

void gather_channels(std::vector<ScannedRank>& ranks, Job& job) {
  std::map<std::string, Channel> channels;
  int repeat = 0;
  for (size_t index = 0; index < ranks.size(); ++index) {
    repeat = index > 0 && ranks[index].rank.rank == ranks[index - 1].rank.rank ? repeat + 1 : 0;
    for (Channel::Member& member : ranks[index].memberships) {
      // A profiler that runs in cycles leaves several traces of each rank, which count their calls anew.
      const bool is_later_cycle = repeat > 0 && member.communicator.source != SequenceSource::Stated;
      const std::string name = member.communicator.name + (is_later_cycle ? fmt::format(" ({})", repeat + 1) : "");
      Channel& channel = channels[name];
      channel.name = name;
      channel.size = std::max(channel.size, member.communicator.size);
      channel.source = std::min(channel.source, member.communicator.source);
      member.rank = index;
      channel.members.push_back(std::move(member));
    }
  }
  for (auto& entry : channels) job.channels.push_back(std::move(entry.second));
}

// Gives all ranks the same columns, and finds those that are steady on all.
void gather_columns(std::vector<ScannedRank>& ranks, Job& job) {
  IterationRange all{INT64_MAX, 0};
  IterationRange steady{1, INT64_MAX};
  int64_t width = 1;
  for (const ScannedRank& one : ranks) {
    const auto& columns = one.columns.by_number;
    if (one.rank.pass_count == 0) continue;
    steady = {std::max(steady.first, one.steady.first), columns.empty() ? 0 : std::min(steady.last, one.steady.last)};
    if (columns.empty()) continue;
    width = std::max(width, one.columns.width);
    all = {std::min(all.first, columns.begin()->first * one.columns.width + 1),
           std::max(all.last, (columns.rbegin()->first + 1) * one.columns.width)};
    steady.last = std::min(steady.last, (columns.rbegin()->first + 1) * one.columns.width);
  }
  if (all.last == 0) return;
  while (all.count() / width > IterationColumns::kMost) width *= 2;
  const int64_t first_column = (all.first - 1) / width;
  for (int64_t column = first_column; column * width < all.last; ++column)
    job.columns.push_back({column * width + 1, (column + 1) * width});
  for (ScannedRank& one : ranks) {
    while (one.columns.width < width) one.columns.widen();
    one.rank.columns.resize(job.columns.size());
    for (const auto& [number, column] : one.columns.by_number) one.rank.columns[number - first_column] = column;
    one.columns.by_number.clear();
  }
  job.steady = {(steady.first + width - 2) / width * width + 1, steady.last / width * width};
}

RankTime sum_of_steady(const Job& job, const JobRank& rank) {
  RankTime sum;
  for (size_t column = 0; column < job.columns.size(); ++column) {
    if (job.steady.holds(job.columns[column].first)) sum.add(rank.columns[column].time);
  }
  return sum;
}

// Each process finds its own iterations. Where those are not the same ones, their lengths differ.
bool do_iterations_agree(const Job& job) {
  int64_t shortest_ns = INT64_MAX;
  int64_t longest_ns = 0;
  for (const JobRank& rank : job.ranks) {
    if (rank.pass_count == 0) continue;
    const int64_t wall_ns = sum_of_steady(job, rank).wall_ns;
    shortest_ns = std::min(shortest_ns, wall_ns);
    longest_ns = std::max(longest_ns, wall_ns);
  }
  return job.steady.count() > 0 && longest_ns / 2 < shortest_ns;
}

class CollectiveSums {
 public:
  explicit CollectiveSums(const Job& job) : job_(job) {}

  void add(const Channel& channel, JoinedCall call, const Participant& last) {
    constexpr size_t kMostSums = 4096;
    int64_t bytes = 0;
    double waiting_ns = 0;
    std::string_view function = job_.functions[last.call->function];
    for (const Participant& one : call) {
      bytes = std::max(bytes, one.call->bytes);
      waiting_ns += static_cast<double>(one.call->duration_ns - last.call->duration_ns);
    }
    if (function == "Send" || function == "Recv") function = "SendRecv";
    const int64_t ranks = std::max(channel.size, std::ssize(call));
    if (sums_.size() >= kMostSums && !sums_.contains({function, ranks, bytes})) bytes = 0;
    CollectiveSum& sum = sums_[{function, ranks, bytes}];
    if (sum.calls++ == 0) sum = {std::string(function), ranks, bytes, 1};
    sum.transfer_ns += static_cast<double>(last.call->duration_ns);
    sum.waiting_ns += waiting_ns / static_cast<double>(call.size());
  }

  std::vector<CollectiveSum> slowest_first() const {
    std::vector<CollectiveSum> list;
    list.reserve(sums_.size());
    for (const auto& entry : sums_) list.push_back(entry.second);
    std::ranges::stable_sort(list, std::greater{},
                             [](const CollectiveSum& sum) { return sum.transfer_ns + sum.waiting_ns; });
    return list;
  }

 private:
  const Job& job_;
  std::map<std::tuple<std::string_view, int64_t, int64_t>, CollectiveSum> sums_;
};

void split_calls(Job& job, const Progress& progress) {
  // So that no sum overflows, whatever a capture holds.
  constexpr int64_t kLongestNs = int64_t{1} << 61;
  CollectiveSums sums(job);
  for (const Channel& channel : job.channels) {
    progress("Joining collectives", &channel - job.channels.data(), std::ssize(job.channels));
    for_each_timed_call(job, channel, [&](JoinedCall call, const Participant& last) {
      ++job.joined_calls;
      for (const Participant& one : call) {
        JobRank& rank = job.ranks[one.rank];
        if (rank.whole.transfer_ns + rank.whole.waiting_ns > kLongestNs) continue;
        const RankTime time{.transfer_ns = last.call->duration_ns,
                            .waiting_ns = one.call->duration_ns - last.call->duration_ns,
                            .calls = 1,
                            .last_arrivals = &one == &last ? 1 : 0};
        rank.whole.add(time);
        if (const auto column = column_holding(job, one.call->iteration)) rank.columns[*column].time.add(time);
      }
      if (job.steady.count() == 0 || job.steady.holds(last.call->iteration)) sums.add(channel, call, last);
    });
  }
  job.collectives = sums.slowest_first();
}

}  // namespace

void RankTime::add(const RankTime& other) {
  wall_ns += other.wall_ns;
  compute_ns += other.compute_ns;
  communication_ns += other.communication_ns;
  exposed_ns += other.exposed_ns;
  transfer_ns += other.transfer_ns;
  waiting_ns += other.waiting_ns;
  calls += other.calls;
  last_arrivals += other.last_arrivals;
  passes += other.passes;
}

double CollectiveSum::bytes_per_second() const {
  if (transfer_ns <= 0) return 0;
  const double others = static_cast<double>(ranks - 1) / static_cast<double>(ranks);
  double factor = 1;
  if (function == "AllGather" || function == "ReduceScatter" || function == "AllToAll") factor = others;
  if (function == "AllReduce") factor = 2 * others;
  return factor * static_cast<double>(bytes) * static_cast<double>(calls) * 1e9 / transfer_ns;
}

bool Job::is_disturbed() const {
  return std::ranges::any_of(ranks, [](const JobRank& rank) { return rank.disturbed_passes > rank.pass_count / 10; });
}

bool has_several_ranks(const Reader& reader) {
  std::set<int64_t> ranks;
  for (const Process& process : reader.processes()) {
    if (process.rank) ranks.insert(*process.rank);
  }
  if (ranks.size() > 1) return true;
  std::set<std::string> names;
  return std::ranges::any_of(read_communicators(reader),
                             [&](const Communicator& communicator) { return !names.insert(communicator.name).second; });
}

Job analyse_job(const std::string& path, const Progress& progress) {
  Job job{.path = path};
  std::vector<ScannedRank> ranks = gather_ranks(scan_captures(path, progress), job);
  gather_channels(ranks, job);
  gather_columns(ranks, job);
  for (ScannedRank& one : ranks) job.ranks.push_back(std::move(one.rank));
  if (!do_iterations_agree(job)) job.steady = {};
  align_sequences(job);
  align_clocks(job);
  split_calls(job, progress);
  for (JobRank& rank : job.ranks) rank.steady = job.steady.count() > 0 ? sum_of_steady(job, rank) : rank.whole;
  return job;
}

std::string describe_rank_numbers(std::vector<int64_t> numbers) {
  constexpr size_t kMostParts = 8;
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::vector<std::string> parts;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    if (parts.size() == kMostParts) {
      parts.back() += fmt::format(" and {} more", numbers.size() - first);
      break;
    }
    while (last + 1 < numbers.size() && numbers[last + 1] - 1 == numbers[last]) ++last;
    if (last == first + 1) last = first;
    parts.push_back(last == first ? std::to_string(numbers[first])
                                  : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return (numbers.size() == 1 ? "rank " : "ranks ") + join(parts, ", ");
}

std::string describe_ranks(const Job& job, const std::vector<size_t>& ranks) {
  std::vector<int64_t> numbers;
  numbers.reserve(ranks.size());
  for (const size_t rank : ranks) numbers.push_back(job.ranks[rank].rank);
  return describe_rank_numbers(std::move(numbers));
}

}  // namespace wg::capture
