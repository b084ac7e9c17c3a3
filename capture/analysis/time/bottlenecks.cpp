#include "capture/analysis/time/bottlenecks.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/roofline.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

constexpr size_t kMostFindings = 5;
constexpr double kLeastShare = 0.05;
constexpr double kLeastNs = 10'000;
constexpr double kLeastGapsNs = 100'000;  // Where no uninstrumented runs tell them from the recorder's doing.
// An empty kernel takes about half of this.
constexpr double kShortPassNs = 4000;
constexpr int64_t kLeastShortPasses = 8;

std::string percent(double share) { return fmt::format("{:.{}f}%", share * 100, share > 0 && share < 0.01 ? 1 : 0); }
std::string passes_of(int64_t count) { return counted(count, "pass", "passes"); }

// Library kernels have names of hundreds of letters, and the link leads to the whole.
std::string shortened(const std::string& name) {
  constexpr size_t kLongest = 60;
  return name.size() <= kLongest ? name : fmt::format("{}…", utf8_prefix(name, kLongest - 1));
}

// NVIDIA's Vulkan driver has a "Local Memory Size", which is left out since it is not one.
std::string spills_of(const Kernel& kernel) {
  // The slow paths of sinf and its kin reserve less than this, and seldom touch it.
  constexpr int64_t kLeastLocalBytes = 64;
  if (const int64_t bytes = property_of(kernel, "local_bytes"); bytes >= kLeastLocalBytes)
    return fmt::format("keeps {} for each thread in local memory", format_bytes(bytes));
  for (const char* statistic : {"Spilled VGPRs", "Spill Count"}) {
    if (const int64_t count = property_of(kernel, statistic); count > 0)
      return fmt::format("has {} spills by its driver's count", count);
  }
  return {};
}

enum class Reason { Short, Memory, Arithmetic, FewBlocks, Spills, LowOccupancy, BelowCeilings };

struct Verdict {
  Reason cause;
  double share_at_stake = 1;  // Of the workload's time.
};

bool is_low(const DeviceFacts& device, const Occupancy& occupancy, const Kernel& kernel, double blocks,
            const Work& work) {
  // Tensor cores are kept busy by few warps with large tiles. Without counters, a kernel that asks for more shared
  // memory than the default limit is taken to be of that sort.
  constexpr int64_t kDefaultSharedBytes = int64_t{48} << 10;
  const bool is_by_design = work.basis == Basis::None
                                ? property_of(kernel, "shared_bytes") > kDefaultSharedBytes
                                : work.counters.tensor_flops > 0 || property_of(kernel, "matrix_units") > 0;
  const bool blocks_wait = blocks > static_cast<double>(occupancy.resident_blocks * device.multiprocessors);
  return !is_by_design && blocks_wait && occupancy.limit != Occupancy::Limit::None &&
         occupancy.share <= (occupancy.limit == Occupancy::Limit::BlockSize ? 0.5 : 1.0 / 3);
}

