#include "capture/recorders/cuda/activities.h"

#include <algorithm>
#include <utility>

namespace wg::cuda_recorder {
namespace {

// Each toolkit has a struct of its own for these, and they only ever gain fields at the end. These are CUDA 12.0's.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using FillRecord = CUpti_ActivityMemset4;

// Far more than a program can have queued, so older ones will get no record.
constexpr size_t kMostPending = size_t{1} << 17;
constexpr size_t kMostOpen = size_t{1} << 15;

const char* copy_name(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return "host to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return "device to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return "device to device";
    default: return "copy";
  }
}

KernelShape shape_of(const KernelRecord& kernel) {
  return {{kernel.blockX, kernel.blockY, kernel.blockZ},
          kernel.registersPerThread,
          kernel.staticSharedMemory + kernel.dynamicSharedMemory,
          kernel.localMemoryPerThread};
}

std::vector<spool::Property> attributes_of(const KernelRecord& kernel, const KernelCall& call) {
  std::vector<spool::Property> attributes;
  if (kernel.dynamicSharedMemory > 0) attributes.push_back({"dynamic_shared_bytes", kernel.dynamicSharedMemory});
  if (kernel.clusterX > 0) {
    attributes.insert(attributes.end(),
                      {{"cluster_x", kernel.clusterX}, {"cluster_y", kernel.clusterY}, {"cluster_z", kernel.clusterZ}});
  }
  if (kernel.launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE)
    attributes.push_back({"cooperative", 1});
  for (const spool::Property& stated : call.attributes) {
    if (std::ranges::count(attributes, stated.name, &spool::Property::name) == 0) attributes.push_back(stated);
  }
  return attributes;
}

}  // namespace

int64_t Activities::take_numbers(int64_t count) { return pass_count_.fetch_add(count) + 1; }

void Activities::expect(uint32_t correlation, int64_t first_number, ExpectedLaunch launch) {
  const std::scoped_lock lock(mutex_);
  if (launch.may_run_more) {
    if (open_.size() >= kMostOpen) open_.erase(open_.begin());
    open_[correlation] = {launch};
    if (launch.starts_with_condition) bodies_.stop_guessing();
  }
  if (launch.kernel_count == 0) return;
  if (pending_.size() >= kMostPending) {
    spool_.add(
        spool::Loss{"unrecorded", pending_.extract(pending_.begin()).mapped().launch.kernel_count,
                    "launches got no record from CUPTI; a profiler in the program itself may have taken it over"});
  }
  pending_[correlation] = {std::move(launch), first_number};
}

void Activities::ignore(uint32_t correlation) {
  const std::scoped_lock lock(mutex_);
  pending_.erase(correlation);
  ignored_.insert(correlation);
  if (ignored_.size() > kMostPending) ignored_.erase(ignored_.begin());
}

void Activities::hide_stream(uint32_t stream) {
  const std::scoped_lock lock(mutex_);
  hidden_streams_.insert(stream);
}

// It is of a conditional node's body, or a kernel has launched it.
Activities::Pending Activities::match_uncounted(uint32_t correlation) {
  const auto open = open_.find(correlation);
  return {open != open_.end() ? open->second.launch : ExpectedLaunch(), -++uncounted_};
}

Activities::Pending Activities::match(uint32_t correlation) {
  const auto found = pending_.find(correlation);
  if (found == pending_.end()) return match_uncounted(correlation);
  Pending matched = found->second;
  ++found->second.next_number;
  if (--found->second.launch.kernel_count == 0) pending_.erase(found);
  return matched;
}

