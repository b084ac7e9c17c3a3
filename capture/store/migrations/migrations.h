// Brings a capture of an older format to the newest, by one step for each version.
#pragma once

#include <memory>
#include <string>

#include "capture/store/database.h"
#include "engine/base/progress.h"

namespace wg::capture {

// A temporary copy in the newest format. `old` is only read.
std::shared_ptr<const Database> migrated_copy(const Database& old, uint32_t version,
                                              const Progress& progress = no_progress);

// A step fills the empty tables of its format from a capture of the one before.
void migrate_to_format_2(const Database& old, Database& fresh, const Progress& progress);

// For the steps: inserts each row that `select` gives from `old` into the table, whose columns it must match.
void copy_rows(const Database& old, const std::string& select, const Database& fresh, std::string_view table,
               const Progress& progress);

}  // namespace wg::capture
