// The report of a capture or a job as one page of HTML, with no script and no link to any other file.
#pragma once

#include "capture/store/reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

struct Job;

// Each table has at most `most_rows` rows.
std::string report_page(const Reader& reader, size_t most_rows, const Progress& progress = no_progress);
std::string job_page(const Job& job, size_t most_rows, const Progress& progress = no_progress);

}  // namespace wg::capture
