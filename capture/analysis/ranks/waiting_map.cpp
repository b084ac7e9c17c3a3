#include "capture/analysis/ranks/waiting_map.h"

#include <algorithm>

#include "capture/analysis/ranks/capture_scan.h"
#include "capture/analysis/ranks/joining.h"

namespace wg::capture {

WaitingMap map_iterations(const Job& job) {
  WaitingMap map{.columns = job.columns};
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    map.ranks.push_back(rank);
    std::vector<WaitingMap::Cell>& row = map.cells.emplace_back();
    for (const RankColumn& column : job.ranks[rank].columns)
      row.push_back({static_cast<double>(column.time.waiting_ns) / static_cast<double>(job.columns.front().count()),
                     column.first_pass});
  }
  return map;
}

WaitingMap map_calls(const Job& job, const Channel& channel) {
  WaitingMap map;
  for (const Channel::Member& member : channel.members) map.ranks.push_back(member.rank);
  map.cells.resize(map.ranks.size());
  const size_t most_calls = std::ranges::max_element(channel.members, {}, [](const Channel::Member& one) {
                              return one.calls.size();
                            })->calls.size();
  const size_t together = most_calls / IterationColumns::kMost + 1;
  size_t done = 0;
  for_each_timed_call(job, channel, [&](JoinedCall call, const Participant& last) {
    const size_t earlier = done++ % together;
    if (earlier == 0) {
      map.columns.push_back({last.call->sequence});
      for (std::vector<WaitingMap::Cell>& row : map.cells) row.emplace_back();
    }
    map.columns.back().last = last.call->sequence;
    for (const Participant& one : call) {
      WaitingMap::Cell& cell = map.cells[std::ranges::lower_bound(map.ranks, one.rank) - map.ranks.begin()].back();
      const auto waiting_ns = static_cast<double>(one.call->duration_ns - last.call->duration_ns);
      cell.waiting_ns += (waiting_ns - cell.waiting_ns) / static_cast<double>(earlier + 1);
      if (cell.pass == 0) cell.pass = one.call->pass;
    }
  });
  return map;
}

}  // namespace wg::capture
