// Adds to a capture what lets it open without reading its passes: its timing, iterations, gaps and timeline.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Whether it is long enough for an index to matter.
bool wants_index(const Reader& reader);

// Fills the `iteration` column of the view `passes`. write_index() does that too.
void write_iterations(const std::string& path, const Progress& progress = no_progress);

// The capture is the same with and without it, and stays so if this fails or is stopped.
void write_index(const std::string& path, const Progress& progress = no_progress);

}  // namespace wg::capture
