#include "capture/store/amend.h"

#include "capture/store/database.h"

namespace wg::capture {

void amend_info(const std::string& path, const std::vector<std::pair<std::string, std::string>>& info) {
  Database database(path, Database::Mode::Write);
  database.execute("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN");
  for (const auto& [key, value] : info) database.write("INSERT OR REPLACE INTO info VALUES (?, ?)", key, value);
  database.execute("COMMIT");
  database.leave_log();
}

}  // namespace wg::capture
