#include "capture/store/source_files.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void set_source_path(Database& database, Id kernel, const std::string& path) {
  database.write("INSERT OR REPLACE INTO source_file VALUES (?, ?)", kernel, path);
}

std::string source_path(const Reader& reader, Id kernel) {
  const auto database = reader.connect();
  if (!database->has_table("source_file")) return "";
  Statement row = database->query("SELECT path FROM source_file WHERE kernel = ?", kernel);
  return row.step() ? row.text(0) : "";
}

}  // namespace wg::capture
