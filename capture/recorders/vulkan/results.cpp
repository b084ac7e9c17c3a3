#include "capture/recorders/vulkan/results.h"

#include <algorithm>
#include <cstring>

#include "capture/recorders/vulkan/values.h"

namespace wg::layer {

void Results::report_finished(Queue& queue, Execution& execution) {
  if (execution.may_overlap()) execution.results = nullptr;
  if (execution.results) execution.results->invalidate();
  report(queue, execution, execution.results.get(), true);
  if (execution.cargo && execution.results && execution.end_item == execution.recording->items.size())
    execution.cargo->keep_outputs(*execution.results);
  execution.recording->timestamps.reset(execution.first_timestamp, execution.end_timestamp);
}

bool Results::report_progress(Queue& queue, Execution& execution) {
  if (execution.recording->timestamps.readback() != Readback::Host) return false;
  report(queue, execution, nullptr, false);
  return execution.next_item == execution.end_item;
}

void Results::report(Queue& queue, Execution& execution, const Staging* results, bool is_finished) {
  Session& session = *driver_.session;
  const Recording& recording = *execution.recording;
  const uint32_t bits = driver_.families[queue.family].timestampValidBits;
  recording.timestamps.read(execution.first_timestamp, execution.end_timestamp, results, ticks_);
  if (!ticks_.empty()) clock_.prepare(ticks_.front(), ticks_.back(), bits, execution.submit_ns);

  Losses losses;
  for (; execution.next_item < execution.end_item; ++execution.next_item) {
    const Item& item = recording.items[execution.next_item];
    if (item.kind != Item::Kind::Pass && item.kind != Item::Kind::Transfer) continue;
    const Execution::Step& step = execution.steps[execution.next_step];
    std::optional<Span> span;
    const size_t end = item.timestamp - execution.first_timestamp;
    if (item.timestamp != Item::kNone && end < ticks_.size()) {
      const int64_t start_ns = clock_.to_ns(ticks_[end - 1], bits);
      // A new calibration can step back a little, and work must not seem to precede its submit or the work before it.
      span = {std::max({start_ns, queue.last_end_ns, execution.submit_ns}),
              std::max<int64_t>(0, clock_.to_ns(ticks_[end], bits) - start_ns)};
      queue.last_end_ns = span->start_ns + span->duration_ns;
    } else if (!is_finished || (item.timestamp != Item::kNone && recording.timestamps.readback() == Readback::Host)) {
      break;  // A lost device's fences can say that it finished.
    } else if (step.is_admitted) {
      losses.add(!item.is_expected ? kRecordedEarly : execution.may_overlap() ? kOverlapped : kUntimed);
    }
    if (step.is_admitted && step.is_pass) report_pass(queue, execution, results, span);
    if (step.is_admitted && !step.is_pass) report_transfer(queue, execution, span);
    ++execution.next_step;
  }
  session.add_losses(losses);
}

void Results::report_transfer(const Queue& queue, const Execution& execution, std::optional<Span> span) {
  spool::Writer& spool = driver_.session->spool;
  const Recording& recording = *execution.recording;
  const Transfer& transfer = recording.transfers[recording.items[execution.next_item].detail];
  for (const Move& move : transfer.moves) {
    spool.add(spool::Transfer{.after_number = execution.steps[execution.next_step].number,
                              .is_fill = transfer.kind == std::string_view("fill"),
                              .to_buffer = launches_.id(*move.to),
                              .to_offset = move.to_offset,
                              .from_buffer = move.from ? launches_.id(*move.from) : 0,
                              .from_offset = move.from_offset,
                              .size = move.size});
  }
  if (!span) return;
  spool.add(spool::Event{transfer.kind, transfer.name, queue.lane, span->start_ns, span->duration_ns, transfer.bytes,
                         execution.correlation});
}

void Results::report_pass(const Queue& queue, const Execution& execution, const Staging* results,
                          std::optional<Span> span) {
  Session& session = *driver_.session;
  const Item& item = execution.recording->items[execution.next_item];
  const Execution::Step& pass = execution.steps[execution.next_step];
  const int64_t number = pass.number;
  const PassDetail no_detail;
  const PassDetail& detail = item.detail == Item::kNone ? no_detail : execution.recording->details[item.detail];
  const auto late = execution.late_launches.find(execution.next_item);
  std::shared_ptr<Launch> launch = late == execution.late_launches.end() ? item.launch : late->second;
  Losses losses;
  if (detail.grid && results != nullptr) {
    Grid grid;
    std::memcpy(grid.data(), results->bytes(*detail.grid).data(), sizeof grid);
    launch = launches_.with_grid(*launch, grid);
  } else if (detail.grid) {
    losses.add(kUnreadGrid);
  }
  if (pass.wants_values) {
    const Gap& gap = !item.is_expected         ? kRecordedEarly
                     : !detail.has_snapshots   ? kUnforeseen
                     : execution.may_overlap() ? kOverlapped
                                               : kNoRoom;
    if (!detail.has_snapshots) results = nullptr;
    if (results == nullptr && item.is_expected && !execution.may_overlap()) losses.add(gap);
    PassValues read =
        read_values(session, launches_, {*item.launch, detail, results, gap, execution.cargo.get()}, std::move(launch));
    launch = std::move(read.launch);
    losses.add(read.losses);
    read.values.number = number;
    read.values.launch = launches_.id(*launch);
    session.spool.add(std::move(read.values));
  } else if (launch->kernel->reflection().loads_addresses()) {
    losses.add(kLoadedAddresses);
  }
  session.add_losses(losses);
  const Id launch_id = launches_.id(*launch);
  const Span time = span.value_or(Span{std::max(execution.submit_ns, queue.last_end_ns), 0});
  session.spool.add(spool::Pass{number, launch_id, queue.lane, pass.scope, time.start_ns, time.duration_ns,
                                execution.correlation, execution.is_disturbed || !span, item.origin});
}

}  // namespace wg::layer
