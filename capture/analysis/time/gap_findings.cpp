// Findings on the time in which no pass runs.
#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "capture/analysis/time/bottleneck_rules.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

enum class Cause { None, Launches, Idle, Waits, Copies, PageableCopies, DataLoading, Allocating };

// A smaller copy takes as long from pinned memory.
bool is_large_and_pageable(const TimeSink& sink) {
  constexpr double kLeastBytes = 64 << 10;
  return sink.is_pageable && sink.bytes >= kLeastBytes * static_cast<double>(sink.time.count);
}

// A line that reads a number back copies it and then waits, and so does one that uploads from pageable memory. Each
// has one cause, which takes both parts.
class Causes {
 public:
  explicit Causes(const Gaps& gaps) {
    for (const TimeSink& sink : gaps.sinks) {
      if (sink.is_bounded || sink.stack == 0) continue;
      if (sink.use == TimeUse::AfterWait) waiting_.insert(sink.stack);
      if (is_large_and_pageable(sink)) pageable_.insert(sink.stack);
    }
  }

  Cause of(const TimeSink& sink) const {
    constexpr double kTinyBytes = 4096;
    const bool is_tiny = sink.bytes < kTinyBytes * static_cast<double>(sink.time.count);
    switch (sink.use) {
      case TimeUse::Copies:
        if (is_large_and_pageable(sink)) return Cause::PageableCopies;
        return is_tiny && waiting_.contains(sink.stack) ? Cause::Waits : Cause::Copies;
      case TimeUse::AfterWait: return pageable_.contains(sink.stack) ? Cause::PageableCopies : Cause::Waits;
      case TimeUse::DataLoading: return Cause::DataLoading;
      case TimeUse::Allocating: return sink.is_long ? Cause::Idle : Cause::Allocating;
      case TimeUse::HostLate:
      case TimeUse::Queued: return sink.is_long ? Cause::Idle : Cause::Launches;
      default: return Cause::None;
    }
  }

 private:
  std::set<Id> waiting_;
  std::set<Id> pageable_;
};

// The sinks that have one cause.
struct Sum {
  Sum(const Reader& reader, const Gaps& gaps, Cause cause) {
    const Causes causes(gaps);
    for (size_t index = 0; index < gaps.sinks.size(); ++index) {
      const TimeSink& sink = gaps.sinks[index];
      if (causes.of(sink) != cause) continue;
      sinks.push_back(&sink);
      by_use[static_cast<size_t>(sink.use)].add(sink.time);
      lines.add(source_of(reader, sink), sink.time.total_ns, index);
    }
    if (sinks.empty()) return;
    worst = &gaps.sinks[lines.worst_example()];
    for (const TimeSink* sink : sinks) {
      if (sink->stack == worst->stack && sink->time.longest_ns > worst->time.longest_ns) worst = sink;
    }
  }

  const Stretches& of(TimeUse use) const { return by_use[static_cast<size_t>(use)]; }

  Bottleneck finding(const char* kind, const std::string& title, const std::string& evidence, const char* advice,
                     std::vector<Remedy> remedies) const {
    return {.kind = kind,
            .at_stake_ns = lines.total_ns(),
            .title = title,
            .evidence = evidence,
            .advice = advice,
            .remedies = std::move(remedies),
            .pass = worst->time.pass,
            .lines = lines.worst()};
  }

  std::vector<const TimeSink*> sinks;
  std::array<Stretches, kTimeUseCount> by_use;
  LineSums lines;
  const TimeSink* worst = nullptr;  // Of the worst line.
};

std::string mean_and_longest(const Stretches& time) {
  return fmt::format("{} on average, and {} at most",
                     format_duration(time.total_ns / static_cast<double>(std::max<int64_t>(time.count, 1))),
                     format_duration(time.longest_ns));
}

