// InFlight's part that follows the work that is no kernel: copies, host functions, waits, and calls that wait for
// ranks.
#include <algorithm>

#include "capture/sources/program/in_flight.h"

namespace wg::capture {
namespace {

using OperationKind = spool::Operation::Kind;

// Far more than a program can have queued.
constexpr size_t kMostOperations = size_t{1} << 17;
// One that holds no launch up is worth naming only as a hang.
constexpr int64_t kStuckAloneNs = 1'000'000'000;

}  // namespace

void InFlight::take(const spool::Operation& operation) {
  if (operation.name.empty()) throw std::out_of_range("an operation has no name");
  // The oldest may be what holds all the others up.
  if (operations_.size() >= kMostOperations) return;
  ++version_;
  operations_.emplace_hint(operations_.end(), operation.serial, operation);
  lanes_[operation.lane].operations.push_back(operation.serial);
  if (operation.kind == OperationKind::Transfer) transfers_[operation.correlation] = operation.serial;
}

void InFlight::take(const spool::Event& transfer) {
  const int64_t end_ns = transfer.start_ns + transfer.duration_ns;
  if (const auto found = transfers_.find(transfer.correlation); found != transfers_.end())
    return end_operation(found->second, end_ns);
  const auto replay = replays_.find(transfer.correlation);
  Batch* batch = replay != replays_.end() ? batch_of(replay->second) : nullptr;
  if (batch == nullptr || transfer.node < 1 || transfer.node > std::ssize(batch->has_node_finished)) return;
  ++version_;
  batch->has_node_finished[transfer.node - 1] = true;
  int64_t& last_end_ns = lanes_[batch->launched.lane].last_end_ns;
  last_end_ns = std::max(last_end_ns, end_ns);
}

void InFlight::end_operation(spool::Id serial, int64_t end_ns) {
  const auto found = operations_.find(serial);
  if (found == operations_.end()) return;
  ++version_;
  Lane& lane = lanes_[found->second.lane];
  if (found->second.kind == OperationKind::HostCall) {
    std::erase(lane.operations, serial);
    operations_.erase(found);
    return;
  }
  lane.last_end_ns = std::max(lane.last_end_ns, end_ns);
  last_operation_end_ns_ = std::max(last_operation_end_ns_, end_ns);
  for (; !lane.operations.empty() && lane.operations.front() <= serial; lane.operations.pop_front()) {
    if (const auto ended = operations_.extract(lane.operations.front())) transfers_.erase(ended.mapped().correlation);
    operation_ends_ns_.put(lane.operations.front(), end_ns);
  }
}

// CUPTI's records wait behind a copy's as behind a kernel's.
bool InFlight::is_any_copy_before(const Batch& batch) const {
  return std::ranges::any_of(
      transfers_, [&](const auto& entry) { return operations_.at(entry.second).after_number < batch.launched.number; });
}

// Nothing where no operation holds it up.
std::optional<InFlight::State> InFlight::state_behind_operations(const Batch& batch, bool is_earliest) const {
  const spool::Launched& launched = batch.launched;
  if (std::ranges::count(looked_.copying_lanes, launched.lane) > 0) return State::Waiting;
  std::optional<State> state;
  for (const spool::Id serial : launched.awaited_operations) {
    const auto found = operations_.find(serial);
    if (found == operations_.end()) continue;
    const bool is_transfer = found->second.kind == OperationKind::Transfer;
    // A copy's record may be lost with the device, so the kernel behind it stays a suspect.
    if (is_transfer && looked_.is_last) continue;
    const bool is_seen = looked_.is_last || looked_.time_ns - found->second.time_ns >= kSettledNs;
    if (is_seen && (!is_transfer || is_earliest)) return State::Waiting;
    state = State::Unseen;
  }
  return state;
}

std::vector<InFlight::Missing> InFlight::running_operations() const {
  std::vector<Missing> running;
  if (operations_.empty() && looked_.copying_lanes.empty()) return running;
  const auto is_unfinished = [&](const auto& entry) { return !has_finished(entry.second); };
  const auto earliest = std::ranges::find_if(batches_, is_unfinished);
  const bool has_launches = earliest != batches_.end();
  const auto oldest =
      std::ranges::find_if(operations_, [](const auto& entry) { return entry.second.kind != OperationKind::HostCall; });
  for (const auto& [id, lane] : lanes_) {
    if (lane.operations.empty()) continue;
    const bool is_on_host = operations_.at(lane.operations.front()).kind == OperationKind::HostCall;
    // A call that stands behind the device's work is not the cause.
    if (is_on_host && (has_launches || oldest != operations_.end())) continue;
    const spool::Operation& one = operations_.at(is_on_host ? lane.operations.back() : lane.operations.front());
    const bool is_transfer = one.kind == OperationKind::Transfer;
    const bool is_hidden = is_transfer && !looked_.is_last &&
                           (oldest->first != one.serial || (has_launches && earliest->first <= one.after_number));
    if (is_hidden || is_any_unfinished(one.after_number + 1, one.awaits) ||
        std::ranges::any_of(one.awaited_operations, [&](spool::Id other) { return operations_.contains(other); }))
      continue;
    const int64_t start_ns = std::max(
        {one.time_ns, lane.last_end_ns, latest_end_ns(one.after_number + 1, one.awaits, one.awaited_operations)});
    if (!looked_.is_last && looked_.time_ns - start_ns < (has_launches ? kSettledNs : kStuckAloneNs)) continue;
    running.push_back({.pass = {.number = one.after_number + 1,
                                .lane = id,
                                .scope = one.scope,
                                .correlation = one.correlation,
                                .origin = one.origin},
                       .state = State::Running,
                       .launched_ns = one.time_ns,
                       .since_ns = start_ns,
                       .operation = one.name,
                       .is_transfer = is_transfer});
  }
  for (const spool::Id lane : looked_.copying_lanes) {
    const auto next = std::ranges::find_if(
        batches_, [&](const auto& entry) { return entry.second.launched.lane == lane && is_unfinished(entry); });
    if (next == batches_.end()) continue;
    running.push_back({.pass = {.number = next->first, .lane = lane, .correlation = next->second.launched.correlation},
                       .state = State::Running,
                       .launched_ns = next->second.launched.time_ns,
                       .since_ns = since_ns(next->second),
                       .operation = "a copy or a fill",
                       .is_transfer = true});
  }
  std::ranges::sort(running, {}, &Missing::launched_ns);
  return running;
}

// One of each kind.
void InFlight::list_graph_operations(const Batch& batch, const std::vector<size_t>& places,
                                     std::vector<Missing>& all) const {
  using Kind = spool::GraphOutline::Node::Kind;
  std::vector<Kind> listed;
  for (const size_t place : places) {
    const spool::GraphOutline::Node& node = batch.graph->nodes[place];
    if (std::ranges::count(listed, node.kind) > 0) continue;
    listed.push_back(node.kind);
    Missing& missing = all.emplace_back(describe(batch, batch.launched.number));
    if (node.start.origin != 0) missing.pass.origin = node.start.origin;
    missing.has_finished = false;
    missing.state = State::Unseen;
    missing.is_transfer = node.kind == Kind::Transfer;
    missing.operation = missing.is_transfer ? "a copy" : (node.kind == Kind::Wait ? "a wait" : "a host function");
  }
}

}  // namespace wg::capture
