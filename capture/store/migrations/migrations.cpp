#include "capture/store/migrations/migrations.h"

#include <array>

#include "capture/store/format.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

struct Step {
  std::string (*schema)();
  void (*fill)(const Database& old, Database& fresh, const Progress& progress);
};

// Element i reads the format i + 1. Rows are copied into tables of our own, so nothing of the old file's schema runs.
constexpr std::array<Step, kFormatVersion - 1> kSteps{{{schema_script, migrate_to_format_2}}};

}  // namespace

std::shared_ptr<const Database> migrated_copy(const Database& old, uint32_t version, const Progress& progress) {
  if (version < 1 || version >= kFormatVersion)
    throw bad_input("{} is damaged: there is no format version {}", old.path(), version);
  // One transaction, as the capture may still be growing.
  old.execute("BEGIN");
  std::shared_ptr<const Database> newest;
  for (const Step& step : std::span(kSteps).subspan(version - 1)) {
    const auto next = std::make_shared<Database>(old.path(), Database::Mode::Copy);
    next->execute(step.schema());
    step.fill(newest ? *newest : old, *next, progress);
    newest = next;
  }
  old.execute("COMMIT");
  return newest;
}

void copy_rows(const Database& old, const std::string& select, const Database& fresh, std::string_view table,
               const Progress& progress) {
  constexpr int64_t kRowsPerReport = 1024;
  Statement row = old.query(select.c_str());
  std::string parameters = "?";
  for (int column = 1; column < row.column_count(); ++column) parameters += ", ?";
  Statement insert(fresh, fmt::format("INSERT OR FAIL INTO {} VALUES ({})", table, parameters).c_str());
  for (int64_t done = 0; row.step(); ++done) {
    if (done % kRowsPerReport == 0) progress("Upgrading the format", 0, 0);
    insert.with_columns(row).step();
  }
}

}  // namespace wg::capture
