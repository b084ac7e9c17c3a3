#include "capture/store/snapshot_hashes.h"

#include "capture/store/database.h"

namespace wg::capture {

struct SnapshotHashes::State {
  // One transaction, or each look-up would lock the file anew.
  explicit State(const Reader& reader) : database(reader.connect()) {
    if (!database->in_transaction()) database->execute("BEGIN");
  }

  std::shared_ptr<const Database> database;
  Statement rows{
      *database,
      "SELECT s.slot, s.moment, v.id, v.hash FROM snapshot s JOIN value v ON v.id = s.value "
      "LEFT JOIN inspected_slot i ON i.pass = s.pass AND i.slot = s.slot LEFT JOIN slot_use u ON u.id = i.slot_use "
      "WHERE s.pass = ? AND ifnull(u.reads OR u.writes, 1) ORDER BY s.slot, s.moment"};
};

SnapshotHashes::SnapshotHashes(const Reader& reader) : state_(std::make_unique<State>(reader)) {}
SnapshotHashes::~SnapshotHashes() = default;

std::vector<SnapshotHash> SnapshotHashes::of(Id pass) {
  std::vector<SnapshotHash> hashes;
  for (Statement& row = state_->rows.with(pass); row.step();) {
    hashes.push_back({row.integer(0), row.integer(1) != 0 ? Moment::After : Moment::Before, row.integer(2),
                      static_cast<uint64_t>(row.integer(3))});
  }
  return hashes;
}

}  // namespace wg::capture
