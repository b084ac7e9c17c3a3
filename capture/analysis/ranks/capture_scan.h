// Reads one capture of a job in one sweep, and keeps of each rank only its sums and its collectives.
#pragma once

#include <map>

#include "capture/analysis/ranks/job.h"
#include "capture/store/reader.h"

namespace wg::capture {

// Sums by iteration. Where there are many, a column holds `width` of them, which is a power of two.
struct IterationColumns {
  static constexpr int64_t kMost = 512;

  int64_t width = 1;
  std::map<int64_t, RankColumn> by_number;  // The column of iteration i is (i - 1) / width.

  void widen();
};

struct ScannedRank {
  JobRank rank;
  bool is_numbered = false;  // Whether the capture tells its rank.
  IterationColumns columns;
  IterationRange steady;
  std::vector<Channel::Member> memberships;
};

struct ScannedCapture {
  JobCapture capture;
  std::vector<ScannedRank> ranks;
  std::vector<std::string> functions;  // What its calls' `function` counts among.
};

ScannedCapture scan_capture(const std::string& path, const Progress& progress);

// Whether a queue's work is the rank's.
bool is_queue_of(const Reader& reader, int64_t queue, const JobRank& rank);
// By launch id: whether its kernel is a collective's.
std::vector<bool> collective_launches(const Reader& reader);

}  // namespace wg::capture
