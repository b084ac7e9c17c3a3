#include "capture/analysis/ranks/capture_scan.h"

#include <algorithm>
#include <charconv>
#include <deque>
#include <functional>
#include <set>
#include <span>

#include "capture/analysis/ranks/inferred_collectives.h"
#include "capture/analysis/ranks/sweep.h"
#include "capture/analysis/time/iterations.h"
#include "capture/analysis/time/kernel_names.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/allocations.h"
#include "capture/store/halts.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

Queue queue_numbered(const Reader& reader, int64_t queue) {
  return queue >= 0 && queue < std::ssize(reader.queues()) ? reader.queues()[queue] : Queue();
}

// The stored ones, and then the inferred ones.
std::vector<Channel::Member> read_memberships(const Reader& reader, std::vector<std::string>& functions,
                                              const Progress& progress) {
  constexpr size_t kMostFunctions = 256;
  const std::vector<Communicator> stored = read_communicators(reader);
  InferredCollectives inferred = infer_collectives(reader, stored, progress);
  std::vector<Channel::Member> members;
  for (const Communicator& communicator : stored) members.push_back({.communicator = communicator});
  for (Communicator& communicator : inferred.communicators) {
    communicator.id = 0;
    members.push_back({.communicator = std::move(communicator)});
  }
  const auto add = [&](size_t member, const Collective& call) {
    auto function = std::ranges::find(functions, call.function);
    if (function == functions.end()) {
      if (functions.size() == kMostFunctions)
        throw bad_input("the capture is damaged: its collectives have over {} functions", kMostFunctions);
      function = functions.emplace(function, call.function);
    }
    members[member].calls.push_back({.sequence = call.sequence,
                                     .pass = call.pass,
                                     .start_ns = call.entered_ns,
                                     .bytes = call.bytes,
                                     .function = static_cast<uint16_t>(function - functions.begin()),
                                     .is_launched = call.is_launched});
  };
  for_each_collective(reader, std::ssize(stored), [&](const Collective& call) { add(call.communicator - 1, call); });
  for (const Collective& call : inferred.collectives) add(stored.size() + call.communicator - 1, call);
  for (Channel::Member& member : members) {
    member.calls.shrink_to_fit();
    if (!std::ranges::is_sorted(member.calls, {}, &RankCall::sequence))
      std::ranges::stable_sort(member.calls, {}, &RankCall::sequence);
  }
  return members;
}

// 0 where it has launched nothing.
Id device_of(const Reader& reader, const Channel::Member& member) {
  const auto launched = std::ranges::find_if(member.calls, [](const RankCall& call) { return call.pass != 0; });
  if (launched == member.calls.end()) return 0;
  const std::vector<Pass> passes = reader.passes(launched->pass, launched->pass);
  return passes.empty() ? 0 : queue_numbered(reader, passes.front().queue).device;
}

// A process that holds one communicator twice drives several ranks, one to a device.
std::vector<ScannedRank> divide_into_ranks(const Reader& reader, std::vector<Channel::Member> members) {
  std::set<std::pair<Id, std::string>> held;
  std::set<Id> divided;
  for (const Channel::Member& member : members) {
    if (!held.emplace(member.communicator.process, member.communicator.name).second)
      divided.insert(member.communicator.process);
  }
  std::map<std::pair<Id, Id>, ScannedRank> ranks;  // By process and device.
  for (const Process& process : reader.processes()) {
    if (!divided.contains(process.id)) ranks[{process.id, 0}];
  }
  for (Channel::Member& member : members) {
    const Id process = member.communicator.process;
    const Id device = divided.contains(process) ? device_of(reader, member) : 0;
    if (device != 0 || !divided.contains(process)) ranks[{process, device}].memberships.push_back(std::move(member));
  }
  if (ranks.empty()) ranks[{0, 0}];
  std::vector<ScannedRank> list;
  for (auto& [place, scanned] : ranks) {
    const Process process = place.first > 0 ? reader.processes()[place.first - 1] : Process();
    std::optional<int64_t> number = process.rank;
    if (place.second != 0) {
      const auto size_of = [](const Channel::Member& member) { return member.communicator.size; };
      const int64_t own = std::ranges::max_element(scanned.memberships, {}, size_of)->communicator.rank;
      number = own >= 0 ? std::optional(own) : std::nullopt;
    }
    scanned.rank = {.rank = number.value_or(0), .process = place.first, .device = place.second, .host = process.host};
    scanned.is_numbered = number.has_value();
    list.push_back(std::move(scanned));
  }
  return list;
}

