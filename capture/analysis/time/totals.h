// Sums over the passes of a run, and its launches bundled into as many rows as can be read.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct Totals {
  int64_t passes = 0;
  Id first_pass = 0;
  // The rest leaves out the disturbed passes.
  int64_t timed = 0;
  double total_ns = 0;
  int64_t longest_ns = 0;
  Id longest_pass = 0;

  void add(const Totals& other);
  void add(Id pass, int64_t duration_ns, bool disturbed);
  double mean_ns() const { return timed > 0 ? total_ns / static_cast<double>(timed) : 0; }
  // The one to look at first.
  Id telling_pass() const { return timed > 0 ? longest_pass : first_pass; }
};

// One for each launch: element i is that of the launch i + 1.
using LaunchTotals = std::vector<Totals>;

// A grid is told apart within its kernel, and is the nearest thing to a problem's size where no shapes are known.
enum class BundleBy { Group, Kernel, Grid };

struct Bundle {
  std::vector<Id> launches;  // In order of id.
  Totals totals;
  int64_t folded = 0;  // How many bundles it stands for, where it is the rest of them.
};

// Slowest first, and then those of the most passes. Launches with no pass are left out. Past `most` bundles, the rest
// are folded into one more.
std::vector<Bundle> bundle_launches(const Reader& reader, const LaunchTotals& totals, const std::vector<Id>& launches,
                                    BundleBy by, size_t most);
std::vector<Bundle> bundle_launches(const Reader& reader, const LaunchTotals& totals, BundleBy by, size_t most);

// The name to show for its kernel.
const std::string& short_kernel_name(const Reader& reader, const Launch& launch);

// Its group's or kernel's name, or "12 more".
std::string name_of(const Reader& reader, const Bundle& bundle, BundleBy by);

}  // namespace wg::capture