Bottleneck idle_finding(const Reader& reader, const Gaps& gaps, const Sum& sum) {
  Stretches idle = sum.of(TimeUse::HostLate);
  idle.add(sum.of(TimeUse::Queued));
  const Stretches& allocating = sum.of(TimeUse::Allocating);
  const bool allocates = allocating.total_ns >= idle.total_ns;
  std::string evidence = fmt::format("All passes take {}.", format_duration(gaps.judged_busy_ns));
  if (idle.count > 0) evidence += fmt::format(" The host's other work takes {}.", mean_and_longest(idle));
  if (allocates)
    evidence +=
        fmt::format(" It spends {} of the gaps allocating or freeing memory.", format_duration(allocating.total_ns));
  const std::string earlier = SourceLines(reader).of(sum.worst->earlier_stack);
  if (sum.worst->is_bounded && !earlier.empty())
    evidence += fmt::format(" The cause lies before that line's launch, and after the one at {}.", earlier);
  const char* advice = "Find what the host does there, and do it while the device is busy.";
  if (allocates) advice = "Allocate once, and reuse the memory.";
  Remedy remedy{allocates ? "reuse_memory" : "overlap_host_work"};
  if (2 * sum.of(TimeUse::Queued).total_ns > sum.lines.total_ns()) {
    evidence =
        fmt::format("The next pass had been submitted, and waited for {}.", mean_and_longest(sum.of(TimeUse::Queued)));
    advice = "Look for work that is not recorded, such as drawing or another process's, and for waits between queues.";
    remedy = {"find_other_work"};
  }
  const std::string count = counted(std::max(idle.count, allocating.count), "long gap", "long gaps");
  return sum.finding("idle", "The device idles in " + count, evidence, advice, {remedy});
}

Bottleneck wait_finding(const Sum& sum) {
  const Stretches& idle = sum.of(TimeUse::AfterWait);
  return sum.finding(
      "waits", "The device runs dry after the host waits for it",
      fmt::format("It stands still in {}, for {}.", counted(idle.count, "gap", "gaps"), mean_and_longest(idle)),
      "Submit the next work before waiting, and read results back less often. In PyTorch, .item(), .cpu() "
      "and `if tensor` all wait: keep sums on the device, and read them once.",
      {{"wait_less"}});
}

// "4.00 ms of it is “host to device”, which moves 38.1 MiB at 10.0 GB/s."
std::string describe_traffic(const Sum& sum) {
  constexpr double kMostBytes = 1e18;
  std::map<std::string_view, std::pair<double, double>> by_name;  // Times and bytes.
  for (const TimeSink* sink : sum.sinks) {
    if (sink->use != TimeUse::Copies) continue;
    by_name[sink->name].first += sink->time.total_ns;
    by_name[sink->name].second += sink->bytes;
  }
  if (by_name.empty()) return {};
  const auto most = std::ranges::max_element(by_name, {}, [](const auto& one) { return one.second.first; });
  const auto [total_ns, bytes] = most->second;
  const std::string text =
      fmt::format("{} of it is “{}”", format_duration(total_ns), shortened(std::string(most->first)));
  if (bytes <= 0) return text + ".";
  return fmt::format("{}, which moves {} at {}.", text, format_bytes(std::llround(std::min(bytes, kMostBytes))),
                     format_rate(bytes * 1e9 / total_ns, "B/s"));
}

