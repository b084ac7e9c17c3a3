#include "capture/store/vetting.h"

#include <mutex>
#include <set>

#include "engine/base/error.h"

namespace wg::capture {
namespace {

// Warpglass runs neither views nor triggers, but the user's own queries would.
void vet_schema(const Database& database) {
  constexpr int64_t kMostEntries = 1000;
  const auto refusal = [&](std::string_view what, const std::string& name) {
    return bad_input("{} has a foreign schema: no capture holds {}, as '{}' is; if it is your own, drop it",
                     database.path(), what, name.substr(0, 80));
  };
  Statement computed(database, "SELECT 1 FROM pragma_table_xinfo(?) WHERE hidden");
  int64_t count = 0;
  for (Statement row = database.query(
           "SELECT lower(type), name, rootpage, upper(sql) GLOB '*[^A-Z0-9_]WITH[^A-Z0-9_]*AS*(*' FROM sqlite_master");
       row.step();) {
    if (++count > kMostEntries)
      throw bad_input("{} has a foreign schema, of over {} tables and views", database.path(), kMostEntries);
    const std::string type = row.text(0);
    const std::string name = row.text(1);
    if (type == "trigger") throw refusal("a trigger", name);
    if (type == "view" && row.integer(3) != 0) throw refusal("a view that may never end", name);
    if (type != "table") continue;
    if (row.integer(2) == 0) throw refusal("a virtual table", name);
    if (computed.with(name).step()) throw refusal("a table with computed columns", name);
  }
}

std::mutex own_captures_mutex;
std::set<std::string> own_captures;

bool is_own_capture(const std::string& path) {
  const std::scoped_lock lock(own_captures_mutex);
  return own_captures.contains(path);
}

}  // namespace

void note_own_capture(const std::string& path) {
  const std::scoped_lock lock(own_captures_mutex);
  own_captures.insert(path);
}

const Database& vetted(const Database& database) {
  constexpr int64_t kMostCheckedBytes = int64_t{16} << 20;
  vet_schema(database);
  if (database.file_bytes() > kMostCheckedBytes || is_own_capture(database.path())) return database;
  if (Statement row = database.query("PRAGMA quick_check(1)"); row.step() && row.text(0) != "ok") {
    const std::string finding = row.text(0);
    throw bad_input("{} is damaged: {}", database.path(), finding.substr(finding.rfind('\n') + 1));
  }
  return database;
}

}  // namespace wg::capture
