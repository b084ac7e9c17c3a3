#include "capture/store/source_files.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void set_source_path(Database& database, Id kernel, const std::string& path) {
  database.write("INSERT OR REPLACE INTO source_file VALUES (?, ?)", kernel, path);
}

void add_source_text(Database& database, const std::string& path, std::string_view text) {
  // Only a capture that keeps any has the table, so none that is extracted from it does.
  database.execute("CREATE TABLE IF NOT EXISTS source_text (path TEXT PRIMARY KEY, content BLOB)");
  database.write("INSERT OR REPLACE INTO source_text VALUES (?, ?)", path, as_bytes(text));
}

std::optional<std::string> source_text(const Reader& reader, const std::string& path) {
  const auto database = reader.connect();
  if (!database->has_table("source_text")) return std::nullopt;
  Statement row = database->query("SELECT content FROM source_text WHERE path = ? AND length(content) <= ?", path,
                                  kLongestSourceText);
  return row.step() ? std::optional(row.text(0)) : std::nullopt;
}

bool has_stacks(const Reader& reader) { return reader.connect()->query("SELECT 1 FROM frame").step(); }

bool has_code(const Reader& reader) { return reader.connect()->query("SELECT 1 FROM code").step(); }

std::string source_path(const Reader& reader, Id kernel) {
  const auto database = reader.connect();
  if (!database->has_table("source_file")) return "";
  Statement row = database->query("SELECT path FROM source_file WHERE kernel = ?", kernel);
  return row.step() ? row.text(0) : "";
}

}  // namespace wg::capture
