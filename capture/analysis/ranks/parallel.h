// Works through a job's captures on several threads.
#pragma once

#include "engine/base/progress.h"

namespace wg::capture {

// Calls `work` for each index below `count`. The progress that it is given throws once the rest is abandoned.
// `progress` itself is called only on this thread. The first error is thrown here.
void for_each_in_parallel(size_t count, std::string_view stage, const Progress& progress,
                          const std::function<void(size_t index, const Progress&)>& work);

}  // namespace wg::capture
