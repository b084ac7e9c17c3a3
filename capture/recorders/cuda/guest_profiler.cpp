#include "capture/recorders/cuda/guest_profiler.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <mutex>
#include <set>

#include "capture/recorders/frameworks/imports.h"
#include "capture/recorders/spool/writer.h"
#include "engine/counters/nvidia.h"

// After cupti.h.
#include <cupti_activity_deprecated.h>

namespace wg::cuda_recorder {
namespace {

constexpr std::array kRecordedActivities{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                         CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};
std::atomic<bool> is_recording = false;

// CUPTI's own clock, for a guest that names none.
uint64_t real_time_ns() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct ClockReading {
  int64_t ours_ns = 0;
  uint64_t theirs = 0;
};

// The lock is never held across a flush, which delivers records under it.
struct Guest {
  std::mutex mutex;
  CUpti_TimestampCallbackFunc clock = real_time_ns;
  ClockReading first_reading;
  CUpti_BuffersCallbackRequestFunc request_buffer = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete_buffer = nullptr;
  std::set<CUpti_ActivityKind> kinds;
  // One of its buffers is held for as long as it listens, since it does not flush when it has lent none.
  std::span<uint8_t> buffer;
  size_t filled = 0;

  // The reading that was disturbed least, of several.
  ClockReading read_clocks() const {
    ClockReading best;
    int64_t shortest_ns = INT64_MAX;
    for (int turn = 0; turn < 4; ++turn) {
      const int64_t before_ns = spool::now_ns();
      const uint64_t theirs = clock();
      const int64_t taken_ns = spool::now_ns() - before_ns;
      if (taken_ns < shortest_ns) best = {before_ns + taken_ns / 2, theirs};
      shortest_ns = std::min(shortest_ns, taken_ns);
    }
    return best;
  }

  void borrow_buffer() {
    if (!buffer.empty() || request_buffer == nullptr) return;
    uint8_t* start = nullptr;
    size_t size = 0;
    size_t most_records = 0;
    request_buffer(&start, &size, &most_records);
    if (start != nullptr) buffer = {start, size};
  }

