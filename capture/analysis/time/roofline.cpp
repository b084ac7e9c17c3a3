#include "capture/analysis/time/roofline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "capture/analysis/time/kernel_names.h"

namespace wg::capture {
namespace {

double share_of(double amount, double duration_ns, double ceiling) {
  return ceiling > 0 ? amount * 1e9 / duration_ns / ceiling : NAN;
}

double sum_of_known(double one, double other) { return std::isnan(one + other) ? std::fmax(one, other) : one + other; }

// The multiprocessors' own throughput also sees integer, fp16 and fp64 work, which the FLOP counters miss.
double multiprocessor_share(const Work& work) {
  return std::fmax(work.arithmetic_share(), std::fmax(work.counters.sm_percent, work.counters.tensor_percent) / 100);
}

Bound bound_of(const Work& work) {
  // A kernel that only reads can beat the copy that measured the ceiling by a few percent.
  constexpr double kCacheShare = 1.1;
  const double arithmetic = multiprocessor_share(work);
  if (arithmetic >= kBoundShare && arithmetic == std::fmax(arithmetic, work.memory_share)) return Bound::Arithmetic;
  if (work.basis != Basis::Counters && work.memory_share > kCacheShare) return Bound::Cache;
  if (work.memory_share >= kBoundShare) return Bound::Memory;
  return std::isnan(work.memory_share + arithmetic) ? Bound::Unknown : Bound::Neither;
}

Work work_of(const DeviceFacts& device, const Group& group, int64_t unit_bytes, double duration_ns) {
  if (duration_ns <= 0) return {};
  Work work{Basis::Counts, duration_ns, static_cast<double>(group.bytes), static_cast<double>(group.flops)};
  work.memory_share = share_of(work.bytes, duration_ns, device.bytes_per_second);
  if (unit_bytes > 0) {
    work.tensor_share = share_of(work.flops, duration_ns, tensor_ceiling(device, unit_bytes));
  } else {
    work.fp32_share = share_of(work.flops, duration_ns, device.fp32_flops_per_second);
  }
  work.bound = bound_of(work);
  return work;
}

// Percentages are weighted by time, so that they agree with the rates.
class CounterMeans {
 public:
  void add(const Counters& counters) {
    for (size_t i = 0; i < kCounterFields.size(); ++i) {
      const double value = counters.*kCounterFields[i].value;
      if (std::isnan(value)) continue;
      const double weight = kCounterFields[i].name.ends_with("_percent") ? std::fmax(counters.duration_ns, 1) : 1;
      sums_[i] += value * weight;
      weights_[i] += weight;
    }
  }

  Counters means() const {
    Counters counters;
    for (size_t i = 0; i < kCounterFields.size(); ++i) {
      if (weights_[i] > 0) counters.*kCounterFields[i].value = sums_[i] / weights_[i];
    }
    return counters;
  }

