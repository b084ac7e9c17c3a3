#include "capture/store/module_variables.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void add_module_variable(Database& database, Id pass, const std::string& symbol, const std::string& bytes) {
  database.write("INSERT OR REPLACE INTO module_variable VALUES (?, ?, ?)", pass, symbol, as_bytes(bytes));
}

std::map<std::string, std::string> module_variables(const Reader& reader, Id pass) {
  const auto database = reader.connect();
  std::map<std::string, std::string> variables;
  if (!database->has_table("module_variable")) return variables;
  for (Statement row = database->query("SELECT symbol, bytes FROM module_variable WHERE pass = ?", pass); row.step();)
    variables[row.text(0)] = as_text(row.bytes(1));
  return variables;
}

}  // namespace wg::capture
