#include "capture/analysis/ranks/parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "engine/base/error.h"

namespace wg::capture {

void for_each_in_parallel(size_t count, std::string_view stage, const Progress& progress,
                          const std::function<void(size_t index, const Progress&)>& work) {
  constexpr unsigned kMostThreads = 8;
  std::atomic<size_t> next = 0;
  std::atomic<int64_t> done = 0;
  std::atomic<bool> is_abandoned = false;
  const Progress unless_abandoned = [&](std::string_view /*stage*/, int64_t /*done*/, int64_t /*total*/) {
    if (is_abandoned) throw Error(Cause::Interrupted, "interrupted");
  };
  const auto take_turns = [&] {
    for (size_t index = next++; index < count && !is_abandoned; index = next++, ++done) work(index, unless_abandoned);
  };
  std::vector<std::future<void>> threads(
      std::min<size_t>(count, std::clamp(std::thread::hardware_concurrency(), 1U, kMostThreads)));
  for (std::future<void>& thread : threads) thread = std::async(std::launch::async, take_turns);
  try {
    for (std::future<void>& thread : threads) {
      while (thread.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready)
        progress(stage, done, static_cast<int64_t>(count));
      thread.get();
    }
  } catch (const std::exception&) {
    is_abandoned = true;
    throw;
  }
}

}  // namespace wg::capture
