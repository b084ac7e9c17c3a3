#include "capture/recorders/cuda/activities.h"

#include <cupti_activity_deprecated.h>

namespace wg::cuda_recorder {
namespace {

// Each toolkit has a struct of its own for these, and they only ever gain fields at the end. These are CUDA 12.0's.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using FillRecord = CUpti_ActivityMemset4;

// Far more than a program can have queued, so older ones will get no record.
constexpr size_t kMostPending = size_t{1} << 17;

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

std::vector<spool::Property> attributes_of(const KernelRecord& kernel) {
  std::vector<spool::Property> attributes;
  if (kernel.dynamicSharedMemory > 0) attributes.push_back({"dynamic_shared_bytes", kernel.dynamicSharedMemory});
  if (kernel.clusterX > 0) {
    attributes.insert(attributes.end(),
                      {{"cluster_x", kernel.clusterX}, {"cluster_y", kernel.clusterY}, {"cluster_z", kernel.clusterZ}});
  }
  if (kernel.launchType == CUPTI_ACTIVITY_LAUNCH_TYPE_COOPERATIVE_SINGLE_DEVICE)
    attributes.push_back({"cooperative", 1});
  return attributes;
}

}  // namespace

int64_t Activities::take_numbers(int64_t count) {
  const std::scoped_lock lock(mutex_);
  pass_count_ += count;
  return pass_count_ - count + 1;
}

void Activities::expect(uint32_t correlation, int64_t first_number, ExpectedLaunch launch) {
  if (launch.kernel_count == 0) return;
  const std::scoped_lock lock(mutex_);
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

Activities::Pending Activities::match(uint32_t correlation) {
  const auto found = pending_.find(correlation);
  // A graph may run more kernels than it seemed to hold, and a kernel may launch others.
  if (found == pending_.end()) return {.next_number = ++pass_count_};
  Pending matched = found->second;
  ++found->second.next_number;
  if (--found->second.launch.kernel_count == 0) pending_.erase(found);
  return matched;
}

void Activities::report_uninspected(const Pending& pending, const Signature& signature, spool::Id launch) {
  if (!(request_.snapshots || request_.counters) || !request_.chooses_number(pending.next_number)) return;
  if (!pending.launch.is_in_chosen_range && !request_.chooses_names({signature.name, signature.short_name})) return;
  const std::string obstacle = pending.launch.obstacle;
  if (request_.snapshots) spool_.add(spool::Values{pending.next_number, launch, {}, obstacle});
  spool_.add(spool::Loss{"unread", 1, "a pass has no snapshots or counters, since " + obstacle});
}

void Activities::take_kernel(const CUpti_Activity& record) {
  const auto& ran = reinterpret_cast<const KernelRecord&>(record);
  if (ignored_.contains(ran.correlationId) || hidden_streams_.contains(ran.streamId)) return;
  Pending pending = match(ran.correlationId);
  const Signature& signature = catalog_.signature(ran.name);
  if (request_.code && pending.launch.signature != &signature) pending.launch.code = modules_.code_of(signature.symbol);
  const spool::Id launch = catalog_.launch({.kernel = catalog_.kernel(signature, shape_of(ran), pending.launch.code),
                                            .grid = {ran.gridX, ran.gridY, ran.gridZ},
                                            .attributes = attributes_of(ran)});
  // Those that were inspected are ignored here.
  report_uninspected(pending, signature, launch);

  const bool is_timed = ran.start != 0 && ran.end >= ran.start;
  if (!is_timed) {
    spool_.add(spool::Loss{
        "in_flight", 1,
        "a pass of " + signature.short_name + " failed or had not finished when the program ended, so it has no time"});
  }
  const spool::Id captured_origin = graph_origins.of_node(ran.graphNodeId);
  spool_.add(spool::Pass{.number = pending.next_number,
                         .launch = launch,
                         .lane = catalog_.stream_lane(ran.deviceId, ran.streamId),
                         .scope = pending.launch.scope,
                         .start_ns = is_timed ? static_cast<int64_t>(ran.start) : spool::now_ns(),
                         .duration_ns = is_timed ? static_cast<int64_t>(ran.end - ran.start) : 0,
                         .correlation = ran.correlationId,
                         .disturbed = !is_timed,
                         .origin = captured_origin != 0 ? captured_origin : pending.launch.origin});
}

template <typename Record>
void Activities::take_transfer(const CUpti_Activity& record, const char* kind, const char* name) {
  const auto& moved = reinterpret_cast<const Record&>(record);
  if (moved.start == 0 || moved.end < moved.start) return;
  if (hidden_streams_.contains(moved.streamId) || ignored_.contains(moved.correlationId)) return;
  spool_.add(spool::Event{kind, name, catalog_.stream_lane(moved.deviceId, moved.streamId),
                          static_cast<int64_t>(moved.start), static_cast<int64_t>(moved.end - moved.start),
                          static_cast<int64_t>(moved.bytes), moved.correlationId});
}

void Activities::take(const CUpti_Activity& record) {
  const std::scoped_lock lock(mutex_);
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_KERNEL:
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return take_kernel(record);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return take_transfer<CopyRecord>(record, "copy", copy_name(reinterpret_cast<const CopyRecord&>(record).copyKind));
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return take_transfer<PeerCopyRecord>(record, "copy", "peer to peer");
    case CUPTI_ACTIVITY_KIND_MEMSET: return take_transfer<FillRecord>(record, "fill", "memset");
    default: return;
  }
}

void Activities::finish() {
  const std::scoped_lock lock(mutex_);
  if (pending_.empty()) return;
  int64_t count = 0;
  for (const auto& entry : pending_) count += entry.second.launch.kernel_count;
  const Signature* first = pending_.begin()->second.launch.signature;
  spool_.add(spool::Loss{"unrecorded", count,
                         "launches got no record from CUPTI, the first of them " +
                             (first == nullptr ? "in a graph" : first->short_name) +
                             ": they never ran, or a profiler in the program itself took CUPTI over"});
  pending_.clear();
}

}  // namespace wg::cuda_recorder