 private:
  std::array<double, kCounterFields.size()> sums_{};
  std::array<double, kCounterFields.size()> weights_{};
};

bool has_counts(const Group& group) { return group.bytes > 0 && group.flops >= 0; }

// The size of the operands that its kernels give to matrix units, or 0 if they use none.
int64_t unit_bytes_of(const Reader& reader, const Timing& timing, const GroupTiming& group) {
  for (const size_t index : group.steps) {
    const Kernel& kernel = reader.kernel(reader.launch(timing.steps[index].launch).kernel);
    if (property_of(kernel, "matrix_units") > 0) return property_of(kernel, "tf32") > 0 ? 4 : 2;
  }
  return 0;
}

void gather_workloads(const Reader& reader, const Timing& timing, const Progress& progress, Roofline& roofline) {
  constexpr size_t kStepsPerReport = 16384;
  std::vector<bool> has_counters(reader.groups().size() + 1);
  for (const CountedPass& counted : roofline.counted) has_counters[reader.launch(counted.launch).group] = true;
  std::map<std::array<int64_t, 5>, size_t> places;
  size_t done = 0;
  for (const GroupTiming& group_timing : timing.groups) {
    const Group& group = reader.group(group_timing.group);
    const bool by_counts = has_counts(group) && !has_counters[group.id];
    for (const size_t index : group_timing.steps) {
      if (done++ % kStepsPerReport == 0)
        progress("Placing passes", static_cast<int64_t>(done), std::ssize(timing.steps));
      const StepTiming& step = timing.steps[index];
      const Launch& launch = reader.launch(step.launch);
      const Totals& totals = timing.by_launch[step.launch - 1];
      // Labels do not tell a kernel's work apart, but a group's counts do.
      std::array<int64_t, 5> key{has_counts(group) ? group.id : 0};
      if (!by_counts) key = {key[0], launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z};
      const auto [place, is_new] = places.try_emplace(key, roofline.workloads.size());
      if (is_new) roofline.workloads.emplace_back();
      roofline.by_launch[step.launch - 1] = place->second;

      Workload& workload = roofline.workloads[place->second];
      if (is_new || step.total_ns > timing.step_of(workload.launch)->total_ns) {
        workload.launch = workload.pass_launch = step.launch;
        workload.pass = !timing.has_repeats && totals.passes > 0 ? totals.telling_pass() : step.pass;
      }
      workload.passes += totals.passes;
      workload.timed += totals.timed;
      workload.total_ns += step.total_ns;
      if (!by_counts) continue;
      workload.is_group = !is_new;
      if (!is_new || totals.timed == 0) continue;
      workload.work = work_of(roofline.device, group, unit_bytes_of(reader, timing, group_timing),
                              group_timing.time.median_ns / static_cast<double>(totals.timed));
    }
  }
}

void add_counters(const Timing& timing, Roofline& roofline) {
  std::map<size_t, CounterMeans> means;
  for (const CountedPass& counted : roofline.counted) {
    const size_t place = roofline.by_launch[counted.launch - 1];
    if (place == SIZE_MAX) continue;
    means[place].add(counted.counters);
    Workload& workload = roofline.workloads[place];
    // A step is better shown by the pass that has its values.
    if (workload.counted++ > 0 || timing.has_repeats) continue;
    workload.pass = counted.pass;
    workload.pass_launch = counted.launch;
  }
  for (const auto& [place, mean] : means) {
    Workload& workload = roofline.workloads[place];
    workload.work = work_of(roofline.device, mean.means());
    if (std::isnan(workload.work.duration_ns)) continue;
    workload.total_ns += static_cast<double>(workload.passes - workload.timed) * workload.work.duration_ns;
    workload.timed = workload.passes;
  }
}

// The mean of the workload's sites whose work is known.
Work work_of(const DeviceFacts& device, const Kernel& kernel, const Site& sum) {
  constexpr int64_t kDoubleBytes = 8;
  const auto passes = static_cast<double>(sum.totals.timed);
  Work work{Basis::Shapes, sum.totals.total_ns / passes, sum.bytes / passes, sum.flops / passes};
  work.memory_share = share_of(work.bytes, work.duration_ns, device.bytes_per_second);
  if (sum.kind == OperatorWork::Kind::Other || avoids_tensor_cores(kernel)) {
    work.fp32_share = share_of(work.flops, work.duration_ns, device.fp32_flops_per_second);
  } else if (sum.element_bytes < kDoubleBytes) {
    work.tensor_share = share_of(work.flops, work.duration_ns, tensor_ceiling(device, sum.element_bytes));
  }
  work.bound = bound_of(work);
  return work;
}

void add_shapes(const Reader& reader, Roofline& roofline) {
  std::map<size_t, Site> sums;
  for (const Site& site : roofline.sites) {
    const size_t place = roofline.by_launch[site.launch - 1];
    if (place == SIZE_MAX || site.bytes <= 0 || site.totals.timed == 0 || site.totals.total_ns <= 0) continue;
    const auto [sum, is_new] = sums.try_emplace(place, site);
    if (is_new) continue;
    sum->second.totals.add(site.totals);
    sum->second.flops += site.flops;
    sum->second.bytes += site.bytes;
  }
  for (const auto& [place, sum] : sums) {
    Work& work = roofline.workloads[place].work;
    if (work.basis == Basis::None)
      work = work_of(roofline.device, reader.kernel(reader.launch(sum.launch).kernel), sum);
  }
}

void sort_slowest_first(Roofline& roofline) {
  std::vector<size_t> order(roofline.workloads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t i) { return roofline.workloads[i].total_ns; });
  std::vector<size_t> ranks(order.size());
  std::vector<Workload> sorted;
  sorted.reserve(order.size());
  for (const size_t i : order) {
    ranks[i] = sorted.size();
    sorted.push_back(roofline.workloads[i]);
  }
  roofline.workloads = std::move(sorted);
  for (size_t& place : roofline.by_launch) place = place == SIZE_MAX ? place : ranks[place];
}

}  // namespace