// The first cause that fits, so that no time is at stake twice.
std::optional<Verdict> judge(const Reader& reader, const DeviceFacts& device, const Workload& workload,
                             double overlap) {
  if (workload.timed == 0 || workload.total_ns <= 0) return std::nullopt;
  const Work& work = workload.work;
  if (workload.total_ns < kShortPassNs * static_cast<double>(workload.timed)) return Verdict{Reason::Short};
  if (work.bound == Bound::Memory || work.bound == Bound::Cache) return Verdict{Reason::Memory};
  if (work.bound == Bound::Arithmetic) return Verdict{Reason::Arithmetic};

  const auto unused = [&](double used) { return 1 - std::max(used, work.utilisation()); };
  const Launch& launch = reader.launch(workload.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  // A collective's time is that of the network and of the slowest rank, and it takes few blocks on purpose.
  if (is_collective(kernel)) return std::nullopt;
  const double blocks = volume_of(launch.grid);
  const auto multiprocessors = static_cast<double>(device.multiprocessors);
  if (blocks >= 1 && blocks * overlap <= multiprocessors / 2)
    return Verdict{Reason::FewBlocks, unused(blocks * overlap / multiprocessors)};
  if (!spills_of(kernel).empty()) return Verdict{Reason::Spills, unused(0)};
  if (const auto occupancy = occupancy_of(device, kernel);
      occupancy && is_low(device, *occupancy, kernel, blocks, work))
    return Verdict{Reason::LowOccupancy, unused(occupancy->share)};
  if (work.bound == Bound::Neither) return Verdict{Reason::BelowCeilings, unused(0)};
  return std::nullopt;
}

// The workloads that have one cause.
struct Tally {
  int64_t passes = 0;
  double total_ns = 0;
  double at_stake_ns = 0;
  const Workload* worst = nullptr;
  double worst_ns = 0;
};

// `overlap` is how many passes run at once, on average.
std::map<Reason, Tally> tally_causes(const Reader& reader, const Roofline& roofline, double overlap) {
  std::map<Reason, Tally> tallies;
  for (const Workload& workload : roofline.workloads) {
    const std::optional<Verdict> verdict = judge(reader, roofline.device, workload, overlap);
    if (!verdict) continue;
    const double at_stake_ns = workload.total_ns * verdict->share_at_stake;
    Tally& tally = tallies[verdict->cause];
    tally.passes += workload.timed;
    tally.total_ns += workload.total_ns;
    tally.at_stake_ns += at_stake_ns;
    if (tally.worst != nullptr && at_stake_ns <= tally.worst_ns) continue;
    tally.worst = &workload;
    tally.worst_ns = at_stake_ns;
  }
  return tallies;
}

std::string memory_use(const Work& work) {
  return fmt::format("moves {}, {} of the ceiling", format_rate(work.bytes_per_second(), "B/s"),
                     percent(work.memory_share));
}

std::string arithmetic_use(const Work& work) {
  std::vector<std::string> parts;
  if (work.arithmetic_share() > 0) {
    const bool by_tensor = work.arithmetic_share() == work.tensor_share;
    const double flops = by_tensor ? work.counters.tensor_flops : work.counters.fp32_flops;
    parts.push_back(
        fmt::format("does {}, {} of the {} ceiling",
                    format_rate((std::isnan(flops) ? work.flops : flops) * 1e9 / work.duration_ns, "FLOP/s"),
                    percent(work.arithmetic_share()), by_tensor ? "tensor" : "fp32"));
  }
  if (const double busy = std::fmax(work.counters.sm_percent, work.counters.tensor_percent); !std::isnan(busy))
    parts.push_back(fmt::format("keeps the multiprocessors {} busy", percent(busy / 100)));
  return parts.empty() ? "does no arithmetic" : join(parts, ", and ");
}

const char* arithmetic_advice(const DeviceFacts& device, const Work& work) {
  const bool is_fp32 = work.arithmetic_share() == work.fp32_share && work.fp32_share >= kBoundShare;
  if (!is_fp32 || device.tensor_flops_per_second == 0)
    return "Tuning will gain little: execute fewer operations, or use a narrower type.";
  return work.basis == Basis::Counts
             ? "Do less arithmetic, or move matmuls to the tensor cores with --precision fp16 --weights fp16."
             : "Do less arithmetic, or move matmuls to the tensor cores with a narrower type.";
}

// The words of a finding on kernels. The title follows a number of passes, and the evidence a kernel's name.
struct Words {
  const char* kind;
  std::string title;
  std::string evidence;
  const char* advice;
};

Words occupancy_words(const Occupancy& occupancy, const Kernel& kernel, const Work& work) {
  std::string cause = fmt::format("blocks of only {:.0f} threads", volume_of(kernel.workgroup));
  const char* advice = "Use blocks of 128 threads or more.";
  if (occupancy.limit == Occupancy::Limit::Registers) {
    cause = fmt::format("{} registers for each thread", property_of(kernel, "registers"));
    advice = "Keep fewer values live, with smaller tiles or less unrolling, or cap the registers with launch bounds.";
  } else if (occupancy.limit == Occupancy::Limit::SharedMemory) {
    cause = fmt::format("{} of shared memory for each block", format_bytes(property_of(kernel, "shared_bytes")));
    advice = "Use smaller tiles in shared memory, or more threads for each tile.";
  }
  const double achieved = work.counters.occupancy_percent;
  return {"low_occupancy", "Low occupancy",
          fmt::format("can fill {} of a multiprocessor's threads, because of its {}{}", percent(occupancy.share), cause,
                      std::isnan(achieved) ? "" : fmt::format(", and achieves {}", percent(achieved / 100))),
          advice};
}

Words words_for(Reason cause, const Reader& reader, const DeviceFacts& device, const Workload& worst) {
  const Work& work = worst.work;
  const Launch& launch = reader.launch(worst.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  switch (cause) {
    case Reason::Memory:
      return {"memory_bound", "Bound by memory",
              memory_use(work) + (work.bound == Bound::Cache ? ", so a cache serves it" : ""),
              "Move fewer bytes: fuse these passes with their neighbours, or store narrower types."};
    case Reason::Arithmetic:
      return {"arithmetic_bound", "Bound by arithmetic", arithmetic_use(work), arithmetic_advice(device, work)};
    case Reason::FewBlocks:
      return {
          "few_blocks", "Too few blocks",
          fmt::format("launches {} on {} multiprocessors",
                      counted(static_cast<int64_t>(volume_of(launch.grid)), "block", "blocks"), device.multiprocessors),
          "Use a larger batch or smaller tiles, split long reductions, or run independent work beside them."};
    case Reason::Spills:
      return {"spills", "Registers spill", spills_of(kernel),
              "Keep fewer values live, and index private arrays only by constants."};
    case Reason::LowOccupancy: return occupancy_words(occupancy_of(device, kernel).value_or(Occupancy()), kernel, work);
    case Reason::Short:
    case Reason::BelowCeilings: break;
  }
  return {"below_ceilings", "Far below the ceilings", memory_use(work) + ", and " + arithmetic_use(work),
          "Give each pass more work, or look in its code for scattered reads, long dependent chains and barriers."};
}

Bottleneck kernel_finding(Reason cause, const Tally& tally, const Reader& reader, const Roofline& roofline) {
  const Workload& worst = *tally.worst;
  const Words words = words_for(cause, reader, roofline.device, worst);
  return {.kind = words.kind,
          .at_stake_ns = tally.at_stake_ns,
          .title = fmt::format("{} in {}, {} of the kernels' time", words.title, passes_of(tally.passes),
                               percent(tally.total_ns / roofline.total_ns)),
          .evidence =
              fmt::format("{} takes {}{} and {}.", shortened(name_of(reader, worst)), format_duration(worst.total_ns),
                          worst.timed > 1 ? " in " + passes_of(worst.timed) : "", words.evidence),
          .advice = words.advice,
          .pass = worst.pass,
          .is_on_roofline = worst.work.basis != Basis::None};
}

std::optional<Bottleneck> launch_finding(const Timing& timing, const Gaps& gaps, const Tally& short_ones) {
  double gaps_ns = gaps.late.total_ns + gaps.queued.total_ns;
  const double short_ns = short_ones.passes >= kLeastShortPasses ? short_ones.at_stake_ns : 0;
  // Timing widens gaps, and uninstrumented runs show how much room there is for them.
  if (timing.uninstrumented.count > 0)
    gaps_ns = std::min(gaps_ns, std::max(timing.uninstrumented.median_ns - gaps.busy_ns, 0.0));
  if (gaps_ns + short_ns <= 0) return std::nullopt;

  std::vector<std::string> sentences;
  if (gaps_ns > 0) {
    const int64_t count = gaps.late.count + gaps.queued.count;
    sentences.push_back(fmt::format("The device idles for {} in {} between passes, {} on average, and works for {}.",
                                    format_duration(gaps_ns), counted(count, "short gap", "short gaps"),
                                    format_duration(gaps_ns / static_cast<double>(count)),
                                    format_duration(gaps.busy_ns)));
  }
  if (short_ns > 0) {
    sentences.push_back(fmt::format("{} of under {} take {}.", passes_of(short_ones.passes),
                                    format_duration(kShortPassNs), format_duration(short_ones.total_ns)));
  }
  // The time at stake is on the scale of an uninstrumented run, in which passes may overlap.
  const double busy_ns =
      timing.uninstrumented.count > 0 ? std::min(gaps.busy_ns, timing.uninstrumented.median_ns) : gaps.busy_ns;
  const bool host_is_slow = gaps.late.total_ns > gaps.queued.total_ns + short_ns;
  const Stretches& worst = host_is_slow || gaps.queued.count == 0 ? gaps.late : gaps.queued;
  return Bottleneck{.kind = "launch_bound",
                    .at_stake_ns = gaps_ns + short_ns,
                    .title = gaps_ns + short_ns >= busy_ns / 2 ? "Bound by launches" : "Partly bound by launches",
                    .evidence = join(sentences, " "),
                    .advice = host_is_slow ? "Submit many passes at once, in a CUDA graph or one command buffer."
                                           : "Launch fewer and larger passes: fuse them, or use a larger batch.",
                    .pass = short_ns > gaps_ns ? short_ones.worst->pass : worst.pass};
}

Bottleneck idle_finding(const Gaps& gaps) {
  const Stretches& idle = gaps.long_ones;
  const bool allocates = gaps.allocating_ns >= idle.total_ns / 2;
  return {"idle",
          idle.total_ns,
          "The device idles in " + counted(idle.count, "long gap", "long gaps"),
          fmt::format("The longest lasts {}, and all passes take {}.{}", format_duration(idle.longest_ns),
                      format_duration(gaps.busy_ns),
                      allocates ? fmt::format(" The host spends {} of the gaps allocating or freeing memory.",
                                              format_duration(gaps.allocating_ns))
                                : ""),
          allocates ? "Allocate once, and reuse the memory."
                    : "Find what the host does there, and do it while the device is busy.",
          idle.pass};
}

Bottleneck wait_finding(const Stretches& waits) {
  return {"waits",
          waits.total_ns,
          "The device runs dry after " + counted(waits.count, "wait", "waits") + " of the host",
          fmt::format("It stands still for {} on average until the next pass, and {} at most.",
                      format_duration(waits.total_ns / static_cast<double>(waits.count)),
                      format_duration(waits.longest_ns)),
          "Submit the next work before waiting, and read results back less often.",
          waits.pass};
}

Bottleneck copy_finding(const Gaps& gaps) {
  constexpr double kMostBytes = 1e18;
  const auto& [name, most] =
      *std::ranges::max_element(gaps.traffic, {}, [](const auto& one) { return one.second.total_ns; });
  std::string evidence = fmt::format("{} of it is “{}”", format_duration(most.total_ns), shortened(name));
  if (most.bytes > 0) {
    evidence += fmt::format(", which moves {} at {}", format_bytes(std::llround(std::min(most.bytes, kMostBytes))),
                            format_rate(most.bytes * 1e9 / most.total_ns, "B/s"));
  }
  return {"copies",
          gaps.copies.total_ns,
          "No pass runs during " + counted(gaps.copies.count, "copy or fill", "copies and fills"),
          evidence + ".",
          "Keep data where it is used, or copy it on another queue while passes run, from pinned memory on the host.",
          gaps.copies.pass};
}

Bottleneck start_up_finding(const Gaps& gaps) {
  constexpr int64_t kManyKernels = 4;
  const Stretches& start_up = gaps.start_up;
  return {.kind = "start_up",
          .title = fmt::format("Gaps of {} are taken for start-up, and left out", format_duration(start_up.total_ns)),
          .evidence = fmt::format("They lie before new work, where programs load and compile. The longest lasts {}.",
                                  format_duration(start_up.longest_ns)),
          .advice = gaps.late_kernels < kManyKernels
                        ? ""
                        : fmt::format("{} kernels first run in the second half of the passes, so the other findings "
                                      "may be those of warming up or autotuning. Record more steps.",
                                      gaps.late_kernels),
          .pass = start_up.pass};
}

}  // namespace

std::vector<Bottleneck> list_bottlenecks(const Reader& reader, const Timing& timing, const Progress& progress) {
  if (timing.typical_run == 0) return {};
  const Roofline roofline = analyse_roofline(reader, timing, progress);
  // Where most passes are disturbed, the rest show the recorder's pace and not the program's.
  const bool has_true_pace = timing.whole.timed * 2 > timing.whole.passes;
  const Gaps gaps =
      has_true_pace ? find_gaps(reader, timing.typical_run, progress) : Gaps{.busy_ns = roofline.total_ns};
  const double overlap = has_true_pace && gaps.busy_ns > 0 ? timing.whole.total_ns / gaps.busy_ns : 1;
  // Passes that overlap, or that timing has lengthened, add up to more than a run can gain.
  const double true_ns = timing.uninstrumented.count > 0 ? std::min(timing.uninstrumented.median_ns, roofline.total_ns)
                                                         : roofline.total_ns / overlap;
  std::map<Reason, Tally> tallies = tally_causes(reader, roofline, overlap);
  std::vector<Bottleneck> findings;
  for (auto& [cause, tally] : tallies) {
    tally.at_stake_ns *= true_ns / roofline.total_ns;
    if (cause != Reason::Short && tally.at_stake_ns >= std::max(kLeastNs, kLeastShare * true_ns))
      findings.push_back(kernel_finding(cause, tally, reader, roofline));
  }
  // With uninstrumented runs to show the latency, what lies between timed passes is the instrumentation's doing.
  const bool has_true_gaps = timing.uninstrumented.count == 0;
  const double least_ns = has_true_gaps ? std::max(kLeastGapsNs, kLeastShare * gaps.working_span_ns())
                                        : std::max(kLeastNs, kLeastShare * timing.uninstrumented.median_ns);
  if (auto finding = launch_finding(timing, gaps, tallies[Reason::Short]); finding && finding->at_stake_ns >= least_ns)
    findings.push_back(std::move(*finding));
  if (has_true_gaps && gaps.long_ones.total_ns >= least_ns) findings.push_back(idle_finding(gaps));
  if (has_true_gaps && gaps.after_waits.count > 1 && gaps.after_waits.total_ns >= least_ns)
    findings.push_back(wait_finding(gaps.after_waits));
  if (has_true_gaps && gaps.copies.total_ns >= least_ns) findings.push_back(copy_finding(gaps));

  std::ranges::stable_sort(findings, std::greater{}, &Bottleneck::at_stake_ns);
  findings.resize(std::min(findings.size(), kMostFindings));
  if (has_true_gaps && gaps.start_up.total_ns >= std::max<double>(least_ns, kLongGapNs))
    findings.push_back(start_up_finding(gaps));
  for (Bottleneck& finding : findings) finding.launch = reader.pass(finding.pass).launch;
  return findings;
}

}  // namespace wg::capture
