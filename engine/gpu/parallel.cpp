#include "engine/gpu/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace wg {

size_t usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : std::thread::hardware_concurrency();
}

void in_parallel(size_t count, const std::function<void(size_t job)>& run, std::string_view stage,
                 const Progress& progress) {
  std::atomic<size_t> next = 0;
  const auto work = [&](const Progress& report) {
    try {
      for (size_t job = next++; job < count; job = next++) {
        report(stage, static_cast<int64_t>(job), static_cast<int64_t>(count));
        run(job);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  std::vector<std::future<void>> helpers;
  const size_t threads = std::min(usable_cores(), count);
  while (helpers.size() + 1 < threads) helpers.push_back(std::async(std::launch::async, work, no_progress));
  work(progress);
  for (auto& helper : helpers) helper.get();
}

}  // namespace wg
