#include "capture/analysis/gaps.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kRecordsPerReport = 16384;

struct Ran {
  int64_t start_ns;
  int64_t end_ns;
  Id pass;
  const Launch* launch;
  int64_t correlation;
  bool disturbed;
  bool is_new = false;
};

struct Copy {
  int64_t start_ns;
  int64_t end_ns;
  int64_t bytes;
  const std::string* name;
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
  std::vector<Ran> passes;  // In order of time, as are the next three.
  std::vector<Copy> copies;
  std::vector<Allocation> allocations;
  std::vector<int64_t> wait_ends_ns;
  std::vector<Call> calls;  // In order of correlation.
  std::set<std::string> copy_names;
};

template <typename Record>
void sort_by(std::vector<Record>& records, int64_t Record::*key) {
  if (!std::ranges::is_sorted(records, {}, key)) std::ranges::stable_sort(records, {}, key);
}

Activity read_activity(const Reader& reader, Id run, const Progress& progress) {
  Activity activity;
  size_t done = 0;
  const auto report = [&] {
    if (done++ % kRecordsPerReport == 0) progress("Finding gaps", 0, 0);
  };
  reader.for_each_pass(run, [&](const Pass& pass) {
    report();
    activity.passes.push_back({pass.start_ns, pass.start_ns + pass.duration_ns, pass.id, &reader.launch(pass.launch),
                               pass.correlation, pass.disturbed});
  });
  reader.for_each_event(run, [&](const Event& event) {
    report();
    const int64_t end_ns = event.start_ns + event.duration_ns;
    if (event.kind == "launch" || event.kind == "submit") {
      activity.calls.push_back({event.correlation, end_ns});
    } else if (event.kind == "allocate" || event.kind == "free") {
      activity.allocations.push_back({event.start_ns, end_ns});
    } else if (event.kind == "wait") {
      activity.wait_ends_ns.push_back(end_ns);
    } else if ((event.kind == "copy" || event.kind == "fill") && event.duration_ns > 0) {
      activity.copies.push_back({event.start_ns, end_ns, event.bytes, &*activity.copy_names.insert(event.name).first});
    }
  });
  sort_by(activity.passes, &Ran::start_ns);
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
    Traffic& traffic = gaps_.traffic[*copy.name];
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

// Marks the passes at which a program may still be loading, planning and compiling, and counts its late kernels. A
// place is a kernel and grid that follows another. It is new at its first visit; and since a network's first step comes
// to a place once for each layer, also in the first tenth of its visits, for as long as new kernels keep coming.
void mark_new_places(const Reader& reader, std::vector<Ran>& passes, Gaps& gaps) {
  constexpr int64_t kEarlyPart = 10;
  std::map<std::array<int64_t, 4>, size_t> shape_numbers;
  std::vector<size_t> shapes;
  for (const Launch& launch : reader.launches()) {
    const std::array shape{launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z};
    shapes.push_back(shape_numbers.try_emplace(shape, shape_numbers.size()).first->second);
  }
  struct Visits {
    int64_t all = 0;
    int64_t so_far = 0;
  };
  std::map<std::pair<size_t, size_t>, Visits> places;
  const auto visits_at = [&](size_t i) -> Visits& {
    return places[{i == 0 ? SIZE_MAX : shapes[passes[i - 1].launch->id - 1], shapes[passes[i].launch->id - 1]}];
  };
  std::vector<bool> has_run(reader.kernels().size() + 1);
  size_t last_new_kernel = 0;
  for (size_t i = 0; i < passes.size(); ++i) {
    passes[i].is_new = visits_at(i).all++ == 0;
    if (has_run[passes[i].launch->kernel]) continue;
    has_run[passes[i].launch->kernel] = true;
    last_new_kernel = i;
    if (i >= passes.size() / 2) ++gaps.late_kernels;
  }
  for (size_t i = 0; i < last_new_kernel; ++i) {
    Visits& visits = visits_at(i);
    if (++visits.so_far <= visits.all / kEarlyPart) passes[i].is_new = true;
  }
}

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

Stretches& cause_of(const Activity& activity, const Ran& before, const Ran& after, int64_t idle_ns, Gaps& gaps) {
  if (idle_ns >= kLongGapNs) {
    gaps.allocating_ns +=
        static_cast<double>(std::min(idle_ns, allocating_ns(activity, before.end_ns, after.start_ns)));
    return gaps.long_ones;
  }
  if (before.correlation == after.correlation) return gaps.queued;
  const auto call = std::ranges::lower_bound(activity.calls, after.correlation, {}, &Call::correlation);
  if (call != activity.calls.end() && call->correlation == after.correlation && call->end_ns <= before.end_ns)
    return gaps.queued;
  const auto wait_end = std::ranges::lower_bound(activity.wait_ends_ns, before.end_ns);
  return wait_end != activity.wait_ends_ns.end() && *wait_end <= after.start_ns ? gaps.after_waits : gaps.late;
}

}  // namespace

void Stretches::add(double duration_ns, Id next_pass) {
  ++count;
  total_ns += duration_ns;
  if (duration_ns <= longest_ns) return;
  longest_ns = duration_ns;
  pass = next_pass;
}

Gaps find_gaps(const Reader& reader, Id run, const Progress& progress) {
  Gaps gaps;
  Activity activity = read_activity(reader, run, progress);
  if (activity.passes.empty()) return gaps;
  // Where each kernel runs about once, uploading and downloading are the job and not its start.
  const bool runs_once = activity.passes.size() < 2 * reader.kernels().size();
  CopyWalk copies(activity.copies, gaps);
  mark_new_places(reader, activity.passes, gaps);
  const Ran* latest = nullptr;  // The pass that ends last, so far.
  for (const Ran& pass : activity.passes) {
    if (latest == nullptr) {
      copies.take(INT64_MIN, pass.start_ns, pass.pass, runs_once);
    } else if (pass.start_ns > latest->end_ns) {
      const int64_t length_ns = pass.start_ns - latest->end_ns;
      // Nothing is loaded in the middle of what one call submitted.
      const bool is_start_up = pass.is_new && (length_ns >= kLongGapNs || pass.correlation != latest->correlation);
      const bool is_true = !pass.disturbed && !latest->disturbed;
      const int64_t idle_ns =
          length_ns - copies.take(latest->end_ns, pass.start_ns, pass.pass, is_true && (runs_once || !is_start_up));
      if (idle_ns > 0 && is_true) {
        (is_start_up ? gaps.start_up : cause_of(activity, *latest, pass, idle_ns, gaps))
            .add(static_cast<double>(idle_ns), pass.pass);
      }
    }
    if (latest != nullptr && pass.end_ns <= latest->end_ns) continue;
    const int64_t from_ns = latest == nullptr ? pass.start_ns : std::max(pass.start_ns, latest->end_ns);
    if (!pass.disturbed) gaps.busy_ns += static_cast<double>(pass.end_ns - from_ns);
    latest = &pass;
  }
  copies.take(latest->end_ns, INT64_MAX, latest->pass, runs_once);
  return gaps;
}

}  // namespace wg::capture
