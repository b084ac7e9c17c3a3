#include "capture/store/kernel_renaming.h"

#include "capture/store/database.h"

namespace wg::capture {

void rename_kernels(const std::string& path, const std::map<Id, std::string>& names) {
  Database database(path, Database::Mode::Write);
  database.execute("PRAGMA ignore_check_constraints = ON; BEGIN");
  for (const auto& [kernel, name] : names) {
    database.write(
        "UPDATE node_group SET name = ? WHERE kind = 'kernel' AND id IN (SELECT node_group FROM launch WHERE kernel = "
        "?)",
        name, kernel);
    database.write("UPDATE launch SET name = ? WHERE kernel = ?", name, kernel);
    // A CUDA kernel keeps its symbol as its full name, since findings tell a library's kernels by that.
    database.write("UPDATE kernel SET short_name = ?1, name = iif(api = 'vulkan', ?1, name) WHERE id = ?2", name,
                   kernel);
    database.write("DELETE FROM property WHERE kernel = ? AND name = 'unnamed'", kernel);
  }
  database.execute("COMMIT");
}

}  // namespace wg::capture
