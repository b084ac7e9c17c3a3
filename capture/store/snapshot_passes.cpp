#include "capture/store/snapshot_passes.h"

#include "capture/store/database.h"

namespace wg::capture {

std::vector<Id> passes_with_snapshots(const Reader& reader) {
  const auto database = reader.connect();
  std::vector<Id> passes;
  for (Statement row = database->query("SELECT DISTINCT pass FROM snapshot ORDER BY pass"); row.step();)
    passes.push_back(row.integer(0));
  return passes;
}

}  // namespace wg::capture
