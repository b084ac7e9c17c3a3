// Rewrites a capture of an older format in the newest, so that opening it needs no temporary copy.
#pragma once

#include <string>

#include "engine/base/progress.h"

namespace wg::capture {

bool has_older_format(const std::string& path);

// Writes the copy to `output`, which may be `path` itself. `force` is as for a Writer. The copy has no index.
// Refuses to replace a capture that holds tables or views of the user's own, since the copy lacks those.
void upgrade_capture(const std::string& path, const std::string& output, bool force, const Progress& progress);

}  // namespace wg::capture
