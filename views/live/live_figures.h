// The few figures of a capture that is being written which are worth watching.
#pragma once

#include <vector>

#include "views/common/session.h"

namespace wg {

struct LiveFigures {
  // Reads the file, so it belongs in a job.
  LiveFigures(const std::string& path, const Progress& progress);

  std::shared_ptr<const OpenCapture> capture;
  std::vector<double> iterations_ns;  // Of the latest ones that have ended.
  int64_t last_iteration = 0;
  std::vector<double> memory_bytes;  // The most in use in each stretch of time, on the device with the highest peak.
  int64_t bytes_in_use = 0;
};

}  // namespace wg
