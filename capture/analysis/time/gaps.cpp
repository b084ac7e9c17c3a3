#include "capture/analysis/time/gaps.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "capture/analysis/packing.h"
#include "capture/analysis/time/device.h"
#include "capture/store/index_file.h"

namespace wg::capture {
namespace {

constexpr size_t kRecordsPerReport = 16384;

struct Copy {
  int64_t start_ns;
  int64_t end_ns;
  int64_t bytes;
  std::string_view name;
};

struct Call {
  int64_t correlation;
  int64_t end_ns;
};

struct Allocation {
  int64_t start_ns;
  int64_t end_ns;
};

struct Activity {
  std::vector<Copy> copies;  // In order of time, as are the next two.
  std::vector<Allocation> allocations;
  std::vector<int64_t> wait_ends_ns;
  std::vector<Call> calls;  // In order of correlation.
};

template <typename Record>
void sort_by(std::vector<Record>& records, int64_t Record::*key) {
  if (!std::ranges::is_sorted(records, {}, key)) std::ranges::sort(records, {}, key);
}

Activity read_activity(const Timeline& timeline, const Progress& progress) {
  Activity activity;
  activity.calls.reserve(timeline.last_pass() - timeline.first_pass() + 1);
  size_t done = 0;
  timeline.for_each_event([&](const TimelineMark& event) {
    if (done++ % kRecordsPerReport == 0) progress("Finding gaps", 0, 0);
    const int64_t end_ns = event.end_ns;
    if (event.kind == "launch" || event.kind == "submit") {
      activity.calls.push_back({event.correlation, end_ns});
    } else if (event.kind == "allocate" || event.kind == "free") {
      activity.allocations.push_back({event.start_ns, end_ns});
    } else if (event.kind == "wait") {
      activity.wait_ends_ns.push_back(end_ns);
    } else if ((event.kind == "copy" || event.kind == "fill") && end_ns > event.start_ns) {
      activity.copies.push_back({event.start_ns, end_ns, event.bytes, event.name});
    }
  });
  sort_by(activity.copies, &Copy::start_ns);
  sort_by(activity.allocations, &Allocation::start_ns);
  sort_by(activity.calls, &Call::correlation);
  std::ranges::sort(activity.wait_ends_ns);
  return activity;
}

// Takes the copies' part out of the stretches between passes, which it is given in order.
class CopyWalk {
 public:
  CopyWalk(const std::vector<Copy>& copies, Gaps& gaps) : copies_(copies), gaps_(gaps) {}

  // Returns how much of the stretch they cover.
  int64_t take(int64_t from_ns, int64_t to_ns, Id next_pass, bool is_counted) {
    int64_t covered_ns = 0;
    for (; next_ < copies_.size() && copies_[next_].start_ns < to_ns; ++next_) {
      const Copy& copy = copies_[next_];
      const int64_t start_ns = std::max(copy.start_ns, from_ns);
      const int64_t end_ns = std::min(copy.end_ns, to_ns);
      if (end_ns > start_ns) {
        if (is_counted) count(copy, static_cast<double>(end_ns - start_ns), next_pass);
        covered_ns += end_ns - start_ns;
        from_ns = end_ns;
      }
      if (copy.end_ns > to_ns) break;
    }
    return covered_ns;
  }

 private:
  void count(const Copy& copy, double exposed_ns, Id next_pass) {
    gaps_.copies.add(exposed_ns, next_pass);
    Traffic& traffic = gaps_.traffic[std::string(copy.name)];
    traffic.total_ns += exposed_ns;
    traffic.bytes += static_cast<double>(copy.bytes) * exposed_ns / static_cast<double>(copy.end_ns - copy.start_ns);
    // One that outlasts a pass is met again, and is still one copy.
    if (std::exchange(last_counted_, &copy) == &copy) --gaps_.copies.count;
  }

  const std::vector<Copy>& copies_;
  Gaps& gaps_;
  size_t next_ = 0;
  const Copy* last_counted_ = nullptr;
};

// Tells the passes at which a program may still be loading, planning and compiling, and counts its late kernels. A
// place is a kernel and grid that follows another. It is new at its first visit; and since a network's first step comes
// to a place once for each layer, also in the first tenth of its visits, for as long as new kernels keep coming.
class NewPlaces {
 public:
  NewPlaces(const Reader& reader, const Timeline& timeline, Gaps& gaps) {
    std::map<std::array<int64_t, 4>, size_t> numbers;
    for (const Launch& launch : reader.launches()) {
      const std::array shape{launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z};
      shapes_.push_back(numbers.try_emplace(shape, numbers.size()).first->second);
    }
    places_.resize(numbers.size());
    std::vector<bool> has_run(reader.kernels().size() + 1);
    std::vector<int64_t> first_runs;
    timeline.walk_passes([&](const TimelinePass& pass) {
      ++visits_at(pass).all;
      const Id kernel = reader.launch(pass.launch).kernel;
      if (!has_run[kernel]) first_runs.push_back(pass_count_);
      has_run[kernel] = true;
      ++pass_count_;
    });
    gaps.late_kernels = first_runs.end() - std::ranges::lower_bound(first_runs, pass_count_ / 2);
    early_passes_left_ = first_runs.empty() ? 0 : first_runs.back();
    last_shape_ = SIZE_MAX;
  }

