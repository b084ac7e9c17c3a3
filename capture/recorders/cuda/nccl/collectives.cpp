#include "capture/recorders/cuda/nccl/collectives.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace wg::cuda_recorder {
namespace {

std::atomic<Collectives*> process_collectives = nullptr;

// What NCCL is doing on this thread. It has no destructor, since programs call NCCL while they exit.
struct NcclThread {
  std::vector<Exchange>* calls = nullptr;
  Exchange* tasks = nullptr;
  NcclCommunicator* launching = nullptr;
  // Of its last launch of one of NCCL's kernels.
  uint32_t correlation = 0;
  int64_t id_without_peers = 0;
  std::weak_ptr<Exchange>* captured = nullptr;
};
thread_local NcclThread nccl_thread;

bool names_nccl(const char* symbol) { return symbol != nullptr && std::strstr(symbol, "nccl") != nullptr; }

}  // namespace

Collectives::Collectives(spool::Writer& spool, const spool::Gate& gate, frameworks::Origins& origins,
                         Activities& activities)
    : spool_(spool), gate_(gate), origins_(origins), activities_(activities) {
  process_collectives = this;
}

Collectives* Collectives::of_this_process() { return process_collectives; }

NcclCommunicator& Collectives::communicator(uint64_t hash, int size, int rank) {
  const std::scoped_lock lock(mutex_);
  is_in_use_ = true;
  if (const auto known = unsized_.find({hash, rank}); known != unsized_.end()) return *known->second;
  NcclCommunicator& made = communicators_.emplace_back(hash, size, rank, [this](spool::Communicator described) {
    described.id = ++communicator_count_;
    spool_.add(described);
    return described.id;
  });
  if (size == 0) unsized_[{hash, rank}] = &made;
  return made;
}

int64_t Collectives::send(spool::Collective call, spool::Id origin) {
  if (call.id == 0) call.id = ++collective_count_;
  call.after_number = activities_.take_numbers(0) - 1;
  call.time_ns = spool::now_ns();
  call.origin = origin;
  spool_.add(call);
  return call.id;
}

void Collectives::take_call(NcclCommunicator& communicator, const NcclCall& call) {
  if (nccl_thread.calls == nullptr) nccl_thread.calls = new std::vector<Exchange>;
  std::vector<Exchange>& calls = *nccl_thread.calls;
  const auto known = std::ranges::find(calls, &communicator, &Exchange::communicator);
  (known != calls.end() ? *known : calls.emplace_back(Exchange{&communicator})).add(call);
}

void Collectives::end_calls() {
  const std::unique_ptr<std::vector<Exchange>> calls(std::exchange(nccl_thread.calls, nullptr));
  if (!calls) return;
  const bool is_recorded = gate_.is_open();
  const spool::Id origin = is_recorded ? origins_.at_call() : 0;
  const std::scoped_lock lock(mutex_);
  for (const Exchange& exchange : *calls) {
    NcclCommunicator& communicator = *exchange.communicator;
    communicator.captured = exchange.is_captured ? std::make_shared<Exchange>(exchange) : nullptr;
    communicator.entered_id = 0;
    if (exchange.is_captured) continue;
    const spool::Collective call = communicator.count(exchange);
    communicator.lacks_peers = exchange.collective_count == 0;
    if (is_recorded) communicator.entered_id = send(call, origin);
  }
}

void Collectives::begin_launch(NcclCommunicator& communicator) {
  nccl_thread.launching = &communicator;
  nccl_thread.id_without_peers = 0;
}

void Collectives::take_task(NcclCommunicator& communicator, const NcclCall& call) {
  if (nccl_thread.tasks == nullptr) nccl_thread.tasks = new Exchange{&communicator};
  nccl_thread.tasks->add(call);
}

void Collectives::end_tasks(bool were_calls_told) {
  const std::unique_ptr<Exchange> tasks(std::exchange(nccl_thread.tasks, nullptr));
  const std::unique_ptr<std::weak_ptr<Exchange>> node(std::exchange(nccl_thread.captured, nullptr));
  const uint32_t correlation = std::exchange(nccl_thread.correlation, 0);
  const int64_t id = std::exchange(nccl_thread.id_without_peers, 0);
  nccl_thread.launching = nullptr;
  if (!tasks) return;
  const spool::Id origin = !were_calls_told && correlation != 0 ? origins_.at_call() : 0;
  const std::scoped_lock lock(mutex_);
  if (const std::shared_ptr<Exchange> captured = node ? node->lock() : nullptr) {
    // Each replay will count it.
    if (captured->communicator == nullptr) *captured = *tasks;
    captured->peers = tasks->peers;
    return;
  }
  spool::Collective call = tasks->communicator->count(*tasks);
  call.id = id;
  if (were_calls_told && id != 0) send(call, 0);
  if (!were_calls_told && correlation != 0) spool_.add(spool::CollectiveLaunch{send(call, origin), correlation});
}

void Collectives::take_launch(uint32_t correlation, const char* symbol) {
  if (!is_in_use_.load(std::memory_order_relaxed) || !names_nccl(symbol)) return;
  nccl_thread.correlation = correlation;
  delete std::exchange(nccl_thread.captured, nullptr);
  NcclCommunicator* communicator = std::exchange(nccl_thread.launching, nullptr);
  if (communicator == nullptr) return;
  const std::scoped_lock lock(mutex_);
  const int64_t id = std::exchange(communicator->entered_id, 0);
  if (id != 0) spool_.add(spool::CollectiveLaunch{id, correlation});
  nccl_thread.id_without_peers = communicator->lacks_peers ? id : 0;
}

std::shared_ptr<const Exchange> Collectives::take_captured_launch(const char* symbol) {
  if (!is_in_use_.load(std::memory_order_relaxed) || !names_nccl(symbol)) return nullptr;
  NcclCommunicator* communicator = std::exchange(nccl_thread.launching, nullptr);
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<Exchange> exchange =
      communicator != nullptr ? std::exchange(communicator->captured, nullptr) : nullptr;
  if (!exchange) exchange = std::make_shared<Exchange>();
  delete std::exchange(nccl_thread.captured, new std::weak_ptr(exchange));
  nccl_thread.correlation = 0;
  return exchange;
}

void Collectives::take_replay(uint32_t correlation, const std::vector<GraphNode>& nodes, bool is_recorded) {
  if (nodes.empty()) return;
  const std::scoped_lock lock(mutex_);
  for (const GraphNode& node : nodes) {
    int64_t id = 0;
    if (NcclCommunicator* communicator = node.exchange->communicator) {
      const spool::Collective call = communicator->count(*node.exchange);
      if (is_recorded) id = send(call, node.origin);
    }
    if (is_recorded) spool_.add(spool::CollectiveLaunch{id, correlation, node.origin});
  }
}

}  // namespace wg::cuda_recorder