void Activities::report_uninspected(const Pending& pending, const Signature& signature, spool::Id launch) {
  const int64_t place = place_of(pending.next_number > 0 ? pending.next_number : pass_count_.load());
  if (!(request_.snapshots || request_.counters) || !request_.chooses_number(place)) return;
  if (!pending.launch.is_in_chosen_range && !request_.chooses_names({signature.name, signature.short_name})) return;
  const std::string obstacle = pending.launch.obstacle;
  const bool lacks_values = request_.snapshots && launch != 0;
  if (lacks_values) spool_.add(spool::Values{pending.next_number, launch, {}, obstacle});
  spool_.add(spool::Loss{
      "unread", 1, std::string("a pass has no ") + (lacks_values ? "snapshots" : "counters") + ", since " + obstacle});
}

void Activities::report_untimed(const std::string& what) {
  if (expects_unfinished_) {
    spool_.add(
        spool::Loss{"in_flight", 1, what + " failed or had not finished when the program ended, so it has no time"});
  } else {
    spool_.add(spool::Loss{"untimed", 1, what + " ran, but CUPTI lacked the device memory to time it"});
  }
}

void Activities::add_pass(const spool::Pass& pass) {
  if (!request_.snapshots || !reports.awaits(pass.number)) return spool_.add(pass);
  // Its values may never be read, and it must not then seem to be running.
  spool_.add(spool::Ran{pass.number, pass.node, pass.start_ns, pass.duration_ns});
  reports.take_pass(pass);
}

uint32_t Activities::correlation_of(const KernelRecord& ran) {
  const uint32_t own = ran.correlationId;
  if (open_.contains(own) && ran.start != 0) bodies_.note_start(ran.start, own);
  const bool is_of_body = !open_.contains(own) && !pending_.contains(own) && (own == 0 || ran.graphNodeId != 0);
  const uint32_t of_replay = is_of_body ? bodies_.correlation_at(ran.start) : 0;
  return of_replay != 0 ? of_replay : own;
}

void Activities::take_kernel(const KernelRecord& ran) {
  if (is_own_kernel(ran.name) || ignored_.contains(ran.correlationId) || hidden_streams_.contains(ran.streamId)) return;
  const bool is_timed = ran.start != 0 && ran.end >= ran.start;
  const GraphNode node = graphs.node(ran.graphNodeId);
  // The driver runs some of a graph's copies and fills as kernels of its own.
  if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY || node.type == CU_GRAPH_NODE_TYPE_MEMSET) {
    const bool is_copy = node.type == CU_GRAPH_NODE_TYPE_MEMCPY;
    return add_transfer(ran, is_copy ? "copy" : "fill", is_copy ? "copy" : "memset", node.bytes);
  }
  const uint32_t correlation = correlation_of(ran);
  Pending pending = correlation == ran.correlationId ? match(correlation) : match_uncounted(correlation);
  // It was announced, which is how the capture comes to have it.
  if (!is_timed && expects_unfinished_ && pending.next_number > 0) return;
  // The statistics of a graph's kernels are known by their places, and records come in any order.
  if (pending.launch.is_examined && pending.next_number > 0 && node.place >= 0)
    pending.next_number = pending.first_number + node.place;
  const Signature& signature = catalog_.signature(ran.name);
  KernelCall& call = pending.launch.call;
  if (node.call) call = *node.call;
  // A graph may have been given other kernels since it was instantiated.
  if (call.signature != &signature) call = {.code = request_.code ? modules_.code_of(signature.symbol) : KernelCode()};
  // The launch of a pass with Values comes with those.
  const bool has_values = pending.launch.is_examined && reports.awaits(pending.next_number);
  const spool::Id launch = has_values ? 0
                                      : catalog_.launch({.kernel = catalog_.kernel(signature, shape_of(ran), call.code),
                                                         .grid = {ran.gridX, ran.gridY, ran.gridZ},
                                                         .attributes = attributes_of(ran, call)});
  // Those whose counters were read are ignored here.
  if (!has_values || request_.counters) report_uninspected(pending, signature, launch);

  if (!is_timed) report_untimed("a pass of " + signature.short_name);
  add_pass({.number = pending.next_number,
            .launch = launch,
            .lane = catalog_.stream_lane(ran.deviceId, ran.streamId),
            .scope = pending.launch.scope,
            .start_ns = is_timed ? static_cast<int64_t>(ran.start) : spool::now_ns(),
            .duration_ns = is_timed ? static_cast<int64_t>(ran.end - ran.start) : 0,
            .correlation = correlation,
            .disturbed = !is_timed,
            .origin = node.origin != 0 ? node.origin : pending.launch.origin,
            .node = node.number});
}