// Helpers such as a loader's workers inherit a rank's number, and a launcher has none.
void drop_bystanders(std::vector<ScannedRank>& ranks) {
  const auto weight = [](const ScannedRank& one) { return std::pair(!one.memberships.empty(), one.rank.pass_count); };
  std::map<int64_t, const ScannedRank*> weightiest;  // By rank, and under -1 of them all.
  for (const ScannedRank& one : ranks) {
    for (const int64_t number : {int64_t{-1}, one.is_numbered ? one.rank.rank : -1}) {
      const ScannedRank*& best = weightiest[number];
      if (best == nullptr || weight(one) > weight(*best)) best = &one;
    }
  }
  std::vector<ScannedRank> kept;
  for (ScannedRank& one : ranks) {
    if (!one.memberships.empty() || weightiest[one.is_numbered ? one.rank.rank : -1] == &one)
      kept.push_back(std::move(one));
  }
  ranks = std::move(kept);
}

IterationRange steady_range(const Iterations& iterations) {
  IterationRange range;
  for (const Iteration& iteration : iterations.all) {
    if (!iteration.is_steady()) continue;
    if (range.count() == 0) range.first = iteration.number;
    range.last = iteration.number + iteration.count - 1;
  }
  return range;
}

struct RankSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  Id pass = 0;
  int32_t iteration = 0;
  bool is_collective = false;
};

// Adds each stretch to the rank's sums.
class StretchSums {
 public:
  // `pauses` are the ends and the lengths of the times that a partial recording left out.
  StretchSums(ScannedRank& scanned, std::map<int64_t, int64_t> pauses)
      : scanned_(scanned), pauses_(std::move(pauses)) {}

  void operator()(Stretch stretch, int64_t from_ns, int64_t to_ns, const RankSpan& span) {
    int64_t length_ns = to_ns - from_ns;
    if (stretch == Stretch::Idle && !pauses_.empty()) {
      for (auto pause = pauses_.upper_bound(from_ns); pause != pauses_.end() && pause->first <= to_ns; ++pause)
        length_ns -= std::clamp<int64_t>(pause->second, 0, length_ns);
    }
    add(scanned_.rank.whole, stretch, length_ns);
    if (span.iteration != 0) add(column_of(span).time, stretch, length_ns);
  }

  void count(const RankSpan& span) {
    ++scanned_.rank.whole.passes;
    if (span.iteration != 0) ++column_of(span).time.passes;
  }

 private:
  static void add(RankTime& time, Stretch stretch, int64_t length_ns) {
    if (stretch != Stretch::HiddenCommunication) time.wall_ns += length_ns;
    if (stretch == Stretch::Compute) time.compute_ns += length_ns;
    if (stretch == Stretch::ExposedCommunication) time.exposed_ns += length_ns;
    if (stretch == Stretch::ExposedCommunication || stretch == Stretch::HiddenCommunication)
      time.communication_ns += length_ns;
  }

  RankColumn& column_of(const RankSpan& span) {
    if (span.iteration == iteration_) return *column_;
    IterationColumns& columns = scanned_.columns;
    while (std::ssize(columns.by_number) > IterationColumns::kMost) columns.widen();
    iteration_ = span.iteration;
    column_ = &columns.by_number[(iteration_ - 1) / columns.width];
    if (column_->first_pass == 0) column_->first_pass = span.pass;
    return *column_;
  }

