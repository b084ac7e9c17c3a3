// What `report` and `check` open with after a crash or a hang: the kernel that was running on each queue.
#pragma once

#include "app/cli/output.h"
#include "capture/analysis/stoppages.h"

namespace wg::cli {

void print_stoppages(const std::vector<capture::Stoppage>& stoppages);

// It has the members of `check`'s other entries, for the likeliest launch, and all the queues' under "launches".
Json stoppage_json(const capture::Reader& reader, const capture::Stoppage& stoppage);
Json stoppages_json(const capture::Reader& reader, const std::vector<capture::Stoppage>& stoppages);

}  // namespace wg::cli
