// Which work of one capture stands for which of another.
#pragma once

#include "capture/analysis/diff/sequence.h"
#include "capture/store/reader.h"

namespace wg::capture {

using Readers = Both<const Reader*>;

// The same work on both sides: the groups that compute the same nodes, or the passes of one scope or name. One side is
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
  bool by_scope = false;                // Then a launch can lie in several matches, and `by_launch` gives one of them.
  bool is_fused_otherwise = false;      // By scope, whether the captures have mostly other operators.
  bool is_per_iteration = false;        // Whether the matches' passes and times are those of a steady iteration.
  bool is_rough = false;                // By name, whether the passes differ too much to be sure of each pair.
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
    size_t match = Alignment::kNone;
    // By scope: the row of Iterations::all whose time it enters, or -1, and how many iterations that row stands for.
    int32_t sample = 0;
    int32_t iterations = 1;
  };
  Both<std::vector<Step>> steps;
  // Indices into the steps, in A's order. Empty in an alignment by node. By scope, only the last passes of each visit
  // to a place are paired, and their kernels may differ.
  std::vector<Both<size_t>> pairs;
  bool is_rough = false;
};

enum class AlignBy { Best, Kernel, Module, Operator, Line };

// The best is by node where the captures have nodes of a graph in common, by module and line where they have mostly
// other operators, and otherwise by the kernels' names and order.
std::pair<Alignment, PassPairs> align(const Readers& readers, const Progress& progress = no_progress,
                                      AlignBy by = AlignBy::Best);

}  // namespace wg::capture
