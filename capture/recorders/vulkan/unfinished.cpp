#include "capture/recorders/vulkan/unfinished.h"

namespace wg::layer {

// These passes are reported in full only at its end, with their values or grids.
UnfinishedWork::Progress UnfinishedWork::report_ran(const Queue& queue, const Execution& execution) {
  const Recording& recording = *execution.recording;
  if (execution.next_step == execution.steps.size()) return Progress::Ended;
  if (recording.timestamps.readback() != Readback::Host || execution.end_timestamp == 0) return Progress::Hidden;
  recording.timestamps.read(execution.first_timestamp, execution.end_timestamp, nullptr, ticks_);
  if (ticks_.empty()) return Progress::NotStarted;
  const uint32_t bits = driver_.families[queue.family].timestampValidBits;
  clock_.prepare(ticks_.front(), ticks_.back(), bits, execution.submit_ns);
  for (size_t index = execution.next_item, next_step = execution.next_step; index < execution.end_item; ++index) {
    const Item& item = recording.items[index];
    if (item.kind != Item::Kind::Pass && item.kind != Item::Kind::Transfer) continue;
    const Execution::Step& step = execution.steps[next_step++];
    if (item.timestamp == Item::kNone) return Progress::Hidden;
    const size_t end = item.timestamp - execution.first_timestamp;
    // What is not recorded, such as a draw or a wait for an event, is followed by a timestamp of its own.
    if (end > ticks_.size()) return Progress::NotStarted;
    if (end == ticks_.size()) return step.is_pass ? Progress::Started : Progress::Copying;
    if (!step.is_pass || !step.is_admitted) continue;
    const int64_t start_ns = clock_.to_ns(ticks_[end - 1], bits);
    driver_.session->spool.add(
        spool::Ran{.number = step.number,
                   .start_ns = std::max(start_ns, execution.submit_ns),
                   .duration_ns = std::max<int64_t>(clock_.to_ns(ticks_[end], bits) - start_ns, 0)});
  }
  return Progress::Ended;
}

void UnfinishedWork::report(const std::vector<std::shared_ptr<Queue>>& queues, int64_t time_ns, bool is_lost) {
  spool::Looked looked{.time_ns = time_ns, .is_last = is_lost};
  bool has_work = false;
  for (const auto& queue : queues) {
    has_work |= !queue->executions.empty();
    for (const Execution& execution : queue->executions) {
      const Progress progress = report_ran(*queue, execution);
      if (progress == Progress::Ended) continue;
      // A lost device need not give its timestamps.
      if (progress == Progress::Hidden || (progress == Progress::NotStarted && is_lost)) {
        looked.hidden_lanes.push_back(queue->lane);
      } else if (progress == Progress::NotStarted) {
        looked.waiting_lanes.push_back(queue->lane);
      } else if (progress == Progress::Copying) {
        looked.copying_lanes.push_back(queue->lane);
      }
      break;
    }
  }
  if (std::exchange(had_work_, has_work) || has_work) driver_.session->spool.add(std::move(looked));
  if (is_lost) driver_.session->spool.add(spool::Failed{.kind = "device_lost", .error = "VK_ERROR_DEVICE_LOST"});
}

}  // namespace wg::layer
