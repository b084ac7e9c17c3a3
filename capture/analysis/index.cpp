#include "capture/analysis/index.h"

#include <future>

#include "capture/analysis/time/gaps.h"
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

void write_index(const std::string& path, const Progress& progress) {
  require_no_writer(path);
  // Opening it vets it.
  std::ignore = Reader(path);
  fold_side_files(path);
  const Reader reader(path, Reader::Unshared());
  const auto index = std::make_shared<IndexFile>();
  std::atomic<bool> is_abandoned = false;
  std::future<Timing> timing = std::async(std::launch::async, [&] {
    return measure_timing(Reader(path, Reader::Unshared()),
                          [&](std::string_view /*stage*/, int64_t /*done*/, int64_t /*total*/) {
                            if (is_abandoned) throw Error(Cause::Interrupted, "interrupted");
                          });
  });
  try {
    if (const Id run = typical_run(reader); run != 0)
      add_to_index(*index, run, measure_gaps(reader, Timeline(reader, run, index, progress), progress));
  } catch (const Error&) {
    is_abandoned = true;
    throw;
  }
  add_to_index(*index, timing.get());
  progress("Saving the index", 0, 1);
  index->save_into(path);
}

}  // namespace wg::capture