  ScannedRank& scanned_;
  std::map<int64_t, int64_t> pauses_;
  int32_t iteration_ = 0;
  RankColumn* column_ = nullptr;  // Of that iteration.
};

class PassScan {
 public:
  PassScan(const Reader& reader, std::vector<ScannedRank>& ranks, const Progress& progress)
      : reader_(reader), ranks_(ranks), iterations_(reader, progress), is_collective_(collective_launches(reader)) {
    std::vector<std::map<int64_t, int64_t>> pauses(ranks.size());
    find_owners();
    if (!reader.info("part").empty()) {
      reader.for_each_event(run_, [&](const Event& event) {
        if (event.kind == "pause" && owner_of(event.queue) < ranks.size())
          pauses[owner_of(event.queue)][event.start_ns + event.duration_ns] = event.duration_ns;
      });
    }
    for (size_t index = 0; index < ranks.size(); ++index) {
      sweeps_.emplace_back(std::ref(sums_.emplace_back(ranks[index], std::move(pauses[index]))));
      for (Channel::Member& member : ranks[index].memberships) {
        for (RankCall& call : member.calls) calls_.push_back(&call);
      }
    }
    std::ranges::sort(calls_, {}, &RankCall::pass);
  }

  // The index holds the passes packed, and reading it takes a fraction of the time of the table.
  void run(const Progress& progress) {
    constexpr int64_t kPassesPerReport = 16384;
    const Timeline timeline(reader_, run_, progress);
    first_pass_ = timeline.first_pass();
    has_call_.resize(timeline.last_pass() + 1 - first_pass_);
    for (const RankCall* call : calls_) {
      if (call->pass >= first_pass_ && call->pass <= timeline.last_pass()) has_call_[call->pass - first_pass_] = true;
    }
    int64_t done = 0;
    timeline.walk_passes([&](const TimelinePass& pass) {
      if (done++ % kPassesPerReport == 0) progress("Reading the ranks", done, std::ssize(has_call_));
      add({.id = pass.id,
           .launch = pass.launch,
           .queue = timeline.lanes()[pass.lane].number,
           .start_ns = pass.start_ns,
           .duration_ns = pass.duration_ns,
           .disturbed = pass.disturbed});
    });
    timeline.require_whole();
    for (auto& sweep : sweeps_) sweep.finish();
  }

 private:
  void find_owners() {
    std::map<std::pair<Id, Id>, size_t> places;
    for (size_t index = 0; index < ranks_.size(); ++index)
      places[{ranks_[index].rank.process, ranks_[index].rank.device}] = index;
    for (const Queue& queue : reader_.queues()) {
      auto place = places.find({queue.process, queue.device});
      if (place == places.end()) place = places.find({queue.process, 0});
      owners_.push_back(place != places.end() ? place->second : unnamed_owner());
    }
  }

  // Of work that the capture gives to no process.
  size_t unnamed_owner() const { return ranks_.size() == 1 && reader_.processes().size() <= 1 ? 0 : SIZE_MAX; }
  size_t owner_of(int64_t queue) const {
    return queue >= 0 && queue < std::ssize(owners_) ? owners_[queue] : unnamed_owner();
  }

