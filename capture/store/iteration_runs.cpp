#include "capture/store/iteration_runs.h"

#include "capture/store/database.h"
#include "engine/base/error.h"

namespace wg::capture {

std::vector<IterationRun> read_iteration_runs(const Reader& reader) {
  const auto is_sound = [](int64_t number) { return number >= 1 && number < int64_t{1} << 61; };
  const auto database = reader.connect();
  std::vector<IterationRun> runs;
  for (Statement row = database->query(
           "SELECT process, first_pass, last_pass, first_number, length FROM iteration ORDER BY process, last_pass");
       row.step();) {
    const IterationRun run{row.integer(0), row.integer(1), row.integer(2), row.integer(3), row.integer(4)};
    if (!is_sound(run.first_pass) || !is_sound(run.last_pass) || !is_sound(run.first_number) || !is_sound(run.length))
      throw bad_input("the capture is damaged: its iterations are malformed");
    runs.push_back(run);
  }
  return runs;
}

void replace_iteration_runs(const std::string& path, const std::vector<IterationRun>& runs) {
  Database database(path, Database::Mode::Write);
  database.execute("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN; DELETE FROM iteration");
  for (const IterationRun& run : runs) {
    database.write("INSERT INTO iteration VALUES (?, ?, ?, ?, ?)", run.process, run.first_pass, run.last_pass,
                   run.first_number, run.length);
  }
  database.execute("COMMIT");
}

}  // namespace wg::capture
