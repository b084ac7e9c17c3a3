#include "capture/store/slot_history.h"

#include "capture/store/database.h"

namespace wg::capture {

std::vector<SlotSample> read_slot_history(const Reader& reader, const Pass& pass, int64_t slot, Moment moment,
                                          std::span<const Id> candidates, const Progress& progress) {
  constexpr int64_t kPassesPerReport = 4096;
  const auto database = reader.connect();
  Statement row = database->query(
      "SELECT p.queue, v.min, v.max, v.mean, v.nan_count, v.inf_count FROM pass p "
      "LEFT JOIN context c ON c.id = p.context CROSS JOIN snapshot s ON s.pass = p.id "
      "CROSS JOIN value v ON v.id = s.value WHERE p.id = ? AND p.launch = ? AND s.slot = ? AND s.moment = ? "
      "AND coalesce(c.scope, 0) = ? AND coalesce(c.stack, 0) = ?");
  std::vector<SlotSample> samples;
  for (int64_t done = 0; const Id id : candidates) {
    if (++done % kPassesPerReport == 0) progress("Reading the statistics", done, std::ssize(candidates));
    if (!row.with(id, pass.launch, slot, moment == Moment::After, pass.scope, pass.stack).step()) continue;
    samples.push_back(
        {{.id = id, .queue = row.integer(0)}, {row.real(1), row.real(2), row.real(3), row.integer(4), row.integer(5)}});
  }
  return samples;
}

}  // namespace wg::capture
