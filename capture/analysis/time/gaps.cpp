#include "capture/analysis/time/gaps.h"

#include <algorithm>
#include <utility>

#include "capture/analysis/time/kernel_names.h"
#include "capture/analysis/time/new_places.h"
#include "capture/store/index_file.h"
#include "capture/store/packing.h"

namespace wg::capture {
namespace {

int64_t end_of(const TimelinePass& pass) { return pass.start_ns + pass.duration_ns; }

// The time in which anything runs, of spans that come in order of start.
struct Coverage {
  int64_t until_ns = INT64_MIN;

  // Returns what the pass adds to it.
  int64_t add(const TimelinePass& pass) {
    const int64_t new_ns = std::max<int64_t>(end_of(pass) - std::max(pass.start_ns, until_ns), 0);
    until_ns = std::max(until_ns, end_of(pass));
    return new_ns;
  }
};

// Gives each moment its use, as the passes come in order of start.
class Account {
 public:
  Account(const Reader& reader, Id run, const Timeline& timeline, const Iterations& iterations, HostActivity& host,
          const Progress& progress)
      : reader_(reader),
        iterations_(iterations),
        host_(host),
        first_pass_(timeline.first_pass()),
        // Where each kernel runs about once, uploading and downloading are the job and not its start.
        runs_once_(!iterations.sets_apart() && reader.run(run).pass_count < 2 * std::ssize(reader.kernels())) {
    gaps_.parts.resize(iterations.all.size());
    if (!iterations.sets_apart()) gaps_.late_kernels = new_places_.emplace(reader, timeline).late_kernels();
    std::ranges::transform(reader.kernels(), std::back_inserter(is_collective_), is_collective);
    for (const Timeline::Lane& lane : timeline.lanes())
      is_judged_lane_.push_back(iterations.all.empty() || lane.queue.process == iterations.process);
    if (!reader.stack(1).empty()) {
      scan_passes(reader, run, "Finding gaps", progress,
                  [&](const Pass& pass) { stacks_.push_back(static_cast<uint32_t>(pass.stack)); });
    }
  }

  void add(const TimelinePass& pass) {
    if (const int64_t new_ns = any_pass_.add(pass); !pass.disturbed) gaps_.busy_ns += static_cast<double>(new_ns);
    if (!is_judged_lane_[pass.lane]) return;
    const bool is_new = new_places_ && new_places_->is_new(pass);
    iteration_ = iterations_.holding(pass.id, iteration_);
    is_set_apart_ = !new_places_ && !(iteration_ && iterations_.all[*iteration_].is_steady());
    if (!latest_) {
      take_copies(INT64_MIN, pass.start_ns, pass, runs_once_);
    } else if (pass.start_ns > end_of(*latest_)) {
      add_gap(*latest_, pass, is_new);
    }
    add_work(pass);
    if (!is_set_apart_) ++gaps_.judged_passes;
    if (!is_set_apart_ && (!latest_ || pass.correlation == 0 || pass.correlation != latest_->correlation))
      ++gaps_.judged_calls;
    if (!latest_ || end_of(pass) > end_of(*latest_)) latest_ = pass;
  }

  Gaps finish() && {
    if (latest_) take_copies(end_of(*latest_), INT64_MAX, *latest_, runs_once_);
    for (auto& entry : sinks_) {
      if (entry.second.time.total_ns > 0) gaps_.sinks.push_back(std::move(entry.second));
    }
    std::ranges::stable_sort(gaps_.sinks, [](const TimeSink& one, const TimeSink& other) {
      return std::tie(one.time.total_ns, one.time.pass) > std::tie(other.time.total_ns, other.time.pass);
    });
    return std::move(gaps_);
  }

 private:
  Id stack_of(const TimelinePass& pass) const {
    const auto place = static_cast<size_t>(pass.id - first_pass_);
    return place < stacks_.size() ? stacks_[place] : 0;
  }

  void count(TimeUse use, int64_t duration_ns) {
    if (iteration_) gaps_.parts[*iteration_][static_cast<size_t>(use)] += static_cast<double>(duration_ns);
  }

  // With no cause on the host, the pass stands for it.
  TimeSink& sink_for(TimeUse use, bool is_long, const Activity* cause, const TimelinePass& pass) {
    const bool is_bounded = cause == nullptr || (cause->stack == 0 && stack_of(pass) != 0);
    const Id stack = is_bounded ? stack_of(pass) : cause->stack;
    const std::string* name = cause != nullptr ? cause->name : &short_kernel_name(reader_, reader_.launch(pass.launch));
    const bool is_pageable = cause != nullptr && cause->is_pageable;
    const auto [sink, is_new] = sinks_.try_emplace({use, is_long, is_pageable, stack, name});
    if (is_new) {
      sink->second = {use, is_long, is_bounded && use != TimeUse::Communication, stack, *name};
      sink->second.is_pageable = is_pageable;
    }
    return sink->second;
  }