  int64_t pass_count() const { return pass_count_; }

  // Takes the passes in order of time.
  bool is_new(const TimelinePass& pass) {
    constexpr int64_t kEarlyPart = 10;
    Visits& visits = visits_at(pass);
    const bool is_early = early_passes_left_-- > 0;
    return ++visits.so_far == 1 || (is_early && visits.so_far <= visits.all / kEarlyPart);
  }

 private:
  struct Visits {
    int64_t all = 0;
    int64_t so_far = 0;
  };

  Visits& visits_at(const TimelinePass& pass) {
    const size_t shape = shapes_[pass.launch - 1];
    return places_[shape][std::exchange(last_shape_, shape)];
  }

  std::vector<size_t> shapes_;                    // By launch.
  std::vector<std::map<size_t, Visits>> places_;  // By shape, and the one before it.
  size_t last_shape_ = SIZE_MAX;
  int64_t pass_count_ = 0;
  int64_t early_passes_left_ = 0;
};

int64_t end_of(const TimelinePass& pass) { return pass.start_ns + pass.duration_ns; }

// How much of a stretch is covered by allocations.
int64_t allocating_ns(const Activity& activity, int64_t from_ns, int64_t to_ns) {
  int64_t covered_ns = 0;
  auto call = std::ranges::lower_bound(activity.allocations, from_ns, {}, &Allocation::start_ns);
  if (call != activity.allocations.begin()) --call;
  for (; call != activity.allocations.end() && call->start_ns < to_ns; ++call) {
    const int64_t start_ns = std::max(call->start_ns, from_ns);
    from_ns = std::clamp(call->end_ns, start_ns, to_ns);
    covered_ns += from_ns - start_ns;
  }
  return covered_ns;
}

TimeUse cause_of(const Activity& activity, const TimelinePass& before, const TimelinePass& after) {
  if (before.correlation == after.correlation) return TimeUse::Queued;
  const auto call = std::ranges::lower_bound(activity.calls, after.correlation, {}, &Call::correlation);
  if (call != activity.calls.end() && call->correlation == after.correlation && call->end_ns <= end_of(before))
    return TimeUse::Queued;
  const auto wait_end = std::ranges::lower_bound(activity.wait_ends_ns, end_of(before));
  return wait_end != activity.wait_ends_ns.end() && *wait_end <= after.start_ns ? TimeUse::AfterWait
                                                                                : TimeUse::HostLate;
}

Stretches& stretches_for(const Activity& activity, const TimelinePass& before, const TimelinePass& after,
                         int64_t idle_ns, Gaps& gaps) {
  if (idle_ns >= kLongGapNs) {
    gaps.allocating_ns +=
        static_cast<double>(std::min(idle_ns, allocating_ns(activity, end_of(before), after.start_ns)));
    return gaps.long_ones;
  }
  const TimeUse cause = cause_of(activity, before, after);
  if (cause == TimeUse::Queued) return gaps.queued;
  return cause == TimeUse::AfterWait ? gaps.after_waits : gaps.late;
}

// Hands the observer each moment once, as the passes come in order of start.
class TimeAccount {
 public:
  TimeAccount(const Reader& reader, const TimeObserver& observe) : reader_(reader), observe_(observe) {
    std::ranges::transform(reader.kernels(), std::back_inserter(is_collective_), is_collective);
  }

  void add_gap(TimeUse cause, int64_t copying_ns, int64_t idle_ns, const TimelinePass& next) const {
    observe_(TimeUse::Copies, static_cast<double>(copying_ns), next);
    if (idle_ns > 0) observe_(cause, static_cast<double>(idle_ns), next);
  }

  // Communication counts only where no computing hides it.
  void add_pass(const TimelinePass& pass) {
    const int64_t new_ns = std::max<int64_t>(end_of(pass) - std::max(pass.start_ns, busy_until_ns_), 0);
    busy_until_ns_ = std::max(busy_until_ns_, end_of(pass));
    if (is_collective_[reader_.launch(pass.launch).kernel - 1] && !pass.disturbed) {
      last_collective_ = pass;
      return observe_(TimeUse::Communication, static_cast<double>(new_ns), pass);
    }
    const int64_t own_ns = std::max<int64_t>(end_of(pass) - std::max(pass.start_ns, computing_until_ns_), 0);
    computing_until_ns_ = std::max(computing_until_ns_, end_of(pass));
    observe_(pass.disturbed ? TimeUse::Disturbed : TimeUse::Compute, static_cast<double>(own_ns), pass);
    if (own_ns > new_ns) observe_(TimeUse::Communication, static_cast<double>(new_ns - own_ns), last_collective_);
  }

