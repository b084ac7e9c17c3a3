#include "capture/store/counters.h"

#include <algorithm>

#include "capture/store/database.h"

namespace wg::capture {

bool has_counters(const Reader& reader) { return reader.connect()->query("SELECT 1 FROM counter").step(); }

std::vector<CountedPass> read_counters(const Reader& reader) {
  constexpr double kLargest = 1e18;
  const auto database = reader.connect();
  std::vector<CountedPass> passes;
  for (Statement row = database->query(
           "SELECT c.pass, p.launch, c.name, c.value FROM counter c JOIN pass p ON p.id = c.pass ORDER BY c.pass");
       row.step();) {
    const auto* field = std::ranges::find(kCounterFields, as_text(row.bytes(2)), &CounterField::name);
    const double value = row.real(3);
    // A capture that is still growing may have launches that the reader has not seen.
    const bool is_known = row.integer(1) >= 1 && row.integer(1) <= std::ssize(reader.launches());
    if (field == kCounterFields.end() || !is_known || std::isnan(value) || value < 0 || value > kLargest) continue;
    if (field->value == &Counters::l2_hit_percent && value > 100) continue;
    if (passes.empty() || passes.back().pass != row.integer(0)) passes.push_back({row.integer(0), row.integer(1)});
    passes.back().counters.*field->value = value;
  }
  return passes;
}

}  // namespace wg::capture
