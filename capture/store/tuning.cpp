#include "capture/store/tuning.h"

#include "capture/store/database.h"

namespace wg::capture {

std::vector<TunedGroup> read_tunings(const Reader& reader) {
  const auto time_or_none = [](double time_ns) { return time_ns >= 0 && time_ns < 1e18 ? time_ns : double{NAN}; };
  const auto database = reader.connect();
  std::vector<TunedGroup> tunings;
  for (Statement row = database->query("SELECT node_group, tuned_group, cached, chosen, name, outcome, duration_ns, "
                                       "noise_ns, reason FROM variant ORDER BY node_group, place");
       row.step();) {
    const Id group = row.integer(0);
    if (group < 1 || group > std::ssize(reader.groups())) continue;
    if (tunings.empty() || tunings.back().group != group)
      tunings.push_back({group, row.integer(1), row.integer(2) != 0});
    TunedGroup& tuning = tunings.back();
    if (row.integer(3) != 0) tuning.winner = tuning.variants.size();
    tuning.variants.push_back(
        {row.text(4), row.text(5), time_or_none(row.real(6)), time_or_none(row.real(7)), row.text(8)});
  }
  return tunings;
}

}  // namespace wg::capture
