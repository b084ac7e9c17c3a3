#include "capture/sources/program/collective_calls.h"

#include <algorithm>

#include "capture/sources/program/job_output.h"
#include "capture/store/collectives.h"

namespace wg::capture {
namespace {

// Far more than a program can have queued.
void keep_recent_calls(auto& by_age) {
  constexpr size_t kMostKept = 65536;
  if (by_age.size() > kMostKept) by_age.erase(by_age.begin());
}

}  // namespace

void CollectiveCalls::take(const spool::Communicator& communicator, Id process, int64_t stated_rank) {
  communicators_[communicator.id] =
      add_communicator(writer_.next_record(), {0, process, communicator.name, communicator.size, communicator.rank,
                                               SequenceSource::Stated, communicator.parent, communicator.peer});
  // A task that starts its own workers, as torch.multiprocessing does, leaves them all its number, or none.
  const std::optional<LauncherTask> task = own_launcher_task();
  const bool is_inherited = task && task->number == stated_rank && communicator.size > task->count;
  if ((stated_rank >= 0 && !is_inherited) || !communicator.parent.empty() || communicator.size <= largest_size_) return;
  largest_size_ = communicator.size;
  set_process_rank(writer_.next_record(), process, communicator.rank);
}

void CollectiveCalls::take(const spool::Collective& collective, int64_t entered_ns, Id stack) {
  const Collective row{0,
                       communicators_.at(collective.communicator),
                       collective.sequence,
                       collective.function,
                       collective.bytes,
                       entered_ns,
                       stack};
  if (const auto known = collectives_.find(collective.id); known != collectives_.end())
    return renumber_collective(writer_.next_record(), known->second, row);
  collectives_[collective.id] = add_collective(writer_.next_record(), row);
  keep_recent_calls(collectives_);
}

void CollectiveCalls::take(const spool::CollectiveLaunch& launch) {
  const auto known = collectives_.find(launch.collective);
  // It lay outside the part that is kept.
  if (known == collectives_.end() && launch.collective != 0) return;
  const Id collective = known != collectives_.end() ? known->second : 0;
  if (const auto pass = unclaimed_passes_.extract(launch.correlation))
    return set_collective_pass(writer_.next_record(), collective, pass.mapped());
  set_collective_launched(writer_.next_record(), collective);
  awaited_.emplace(launch.correlation, Awaited{collective, launch.origin});
  keep_recent_calls(awaited_);
}

void CollectiveCalls::take_pass(Id pass, std::string_view kernel, int64_t correlation, int64_t origin) {
  if (!kernel.starts_with("nccl")) return;
  const auto [first, end] = awaited_.equal_range(correlation);
  if (first == end) {
    // Before version 2.28, NCCL tells of a collective only after its launch.
    unclaimed_passes_[correlation] = pass;
    return keep_recent_calls(unclaimed_passes_);
  }
  // The branches of a graph finish in any order.
  auto found = std::find_if(first, end, [&](const auto& one) { return one.second.origin == origin; });
  if (found == end) found = first;
  if (found->second.collective != 0) set_collective_pass(writer_.next_record(), found->second.collective, pass);
  awaited_.erase(found);
}

}  // namespace wg::capture