  void add(const Pass& pass) {
    const size_t owner = owner_of(pass.queue);
    if (owner >= ranks_.size()) return;
    const auto iteration = static_cast<int32_t>(std::min<int64_t>(iterations_.of(pass).value_or(0), INT32_MAX));
    const bool has_finished = !pass.disturbed || pass.duration_ns > 0;
    JobRank& rank = ranks_[owner].rank;
    const std::span<RankCall* const> calls = calls_of(pass.id);
    for (RankCall* call : calls) {
      call->iteration = iteration;
      if (!has_finished) continue;
      rank.last_entry_ns = std::max(rank.last_entry_ns, call->start_ns);
      rank.timed_calls += pass.disturbed ? 0 : 1;
      call->start_ns = pass.start_ns;
      call->duration_ns = pass.duration_ns;
      call->state = pass.disturbed ? RankCall::State::Disturbed : RankCall::State::Timed;
    }
    ++rank.pass_count;
    if (pass.disturbed && has_finished) ++rank.disturbed_passes;
    if (pass.disturbed) return;
    const RankSpan span{pass.start_ns, pass.start_ns + pass.duration_ns, pass.id, iteration,
                        is_collective_[pass.launch] || !calls.empty()};
    sums_[owner].count(span);
    sweeps_[owner].add(span);
  }

  std::span<RankCall* const> calls_of(Id pass) const {
    const auto place = static_cast<size_t>(pass - first_pass_);
    if (place >= has_call_.size() || !has_call_[place]) return {};
    const auto found = std::ranges::lower_bound(calls_, pass, {}, &RankCall::pass);
    return {found, std::ranges::upper_bound(found, calls_.end(), pass, {}, &RankCall::pass)};
  }

  const Reader& reader_;
  std::vector<ScannedRank>& ranks_;
  Id run_ = typical_run(reader_);
  IterationNumbers iterations_;
  std::vector<bool> is_collective_;
  std::vector<size_t> owners_;    // By queue, places among the ranks.
  std::vector<RankCall*> calls_;  // In order of pass.
  Id first_pass_ = 0;
  std::vector<bool> has_call_;  // By pass, from the first.
  std::deque<StretchSums> sums_;
  std::deque<Sweep<RankSpan, std::reference_wrapper<StretchSums>>> sweeps_;
};

}  // namespace

void IterationColumns::widen() {
  std::map<int64_t, RankColumn> wider;
  for (const auto& [number, column] : by_number) {
    const auto [sum, is_new] = wider.try_emplace(number / 2, column);
    if (!is_new) sum->second.time.add(column.time);
  }
  by_number = std::move(wider);
  width *= 2;
}

bool is_queue_of(const Reader& reader, int64_t queue, const JobRank& rank) {
  if (rank.device == 0 && reader.processes().size() <= 1) return true;
  if (queue < 0 || queue >= std::ssize(reader.queues())) return false;
  const Queue& known = reader.queues()[queue];
  return known.process == rank.process && (rank.device == 0 || known.is_host || known.device == rank.device);
}

std::vector<bool> collective_launches(const Reader& reader) {
  std::vector<bool> kernels(reader.kernels().size() + 1);
  for (const Kernel& kernel : reader.kernels()) kernels[kernel.id] = is_collective(kernel);
  std::vector<bool> launches(reader.launches().size() + 1);
  for (const Launch& launch : reader.launches()) launches[launch.id] = kernels[launch.kernel];
  return launches;
}

ScannedCapture scan_capture(const std::string& path, const Progress& progress) {
  const Reader reader(path, Reader::Unshared());
  const std::string status = reader.info("exit_status");
  ScannedCapture scanned{{.path = path,
                          .is_complete = reader.complete(),
                          .is_partial = !reader.info("part").empty(),
                          .has_failed = !status.empty() && status != "0",
                          .has_halts = !read_halts(reader).empty() || !read_refusals(reader).empty(),
                          .has_snapshots = reader.has_snapshots()}};
  const std::string world_size = reader.info("world_size");
  std::from_chars(world_size.data(), world_size.data() + world_size.size(), scanned.capture.world_size);
  scanned.ranks = divide_into_ranks(reader, read_memberships(reader, scanned.functions, progress));
  if (typical_run(reader) != 0) PassScan(reader, scanned.ranks, progress).run(progress);
  drop_bystanders(scanned.ranks);
  const IterationRange steady = steady_range(find_iterations(reader, progress));
  for (ScannedRank& rank : scanned.ranks) rank.steady = steady;
  return scanned;
}

}  // namespace wg::capture