  void return_buffer() {
    if (!buffer.empty()) complete_buffer(nullptr, 0, buffer.data(), buffer.size(), filled);
    buffer = {};
    filled = 0;
  }
};
Guest& guest = *new Guest;

// Later versions of these records only add fields at their ends.
template <typename Record>
std::array<uint64_t*, 2> times_in(CUpti_Activity& record) {
  auto* bytes = reinterpret_cast<std::byte*>(&record);
  return {reinterpret_cast<uint64_t*>(bytes + offsetof(Record, start)),
          reinterpret_cast<uint64_t*>(bytes + offsetof(Record, end))};
}

std::array<uint64_t*, 2> times_of(CUpti_Activity& record) {
  switch (record.kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return times_in<CUpti_ActivityKernel9>(record);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return times_in<CUpti_ActivityMemcpy5>(record);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return times_in<CUpti_ActivityMemcpyPtoP4>(record);
    case CUPTI_ACTIVITY_KIND_MEMSET: return times_in<CUpti_ActivityMemset4>(record);
    case CUPTI_ACTIVITY_KIND_RUNTIME:
    case CUPTI_ACTIVITY_KIND_DRIVER: return times_in<CUpti_ActivityAPI>(record);
    case CUPTI_ACTIVITY_KIND_OVERHEAD: return times_in<CUpti_ActivityOverhead>(record);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION: return times_in<CUpti_ActivitySynchronization>(record);
    default: return {};
  }
}

// PyTorch counts the processor's cycles. Two readings of both clocks give the line from ours to that.
void change_clock(std::span<uint8_t> records) {
  const ClockReading first = guest.first_reading;
  const ClockReading last = guest.read_clocks();
  const double rate =
      static_cast<double>(last.theirs - first.theirs) / static_cast<double>(last.ours_ns - first.ours_ns);
  for (CUpti_Activity* record = nullptr;
       NV(cuptiActivityGetNextRecord)(records.data(), records.size(), &record) == CUPTI_SUCCESS;) {
    for (uint64_t* time : times_of(*record)) {
      if (time == nullptr || *time == 0) continue;
      *time = first.theirs + std::llround(rate * static_cast<double>(static_cast<int64_t>(*time) - first.ours_ns));
    }
  }
}

// The guest subscribes only to learn of new contexts.
CUptiResult agree() { return CUPTI_SUCCESS; }

// It follows whole domains only to find a moment to finalise CUPTI, and gives that up when refused.
CUptiResult refuse() { return CUPTI_ERROR_NOT_SUPPORTED; }

CUptiResult register_clock(CUpti_TimestampCallbackFunc clock) {
  const std::scoped_lock lock(guest.mutex);
  guest.clock = clock;
  guest.first_reading = guest.read_clocks();
  return CUPTI_SUCCESS;
}

CUptiResult register_buffers(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
  const std::scoped_lock lock(guest.mutex);
  guest.return_buffer();
  guest.request_buffer = request;
  guest.complete_buffer = complete;
  guest.first_reading = guest.read_clocks();
  return CUPTI_SUCCESS;
}

CUptiResult enable(CUpti_ActivityKind kind) {
  {
    const std::scoped_lock lock(guest.mutex);
    guest.kinds.insert(kind);
    guest.borrow_buffer();
  }
  return NV(cuptiActivityEnable)(kind);
}

CUptiResult disable(CUpti_ActivityKind kind) {
  {
    const std::scoped_lock lock(guest.mutex);
    guest.kinds.erase(kind);
  }
  return is_recording && std::ranges::count(kRecordedActivities, kind) > 0 ? CUPTI_SUCCESS
                                                                           : NV(cuptiActivityDisable)(kind);
}

CUptiResult flush(uint32_t flags) {
  const CUptiResult result = NV(cuptiActivityFlushAll)(flags);
  const std::scoped_lock lock(guest.mutex);
  guest.return_buffer();
  if (!guest.kinds.empty()) guest.borrow_buffer();
  return result;
}

}  // namespace

void switch_recorded_activities(bool is_on) {
  is_recording = is_on;
  std::set<CUpti_ActivityKind> of_guest;
  {
    const std::scoped_lock lock(guest.mutex);
    of_guest = guest.kinds;
  }
  for (const CUpti_ActivityKind kind : kRecordedActivities) {
    if (is_on) nvidia::check(NV(cuptiActivityEnable)(kind), "starting to record");
    if (!is_on && !of_guest.contains(kind)) NV(cuptiActivityDisable)(kind);
  }
}

void host_profiler_of(void* library) {
  const auto address = [](auto* function) { return reinterpret_cast<void*>(function); };
  frameworks::redirect_imports(library, {{"cuptiSubscribe", address(agree)},
                                         {"cuptiUnsubscribe", address(agree)},
                                         {"cuptiEnableCallback", address(agree)},
                                         {"cuptiFinalize", address(agree)},
                                         {"cuptiEnableDomain", address(refuse)},
                                         {"cuptiActivityRegisterTimestampCallback", address(register_clock)},
                                         {"cuptiActivityRegisterCallbacks", address(register_buffers)},
                                         {"cuptiActivityEnable", address(enable)},
                                         {"cuptiActivityDisable", address(disable)},
                                         {"cuptiActivityFlushAll", address(flush)}});
}

void share_with_guest(std::span<uint8_t> records) {
  const std::scoped_lock lock(guest.mutex);
  if (guest.buffer.empty() || records.empty()) return;
  if (guest.buffer.size() - guest.filled < records.size()) {
    guest.return_buffer();
    guest.borrow_buffer();
    if (guest.buffer.size() < records.size()) return;
  }
  change_clock(records);
  std::memcpy(&guest.buffer[guest.filled], records.data(), records.size());
  guest.filled += records.size();
}

}  // namespace wg::cuda_recorder
