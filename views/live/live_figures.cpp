#include "views/live/live_figures.h"

#include <algorithm>

#include "capture/analysis/memory/sweep.h"
#include "capture/analysis/time/iterations.h"

namespace wg {
namespace {

constexpr size_t kLivePoints = 60;

void add_iterations(LiveFigures& figures) {
  for (const capture::Iteration& iteration : figures.capture->iterations.all) {
    if (iteration.phase == capture::Iteration::Phase::Unfinished) continue;
    figures.iterations_ns.push_back(static_cast<double>(iteration.wall_ns) / static_cast<double>(iteration.count));
    figures.last_iteration = iteration.number + iteration.count - 1;
  }
  std::vector<double>& times = figures.iterations_ns;
  if (times.size() > kLivePoints) times.erase(times.begin(), times.end() - kLivePoints);
}

void add_memory(LiveFigures& figures, const Progress& progress) {
  const capture::Reader& reader = figures.capture->reader;
  const std::vector<capture::DevicePeaks> devices = capture::find_peaks(reader, progress);
  if (devices.empty()) return;
  const capture::DevicePeaks& device = devices.front();
  const auto span_ns = static_cast<double>(std::max<int64_t>(device.last_ns - device.first_ns, 1));
  std::vector<double>& points = figures.memory_bytes;
  capture::sweep_memory(reader, {.device = device.device}, progress, [&](const capture::MemoryChange& change) {
    if (!capture::is_in_use(change.allocation)) return;
    const double share = std::clamp(static_cast<double>(change.time_ns - device.first_ns) / span_ns, 0.0, 1.0);
    const size_t count = static_cast<size_t>(share * (kLivePoints - 1)) + 1;
    if (count > points.size()) points.resize(count, static_cast<double>(figures.bytes_in_use));
    figures.bytes_in_use += change.bytes;
    points.back() = std::max(points.back(), static_cast<double>(figures.bytes_in_use));
  });
}

}  // namespace

LiveFigures::LiveFigures(const std::string& path, const Progress& progress)
    : capture(std::make_shared<const OpenCapture>(path, progress)) {
  add_iterations(*this);
  add_memory(*this, progress);
}

}  // namespace wg
