#include "capture/store/stated_iterations.h"

#include <algorithm>

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void state_iteration(Database& database, Id process, Id pass, int64_t number) {
  database.write("INSERT OR REPLACE INTO stated_iteration VALUES (?, ?, ?)", pass, process, number);
}

std::map<Id, int64_t> read_stated_iterations(const Reader& reader, Id process) {
  // Readers keep an iteration's number in 32 bits.
  constexpr int64_t kLargest = int64_t{1} << 30;
  const auto database = reader.connect();
  std::map<Id, int64_t> numbers;
  if (!database->has_table("stated_iteration")) return numbers;
  for (Statement row = database->query("SELECT pass, number FROM stated_iteration WHERE process = ?", process);
       row.step();)
    numbers[row.integer(0)] = std::clamp<int64_t>(row.integer(1), 1, kLargest);
  return numbers;
}

}  // namespace wg::capture
