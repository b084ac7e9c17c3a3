// The bytes and arithmetic of the passes, against the most that their device can do.
#pragma once

#include "capture/analysis/time/device.h"
#include "capture/analysis/time/sites.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/counters.h"

namespace wg::capture {

// Where bytes and FLOPs come from. The engine's counts are the least that a group needs, wherever the bytes lie.
// So are the figures from the shapes of a framework's operators.
enum class Basis { None, Counts, Counters, Shapes };
// "counts", "counters" or "shapes".
std::string_view name_of(Basis basis);

// `Cache` is faster than memory can be, and `Neither` is far from every ceiling.
enum class Bound { Unknown, Neither, Memory, Cache, Arithmetic };
std::string_view name_of(Bound bound);

// From this share of a ceiling on, a pass is bound by it.
inline constexpr double kBoundShare = 0.6;

// One execution. Any figure is NaN where it is not known.
struct Work {
  Basis basis = Basis::None;
  double duration_ns = NAN;
  double bytes = NAN;
  double flops = NAN;
  // Of the ceilings, where 1 is all.
  double memory_share = NAN;
  double fp32_share = NAN;
  double tensor_share = NAN;
  Bound bound = Bound::Unknown;
  Counters counters;

  double bytes_per_second() const { return bytes * 1e9 / duration_ns; }
  double flops_per_second() const { return flops * 1e9 / duration_ns; }
  double flops_per_byte() const { return flops / bytes; }
  double arithmetic_share() const { return std::fmax(fp32_share, tensor_share); }
  // The share of whatever it uses most, from 0 to 1.
  double utilisation() const;
};

Work work_of(const DeviceFacts& device, const Counters& counters);

// The passes of one kernel and grid, or those of a group that has counts and no counters.
struct Workload {
  Id launch = 0;  // The one that takes longest.
  Id pass = 0;    // One to look at, which may be of another launch.
  Id pass_launch = 0;
  bool is_group = false;  // Of more than one launch.
  int64_t passes = 0;     // In one run, as is the time.
  double total_ns = 0;    // A disturbed pass counts for the time that the counters give, or not at all.
  int64_t timed = 0;      // The passes that are in that time.
  int64_t counted = 0;    // The passes with counters, whose mean the work is.
  Work work;
};

struct Roofline {
  DeviceFacts device;
  std::vector<Workload> workloads;   // Slowest first, with those whose work is not known.
  double total_ns = 0;               // Of them all.
  std::vector<CountedPass> counted;  // In order of pass.
  std::vector<Site> sites;
  std::vector<size_t> by_launch;  // Indices into the workloads; launch i is element i - 1.

  // Null for a launch that never ran.
  const Workload* workload_of(Id launch) const;
  // Null where none were read for that very pass.
  const CountedPass* counters_of(Id pass) const;
  // The workloads whose work is known, slowest first.
  std::vector<const Workload*> points() const;
};

Roofline analyse_roofline(const Reader& reader, const Timing& timing, const Progress& progress = no_progress);

const std::string& name_of(const Reader& reader, const Workload& workload);

// A sentence on where the figures of the points come from, or on why there are none.
std::string describe_basis(const Roofline& roofline);
inline constexpr std::string_view kHowToGetPoints =
    "Record a CUDA program with --counters to read them from the hardware. A model's are counted on any device, and "
    "PyTorch's come from its operators' shapes, which a trace has if it was taken with record_shapes.";

}  // namespace wg::capture