std::optional<Bottleneck> finding_for(const Reader& reader, const Gaps& gaps, Cause cause) {
  const Sum sum(reader, gaps, cause);
  if (sum.sinks.empty()) return std::nullopt;
  const int64_t copies = sum.of(TimeUse::Copies).count;
  switch (cause) {
    case Cause::Idle: return idle_finding(reader, gaps, sum);
    case Cause::Waits: return sum.of(TimeUse::AfterWait).count > 1 ? std::optional(wait_finding(sum)) : std::nullopt;
    case Cause::Copies:
      return sum.finding(
          "copies", "No pass runs during " + counted(copies, "copy or fill", "copies and fills"), describe_traffic(sum),
          "Keep data where it is used, or copy it on another queue while passes run, from pinned memory on the host.",
          {{"overlap_copies"}, {"pin_memory"}});
    case Cause::PageableCopies:
      return sum.finding(
          "pageable_copies", "The device waits for " + counted(copies, "copy", "copies") + " of pageable memory",
          describe_traffic(sum),
          "Use pinned memory, which is faster and does not hold up the host. In PyTorch: pin_memory=True "
          "in the DataLoader, and .to(device, non_blocking=True).",
          {{"pin_memory"}});
    case Cause::DataLoading:
      return sum.finding(
          "data_loading", "The device waits for the data loader",
          fmt::format("A batch holds it up for {}.", mean_and_longest(sum.of(TimeUse::DataLoading))),
          "Load in the background with more workers (num_workers), or make each sample cheaper to prepare.",
          {{"more_loader_workers"}});
    case Cause::Allocating:
      return sum.finding("allocating", "The device idles while the host allocates and frees memory",
                         fmt::format("A gap loses {}.", mean_and_longest(sum.of(TimeUse::Allocating))),
                         "Allocate once, and reuse the memory. In PyTorch, do not call empty_cache() in the loop.",
                         {{"reuse_memory"}});
    default: return std::nullopt;
  }
}

}  // namespace

std::vector<Bottleneck> find_gap_causes(const Reader& reader, const Gaps& gaps) {
  std::vector<Bottleneck> findings;
  for (const Cause cause :
       {Cause::Idle, Cause::Waits, Cause::Copies, Cause::PageableCopies, Cause::DataLoading, Cause::Allocating}) {
    if (std::optional<Bottleneck> finding = finding_for(reader, gaps, cause)) findings.push_back(std::move(*finding));
  }
  return findings;
}

std::optional<Bottleneck> find_launch_cost(const Reader& reader, const Timing& timing, const Gaps& gaps,
                                           const ShortPasses& short_ones) {
  constexpr int64_t kLeastShortPasses = 8;
  Sum sum(reader, gaps, Cause::Launches);
  const Stretches& late = sum.of(TimeUse::HostLate);
  const Stretches& queued = sum.of(TimeUse::Queued);
  double gaps_ns = late.total_ns + queued.total_ns;
  const double short_ns = short_ones.count >= kLeastShortPasses ? short_ones.at_stake_ns : 0;
  // Timing widens gaps, and uninstrumented runs show how much room there is for them.
  if (timing.uninstrumented.count > 0)
    gaps_ns = std::min(gaps_ns, std::max(timing.uninstrumented.median_ns - gaps.judged_busy_ns, 0.0));
  if (gaps_ns + short_ns <= 0) return std::nullopt;

  std::vector<std::string> sentences;
  if (gaps_ns > 0) {
    const int64_t count = late.count + queued.count;
    sentences.push_back(fmt::format("The device idles for {} in {} between passes, {} on average, and works for {}.",
                                    format_duration(gaps_ns), counted(count, "short gap", "short gaps"),
                                    format_duration(gaps_ns / static_cast<double>(count)),
                                    format_duration(gaps.judged_busy_ns)));
  }
  if (short_ns > 0) {
    sentences.push_back(fmt::format("{} of under {} take {}.", counted(short_ones.count, "pass", "passes"),
                                    format_duration(kShortPassNs), format_duration(short_ones.total_ns)));
    for (const LineAtStake& line : short_ones.lines) sum.lines.add(line.source, line.at_stake_ns);
  }
  // The time at stake is on the scale of an uninstrumented run, in which passes may overlap.
  const double busy_ns = timing.uninstrumented.count > 0
                             ? std::min(gaps.judged_busy_ns, timing.uninstrumented.median_ns)
                             : gaps.judged_busy_ns;
  const bool host_is_slow = late.total_ns > queued.total_ns + short_ns;
  Bottleneck finding{
      .kind = "launch_bound",
      .at_stake_ns = gaps_ns + short_ns,
      .title = gaps_ns + short_ns >= busy_ns / 2 ? "Bound by launches" : "Partly bound by launches",
      .evidence = join(sentences, " "),
      .advice = host_is_slow ? "Submit many passes at once, in a CUDA graph or one command buffer."
                             : "Launch fewer and larger passes: fuse them, or use a larger batch.",
      .remedies = host_is_slow ? std::vector<Remedy>{{"use_graph"}} : std::vector<Remedy>{{"fuse"}, {"larger_batch"}},
      .pass = short_ns > gaps_ns ? short_ones.pass : sum.worst->time.pass,
      .lines = sum.lines.worst()};
  constexpr int64_t kLeastInGraph = 8;
  const bool is_graph =
      reader.info("api") == "cuda" && gaps.judged_calls > 0 && gaps.judged_passes / kLeastInGraph >= gaps.judged_calls;
  if (is_graph && !host_is_slow) {
    finding.kind = "short_kernels";
    finding.title = "The graph's kernels are too short to fill the device";
  }
  return finding;
}

