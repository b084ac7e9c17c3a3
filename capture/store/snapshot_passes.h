// Which passes have snapshots of their own, which in a long recording may be few.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// In order of id.
std::vector<Id> passes_with_snapshots(const Reader& reader);

}  // namespace wg::capture
