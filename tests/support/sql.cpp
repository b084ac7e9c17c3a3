#include "tests/support/sql.h"

#include <sqlite3.h>

#include <memory>

#include "engine/base/error.h"

namespace wg {

std::string sql(const std::string& path, const std::string& query) {
  sqlite3* database = nullptr;
  sqlite3_open(path.c_str(), &database);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> closer(database, sqlite3_close);
  std::string rows;
  const auto add_row = [](void* out, int count, char** cells, char** /*names*/) {
    for (int i = 0; i < count; ++i)
      static_cast<std::string*>(out)->append(cells[i] != nullptr ? cells[i] : "").append(i + 1 < count ? "|" : "\n");
    return 0;
  };
  if (sqlite3_exec(database, query.c_str(), add_row, &rows, nullptr) != SQLITE_OK)
    throw std::runtime_error(query + ": " + sqlite3_errmsg(database));
  return rows;
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace wg