std::string_view name_of(Basis basis) {
  constexpr std::array kNames{"", "counts", "counters", "shapes"};
  return kNames.at(static_cast<size_t>(basis));
}

std::string_view name_of(Bound bound) {
  switch (bound) {
    case Bound::Neither: return "neither";
    case Bound::Memory: return "memory";
    case Bound::Cache: return "cache";
    case Bound::Arithmetic: return "arithmetic";
    case Bound::Unknown: break;
  }
  return {};
}

double Work::utilisation() const {
  return std::min(std::fmax(std::fmax(memory_share, multiprocessor_share(*this)), 0), 1.0);
}

Work work_of(const DeviceFacts& device, const Counters& counters) {
  Work work{.basis = Basis::Counters,
            .duration_ns = counters.duration_ns >= 1 ? counters.duration_ns : NAN,
            .bytes = counters.dram_read_bytes + counters.dram_write_bytes,
            .flops = sum_of_known(counters.fp32_flops, counters.tensor_flops),
            .counters = counters};
  work.memory_share = share_of(work.bytes, work.duration_ns, device.bytes_per_second);
  work.fp32_share = share_of(counters.fp32_flops, work.duration_ns, device.fp32_flops_per_second);
  const double as_fp16 =
      std::isnan(counters.tensor_flops_as_fp16) ? counters.tensor_flops : counters.tensor_flops_as_fp16;
  work.tensor_share = share_of(as_fp16, work.duration_ns, device.tensor_flops_per_second);
  work.bound = bound_of(work);
  return work;
}

const Workload* Roofline::workload_of(Id launch) const {
  const size_t place = launch >= 1 && launch <= std::ssize(by_launch) ? by_launch[launch - 1] : SIZE_MAX;
  return place == SIZE_MAX ? nullptr : &workloads[place];
}

const CountedPass* Roofline::counters_of(Id pass) const {
  const auto own = std::ranges::lower_bound(counted, pass, {}, &CountedPass::pass);
  return own != counted.end() && own->pass == pass ? &*own : nullptr;
}

std::vector<const Workload*> Roofline::points() const {
  std::vector<const Workload*> known;
  for (const Workload& workload : workloads) {
    if (workload.work.basis != Basis::None) known.push_back(&workload);
  }
  return known;
}

Roofline analyse_roofline(const Reader& reader, const Timing& timing, const Progress& progress) {
  Roofline roofline{.device = device_facts(reader),
                    .counted = read_counters(reader),
                    .sites = find_sites(reader, progress),
                    .by_launch = std::vector<size_t>(reader.launches().size(), SIZE_MAX)};
  gather_workloads(reader, timing, progress, roofline);
  add_counters(timing, roofline);
  add_shapes(reader, roofline);
  sort_slowest_first(roofline);
  for (const Workload& workload : roofline.workloads) roofline.total_ns += workload.total_ns;
  return roofline;
}

const std::string& name_of(const Reader& reader, const Workload& workload) {
  const Launch& launch = reader.launch(workload.launch);
  return workload.is_group ? reader.group(launch.group).name : launch.name;
}

std::string describe_basis(const Roofline& roofline) {
  const auto count = [&](Basis basis) {
    return std::ranges::count(roofline.workloads, basis, [](const Workload& one) { return one.work.basis; });
  };
  const int64_t by_counters = count(Basis::Counters);
  const int64_t by_counts = count(Basis::Counts) + count(Basis::Shapes);
  if (by_counters + by_counts == 0) return "No pass has both a time and known bytes and FLOPs.";
  const char* counts = count(Basis::Shapes) > 0 ? "from the operators' shapes" : "the engine's own counts";
  std::string sentence = fmt::format("Bytes and FLOPs are {}", by_counts == 0 ? "from hardware counters" : counts);
  if (by_counters > 0 && by_counts > 0) sentence += fmt::format(", but for {} with hardware counters", by_counters);
  if (const int64_t unknown = count(Basis::None); unknown > 0)
    sentence += fmt::format("; {} of {} kernels and grids have none", unknown, roofline.workloads.size());
  return sentence + (roofline.device.has_published_ceilings ? ". The ceilings are the maker's peaks." : ".");
}

}  // namespace wg::capture
