#include "capture/store/addresses.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void set_buffer_address(Database& database, Id buffer, uint64_t address) {
  if (address != 0)
    database.write("INSERT OR REPLACE INTO buffer_address VALUES (?, ?)", buffer, static_cast<int64_t>(address));
}

uint64_t buffer_address(const Reader& reader, Id buffer) {
  const auto database = reader.connect();
  if (!database->has_table("buffer_address")) return 0;
  Statement row = database->query("SELECT address FROM buffer_address WHERE buffer = ?", buffer);
  return row.step() ? static_cast<uint64_t>(row.integer(0)) : 0;
}

}  // namespace wg::capture