template <typename Record>
void Activities::add_transfer(const Record& moved, const char* kind, const char* name, int64_t bytes) {
  if (moved.start == 0 || moved.end < moved.start) return report_untimed(std::string("a ") + kind);
  bool is_pageable = false;
  if constexpr (requires { moved.srcKind; })
    is_pageable =
        moved.srcKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE || moved.dstKind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
  const GraphNode node = graphs.node(moved.graphNodeId);
  spool_.add(spool::Event{kind, name, catalog_.stream_lane(moved.deviceId, moved.streamId),
                          static_cast<int64_t>(moved.start), static_cast<int64_t>(moved.end - moved.start), bytes,
                          moved.correlationId, 0, node.origin, is_pageable, node.number});
}

template <typename Record>
void Activities::take_transfer(const CUpti_Activity& record, const char* kind, const char* name) {
  const auto& moved = reinterpret_cast<const Record&>(record);
  if (hidden_streams_.contains(moved.streamId) || ignored_.contains(moved.correlationId)) return;
  add_transfer(moved, kind, name, static_cast<int64_t>(moved.bytes));
}

void Activities::take(const CUpti_Activity& record) {
  const std::scoped_lock lock(mutex_);
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: {
      const auto& ran = reinterpret_cast<const KernelRecord&>(record);
      return open_.empty() ? take_kernel(ran) : held_.push_back(ran);
    }
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return take_transfer<CopyRecord>(record, "copy", copy_name(reinterpret_cast<const CopyRecord&>(record).copyKind));
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return take_transfer<PeerCopyRecord>(record, "copy", "peer to peer");
    case CUPTI_ACTIVITY_KIND_MEMSET: return take_transfer<FillRecord>(record, "fill", "memset");
    default: return;
  }
}

void Activities::take_held_kernels() {
  const std::scoped_lock lock(mutex_);
  std::vector<KernelRecord> held = std::exchange(held_, {});
  // One without times has not finished, and so is among the last.
  std::ranges::stable_sort(held, {}, [](const KernelRecord& ran) { return ran.start != 0 ? ran.start : UINT64_MAX; });
  for (const KernelRecord& ran : held) take_kernel(ran);
}

void Activities::take_fatal_error(const std::string& reason) {
  if (has_failed_.exchange(true)) return;
  spool_.add(
      spool::Loss{spool::Loss::kStopped, 1,
                  "CUPTI met a fatal error of its own and stopped, so the program ran on unrecorded: " + reason});
  spool_.flush();
}

bool Activities::has_pending() {
  const std::scoped_lock lock(mutex_);
  return !pending_.empty();
}

void Activities::finish() {
  take_held_kernels();
  const std::scoped_lock lock(mutex_);
  if (pending_.empty() || has_device_failed_) return;
  int64_t count = 0;
  for (const auto& entry : pending_) {
    const Pending& pending = entry.second;
    count += pending.launch.kernel_count;
    spool_.add(spool::Withdrawn{pending.next_number, pending.launch.kernel_count});
  }
  const Signature* first = pending_.begin()->second.launch.call.signature;
  spool_.add(spool::Loss{"unrecorded", count,
                         "launches got no record from CUPTI, the first of them " +
                             (first == nullptr ? "in a graph" : first->short_name) +
                             (has_failed_ ? ": CUPTI had stopped"
                                          : ": they never ran, or a profiler in the program itself took CUPTI over")});
  pending_.clear();
}

}  // namespace wg::cuda_recorder
