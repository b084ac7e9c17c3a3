#include "capture/store/snapshot_passes.h"

#include "capture/store/database.h"
#include "capture/store/format.h"

namespace wg::capture {

std::vector<Id> passes_with_snapshots(const Reader& reader) {
  const auto database = reader.connect();
  std::vector<Id> passes;
  for (Statement row = database->query("SELECT DISTINCT pass FROM snapshot ORDER BY pass"); row.step();)
    passes.push_back(row.integer(0));
  return passes;
}

std::vector<DType> known_value_types(const Reader& reader) {
  const std::shared_ptr<const Database> database = reader.connect();
  std::vector<DType> types;
  for (Statement row = database->query("SELECT DISTINCT dtype FROM value WHERE NOT is_guess"); row.step();)
    types.push_back(decode_dtype(row.text(0)));
  return types;
}

}  // namespace wg::capture
