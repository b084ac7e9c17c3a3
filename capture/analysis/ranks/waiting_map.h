// How long each rank waits, against iterations or against the calls of a communicator.
#pragma once

#include "capture/analysis/ranks/job.h"

namespace wg::capture {

struct WaitingMap {
  struct Cell {
    double waiting_ns = 0;  // The mean over the column's iterations or calls.
    Id pass = 0;            // The first of the iteration, or the call itself. 0 where the rank has no part in it.
  };

  std::vector<size_t> ranks;             // Indices into Job::ranks.
  std::vector<IterationRange> columns;   // The numbers of their iterations, or of their calls.
  std::vector<std::vector<Cell>> cells;  // By rank, then column.
};

// It has no columns where the job has no iterations.
WaitingMap map_iterations(const Job& job);
// Where there are very many calls, a column stands for several.
WaitingMap map_calls(const Job& job, const Channel& channel);

}  // namespace wg::capture
