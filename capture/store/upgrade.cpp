#include "capture/store/upgrade.h"

#include <filesystem>

#include "capture/store/database.h"
#include "capture/store/format.h"
#include "capture/store/paths.h"
#include "capture/store/reader.h"
#include "capture/store/saved_copy.h"
#include "capture/store/weight_folder.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

void require_nothing_added(const std::string& path, const Database& copy) {
  const Database original(path, Database::Mode::Read);
  for (Statement row =
           original.query("SELECT name FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%' "
                          "AND name NOT IN ('index_row', 'index_part', 'attachment')");
       row.step();) {
    const std::string name = row.text(0);
    if (!copy.query("SELECT 1 FROM sqlite_master WHERE name = ?", name).step()) {
      throw bad_input("{} holds '{}', which is not Warpglass's and would be lost; `warpglass upgrade -o` writes a copy",
                      path, name);
    }
  }
}

}  // namespace

bool has_older_format(const std::string& path) {
  return format_version_of(path).value_or(kFormatVersion) < kFormatVersion;
}

void upgrade_capture(const std::string& path, const std::string& output, bool force, const Progress& progress) {
  std::error_code missing;
  const bool is_in_place = std::filesystem::equivalent(path, output, missing);
  const std::string target = is_in_place ? std::filesystem::canonical(path).string() : output;
  check_output_path(target, force || is_in_place);
  progress("Upgrading the format", 0, 2);
  const std::shared_ptr<const Database> copy = Reader(path).connect();
  if (is_in_place) require_nothing_added(path, *copy);

  progress("Upgrading the format", 1, 2);
  save_copy(*copy, target, force || is_in_place);
  if (is_in_place) return;
  // A copy may be meant for another machine.
  Database saved(target, Database::Mode::Write);
  saved.execute("PRAGMA synchronous = OFF; BEGIN");
  take_in_weights(saved, path);
  saved.execute("COMMIT");
}

}  // namespace wg::capture