  // Returns how much of the stretch the copies cover. Stretches come in order.
  int64_t take_copies(int64_t from_ns, int64_t to_ns, const TimelinePass& next, bool is_judged) {
    const std::vector<Activity>& copies = host_.copies();
    int64_t covered_ns = 0;
    for (; next_copy_ < copies.size() && copies[next_copy_].start_ns < to_ns; ++next_copy_) {
      const Activity& copy = copies[next_copy_];
      const int64_t start_ns = std::max(copy.start_ns, from_ns);
      const int64_t end_ns = std::min(copy.end_ns, to_ns);
      if (end_ns > start_ns) {
        if (is_judged) blame_copy(copy, static_cast<double>(end_ns - start_ns), next);
        covered_ns += end_ns - start_ns;
        from_ns = end_ns;
      }
      if (copy.end_ns > to_ns) break;
    }
    return covered_ns;
  }

  void blame_copy(const Activity& copy, double exposed_ns, const TimelinePass& next) {
    TimeSink& sink = sink_for(TimeUse::Copies, false, &copy, next);
    sink.time.add(exposed_ns, next.id);
    sink.bytes += static_cast<double>(copy.bytes) * exposed_ns / static_cast<double>(copy.end_ns - copy.start_ns);
    // One that outlasts a pass is met again, and is still one copy.
    if (std::exchange(last_blamed_copy_, &copy) == &copy) --sink.time.count;
  }

  void add_gap(const TimelinePass& before, const TimelinePass& after, bool is_new) {
    const int64_t length_ns = after.start_ns - end_of(before);
    // Nothing is loaded in the middle of what one call submitted.
    const bool is_start_up =
        is_set_apart_ || (is_new && (length_ns >= kLongGapNs || after.correlation != before.correlation));
    const bool is_true = !after.disturbed && !before.disturbed;
    const int64_t copying_ns =
        take_copies(end_of(before), after.start_ns, after, is_true && (runs_once_ || !is_start_up));
    if (!is_true) return count(TimeUse::Disturbed, length_ns);
    count(TimeUse::Copies, copying_ns);
    const int64_t idle_ns = length_ns - copying_ns;
    // Nothing is known of the time between two recorded parts of a job.
    if (idle_ns <= 0 || host_.paused_ns(end_of(before), after.start_ns) > 0) return;

    const bool is_compiling = std::ranges::binary_search(iterations_.stalls, after.id, {}, &CompileStall::pass);
    if (is_start_up && (iteration_ || !is_set_apart_)) gaps_.start_up.add(static_cast<double>(idle_ns), after.id);
    for (const IdlePart& part : host_.explain(before, after, idle_ns, is_compiling)) {
      count(part.use, part.duration_ns);
      if (is_start_up) continue;
      TimeSink& sink = sink_for(part.use, idle_ns >= kLongGapNs, part.cause, after);
      sink.time.add(static_cast<double>(part.duration_ns), after.id);
      if (sink.time.pass == after.id) sink.earlier_stack = stack_of(before);
    }
  }

  // Communication counts only where no computing hides it.
  void add_work(const TimelinePass& pass) {
    const int64_t new_ns = busy_.add(pass);
    if (!pass.disturbed && !is_set_apart_) gaps_.judged_busy_ns += static_cast<double>(new_ns);
    if (is_collective_[reader_.launch(pass.launch).kernel - 1] && !pass.disturbed) {
      collective_ = {iteration_, is_set_apart_ ? nullptr : &sink_for(TimeUse::Communication, false, nullptr, pass)};
      if (collective_.sink != nullptr) collective_.sink->time.add(static_cast<double>(new_ns), pass.id);
      return count(TimeUse::Communication, new_ns);
    }
    const int64_t own_ns = computing_.add(pass);
    count(pass.disturbed ? TimeUse::Disturbed : TimeUse::Compute, own_ns);
    const auto hidden_ns = static_cast<double>(own_ns - new_ns);
    if (collective_.sink != nullptr) collective_.sink->time.total_ns -= hidden_ns;
    if (collective_.iteration)
      gaps_.parts[*collective_.iteration][static_cast<size_t>(TimeUse::Communication)] -= hidden_ns;
  }

  struct LastCollective {
    std::optional<size_t> iteration;
    TimeSink* sink = nullptr;
  };

  const Reader& reader_;
  const Iterations& iterations_;
  HostActivity& host_;
  Id first_pass_;
  bool runs_once_;
  std::optional<NewPlaces> new_places_;  // Only where no iterations can be set apart.
  std::vector<bool> is_collective_;      // By kernel.
  std::vector<bool> is_judged_lane_;
  std::vector<uint32_t> stacks_;  // By pass. Empty where the capture has none.

