// The turns of a program's main loop, such as its training steps.
#pragma once

#include "capture/analysis/time/compiling.h"
#include "capture/analysis/time/iteration_ends.h"
#include "capture/store/iteration_runs.h"

namespace wg::capture {

class IndexFile;

// In a loop of very many, it stands for several in a row, and holds their sums.
struct Iteration {
  enum class Phase { Steady, WarmUp, Compiling, Unfinished, Disturbed };

  int64_t number = 1;
  int64_t count = 1;
  Id first_pass = 0;
  Id last_pass = 0;
  int64_t pass_count = 0;
  int64_t wall_ns = 0;  // From the end of all earlier passes, or else its own start, to the end of its last.
  Phase phase = Phase::Steady;

  bool is_steady() const { return phase == Phase::Steady; }
};

// Those of the process that has the most passes.
struct Iterations {
  IterationBasis basis = IterationBasis::None;
  Id process = 0;
  std::vector<Iteration> all;        // In order. Passes after the last one belong to none.
  std::vector<CompileStall> stalls;  // There may be some where there are no iterations.

  // An index into `all`, for a pass of the process.
  std::optional<size_t> holding(Id pass) const;
  // Quicker where it is the likely one, as that of the pass before.
  std::optional<size_t> holding(Id pass, std::optional<size_t> likely) const {
    return likely && pass >= all[*likely].first_pass && pass <= all[*likely].last_pass ? likely : holding(pass);
  }
  int64_t count() const;
  int64_t count(Iteration::Phase phase) const;
  // One iteration cannot be told from its own warm-up. With more, findings and figures are about the steady ones.
  bool sets_apart() const { return count() - count(Iteration::Phase::Unfinished) > 1; }
};

// "the optimiser's steps".
std::string_view describe(IterationBasis basis);
// "steady", "warm-up", "compiling", "unfinished" or "disturbed".
std::string_view name_of(Iteration::Phase phase);

// From the capture's index, or else from all its passes. A capture whose runs repeat one list of steps has none.
Iterations find_iterations(const Reader& reader, const Progress& progress = no_progress);

struct MeasuredIterations {
  Iterations busiest;
  std::vector<IterationRun> runs;  // Of all processes.
};
MeasuredIterations measure_iterations(const Reader& reader, const Progress& progress);
void add_to_index(IndexFile& index, const Iterations& iterations);

// The number of any pass's iteration, as the view `passes` gives it. Each process counts its own.
class IterationNumbers {
 public:
  explicit IterationNumbers(const Reader& reader, const Progress& progress = no_progress);

  std::optional<int64_t> of(const Pass& pass) const;

 private:
  const Reader& reader_;
  std::vector<IterationRun> runs_;
};

}  // namespace wg::capture
