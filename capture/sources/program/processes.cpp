#include "capture/sources/program/processes.h"

#include <algorithm>

#include "capture/sources/program/leftovers.h"

namespace wg::capture {

Processes::Followed::Followed(Recording& recording, Arrival arrival, int64_t place)
    : process(std::move(arrival)), ordinal(place), earlier_signals(recording.parts.served_signals()) {
  const std::string path = fmt::format("/proc/self/fd/{}", process.spool().get());
  if (const PartOptions& part = recording.parts.options(); part.last_ns) {
    merger.emplace(recording, recent.emplace(path, part.request.has_surplus(), *part.last_ns), ordinal);
  } else {
    merger.emplace(recording, path, ordinal);
  }
}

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
    if (const int64_t signals = Parts::signal_count() - followed->earlier_signals;
        std::exchange(followed->told_signals, signals) != signals)
      process.set_signal_count(signals);
    const bool advanced = followed->merger->advance();
    while (followed->recent && followed->recent->advance(followed->merger->filter())) continue;
    const bool is_done = had_ended && !advanced;
    if (is_done) note_end(*followed, child);
    any |= advanced || is_done;
    const auto done = followed++;
    if (is_done && done->recent) {
      finished_.splice(finished_.end(), followed_, done);
    } else if (is_done) {
      followed_.erase(done);
    }
  }
  return any;
}

// So that the work of writing anew stays a fraction of that of recording.
void Processes::drop_expired_if_many() {
  constexpr int64_t kLeastBytes = int64_t{8} << 20;
  constexpr int64_t kTimesKept = 3;
  int64_t expired_bytes = 0;
  int64_t kept_bytes = 0;
  for (const std::list<Followed>* list : {&finished_, &followed_}) {
    for (const Followed& each : *list) {
      if (!each.recent) return;
      if (each.recent->filter().has_expired_any()) expired_bytes += each.recent->expired_bytes() - each.dropped_bytes;
      kept_bytes += each.recent->kept_bytes();
    }
  }
  const int64_t limit = std::max(kLeastBytes, kTimesKept * kept_bytes);
  // The passes of a reader's report would get other ids under it.
  if (expired_bytes > 2 * limit || (expired_bytes > limit && !recording_.writer.is_being_read())) drop_expired();
}

void Processes::drop_expired() {
  std::vector<int64_t> positions;  // Up to which the capture holds the spools of those that run.
  for (Followed& each : followed_) {
    positions.push_back(each.merger->filter().spool().position());
    each.merger.reset();
  }
  recording_.restart();
  note_lost_spools(lost_spools_);
  for (Followed& each : finished_) {
    each.dropped_bytes = each.recent->expired_bytes();
    Merger merger(recording_, *each.recent, each.ordinal);
    merger.drain();
    merger.finish(each.cause.value_or(Halt::Cause::Live));
  }
  for (auto position = positions.begin(); Followed & each : followed_) {
    each.dropped_bytes = each.recent->expired_bytes();
    Merger& merger = each.merger.emplace(recording_, *each.recent, each.ordinal);
    while (merger.filter().spool().position() < *position && merger.advance()) continue;
    ++position;
  }
  recording_.commit();
}

bool Processes::is_any_running() const {
  return std::ranges::any_of(followed_, [](const Followed& followed) { return followed.process.is_running(); });
}

bool Processes::has_backlog() const {
  return std::ranges::any_of(followed_, [](const Followed& followed) { return !followed.process.is_running(); });
}

void Processes::lose_spool() {
  ++lost_spools_;
  note_lost_spools(1);
  are_spools_whole_ = false;
}

void Processes::note_lost_spools(int64_t count) {
  if (count == 0) return;
  recording_.writer.add_loss(
      {"spool", count, "a process ran unrecorded, since its records could not be written or read"});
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
  followed.merger->drain();
  are_spools_whole_ &= followed.merger->finish(cause);
  followed.cause = cause;
  if (followed.recent) followed.recent->finish(followed.merger->filter().position_ahead());
}

void Processes::note_end(Followed& followed, const Child& child) {
  const RecordedProcess& process = followed.process;
  const std::optional<Ending> ending = process.ending(child);
  finish_merging(followed, ending && ending->signal == 0 ? Halt::Cause::Exit : Halt::Cause::Killed);
  ended_.push_back({process.id(), ending, process.header().is_worker != 0, followed.merger->had_passes_in_flight()});
  followed.merger.reset();
}

Completeness Processes::finish(const Child& child, std::vector<Descendant> abandoned) {
  constexpr size_t kMostNotices = 10;
  for (Followed& followed : followed_) {
    finish_merging(followed, Halt::Cause::Live);
    followed.merger.reset();
    const int id = followed.process.id();
    if (std::ranges::count(abandoned, id, &Descendant::id) == 0) abandoned.push_back({id, "process"});
  }
  finished_.splice(finished_.end(), followed_);
  if (std::ranges::any_of(finished_,
                          [](const Followed& each) { return each.recent && each.recent->filter().has_expired_any(); }))
    drop_expired();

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
