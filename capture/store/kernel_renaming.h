// Gives a finished capture's kernels other names.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

// Their launches, and the groups that are named after them, follow. The capture must have been opened by a Reader, be
// of the newest format, and have no writer.
void rename_kernels(const std::string& path, const std::map<Id, std::string>& names);

}  // namespace wg::capture
