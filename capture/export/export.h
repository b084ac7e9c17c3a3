// A capture's times for other tools: a trace that Perfetto opens, or a table.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// Both write as GzipWriter does, and return the number of passes.

// One run's passes, events and labels in Chrome's JSON format.
int64_t export_trace(const Reader& reader, Id run, const std::string& path, const Progress& progress = no_progress);

// A row to a pass, of that run or, with 0, of all. No text can start a spreadsheet's formula.
int64_t export_csv(const Reader& reader, Id run, const std::string& path, const Progress& progress = no_progress);

}  // namespace wg::capture