  Gaps gaps_;
  std::map<std::tuple<TimeUse, bool, bool, Id, const std::string*>, TimeSink> sinks_;
  Coverage any_pass_;
  Coverage busy_;
  Coverage computing_;
  std::optional<TimelinePass> latest_;  // The pass that ends last, so far.
  LastCollective collective_;
  size_t next_copy_ = 0;
  const Activity* last_blamed_copy_ = nullptr;
  // Of the pass in hand.
  std::optional<size_t> iteration_;
  bool is_set_apart_ = false;
};

std::string part_name(Id run) { return fmt::format("gaps 2 of run {}", run); }

void list_time(auto& visit, auto& time) { visit(time.count, time.total_ns, time.longest_ns, time.pass); }

void list_sums(auto& visit, auto& gaps) {
  list_time(visit, gaps.start_up);
  visit(gaps.busy_ns, gaps.judged_busy_ns, gaps.judged_passes, gaps.judged_calls, gaps.late_kernels);
  for (auto& parts : gaps.parts) {
    for (auto& part : parts) visit(part);
  }
}

void list_sink(auto& visit, auto& sink) {
  visit(sink.is_long, sink.is_bounded, sink.stack, sink.name, sink.earlier_stack, sink.bytes, sink.is_pageable);
  list_time(visit, sink.time);
}

Gaps unpack_gaps(Unpacker unpacker) {
  constexpr int64_t kMostStretches = int64_t{1} << 40;
  Gaps gaps;
  gaps.parts.resize(unpacker.count(kTimeUseCount));
  list_sums(unpacker, gaps);
  gaps.sinks.resize(unpacker.count(12));
  for (TimeSink& sink : gaps.sinks) {
    sink.use = static_cast<TimeUse>(unpacker.number(0, kTimeUseCount - 1));
    list_sink(unpacker, sink);
    Unpacker::require(sink.time.total_ns > 0 && sink.time.count >= 0 && sink.time.count < kMostStretches);
  }
  return gaps;
}

}  // namespace

void Stretches::add(double duration_ns, Id next_pass) { add({1, duration_ns, duration_ns, next_pass}); }

void Stretches::add(const Stretches& other) {
  count += other.count;
  total_ns += other.total_ns;
  if (other.longest_ns <= longest_ns) return;
  longest_ns = other.longest_ns;
  pass = other.pass;
}

double Gaps::judged_span_ns() const {
  double span_ns = judged_busy_ns;
  for (const TimeSink& sink : sinks) span_ns += sink.use == TimeUse::Communication ? 0 : sink.time.total_ns;
  return span_ns;
}

void add_to_index(IndexFile& index, Id run, const Gaps& gaps) {
  Packer packer;
  packer(int64_t{std::ssize(gaps.parts)});
  list_sums(packer, gaps);
  packer(int64_t{std::ssize(gaps.sinks)});
  for (const TimeSink& sink : gaps.sinks) {
    packer(static_cast<int64_t>(sink.use));
    list_sink(packer, sink);
  }
  index.add_part(part_name(run), packer.bytes());
}

Gaps find_gaps(const Reader& reader, Id run, const Progress& progress) {
  return find_gaps(reader, run, find_iterations(reader, progress), progress);
}

Gaps find_gaps(const Reader& reader, Id run, const Iterations& iterations, const Progress& progress) {
  std::optional<std::string> part = IndexFile(reader).part(part_name(run));
  if (!part) {
    HostActivity host(reader, run, judged_process(iterations), progress);
    return measure_gaps(reader, run, Timeline(reader, run, progress), iterations, host, progress);
  }
  Gaps gaps = unpack_gaps(Unpacker(std::move(*part)));
  Unpacker::require(gaps.parts.size() == iterations.all.size());
  return gaps;
}

std::optional<Id> judged_process(const Iterations& iterations) {
  return iterations.all.empty() ? std::nullopt : std::optional(iterations.process);
}

Gaps measure_gaps(const Reader& reader, Id run, const Timeline& timeline, const Iterations& iterations,
                  HostActivity& host, const Progress& progress) {
  Account account(reader, run, timeline, iterations, host, progress);
  timeline.walk_passes([&](const TimelinePass& pass) { account.add(pass); });
  timeline.require_whole();
  return std::move(account).finish();
}

std::string source_of(const Reader& reader, const TimeSink& sink) {
  Stack stack = reader.stack(sink.stack);
  if (sink.use == TimeUse::DataLoading) {
    const auto outermost = std::find_if(stack.rbegin(), stack.rend(), is_data_loader);
    if (const Stack callers(outermost.base(), stack.end()); users_frame(callers)) stack = callers;
  }
  const std::optional<Frame> frame = users_frame(stack);
  return frame ? describe(*frame) : "";
}

}  // namespace wg::capture
