// Turns a finished pass's copies and statistics into its record of values, with what its code says of each buffer.
#pragma once

#include "capture/recorders/vulkan/launch_code.h"
#include "capture/recorders/vulkan/recording.h"
#include "capture/recorders/vulkan/statistics/carrier.h"

namespace wg::layer {

// What was recorded around a pass.
struct RecordedPass {
  const Launch& launch;  // that the snapshots were recorded for
  const PassDetail& detail;
  const Staging* results;  // null where they were lost
  const Gap& gap;          // and then why
  const Cargo* cargo;      // or null
};

struct PassValues {
  spool::Values values;            // without its number and launch
  std::shared_ptr<Launch> launch;  // the one that ran, with a slot for each address that was found in memory
  Losses losses;
};

// `launch` is the one that ran.
PassValues read_values(Session& session, Launches& launches, const RecordedPass& recorded,
                       std::shared_ptr<Launch> launch);

}  // namespace wg::layer
