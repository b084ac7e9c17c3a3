#include "capture/sources/program/in_flight.h"

#include <algorithm>
#include <set>
#include <stdexcept>

namespace wg::capture {
namespace {

using NodeKind = spool::GraphOutline::Node::Kind;

// Far more than a program can have queued, so the passes of older ones will never come.
constexpr size_t kMostBatches = size_t{1} << 17;

bool has_condition(const spool::GraphOutline& graph) {
  return std::ranges::count(graph.nodes, NodeKind::Condition, &spool::GraphOutline::Node::kind) > 0;
}

}  // namespace

void InFlight::take(const spool::GraphOutline& graph) {
  for (int64_t place = 0; place < std::ssize(graph.nodes); ++place) {
    if (std::ranges::any_of(graph.nodes[place].after, [&](int64_t other) { return other < 0 || other >= place; }))
      throw std::out_of_range("a node follows a later one");
  }
  if (graph.nodes.empty()) {
    graphs_.erase(graph.id);
  } else {
    graphs_[graph.id] = std::make_shared<const spool::GraphOutline>(graph);
  }
}

void InFlight::take(const spool::Launched& launched) {
  Batch batch{.launched = launched};
  if (launched.graph != 0) batch.graph = graphs_.at(launched.graph);
  if (launched.count > (batch.graph ? std::ssize(batch.graph->nodes) : 1)) throw std::out_of_range("too many passes");
  if (batch.graph) batch.has_node_finished.resize(batch.graph->nodes.size());
  add(std::move(batch));
}

void InFlight::take(const spool::Submitted& submitted) {
  add({.launched = {.number = submitted.first_number,
                    .count = std::ssize(submitted.launches),
                    .lane = submitted.lane,
                    .correlation = submitted.correlation,
                    .time_ns = submitted.time_ns},
       .submitted = submitted});
}

void InFlight::add(Batch batch) {
  ++version_;
  const bool is_conditional = batch.graph && has_condition(*batch.graph);
  batch.follows_condition =
      std::exchange(lanes_[batch.launched.lane].ends_with_condition, is_conditional) || is_conditional;
  if (batch.launched.count < 1) return;
  if (batch.launched.count > 1) batch.has_come.resize(batch.launched.count);
  if (batches_.size() >= kMostBatches) {
    // The oldest may be what holds all the others up.
    const auto dropped = std::next(batches_.begin());
    ran_.erase(ran_.lower_bound(dropped->first), ran_.upper_bound(dropped->second.last_number()));
    erase(dropped->first);
  }
  const int64_t number = batch.launched.number;
  if (batch.graph) replays_[batch.launched.correlation] = number;
  batches_.emplace_hint(batches_.end(), number, std::move(batch));
}

void InFlight::erase(int64_t first_number) {
  const auto erased = batches_.extract(first_number);
  if (erased.mapped().graph) replays_.erase(erased.mapped().launched.correlation);
}

InFlight::Batch* InFlight::batch_of(int64_t number) {
  const auto next = batches_.upper_bound(number);
  if (next == batches_.begin() || std::prev(next)->second.last_number() < number) return nullptr;
  return &std::prev(next)->second;
}

void InFlight::note_finished(Batch& batch, int64_t number, int64_t node, int64_t end_ns) {
  ++version_;
  if (batch.finished_count == 0) {
    for (const spool::Id serial : batch.launched.awaited_operations) end_operation(serial, 0);
  }
  Lane& lane = lanes_[batch.launched.lane];
  lane.last_end_ns = std::max(lane.last_end_ns, end_ns);
  if (node >= 1 && node <= std::ssize(batch.has_node_finished)) batch.has_node_finished[node - 1] = true;
  const bool is_last = ++batch.finished_count == batch.launched.count;
  if (is_last) ends_ns_.put(batch.last_number(), lane.last_end_ns);
  // The numbers of a graph's passes say nothing of their order.
  const int64_t through = is_last ? batch.last_number() : (batch.graph ? batch.launched.number - 1 : number);
  lane.finished_through = std::max(lane.finished_through, through);
}

void InFlight::take(const spool::Ran& ran) {
  Batch* batch = batch_of(ran.number);
  if (batch != nullptr && ran_.emplace(ran.number, ran).second)
    note_finished(*batch, ran.number, ran.node, ran.start_ns + ran.duration_ns);
}

void InFlight::take(const spool::Pass& pass) {
  Batch* batch = batch_of(pass.number);
  if (batch == nullptr) return;
  if (ran_.erase(pass.number) == 0) note_finished(*batch, pass.number, pass.node, pass.start_ns + pass.duration_ns);
  if (!batch->has_come.empty()) batch->has_come[pass.number - batch->launched.number] = true;
  if (++batch->come_count == batch->launched.count) erase(batch->launched.number);
}

void InFlight::take(const spool::Reached& reached) {
  ++version_;
  int64_t& through = lanes_[reached.lane].finished_through;
  through = std::max(through, reached.number);
}

void InFlight::take(const spool::Withdrawn& withdrawn) {
  ++version_;
  if (const Batch* batch = batch_of(withdrawn.number)) erase(batch->launched.number);
}

void InFlight::take(const spool::Looked& looked) {
  spool::Looked next = looked;
  // A device stands still for seconds before it is given up, and only then refuses its timestamps.
  std::erase_if(next.hidden_lanes, [&](spool::Id lane) {
    if (!looked.is_last || std::ranges::count(looked_.hidden_lanes, lane) > 0) return false;
    const auto first = std::ranges::find_if(
        batches_, [&](const auto& entry) { return entry.second.launched.lane == lane && !has_finished(entry.second); });
    return first != batches_.end() && state_of_first(first->second, true) == State::Running;
  });
  version_ += !operations_.empty() || next.copying_lanes != looked_.copying_lanes ? 1 : 0;
  looked_ = std::move(next);
  if (looked.is_last && !batches_.empty()) settled_through_ = batches_.rbegin()->first;
}

bool InFlight::has_finished(const Batch& batch) const {
  return batch.last_number() <= lanes_.at(batch.launched.lane).finished_through;
}

bool InFlight::is_any_unfinished(int64_t number, const std::vector<int64_t>& distances) const {
  return std::ranges::any_of(distances, [&](int64_t distance) {
    const auto next = batches_.upper_bound(number - distance);
    if (next == batches_.begin()) return false;
    const Batch& other = std::prev(next)->second;
    return other.last_number() >= number - distance && !has_finished(other);
  });
}

bool InFlight::waits_for_another(const Batch& batch) const {
  return batch.finished_count == 0 && is_any_unfinished(batch.launched.number, batch.launched.awaits);
}

// While one of the operations has not ended, any other that ends may have been ahead of it.
int64_t InFlight::latest_end_ns(int64_t number, const std::vector<int64_t>& distances,
                                const std::vector<spool::Id>& operations) const {
  int64_t latest_ns = 0;
  for (const int64_t distance : distances) {
    if (const int64_t* end_ns = ends_ns_.find(number - distance)) latest_ns = std::max(latest_ns, *end_ns);
  }
  for (const spool::Id serial : operations) {
    if (const int64_t* end_ns = operation_ends_ns_.find(serial)) latest_ns = std::max(latest_ns, *end_ns);
    if (operations_.contains(serial)) latest_ns = std::max(latest_ns, last_operation_end_ns_);
  }
  return latest_ns;
}

int64_t InFlight::since_ns(const Batch& batch) const {
  const spool::Launched& launched = batch.launched;
  return std::max({launched.time_ns, lanes_.at(launched.lane).last_end_ns,
                   latest_end_ns(launched.number, launched.awaits, launched.awaited_operations)});
}

bool InFlight::sees_only_earliest(const Batch& batch) const {
  return looked_.is_in_order && batch.launched.number > settled_through_;
}

InFlight::State InFlight::state_of_first(const Batch& batch, bool is_earliest) const {
  if (waits_for_another(batch) ||
      (std::ranges::count(looked_.waiting_lanes, batch.launched.lane) > 0 && batch.launched.time_ns < looked_.time_ns))
    return State::Waiting;
  if (const std::optional<State> state = state_behind_operations(batch, is_earliest)) return *state;
  if ((!is_earliest || is_any_copy_before(batch)) && sees_only_earliest(batch)) return State::Unseen;
  const bool is_hidden = std::ranges::count(looked_.hidden_lanes, batch.launched.lane) > 0 &&
                         batch.finished_count + 1 < batch.launched.count;
  const bool is_settled = batch.launched.number <= settled_through_ || looked_.time_ns - since_ns(batch) >= kSettledNs;
  return is_settled && !is_hidden && !batch.follows_condition ? State::Running : State::Unseen;
}

int64_t InFlight::longest_stay_ns() const {
  std::set<spool::Id> lanes;
  int64_t longest_ns = 0;
  for (auto each = batches_.begin(); each != batches_.end() && lanes.size() < lanes_.size(); ++each) {
    const Batch& batch = each->second;
    if (!has_finished(batch) && lanes.insert(batch.launched.lane).second && !waits_for_another(batch))
      longest_ns = std::max(longest_ns, looked_.time_ns - since_ns(batch));
    if (looked_.is_in_order && !lanes.empty()) break;
  }
  for (const Missing& running : running_operations())
    longest_ns = std::max(longest_ns, looked_.time_ns - running.since_ns);
  return longest_ns;
}

spool::Mark InFlight::oldest_unfinished() const {
  spool::Mark oldest{INT64_MAX, INT64_MAX};
  const auto first = std::ranges::find_if(batches_, [&](const auto& entry) { return !has_finished(entry.second); });
  if (first != batches_.end()) oldest = {first->first, first->second.launched.time_ns};
  if (operations_.empty()) return oldest;
  const spool::Operation& operation = operations_.begin()->second;
  return {std::min(oldest.next_number, operation.after_number + 1), std::min(oldest.time_ns, operation.time_ns)};
}

InFlight::Missing InFlight::describe(const Batch& batch, int64_t number) const {
  const spool::Launched& launched = batch.launched;
  Missing missing{.pass = {.number = number,
                           .lane = launched.lane,
                           .scope = launched.scope,
                           .correlation = launched.correlation,
                           .disturbed = true,
                           .origin = launched.start.origin},
                  .start = &launched.start,
                  .is_in_graph = batch.graph != nullptr,
                  .launched_ns = launched.time_ns};
  if (const auto ran = ran_.find(number); ran != ran_.end()) {
    missing.pass.start_ns = ran->second.start_ns;
    missing.pass.duration_ns = ran->second.duration_ns;
    missing.has_finished = true;
  }
  return missing;
}

void InFlight::list_in_order(const Batch& batch, State first, std::vector<Missing>& all) const {
  for (int64_t index = 0; index < batch.launched.count; ++index) {
    if (!batch.has_come.empty() && batch.has_come[index]) continue;
    Missing& missing = all.emplace_back(describe(batch, batch.launched.number + index));
    missing.has_finished |= missing.pass.number <= lanes_.at(batch.launched.lane).finished_through;
    if (!missing.has_finished) missing.state = std::exchange(first, State::Queued);
    const spool::Submitted& submitted = batch.submitted;
    if (submitted.launches.empty()) continue;
    missing.start = nullptr;
    missing.pass.launch = submitted.launches[index];
    if (index >= std::ssize(submitted.places)) continue;
    missing.pass.scope = submitted.places[index].scope;
    missing.pass.origin = submitted.places[index].origin;
  }
}

// The nodes that have not finished take the numbers that no pass has.
void InFlight::list_of_graph(const Batch& batch, State first, std::vector<Missing>& all) const {
  const std::vector<spool::GraphOutline::Node>& nodes = batch.graph->nodes;
  const auto add_node = [&](int64_t number, const spool::GraphOutline::Node& node) -> Missing& {
    Missing& missing = all.emplace_back(describe(batch, number));
    missing.start = &node.start;
    if (node.start.origin != 0) missing.pass.origin = node.start.origin;
    return missing;
  };
  std::vector<int64_t> free_numbers;  // The last first.
  for (int64_t number = batch.last_number(); number >= batch.launched.number; --number) {
    if (!batch.has_come.empty() && batch.has_come[number - batch.launched.number]) continue;
    if (const auto ran = ran_.find(number); ran == ran_.end()) {
      free_numbers.push_back(number);
    } else if (const int64_t node = ran->second.node; node >= 1 && node <= std::ssize(nodes)) {
      add_node(number, nodes[node - 1]);
    }
  }
  // All that leads to a finished node has finished too.
  std::vector<bool> is_over(nodes.size(), has_finished(batch));
  for (size_t place = nodes.size(); place-- > 0;) {
    if (!is_over[place] && !batch.has_node_finished[place]) continue;
    is_over[place] = true;
    for (const int64_t earlier : nodes[place].after) is_over[earlier] = true;
  }
  std::vector<bool> holds_back(nodes.size());
  std::vector<size_t> ready;       // Places in `all`.
  std::vector<size_t> operations;  // The places of other nodes that may be running.
  for (size_t place = 0; place < nodes.size() && !free_numbers.empty(); ++place) {
    const bool is_held = std::ranges::any_of(nodes[place].after, [&](int64_t earlier) { return holds_back[earlier]; });
    const bool is_kernel = nodes[place].kind == NodeKind::Kernel;
    holds_back[place] = !is_over[place] && (is_held || is_kernel);
    if (!is_over[place] && !is_held && nodes[place].kind >= NodeKind::Transfer) operations.push_back(place);
    if (!is_kernel || batch.has_node_finished[place]) continue;
    Missing& missing = add_node(free_numbers.back(), nodes[place]);
    free_numbers.pop_back();
    missing.has_finished = is_over[place];
    if (!is_over[place] && !is_held) ready.push_back(all.size() - 1);
  }
  // Of several branches, all but one may have finished unseen.
  if (first == State::Running && ready.size() > 1 && sees_only_earliest(batch)) first = State::Unseen;
  // Nothing tells whether the stream is past a host function or a wait. A failure is no doing of theirs.
  const bool is_in_doubt = first == State::Running && !operations.empty() && !looked_.is_last;
  for (const size_t index : ready) all[index].state = is_in_doubt ? State::Unseen : first;
  if (is_in_doubt) list_graph_operations(batch, operations, all);
}

std::vector<InFlight::Missing> InFlight::missing() const {
  std::vector<Missing> all;
  std::set<spool::Id> begun_lanes;
  std::map<spool::Id, int64_t> queued_counts;
  for (const auto& entry : batches_) {
    const Batch& batch = entry.second;
    const bool is_first = !has_finished(batch) && begun_lanes.insert(batch.launched.lane).second;
    const bool is_earliest = begun_lanes.size() == 1;
    const State first = is_first ? state_of_first(batch, is_earliest) : State::Queued;
    const int64_t first_since_ns = is_earliest || !sees_only_earliest(batch) ? since_ns(batch) : looked_.time_ns;
    const size_t start = all.size();
    batch.graph ? list_of_graph(batch, first, all) : list_in_order(batch, first, all);
    for (size_t index = start; index < all.size(); ++index) {
      if (all[index].state != State::Queued) all[index].since_ns = first_since_ns;
      if (all[index].state == State::Queued && !all[index].has_finished) ++queued_counts[batch.launched.lane];
    }
  }
  for (Missing& missing : all)
    missing.behind = missing.state != State::Queued && !missing.is_operation() ? queued_counts[missing.pass.lane] : 0;
  const std::vector<Missing> operations = running_operations();
  all.insert(all.begin(), operations.begin(), operations.end());
  std::ranges::stable_sort(all, {}, [](const Missing& missing) { return missing.pass.number; });
  return all;
}

}  // namespace wg::capture
