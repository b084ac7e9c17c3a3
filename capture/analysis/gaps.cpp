#include "capture/analysis/gaps.h"

#include <algorithm>
#include <map>
#include <utility>

namespace wg::capture {
namespace {

constexpr size_t kRecordsPerReport = 16384;

struct Span {
  int64_t start_ns;
  int64_t end_ns;
  Id pass;  // 0 for a copy.
  int64_t correlation;
  uint32_t source;  // A pass's kernel, or the number of a copy's name.
  bool disturbed;
};

struct Activity {
  std::vector<Span> passes;  // All three in order of time.
  std::vector<Span> copies;
  std::vector<int64_t> wait_ends_ns;
  std::vector<std::string> copy_names;
};

Activity read_activity(const Reader& reader, Id run, const Progress& progress, Gaps& gaps) {
  Activity activity;
  size_t done = 0;
  const auto report = [&] {
    if (done++ % kRecordsPerReport == 0) progress("Finding gaps", 0, 0);
  };
  reader.for_each_pass(run, [&](const Pass& pass) {
    report();
    activity.passes.push_back({pass.start_ns, pass.start_ns + std::max<int64_t>(pass.duration_ns, 0), pass.id,
                               pass.correlation, static_cast<uint32_t>(reader.launch(pass.launch).kernel),
                               pass.disturbed});
  });
  std::map<std::string, uint32_t> names;
  reader.for_each_event(run, [&](const Event& event) {
    report();
    if (event.kind == "wait") activity.wait_ends_ns.push_back(event.start_ns + event.duration_ns);
    if ((event.kind != "copy" && event.kind != "fill") || event.duration_ns <= 0) return;
    const auto [name, is_new] = names.try_emplace(event.name, names.size());
    if (is_new) activity.copy_names.push_back(event.name);
    activity.copies.push_back({event.start_ns, event.start_ns + event.duration_ns, 0, 0, name->second, false});
    gaps.copied_bytes += static_cast<double>(event.bytes);
    gaps.copying_ns += static_cast<double>(event.duration_ns);
  });
  for (std::vector<Span>* spans : {&activity.passes, &activity.copies}) {
    if (!std::ranges::is_sorted(*spans, {}, &Span::start_ns)) std::ranges::stable_sort(*spans, {}, &Span::start_ns);
  }
  std::ranges::sort(activity.wait_ends_ns);
  return activity;
}

// Takes the copies' part out of the stretches between passes, which it is given in order.
class CopyWalk {
 public:
  CopyWalk(const Activity& activity, Gaps& gaps) : activity_(activity), gaps_(gaps) {}

  // Returns how much of the stretch they cover.
  int64_t take(int64_t from_ns, int64_t to_ns, Id next_pass) {
    int64_t covered_ns = 0;
    for (; next_ < activity_.copies.size() && activity_.copies[next_].start_ns < to_ns; ++next_) {
      const Span& copy = activity_.copies[next_];
      const int64_t start_ns = std::max(copy.start_ns, from_ns);
      const int64_t end_ns = std::min(copy.end_ns, to_ns);
      if (end_ns > start_ns) {
        const auto exposed_ns = static_cast<double>(end_ns - start_ns);
        if (exposed_ns > gaps_.copies.longest_ns) gaps_.longest_copy = activity_.copy_names[copy.source];
        gaps_.copies.add(exposed_ns, next_pass);
        // One that outlasts a pass is met again, and is still one copy.
        if (std::exchange(last_counted_, &copy) == &copy) --gaps_.copies.count;
        covered_ns += end_ns - start_ns;
        from_ns = end_ns;
      }
      if (copy.end_ns > to_ns) break;
    }
    return covered_ns;
  }

 private:
  const Activity& activity_;
  Gaps& gaps_;
  size_t next_ = 0;
  const Span* last_counted_ = nullptr;
};

Stretches& cause_of(const Activity& activity, const Span& before, const Span& after, int64_t idle_ns, Gaps& gaps) {
  if (idle_ns >= kLongGapNs) return gaps.long_ones;
  if (before.correlation == after.correlation) return gaps.within_calls;
  const auto wait_end = std::ranges::lower_bound(activity.wait_ends_ns, before.end_ns);
  return wait_end != activity.wait_ends_ns.end() && *wait_end <= after.start_ns ? gaps.after_waits : gaps.between_calls;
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
  const Activity activity = read_activity(reader, run, progress, gaps);
  CopyWalk copies(activity, gaps);
  std::vector<bool> has_run(reader.kernels().size() + 1);
  const Span* latest = nullptr;  // The pass that ends last, so far.
  for (const Span& pass : activity.passes) {
    const bool is_first_use = !has_run[pass.source];
    has_run[pass.source] = true;
    if (latest == nullptr) {
      copies.take(INT64_MIN, pass.start_ns, pass.pass);
    } else if (pass.start_ns > latest->end_ns) {
      const int64_t idle_ns = pass.start_ns - latest->end_ns - copies.take(latest->end_ns, pass.start_ns, pass.pass);
      // Nothing is loaded in the middle of what one call submitted.
      const bool may_load = is_first_use && (pass.correlation != latest->correlation || idle_ns >= kLongGapNs);
      if (idle_ns > 0 && !pass.disturbed && !latest->disturbed) {
        (may_load ? gaps.first_uses : cause_of(activity, *latest, pass, idle_ns, gaps))
            .add(static_cast<double>(idle_ns), pass.pass);
      }
    }
    if (latest != nullptr && pass.end_ns <= latest->end_ns) continue;
    const int64_t from_ns = latest == nullptr ? pass.start_ns : std::max(pass.start_ns, latest->end_ns);
    if (!pass.disturbed) gaps.busy_ns += static_cast<double>(pass.end_ns - from_ns);
    latest = &pass;
  }
  if (latest != nullptr) copies.take(latest->end_ns, INT64_MAX, latest->pass);
  return gaps;
}

}  // namespace wg::capture
