#include "capture/store/stalls.h"

#include "capture/store/database.h"
#include "capture/store/reader.h"

namespace wg::capture {

void add_stall(Database& database, Id kernel, const Stall& stall) {
  database.write(
      "INSERT INTO stall VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET samples = samples + excluded.samples", kernel,
      stall.offset, stall.reason, stall.samples, stall.stack);
}

std::vector<Stall> read_stalls(const Reader& reader, Id kernel) {
  // So that no sum of them overflows.
  constexpr int64_t kMostSamples = int64_t{1} << 40;
  constexpr size_t kMostRows = size_t{1} << 22;
  const auto database = reader.connect();
  std::vector<Stall> stalls;
  if (!database->has_table("stall")) return stalls;
  for (Statement row = database->query(
           "SELECT start, reason, samples, stack FROM stall WHERE kernel IN ("
           "  SELECT k.id FROM code own JOIN code same USING (stage, listing) JOIN kernel k ON k.id = same.kernel"
           "  WHERE own.kernel = ? AND stage = 'cubin' AND k.entry = ?) ORDER BY start",
           kernel, reader.kernel(kernel).entry);
       stalls.size() < kMostRows && row.step();) {
    Stall stall{row.integer(0), row.text(1), row.integer(2), row.integer(3)};
    if (stall.offset >= 0 && stall.samples > 0 && stall.samples < kMostSamples) stalls.push_back(std::move(stall));
  }
  return stalls;
}

}  // namespace wg::capture