 private:
  const Reader& reader_;
  const TimeObserver& observe_;
  std::vector<bool> is_collective_;  // By kernel.
  int64_t busy_until_ns_ = INT64_MIN;
  int64_t computing_until_ns_ = INT64_MIN;
  TimelinePass last_collective_;
};

std::string part_name(Id run) { return fmt::format("gaps 1 of run {}", run); }

void list_fields(auto& visit, auto& gaps) {
  for (auto* kind : {&gaps.start_up, &gaps.long_ones, &gaps.after_waits, &gaps.late, &gaps.queued, &gaps.copies})
    visit(kind->count, kind->total_ns, kind->longest_ns, kind->pass);
  visit(gaps.allocating_ns, gaps.busy_ns, gaps.late_kernels);
}

Gaps unpack_gaps(Unpacker unpacker) {
  Gaps gaps;
  list_fields(unpacker, gaps);
  for (int64_t count = unpacker.count(); count > 0; --count) {
    std::string name;
    unpacker(name);
    unpacker(gaps.traffic[name].total_ns, gaps.traffic[name].bytes);
  }
  Unpacker::require((gaps.copies.total_ns == 0 || !gaps.traffic.empty()) && gaps.late.total_ns >= 0 &&
                    gaps.queued.total_ns >= 0);
  return gaps;
}

}  // namespace

void Stretches::add(double duration_ns, Id next_pass) {
  ++count;
  total_ns += duration_ns;
  if (duration_ns <= longest_ns) return;
  longest_ns = duration_ns;
  pass = next_pass;
}

void add_to_index(IndexFile& index, Id run, const Gaps& gaps) {
  Packer packer;
  list_fields(packer, gaps);
  packer(int64_t{std::ssize(gaps.traffic)});
  for (const auto& [name, traffic] : gaps.traffic) packer(name, traffic.total_ns, traffic.bytes);
  index.add_part(part_name(run), packer.bytes());
}

Gaps find_gaps(const Reader& reader, Id run, const Progress& progress) {
  std::optional<std::string> part = IndexFile(reader).part(part_name(run));
  return part ? unpack_gaps(Unpacker(std::move(*part)))
              : measure_gaps(reader, Timeline(reader, run, progress), progress);
}

Gaps measure_gaps(const Reader& reader, const Timeline& timeline, const Progress& progress,
                  const TimeObserver& observe) {
  Gaps gaps;
  std::optional<TimeAccount> account;
  if (observe) account.emplace(reader, observe);
  const Activity activity = read_activity(timeline, progress);
  NewPlaces places(reader, timeline, gaps);
  // Where each kernel runs about once, uploading and downloading are the job and not its start.
  const bool runs_once = places.pass_count() < 2 * std::ssize(reader.kernels());
  CopyWalk copies(activity.copies, gaps);
  std::optional<TimelinePass> latest;  // The pass that ends last, so far.
  timeline.walk_passes([&](const TimelinePass& pass) {
    const bool is_new = places.is_new(pass);
    if (!latest) {
      copies.take(INT64_MIN, pass.start_ns, pass.id, runs_once);
    } else if (pass.start_ns > end_of(*latest)) {
      const int64_t length_ns = pass.start_ns - end_of(*latest);
      // Nothing is loaded in the middle of what one call submitted.
      const bool is_start_up = is_new && (length_ns >= kLongGapNs || pass.correlation != latest->correlation);
      const bool is_true = !pass.disturbed && !latest->disturbed;
      const int64_t idle_ns =
          length_ns - copies.take(end_of(*latest), pass.start_ns, pass.id, is_true && (runs_once || !is_start_up));
      if (idle_ns > 0 && is_true) {
        (is_start_up ? gaps.start_up : stretches_for(activity, *latest, pass, idle_ns, gaps))
            .add(static_cast<double>(idle_ns), pass.id);
      }
      if (account)
        account->add_gap(is_true ? cause_of(activity, *latest, pass) : TimeUse::Disturbed, length_ns - idle_ns, idle_ns,
                         pass);
    }
    if (account) account->add_pass(pass);
    if (latest && end_of(pass) <= end_of(*latest)) return;
    const int64_t from_ns = latest ? std::max(pass.start_ns, end_of(*latest)) : pass.start_ns;
    if (!pass.disturbed) gaps.busy_ns += static_cast<double>(end_of(pass) - from_ns);
    latest = pass;
  });
  if (latest) copies.take(end_of(*latest), INT64_MAX, latest->id, runs_once);
  timeline.require_whole();
  return gaps;
}

}  // namespace wg::capture
