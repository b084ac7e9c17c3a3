// The stand-in libcupti's callbacks and activity records. As the real one, it completes records in the order of their
// launches, withholds the buffer that has an unfinished one, and loses the times in a failed device's memory.
//
// FAKE_CUPTI names one way in which it is to be awkward:
//   reversed    it delivers each batch of records last first
//   dropping    it drops every second kernel's record, and some samples
//   doubling    it delivers each twice, as when a kernel launches another
//   silent      it delivers none, as when another profiler has taken its buffers over
//   older       it has another API version
//   restricted  it lets only administrators read counters and take samples
//   starved     it lacks the device memory to time anything
//   failing     it meets a fatal error at the second kernel
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>
#include <vector>

#include "tests/fakes/cuda/cupti_mode.h"
#include "tests/fakes/cuda/driver.h"

using namespace wg::fake;

namespace {

// Every record takes the room of the largest.
using Record = CUpti_ActivityKernel9;
constexpr size_t kMostHeld = 4096;
constexpr size_t kMostCallbackIds = 2048;

struct State {
  std::atomic<CUpti_CallbackFunc> subscriber = nullptr;
  std::atomic<bool> is_enabled[CUPTI_CB_DOMAIN_SIZE][kMostCallbackIds] = {};
  CUpti_BuffersCallbackRequestFunc request_buffer = nullptr;
  CUpti_BuffersCallbackCompleteFunc complete_buffer = nullptr;
  std::mutex mutex;
  std::vector<CUpti_ActivityKind> kinds;
  std::vector<Record> held;
  std::vector<Record> held_up;  // from the first that has not finished
  std::atomic<bool> has_times_on_host = false;
  std::atomic<bool> has_failed = false;
  size_t kernel_count = 0;
  std::atomic<size_t> dropped = 0;
  std::mutex delivering;
  uint8_t* buffer = nullptr;
  size_t buffer_size = 0;
  size_t filled = 0;
};
State& state = *new State;

void on_callback(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (state.is_enabled[domain][id] && !state.has_failed) state.subscriber.load()(nullptr, domain, id, data);
}

void complete_buffer() {
  if (state.buffer == nullptr) return;
  state.complete_buffer(nullptr, 0, std::exchange(state.buffer, nullptr), state.buffer_size, state.filled);
  state.filled = 0;
}

void deliver(bool is_forced) {
  const std::scoped_lock delivering(state.delivering);
  std::vector<Record> records;
  bool withholds = false;
  {
    const std::scoped_lock lock(state.mutex);
    records.swap(state.held);
    if (is_forced) std::ranges::copy(std::exchange(state.held_up, {}), std::back_inserter(records));
    withholds = !state.held_up.empty();
  }
  if (is_cupti_mode("silent")) return;
  for (Record& record : records) {
    if (unnoticed_error != CUDA_SUCCESS && !state.has_times_on_host) record.start = record.end = 0;
  }
  // Those of conditional nodes' bodies come last.
  std::stable_partition(records.begin(), records.end(), [](const Record& record) {
    return record.kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL || record.correlationId != 0;
  });
  if (is_cupti_mode("reversed")) std::ranges::reverse(records);
  for (const Record& record : records) {
    size_t most_records = 0;
    if (state.filled + sizeof record > state.buffer_size) complete_buffer();
    if (state.buffer == nullptr) state.request_buffer(&state.buffer, &state.buffer_size, &most_records);
    std::memcpy(state.buffer + std::exchange(state.filled, state.filled + sizeof record), &record, sizeof record);
  }
  if (!withholds) complete_buffer();
}

void fail() {
  deliver(true);
  const CUpti_StateData error{{{CUPTI_ERROR_UNKNOWN, "its memory is corrupt"}}};
  on_callback(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &error);
  state.has_failed = true;
}

void on_activity(const void* bytes, size_t size) {
  Record record{};
  std::memcpy(&record, bytes, size);
  const bool is_unfinished = record.kind == CUPTI_ACTIVITY_KIND_MEMCPY
                                 ? static_cast<const CUpti_ActivityMemcpy5*>(bytes)->start == 0
                                 : record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && record.start == 0;
  std::unique_lock lock(state.mutex);
  if (std::ranges::count(state.kinds, record.kind) == 0 || state.has_failed) return;
  if (!state.held_up.empty() || is_unfinished) return state.held_up.push_back(record);
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && is_cupti_mode("starved")) record.start = record.end = 0;
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && state.kernel_count == 1 && is_cupti_mode("failing")) {
    lock.unlock();
    return fail();
  }
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && ++state.kernel_count % 2 == 0 &&
      is_cupti_mode("dropping")) {
    ++state.dropped;
    return;
  }
  state.held.insert(state.held.end(), is_cupti_mode("doubling") ? 2 : 1, record);
  if (state.held.size() < kMostHeld) return;
  lock.unlock();
  deliver(false);
}

[[maybe_unused]] const bool is_attached = (tracer.callback = on_callback, tracer.activity = on_activity, true);

}  // namespace

CUptiResult cuptiGetVersion(uint32_t* version) {
  *version = is_cupti_mode("older") ? 26 : CUPTI_API_VERSION;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult /*result*/, const char** text) {
  *text = "CUPTI_ERROR_UNKNOWN";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* /*subscriber*/, CUpti_CallbackFunc callback, void* /*user*/) {
  CUpti_CallbackFunc none = nullptr;
  return state.subscriber.compare_exchange_strong(none, callback) ? CUPTI_SUCCESS
                                                                  : CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle /*subscriber*/, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  state.is_enabled[domain][id] = enable != 0;
  return CUPTI_SUCCESS;
}

// Its own clock is the one that the recorder asks for.
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  const uint64_t before = now_ns();
  const uint64_t given = clock();
  return before <= given && given <= now_ns() ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  state.request_buffer = request;
  state.complete_buffer = complete;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  const std::scoped_lock lock(state.mutex);
  state.kinds.push_back(kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  const std::scoped_lock lock(state.mutex);
  std::erase(state.kinds, kind);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* /*size*/, void* value) {
  if (attribute == CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED)
    state.has_times_on_host = *static_cast<const uint8_t*>(value) != 0;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  deliver((flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED) != 0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_size, CUpti_Activity** record) {
  uint8_t* next = *record == nullptr ? buffer : reinterpret_cast<uint8_t*>(*record) + sizeof(Record);
  if (next + sizeof(Record) > buffer + valid_size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (reinterpret_cast<CUpti_Activity*>(next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext /*context*/, uint32_t /*stream*/, size_t* dropped) {
  *dropped = state.dropped.exchange(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext /*context*/, CUstream stream, uint8_t is_per_thread, uint32_t* id) {
  *id = stream_id(is_per_thread != 0 ? CU_STREAM_PER_THREAD : stream);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  *id = node_id(node);
  return CUPTI_SUCCESS;
}
