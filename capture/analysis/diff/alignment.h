// Which work of one capture stands for which of another.
#pragma once

#include "capture/analysis/diff/sequence.h"
#include "capture/store/reader.h"

namespace wg::capture {

using Readers = Both<const Reader*>;

// The same work on both sides: the groups that compute the same nodes, or else the passes of one name. One side is
// empty where the work was added or removed.
struct Match {
  std::string name;
  Both<std::vector<Id>> launches;  // In order of first execution.
  Both<int64_t> passes{};          // In one run.
  int64_t paired = 0;              // How many of those have a counterpart.

  int64_t removed() const { return passes[kA] - paired; }
  int64_t added() const { return passes[kB] - paired; }
  bool is_shared() const { return passes[kA] > 0 && passes[kB] > 0; }
};

struct Alignment {
  static constexpr size_t kNone = SIZE_MAX;

  bool by_node = false;
  std::vector<Match> matches;           // In order of execution.
  Both<std::vector<size_t>> by_launch;  // Indices into the matches; launch i is element i - 1.

  // kNone for a launch that is not in the aligned run.
  size_t match_of(size_t side, Id launch) const { return by_launch[side][static_cast<size_t>(launch - 1)]; }
};

// The passes of one run of each capture: the values run where there is one.
struct PassPairs {
  struct Step {
    Id pass = 0;
    Id launch = 0;
    int64_t queue = 0;
    int64_t duration_ns = -1;  // Negative where it was disturbed.
    bool is_unfinished = false;
  };
  Both<std::vector<Step>> steps;
  std::vector<Both<size_t>> pairs;  // Indices into the steps, in A's order. Empty in an alignment by node.
};

// By node where the captures have nodes of a graph in common, and otherwise by name and order.
std::pair<Alignment, PassPairs> align(const Readers& readers, const Progress& progress = no_progress);

}  // namespace wg::capture
