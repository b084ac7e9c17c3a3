#include "capture/analysis/time/bottlenecks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "capture/analysis/time/bottleneck_rules.h"
#include "capture/analysis/time/kernel_names.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

constexpr size_t kMostFindings = 5;
constexpr double kLeastShare = 0.05;
constexpr double kLeastNs = 10'000;
constexpr double kLeastGapsNs = 100'000;  // Where no uninstrumented runs tell them from the recorder's doing.

std::string passes_of(int64_t count) { return counted(count, "pass", "passes"); }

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
  const bool is_by_design = work.basis == Basis::None || work.basis == Basis::Shapes
                                ? property_of(kernel, "shared_bytes") > kDefaultSharedBytes
                                : work.counters.tensor_flops > 0 || property_of(kernel, "matrix_units") > 0;
  const bool blocks_wait = blocks > static_cast<double>(occupancy.resident_blocks * device.multiprocessors);
  return !is_by_design && blocks_wait && occupancy.limit != Occupancy::Limit::None &&
         occupancy.share <= (occupancy.limit == Occupancy::Limit::BlockSize ? 0.5 : 1.0 / 3);
}

bool is_short(const Workload& workload) {
  return workload.total_ns < kShortPassNs * static_cast<double>(workload.timed);
}

// The part of a workload that these rules judge: what is steady, and on no slow path.
struct Judged {
  double share = 1;  // Of its time.
  Totals totals;
  bool is_frameworks_own = false;
  std::vector<const Site*> sites;
};

std::vector<Judged> judged_parts(const Reader& reader, const Timing& timing, const Roofline& roofline) {
  std::vector<Judged> parts(roofline.workloads.size());
  if (timing.has_repeats) return parts;
  for (const Site& site : roofline.sites) {
    const size_t place = roofline.by_launch[site.launch - 1];
    if (place == SIZE_MAX || takes_a_slow_path(reader, roofline.device, site)) continue;
    parts[place].totals.add(site.totals);
    parts[place].is_frameworks_own |= site.is_frameworks_own;
    parts[place].sites.push_back(&site);
  }
  std::vector<double> timed_ns(parts.size());
  for (const StepTiming& step : timing.steps) timed_ns[roofline.by_launch[step.launch - 1]] += step.total_ns;
  for (size_t place = 0; place < parts.size(); ++place) {
    // Counters are read for chosen passes, which the user wants judged wherever they lie.
    const Workload& workload = roofline.workloads[place];
    if (timed_ns[place] > 0 && (workload.counted == 0 || is_short(workload)))
      parts[place].share = parts[place].totals.total_ns / timed_ns[place];
  }
  return parts;
}

