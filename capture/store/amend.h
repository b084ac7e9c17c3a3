// The changes that are made to a capture once its writer has gone.
#pragma once

#include <string>
#include <vector>

#include "capture/store/records.h"

namespace wg::capture {

// For both, the capture must have been opened by a Reader, which refuses a schema that would run code here.

// Makes one file of a killed writer's capture and its write-ahead log or journal. Throws while anyone reads those.
void fold_side_files(const std::string& path);
// Sets the command line and those keys of the info. It folds the side files in too.
void amend_origin(const std::string& path, const std::vector<std::string>& command,
                  const std::vector<std::pair<std::string, std::string>>& info);

// Replaces the faults of the passes that were chosen for snapshots, which are only a cache. The capture must have been
// opened by a Reader, and be of the newest format.
void amend_cached_faults(const std::string& path, const std::vector<Fault>& faults);

}  // namespace wg::capture