// Compiling a function a second time is usual, when the compiler learns that a size varies. So is new code in the first
// two iterations, which make the optimiser's state and capture graphs.
std::optional<Bottleneck> find_recompiling(const Reader& reader, const Iterations& iterations) {
  const auto is_late = [&](const CompileStall& stall) {
    const std::optional<size_t> index = iterations.holding(stall.pass);
    return index && *index >= 2;
  };
  std::set<Id> recompiles;
  std::set<std::optional<size_t>> late_iterations;
  SourceLines sources(reader);
  LineSums lines;
  Stretches time;
  for (size_t index = 0; index < iterations.stalls.size(); ++index) {
    const CompileStall& stall = iterations.stalls[index];
    if (!stall.is_recompile && !is_late(stall)) continue;
    if (stall.is_recompile) recompiles.insert(stall.new_pass);
    if (is_late(stall)) late_iterations.insert(iterations.holding(stall.pass));
    lines.add(sources.of(reader.pass(stall.new_pass).stack), static_cast<double>(stall.duration_ns), index);
    time.add(static_cast<double>(stall.duration_ns), stall.new_pass);
  }
  const bool is_named = recompiles.size() >= 2;
  if (!is_named && late_iterations.size() < 3) return std::nullopt;
  return Bottleneck{
      .kind = "recompiling",
      .at_stake_ns = time.total_ns,
      .title = is_named
                   ? fmt::format("torch.compile compiles again, {} times", recompiles.size())
                   : fmt::format("New kernels are compiled or loaded in {} later iterations", late_iterations.size()),
      .evidence = fmt::format("Before the new code runs, the device idles for {}.", mean_and_longest(time)),
      .advice = is_named
                    ? "TORCH_LOGS=recompiles names the guard that failed. Mark sizes that vary as dynamic, and pass "
                      "numbers that change as tensors."
                    : "Pad inputs to a few shapes, and keep values that change out of constants and static arguments.",
      .remedies = {{is_named ? "dynamic_shapes" : "fewer_shapes"}},
      .pass = iterations.stalls[lines.worst_example()].new_pass,
      .lines = lines.worst()};
}

Bottleneck describe_start_up(const Gaps& gaps, const Iterations& iterations) {
  constexpr int64_t kManyKernels = 4;
  const Stretches& start_up = gaps.start_up;
  const std::string where =
      iterations.sets_apart()
          ? fmt::format("They lie in iterations that are set apart, and the findings are about the {} steady ones.",
                        iterations.count(Iteration::Phase::Steady))
          : "They lie before new work, where programs load and compile. With no iterations to compare, a stall of the "
            "program's own cannot be told from that.";
  return {.kind = "start_up",
          .title = fmt::format("Gaps of {} are taken for start-up, and left out", format_duration(start_up.total_ns)),
          .evidence = fmt::format("{} The longest lasts {}.", where, format_duration(start_up.longest_ns)),
          .advice = gaps.late_kernels < kManyKernels
                        ? ""
                        : fmt::format("{} kernels first run in the second half of the passes, so the other findings "
                                      "may be those of warming up or autotuning. Record more steps.",
                                      gaps.late_kernels),
          .remedies = gaps.late_kernels < kManyKernels ? std::vector<Remedy>() : std::vector<Remedy>{{"record_longer"}},
          .pass = start_up.pass};
}

}  // namespace wg::capture
