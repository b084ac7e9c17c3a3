#include "capture/recorders/cuda/ledger.h"

#include <cupti_activity_deprecated.h>

namespace wg::cuda_recorder {
namespace {

// Each toolkit has a struct of its own for these, and they only ever gain fields at the end. These are CUDA 12.0's.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using PeerCopyRecord = CUpti_ActivityMemcpyPtoP4;
using FillRecord = CUpti_ActivityMemset4;

// Far more than a program can have queued, so older ones will get no record.
constexpr size_t kMostCalls = size_t{1} << 20;

const char* copy_name(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: return "host to device";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: return "device to host";
    case CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: return "device to device";
    default: return "copy";
  }
}

}  // namespace

const Signature& Ledger::signature_locked(const char* symbol) {
  const std::string_view name = symbol != nullptr ? symbol : "unnamed kernel";
  const auto found = signatures_.find(name);
  return found != signatures_.end() ? found->second
                                    : signatures_[std::string(name)] = read_signature(std::string(name));
}

const Signature& Ledger::signature(const char* symbol) {
  const std::scoped_lock lock(mutex_);
  return signature_locked(symbol);
}

spool::Id Ledger::kernel_locked(const char* symbol, const KernelShape& shape,
                                const std::vector<spool::Parameter>& parameters) {
  const Signature& named = signature_locked(symbol);
  spool::Id& id = kernels_[{&named, shape.block.x, shape.block.y, shape.block.z, shape.registers, shape.shared_bytes,
                            parameters.size()}];
  if (id != 0) return id;
  id = std::ssize(kernels_);
  spool_.add(spool::Kernel{
      id,
      named.name,
      named.short_name,
      "cuda",
      shape.block,
      {{"registers", shape.registers}, {"shared_bytes", shape.shared_bytes}, {"local_bytes", shape.local_bytes}},
      modules.code_of(symbol != nullptr ? symbol : ""),
      parameters});
  return id;
}

spool::Id Ledger::kernel(const char* symbol, const KernelShape& shape,
                         const std::vector<spool::Parameter>& parameters) {
  const std::scoped_lock lock(mutex_);
  return kernel_locked(symbol, shape, parameters);
}

spool::Id Ledger::add_launch(spool::Launch launch) {
  const std::scoped_lock lock(mutex_);
  launch.id = ++launch_count_;
  spool_.add(launch);
  return launch.id;
}

spool::Id Ledger::lane_locked(uint32_t device, uint32_t stream) {
  spool::Id& id = stream_lanes_[{device, stream}];
  if (id == 0)
    spool_.add(spool::Lane{id = ++lane_count_, (device == 0 ? "" : "device " + std::to_string(device) + ", ") +
                                                   "stream " + std::to_string(stream)});
  return id;
}

spool::Id Ledger::stream_lane(uint32_t device, uint32_t stream) {
  const std::scoped_lock lock(mutex_);
  return lane_locked(device, stream);
}

spool::Id Ledger::add_thread_lane(int64_t thread) {
  const std::scoped_lock lock(mutex_);
  spool_.add(spool::Lane{++lane_count_, "thread " + std::to_string(thread), true});
  return lane_count_;
}

spool::Id Ledger::add_scope(spool::Id parent, const std::string& name) {
  const std::scoped_lock lock(mutex_);
  spool_.add(spool::Scope{++scope_count_, parent, name});
  return scope_count_;
}

int64_t Ledger::expect(uint32_t correlation, spool::Id scope, int64_t kernel_count, const char* symbol) {
  const std::scoped_lock lock(mutex_);
  if (calls_.size() >= kMostCalls) {
    spool_.add(
        spool::Loss{"unrecorded", calls_.extract(calls_.begin()).mapped().left,
                    "launches got no record from CUPTI; a profiler in the program itself may have taken it over"});
  }
  if (kernel_count > 0)
    calls_[correlation] = {scope, pass_count_ + 1, kernel_count,
                           symbol == nullptr ? nullptr : &signature_locked(symbol)};
  pass_count_ += kernel_count;
  return pass_count_ - kernel_count + 1;
}

void Ledger::forget(uint32_t correlation) {
  const std::scoped_lock lock(mutex_);
  calls_.erase(correlation);
  forgotten_.insert(correlation);
  if (forgotten_.size() > kMostCalls) forgotten_.erase(forgotten_.begin());
}

void Ledger::hide_stream(uint32_t stream) {
  const std::scoped_lock lock(mutex_);
  hidden_streams_.insert(stream);
}

void Ledger::take_kernel(const CUpti_Activity& record) {
  const auto& ran = reinterpret_cast<const KernelRecord&>(record);
  if (forgotten_.contains(ran.correlationId)) return;
  // A graph may run more kernels than it seemed to hold, and a kernel may launch others.
  Call call{.next_number = pass_count_ + 1};
  if (const auto found = calls_.find(ran.correlationId); found == calls_.end()) {
    ++pass_count_;
  } else {
    call = found->second;
    ++found->second.next_number;
    if (--found->second.left == 0) calls_.erase(found);
  }
  const spool::Id kernel = kernel_locked(ran.name,
                                         {{ran.blockX, ran.blockY, ran.blockZ},
                                          ran.registersPerThread,
                                          ran.staticSharedMemory + ran.dynamicSharedMemory,
                                          ran.localMemoryPerThread},
                                         {});
  spool::Id& launch = plain_launches_[{kernel, ran.gridX, ran.gridY, ran.gridZ}];
  if (launch == 0) spool_.add(spool::Launch{launch = ++launch_count_, kernel, {ran.gridX, ran.gridY, ran.gridZ}});
  const bool is_timed = ran.start != 0 && ran.end >= ran.start;
  if (!is_timed)
    spool_.add(spool::Loss{"in_flight", 1,
                           "a pass of " + signature_locked(ran.name).short_name +
                               " failed or had not finished when the program ended, so it has no time"});
  spool_.add(spool::Pass{call.next_number, launch, lane_locked(ran.deviceId, ran.streamId), call.scope,
                         is_timed ? static_cast<int64_t>(ran.start) : spool::now_ns(),
                         is_timed ? static_cast<int64_t>(ran.end - ran.start) : 0, ran.correlationId, !is_timed});
}

template <typename Record>
void Ledger::take_transfer(const CUpti_Activity& record, const char* kind, const char* name) {
  const auto& moved = reinterpret_cast<const Record&>(record);
  if (moved.start == 0 || moved.end < moved.start || hidden_streams_.contains(moved.streamId) ||
      forgotten_.contains(moved.correlationId))
    return;
  spool_.add(spool::Event{kind, name, lane_locked(moved.deviceId, moved.streamId), static_cast<int64_t>(moved.start),
                          static_cast<int64_t>(moved.end - moved.start), static_cast<int64_t>(moved.bytes),
                          moved.correlationId});
}

void Ledger::take(const CUpti_Activity& record) {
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

void Ledger::finish() {
  const std::scoped_lock lock(mutex_);
  int64_t count = 0;
  for (const auto& entry : calls_) count += entry.second.left;
  if (count == 0) return;
  const Signature* first = calls_.begin()->second.signature;
  spool_.add(spool::Loss{"unrecorded", count,
                         "launches got no record from CUPTI, the first of them " +
                             (first == nullptr ? "in a graph" : first->short_name) +
                             ": they never ran, or a profiler in the program itself took CUPTI over"});
  calls_.clear();
}

}  // namespace wg::cuda_recorder
