#include "capture/sources/program/processes.h"

#include <algorithm>

#include "capture/sources/program/leftovers.h"

namespace wg::capture {

Processes::Followed::Followed(Recording& recording, Arrival arrival, int64_t ordinal)
    : process(std::move(arrival)), merger(recording, fmt::format("/proc/self/fd/{}", process.spool().get()), ordinal) {}

bool Processes::advance(const Child& child, bool is_over) {
  if (!std::exchange(has_searched_since_over_, is_over)) {
    for (Arrival& arrival : listener_.take(is_over)) {
      if (arrival.spool) {
        followed_.emplace_back(recording_, std::move(arrival), count_++);
      } else {
        lose_spool();
      }
    }
  }
  unrecorded_.look(child);
  recording_.parts.acknowledge_signals();
  bool any = false;
  for (auto followed = followed_.begin(); followed != followed_.end();) {
    RecordedProcess& process = followed->process;
    const bool had_ended = process.is_reaped() || (is_over && !process.is_running());
    if (had_ended) process.complete_spool();
    const bool advanced = followed->merger.advance();
    const bool is_done = had_ended && !advanced;
    if (is_done) note_end(*followed, child);
    any |= advanced || is_done;
    followed = is_done ? followed_.erase(followed) : std::next(followed);
  }
  return any;
}

bool Processes::is_any_running() const {
  return std::ranges::any_of(followed_, [](const Followed& followed) { return followed.process.is_running(); });
}

bool Processes::has_backlog() const {
  return std::ranges::any_of(followed_, [](const Followed& followed) { return !followed.process.is_running(); });
}

void Processes::lose_spool() {
  recording_.writer.add_loss({"spool", 1, "a process ran unrecorded, since its records could not be written or read"});
  are_spools_whole_ = false;
}

bool Processes::note_unrecorded() {
  std::vector<Descendant> missed = unrecorded_.found();
  for (const EndedProcess& recorded : ended_)
    std::erase_if(missed, [&](const Descendant& process) { return process.id == recorded.id; });
  if (missed.empty()) return false;
  recording_.writer.add_loss(
      {"unrecorded", std::ssize(missed),
       fmt::format("processes used a GPU without a recorder, since they were started with a cleared environment: {}. "
                   "Pass the environment on to them, or record them directly",
                   list_names(missed))});
  return true;
}

void Processes::finish_merging(Followed& followed, Halt::Cause cause) {
  if (followed.process.header().process == 0) lose_spool();
  followed.merger.drain();
  are_spools_whole_ &= followed.merger.finish(cause);
}

void Processes::note_end(Followed& followed, const Child& child) {
  const RecordedProcess& process = followed.process;
  const std::optional<Ending> ending = process.ending(child);
  finish_merging(followed, ending && ending->signal == 0 ? Halt::Cause::Exit : Halt::Cause::Killed);
  ended_.push_back({process.id(), ending, process.header().is_worker != 0, followed.merger.had_passes_in_flight()});
}

Completeness Processes::finish(const Child& child, std::vector<Descendant> abandoned) {
  constexpr size_t kMostNotices = 10;
  const Ending program = child.ending().value();
  std::vector<EndingReport> reports{judge_program(program)};
  for (const EndedProcess& process : ended_) {
    if (process.id != child.id()) reports.push_back(judge_process(process, program));
  }
  std::erase_if(reports, [](const EndingReport& report) { return report.notice.empty(); });
  std::ranges::stable_sort(reports, std::greater(), &EndingReport::completeness);
  // A process can have two recorders.
  const auto says_the_same = [](const EndingReport& one, const EndingReport& other) {
    return one.notice == other.notice;
  };
  reports.erase(std::unique(reports.begin(), reports.end(), says_the_same), reports.end());
  for (size_t i = 0; i < std::min(reports.size(), kMostNotices); ++i) recording_.writer.add_notice(reports[i].notice);
  Completeness completeness = reports.empty() ? Completeness::Complete : reports[0].completeness;

  for (Followed& followed : followed_) {
    finish_merging(followed, Halt::Cause::Live);
    const int id = followed.process.id();
    if (std::ranges::count(abandoned, id, &Descendant::id) == 0) abandoned.push_back({id, "process"});
  }
  if (!abandoned.empty()) {
    recording_.writer.add_loss(
        {"outlived", std::ssize(abandoned),
         fmt::format("processes were still running when the recording ended, so their later work is missing: {}",
                     list_names(abandoned))});
    completeness = std::max(completeness, Completeness::Stopped);
  }
  if (note_unrecorded()) completeness = std::max(completeness, Completeness::Stopped);
  return are_spools_whole_ ? completeness : Completeness::Broken;
}

}  // namespace wg::capture
