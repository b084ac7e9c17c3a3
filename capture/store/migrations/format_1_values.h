// Gives a recorded program's capture of format 1 the facts from which its faults are now worked out.
#pragma once

#include "capture/store/database.h"
#include "engine/base/progress.h"

namespace wg::capture::format_1 {

// The capture has been given the tables of format 2. Its old faults stay, as the cache that they now are.
void derive_value_facts(Database& database, const Progress& progress);

}  // namespace wg::capture::format_1
