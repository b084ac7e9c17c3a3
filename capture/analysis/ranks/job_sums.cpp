#include "capture/analysis/ranks/job_sums.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "capture/analysis/ranks/parallel.h"

namespace wg::capture {

std::vector<RollUp> roll_up_job(const Job& job, RollUpBy by, const Progress& progress) {
  std::mutex mutex;
  std::map<std::string, RollUp> sums;
  for_each_in_parallel(job.captures.size(), "Summing the ranks", progress, [&](size_t index, const Progress& inner) {
    if (!job.captures[index].error.empty()) return;
    const Reader reader(job.captures[index].path, Reader::Unshared());
    const std::vector<RollUp> rows = roll_up(reader, analyse_timing(reader, inner), by, {}, inner);
    const std::scoped_lock lock(mutex);
    for (const RollUp& row : rows) {
      RollUp& sum = sums.try_emplace(row.name, RollUp{.name = row.name, .levels = row.levels}).first->second;
      sum.totals.add(row.totals);
      sum.total_ns += row.total_ns;
    }
  });
  std::vector<RollUp> rows;
  double whole_ns = 0;
  for (auto& entry : sums) whole_ns += rows.emplace_back(std::move(entry.second)).total_ns;
  for (RollUp& row : rows) row.share = whole_ns > 0 ? row.total_ns / whole_ns : 0;
  std::ranges::stable_sort(rows, std::greater{}, &RollUp::total_ns);
  return rows;
}

}  // namespace wg::capture
