#include "capture/analysis/index.h"

#include <future>

#include "capture/analysis/time/gaps.h"
#include "capture/analysis/time/host_activity.h"
#include "capture/analysis/time/sites.h"
#include "capture/analysis/time/timing.h"
#include "capture/store/amend.h"
#include "capture/store/index_file.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"

namespace wg::capture {

bool wants_index(const Reader& reader) {
  constexpr int64_t kLeastRecords = 50'000;
  return reader.timed_record_count() >= kLeastRecords;
}

void write_iterations(const std::string& path, const Progress& progress) {
  const std::vector<IterationRun> runs = measure_iterations(Reader(path, Reader::Unshared()), progress).runs;
  if (!runs.empty()) replace_iteration_runs(path, runs);
}

void write_index(const std::string& path, const Progress& progress) {
  require_no_writer(path);
  // Opening it vets it.
  std::ignore = Reader(path);
  fold_side_files(path);
  Reader reader(path, Reader::Unshared());
  Reader second(path, Reader::Unshared());
  const Id run = typical_run(reader);
  if (run != 0) Reader::share_passes(reader, second, run, [&] { progress("Reading passes", 0, 0); });
  const auto index = std::make_shared<IndexFile>();
  std::atomic<bool> is_abandoned = false;
  const Progress unless_abandoned = [&](std::string_view /*stage*/, int64_t /*done*/, int64_t /*total*/) {
    if (is_abandoned) throw Error(Cause::Interrupted, "interrupted");
  };
  // These follow one another on the second reader. The gaps need the first two.
  const std::shared_future<MeasuredIterations> iterations =
      std::async(std::launch::async, [&] { return measure_iterations(second, unless_abandoned); });
  const std::shared_future<std::unique_ptr<HostActivity>> host = std::async(std::launch::async, [&, iterations] {
    const std::optional<Id> process = judged_process(iterations.get().busiest);
    return run != 0 ? std::make_unique<HostActivity>(second, run, process, unless_abandoned) : nullptr;
  });
  std::future<std::pair<Timing, std::vector<Site>>> sums = std::async(std::launch::async, [&, iterations, host] {
    host.wait();
    std::vector<Site> sites = measure_sites(second, iterations.get().busiest, unless_abandoned);
    return std::pair(measure_timing(second, unless_abandoned), std::move(sites));
  });
  try {
    if (run != 0) {
      const Timeline timeline(reader, run, index, progress);
      add_to_index(*index, run, measure_gaps(reader, run, timeline, iterations.get().busiest, *host.get(), progress));
    }
  } catch (const Error&) {
    is_abandoned = true;
    throw;
  }
  const auto [timing, sites] = sums.get();
  add_to_index(*index, timing);
  add_to_index(*index, sites);
  add_to_index(*index, iterations.get().busiest);
  progress("Saving the index", 0, 1);
  replace_iteration_runs(path, iterations.get().runs);
  index->save_into(path);
}

}  // namespace wg::capture
