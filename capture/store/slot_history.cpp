#include "capture/store/slot_history.h"

#include "capture/store/database.h"

namespace wg::capture {

std::vector<SlotSample> read_slot_history(const Reader& reader, const Pass& pass, int64_t slot, Moment moment) {
  const auto database = reader.connect();
  std::vector<SlotSample> samples;
  for (Statement row =
           database->query("SELECT s.pass, p.queue, v.min, v.max, v.mean, v.nan_count, v.inf_count FROM snapshot s "
                           "CROSS JOIN pass p ON p.id = s.pass LEFT JOIN context c ON c.id = p.context "
                           "CROSS JOIN value v ON v.id = s.value WHERE p.launch = ? AND s.slot = ? AND s.moment = ? "
                           "AND coalesce(c.scope, 0) = ? AND coalesce(c.stack, 0) = ? ORDER BY s.pass",
                           pass.launch, slot, moment == Moment::After, pass.scope, pass.stack);
       row.step();) {
    samples.push_back({{.id = row.integer(0), .queue = row.integer(1)},
                       {row.real(2), row.real(3), row.real(4), row.integer(5), row.integer(6)}});
  }
  return samples;
}

}  // namespace wg::capture