// The first cause that fits, so that no time is at stake twice.
std::optional<Verdict> judge(const Reader& reader, const DeviceFacts& device, const Workload& workload,
                             const Judged& part, double overlap) {
  if (workload.timed == 0 || workload.total_ns * part.share <= 0) return std::nullopt;
  const Work& work = workload.work;
  if (is_short(workload)) return Verdict{Reason::Short};
  // An operator that runs at a ceiling does what it was asked for as fast as it can be done.
  const double all = work.basis == Basis::Shapes ? 0 : 1;
  if (work.bound == Bound::Memory || work.bound == Bound::Cache) return Verdict{Reason::Memory, all};
  if (work.bound == Bound::Arithmetic) return Verdict{Reason::Arithmetic, all};

  const auto unused = [&](double used) { return 1 - std::max(used, work.utilisation()); };
  const Launch& launch = reader.launch(workload.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  // A collective's time is that of the network and of the slowest rank, and it takes few blocks on purpose.
  if (is_collective(kernel)) return std::nullopt;
  const double blocks = volume_of(launch.grid);
  const auto multiprocessors = static_cast<double>(device.multiprocessors);
  if (blocks >= 1 && blocks * overlap <= multiprocessors / 2)
    return Verdict{Reason::FewBlocks, unused(blocks * overlap / multiprocessors)};
  if (part.is_frameworks_own && work.basis != Basis::Counters) return std::nullopt;
  if (!spills_of(kernel).empty()) return Verdict{Reason::Spills, unused(0)};
  if (const auto occupancy = occupancy_of(device, kernel);
      occupancy && is_low(device, *occupancy, kernel, blocks, work))
    return Verdict{Reason::LowOccupancy, unused(occupancy->share)};
  if (work.bound == Bound::Neither && work.basis != Basis::Shapes) return Verdict{Reason::BelowCeilings, unused(0)};
  return std::nullopt;
}

// The workloads that have one cause.
struct Tally {
  int64_t passes = 0;
  double total_ns = 0;
  double at_stake_ns = 0;
  const Workload* worst = nullptr;
  double worst_ns = 0;
  const Judged* worst_part = nullptr;
  LineSums lines;
};

// `overlap` is how many passes run at once, on average.
std::map<Reason, Tally> tally_causes(const Reader& reader, const Roofline& roofline, const std::vector<Judged>& parts,
                                     double overlap) {
  SourceLines sources(reader);
  std::map<Reason, Tally> tallies;
  for (size_t place = 0; place < parts.size(); ++place) {
    const Workload& workload = roofline.workloads[place];
    const Judged& part = parts[place];
    const std::optional<Verdict> verdict = judge(reader, roofline.device, workload, part, overlap);
    if (!verdict) continue;
    const double total_ns = workload.total_ns * part.share;
    // With nothing at stake, the slowest is still the one to show.
    const double weight_ns = total_ns * (verdict->share_at_stake > 0 ? verdict->share_at_stake : 1);
    Tally& tally = tallies[verdict->cause];
    tally.passes += part.share < 1 ? part.totals.timed : workload.timed;
    tally.total_ns += total_ns;
    tally.at_stake_ns += total_ns * verdict->share_at_stake;
    for (const Site* site : part.sites) {
      const double share = static_cast<double>(site->totals.passes) / static_cast<double>(part.totals.passes);
      tally.lines.add(sources.of(site->stack), weight_ns * share);
    }
    if (tally.worst != nullptr && weight_ns <= tally.worst_ns) continue;
    tally.worst = &workload;
    tally.worst_ns = weight_ns;
    tally.worst_part = &part;
  }
  return tallies;
}

std::string memory_use(const Work& work) {
  return fmt::format("moves {}, {} of the ceiling", format_rate(work.bytes_per_second(), "B/s"),
                     rough_percent(work.memory_share));
}

std::string arithmetic_use(const Work& work) {
  std::vector<std::string> parts;
  if (work.arithmetic_share() > 0) {
    const bool by_tensor = work.arithmetic_share() == work.tensor_share;
    const double flops = by_tensor ? work.counters.tensor_flops : work.counters.fp32_flops;
    parts.push_back(
        fmt::format("does {}, {} of the {} ceiling",
                    format_rate((std::isnan(flops) ? work.flops : flops) * 1e9 / work.duration_ns, "FLOP/s"),
                    rough_percent(work.arithmetic_share()), by_tensor ? "tensor" : "fp32"));
  }
  if (const double busy = std::fmax(work.counters.sm_percent, work.counters.tensor_percent); !std::isnan(busy))
    parts.push_back(fmt::format("keeps the multiprocessors {} busy", rough_percent(busy / 100)));
  return parts.empty() ? "does no arithmetic" : join(parts, ", and ");
}

// The words of a finding on kernels. The title follows a number of passes, and the evidence a kernel's name.
struct Words {
  const char* kind;
  std::string title;
  std::string evidence;
  const char* advice;
  std::vector<Remedy> remedies;
};

Words arithmetic_words(const DeviceFacts& device, const Work& work) {
  Words words{"arithmetic_bound",
              "Bound by arithmetic",
              arithmetic_use(work),
              "Tuning will gain little: execute fewer operations, or use a narrower type.",
              {{"fewer_operations"}, {"narrow_types"}}};
  const bool is_fp32 = work.arithmetic_share() == work.fp32_share && work.fp32_share >= kBoundShare;
  if (!is_fp32 || device.tensor_flops_per_second == 0) return words;
  words.advice = "Do less arithmetic, or move matmuls to the tensor cores with a narrower type.";
  if (work.basis != Basis::Counts) return words;
  words.advice = "Do less arithmetic, or move matmuls to the tensor cores with --precision fp16 --weights fp16.";
  words.remedies.back().flags = {"--precision", "fp16", "--weights", "fp16"};
  return words;
}

Words occupancy_words(const Occupancy& occupancy, const Kernel& kernel, const Work& work) {
  std::string cause = fmt::format("blocks of only {:.0f} threads", volume_of(kernel.workgroup));
  const char* advice = "Use blocks of 128 threads or more.";
  Remedy remedy{"larger_blocks", 128};
  if (occupancy.limit == Occupancy::Limit::Registers) {
    cause = fmt::format("{} registers for each thread", property_of(kernel, "registers"));
    advice = "Keep fewer values live, with smaller tiles or less unrolling, or cap the registers with launch bounds.";
    remedy = {"fewer_registers"};
  } else if (occupancy.limit == Occupancy::Limit::SharedMemory) {
    cause = fmt::format("{} of shared memory for each block", format_bytes(property_of(kernel, "shared_bytes")));
    advice = "Use smaller tiles in shared memory, or more threads for each tile.";
    remedy = {"less_shared_memory"};
  }
  const double achieved = work.counters.occupancy_percent;
  return {
      "low_occupancy",
      "Low occupancy",
      fmt::format("can fill {} of a multiprocessor's threads, because of its {}{}", rough_percent(occupancy.share),
                  cause, std::isnan(achieved) ? "" : fmt::format(", and achieves {}", rough_percent(achieved / 100))),
      advice,
      {remedy}};
}

Words words_for(Reason cause, const Reader& reader, const DeviceFacts& device, const Workload& worst) {
  const Work& work = worst.work;
  const Launch& launch = reader.launch(worst.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  switch (cause) {
    case Reason::Memory:
      return {"memory_bound",
              "Bound by memory",
              memory_use(work) + (work.bound == Bound::Cache ? ", so a cache serves it" : ""),
              "Move fewer bytes: fuse these passes with their neighbours, or store narrower types.",
              {{"fuse"}, {"narrow_types"}}};
    case Reason::Arithmetic: return arithmetic_words(device, work);
    case Reason::FewBlocks:
      return {
          "few_blocks",
          "Too few blocks",
          fmt::format("launches {} on {} multiprocessors",
                      counted(static_cast<int64_t>(volume_of(launch.grid)), "block", "blocks"), device.multiprocessors),
          "Use a larger batch or smaller tiles, split long reductions, or run independent work beside them.",
          {{"larger_batch"}, {"more_blocks", device.multiprocessors}}};
    case Reason::Spills:
      return {"spills",
              "Registers spill",
              spills_of(kernel),
              "Keep fewer values live, and index private arrays only by constants.",
              {{"fewer_registers"}}};
    case Reason::LowOccupancy: return occupancy_words(occupancy_of(device, kernel).value_or(Occupancy()), kernel, work);
    case Reason::Short:
    case Reason::BelowCeilings: break;
  }
  return {"below_ceilings",
          "Far below the ceilings",
          memory_use(work) + ", and " + arithmetic_use(work),
          "Give each pass more work, or look in its code for scattered reads, long dependent chains and barriers.",
          {{"larger_batch"}, {"revise_kernel"}}};
}

Id pass_to_show(const Tally& tally) {
  return tally.worst_part->share < 1 ? tally.worst_part->totals.telling_pass() : tally.worst->pass;
}

Bottleneck kernel_finding(Reason cause, const Tally& tally, const Reader& reader, const Roofline& roofline,
                          double all_ns) {
  const Workload& worst = *tally.worst;
  const Judged& part = *tally.worst_part;
  const int64_t passes = part.share < 1 ? part.totals.timed : worst.timed;
  const Words words = words_for(cause, reader, roofline.device, worst);
  return {.kind = words.kind,
          .at_stake_ns = tally.at_stake_ns,
          .title = fmt::format("{} in {}, {} of the kernels' time", words.title, passes_of(tally.passes),
                               rough_percent(tally.total_ns / all_ns)),
          .evidence = fmt::format("{} takes {}{} and {}.", shortened(name_of(reader, worst)),
                                  format_duration(worst.total_ns * part.share),
                                  passes > 1 ? " in " + passes_of(passes) : "", words.evidence),
          .advice = words.advice,
          .remedies = words.remedies,
          .pass = pass_to_show(tally),
          .is_on_roofline = worst.work.basis != Basis::None,
          .lines = tally.lines.worst()};
}

// The time of the kernels that the findings are about.
double judged_kernel_ns(const Reader& reader, const Roofline& roofline, const std::vector<Judged>& parts) {
  double sum_ns = 0;
  for (size_t place = 0; place < parts.size(); ++place)
    sum_ns += roofline.workloads[place].total_ns * parts[place].share;
  for (const Site& site : roofline.sites)
    sum_ns += takes_a_slow_path(reader, roofline.device, site) ? site.totals.total_ns : 0;
  return sum_ns;
}

void scale(Bottleneck& finding, double factor) {
  finding.at_stake_ns *= factor;
  for (LineAtStake& line : finding.lines) line.at_stake_ns *= finding.at_stake_ns > 0 ? factor : 0;
}

// Adds those that matter, and returns the short passes, which are judged with the gaps between them.
ShortPasses add_kernel_findings(const Reader& reader, const Timing& timing, double overlap, const Progress& progress,
                                std::vector<Bottleneck>& findings) {
  constexpr double kLeastNotedShare = 0.25;
  const Roofline roofline = analyse_roofline(reader, timing, progress);
  const std::vector<Judged> parts = judged_parts(reader, timing, roofline);
  const double all_ns = judged_kernel_ns(reader, roofline, parts);
  if (all_ns <= 0) return {};
  // Passes that overlap, or that timing has lengthened, add up to more than a run can gain.
  const double true_ns =
      timing.uninstrumented.count > 0 ? std::min(timing.uninstrumented.median_ns, all_ns) : all_ns / overlap;
  const auto add = [&](Bottleneck finding, bool is_worth_a_note) {
    scale(finding, true_ns / all_ns);
    const bool matters = finding.at_stake_ns >= std::max(kLeastNs, kLeastShare * true_ns);
    if (matters || (is_worth_a_note && finding.at_stake_ns == 0)) findings.push_back(std::move(finding));
  };
  for (const Bottleneck& finding : find_slow_paths(reader, roofline)) add(finding, false);
  ShortPasses short_ones;
  for (const auto& [cause, tally] : tally_causes(reader, roofline, parts, overlap)) {
    if (cause == Reason::Short) {
      short_ones = {tally.passes, tally.total_ns, tally.at_stake_ns * true_ns / all_ns, pass_to_show(tally),
                    tally.lines.worst()};
    } else {
      add(kernel_finding(cause, tally, reader, roofline, all_ns), tally.total_ns >= kLeastNotedShare * all_ns);
    }
  }
  return short_ones;
}

}  // namespace

std::vector<Bottleneck> list_bottlenecks(const Reader& reader, const Timing& timing, const Progress& progress) {
  if (timing.typical_run == 0) return {};
  // Where most passes are disturbed, the rest show the recorder's pace and not the program's.
  const bool has_true_pace = timing.whole.timed * 2 > timing.whole.passes;
  const Iterations iterations = has_true_pace ? find_iterations(reader, progress) : Iterations();
  const Gaps gaps = has_true_pace ? find_gaps(reader, timing.typical_run, iterations, progress)
                                  : Gaps{.judged_busy_ns = timing.total_ns};
  const double overlap = gaps.busy_ns > 0 ? timing.whole.total_ns / gaps.busy_ns : 1;
  std::vector<Bottleneck> findings;
  const ShortPasses short_ones = add_kernel_findings(reader, timing, overlap, progress, findings);

  // With uninstrumented runs to show the latency, what lies between timed passes is the instrumentation's doing.
  const bool has_true_gaps = timing.uninstrumented.count == 0;
  const double least_ns = has_true_gaps ? std::max(kLeastGapsNs, kLeastShare * gaps.judged_span_ns())
                                        : std::max(kLeastNs, kLeastShare * timing.uninstrumented.median_ns);
  const auto add = [&](std::optional<Bottleneck> finding) {
    if (finding && finding->at_stake_ns >= least_ns) findings.push_back(std::move(*finding));
  };
  add(find_launch_cost(reader, timing, gaps, short_ones));
  if (has_true_gaps) std::ranges::for_each(find_gap_causes(reader, gaps), add);
  for (Bottleneck& finding : findings) {
    if (!iterations.sets_apart() || gaps.judged_span_ns() <= 0) break;
    // Counters stand in for disturbed passes, and their kernels are judged in all iterations.
    if (finding.is_on_roofline && timing.whole.timed < timing.whole.passes) continue;
    finding.iterations = iterations.count(Iteration::Phase::Steady);
    finding.wall_share = finding.at_stake_ns / gaps.judged_span_ns();
  }
  add(find_recompiling(reader, iterations));

  std::ranges::stable_sort(findings, std::greater{}, &Bottleneck::at_stake_ns);
  findings.resize(std::min(findings.size(), kMostFindings));
  if (has_true_gaps && gaps.start_up.total_ns >= std::max<double>(least_ns, kLongGapNs))
    findings.push_back(describe_start_up(gaps, iterations));
  for (Bottleneck& finding : findings) finding.launch = reader.pass(finding.pass).launch;
  return findings;
}

std::string describe_stake(const Bottleneck& finding) {
  constexpr double kNearlyAll = 0.95;
  std::vector<std::string> parts;
  if (finding.iterations > 0 && finding.at_stake_ns > 0) {
    parts.push_back(fmt::format("{} of each iteration ({})",
                                format_duration(finding.at_stake_ns / static_cast<double>(finding.iterations)),
                                rough_percent(finding.wall_share)));
  }
  if (!finding.lines.empty()) {
    const LineAtStake& worst = finding.lines.front();
    const double share = worst.at_stake_ns / finding.at_stake_ns;
    const std::string how_much = share < kNearlyAll ? rough_percent(share) + " of it" : (parts.empty() ? "All" : "all");
    parts.push_back(fmt::format("{} at {}", finding.at_stake_ns > 0 ? how_much : "Most", worst.source));
  }
  return parts.empty() ? "" : join(parts, ", ") + ".";
}

}  // namespace wg::capture
