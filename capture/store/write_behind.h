// Gathers SQLite's page-sized appends into large writes that other threads make. Private to the store.
#pragma once

#include <memory>

struct sqlite3_file;

namespace wg::capture {

// Takes over the open file's writing, through another descriptor of it. The result must outlive the file. Everything
// is in the file by the end of each commit, so a rollback journal protects it as before; a write-ahead log must not be
// in use.
std::shared_ptr<void> write_behind(sqlite3_file& file, int descriptor);

}  // namespace wg::capture
