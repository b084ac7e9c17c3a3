// What the rules behind list_bottlenecks() share.
#pragma once

#include "capture/analysis/time/bottlenecks.h"
#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/roofline.h"

namespace wg::capture {

// An empty kernel takes about half of this.
inline constexpr double kShortPassNs = 4000;

// Sums the time at stake by the user's line. An empty source stands for all that has none.
class LineSums {
 public:
  // `example` is any number by which the caller knows what is added.
  void add(const std::string& source, double at_stake_ns, size_t example = 0);

  double total_ns() const { return total_ns_; }
  std::vector<LineAtStake> worst() const;
  // Of the largest addition to the worst line.
  size_t worst_example() const;

 private:
  struct Sum {
    double total_ns = 0;
    double largest_ns = -1;
    size_t example = 0;
  };
  std::map<std::string, Sum> sums_;
  double total_ns_ = 0;
};

// The passes that are so short that launching them is most of their cost.
struct ShortPasses {
  int64_t count = 0;
  double total_ns = 0;
  double at_stake_ns = 0;
  Id pass = 0;
  std::vector<LineAtStake> lines;
};

// Each rule gives its findings whatever their size.

// On the time in which no pass runs.
std::vector<Bottleneck> find_gap_causes(const Reader& reader, const Gaps& gaps);
std::optional<Bottleneck> find_launch_cost(const Reader& reader, const Timing& timing, const Gaps& gaps,
                                           const ShortPasses& short_ones);
std::optional<Bottleneck> find_recompiling(const Reader& reader, const Iterations& iterations);
Bottleneck describe_start_up(const Gaps& gaps, const Iterations& iterations);

// On kernels that a library chose because of its operands' layout, type or sizes.
std::vector<Bottleneck> find_slow_paths(const Reader& reader, const Roofline& roofline);
// Whether those findings cover the site, so that no other does.
bool takes_a_slow_path(const Reader& reader, const DeviceFacts& device, const Site& site);

std::string rough_percent(double share);
// Library kernels have names of hundreds of letters, and the link leads to the whole.
std::string shortened(const std::string& name);

}  // namespace wg::capture
