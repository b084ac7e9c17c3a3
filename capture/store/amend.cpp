#include "capture/store/amend.h"

#include <unistd.h>

#include "capture/store/database.h"
#include "capture/store/fact_writer.h"
#include "capture/store/format.h"
#include "engine/base/text.h"

namespace wg::capture {

void fold_side_files(const std::string& path) {
  const Database database(path, Database::Mode::Write);
  // Reading rolls a journal back.
  database.execute("PRAGMA schema_version; PRAGMA journal_mode = DELETE");
  for (const std::string& leftover : {path + "-journal", path + "-shm"}) {
    if (access(leftover.c_str(), F_OK) != 0) continue;
    // It holds nothing any more, and under this lock nobody else uses it.
    database.execute("BEGIN EXCLUSIVE; COMMIT");
    unlink(leftover.c_str());
  }
}

void amend_origin(const std::string& path, const std::vector<std::string>& command,
                  const std::vector<std::pair<std::string, std::string>>& info) {
  fold_side_files(path);
  Database database(path, Database::Mode::Write);
  database.execute("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN");
  for (const auto& [key, value] : info) database.write("INSERT OR REPLACE INTO info VALUES (?, ?)", key, value);
  database.write("INSERT OR REPLACE INTO info VALUES ('command', ?)", shell_line(command));
  // The host may have written an older format.
  if (database.has_table("command"))
    database.write("INSERT OR REPLACE INTO command VALUES ('command', ?)", as_bytes(encode_words(command)));
  database.execute("COMMIT");
}

void amend_cached_faults(const std::string& path, const std::vector<Fault>& faults) {
  Database database(path, Database::Mode::Write);
  database.execute(
      "PRAGMA ignore_check_constraints = ON; BEGIN; DELETE FROM fault WHERE pass IN (SELECT pass FROM inspected_pass)");
  for (const Fault& fault : faults) insert_fault(database, fault);
  database.execute("COMMIT");
}

}  // namespace wg::capture
