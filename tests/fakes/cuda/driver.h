// What the parts of the stand-in libcuda share. It has two devices with one context each, and does all work at once on
// the calling thread, but for what is behind a kernel that has failed or is endless. It checks only what the recorder
// relies on being checked.
#pragma once

#include <atomic>
#include <mutex>

#include "tests/fakes/cuda/tracing.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUctx_st {
  int device = 0;
};

struct CUstream_st {
  uint32_t id = 0;
  CUgraph capture = nullptr;
  unsigned flags = CU_STREAM_DEFAULT;
  std::atomic<bool> is_stuck = false;
};
// NOLINTEND(readability-identifier-naming)

namespace wg::fake {

extern thread_local CUcontext current_context;
extern thread_local uint32_t current_correlation;
// A kernel's failure is noticed by the next call that waits, and from then on every call fails.
extern std::atomic<CUresult> unnoticed_error;
extern std::atomic<CUresult> sticky_error;
extern std::atomic<bool> is_any_stream_stuck;
CUresult wait_unless(bool is_stuck);
// For good.
void hold_up(CUstream stream);
void run_host_function(CUstream stream, CUhostFn function, void* data);

// The default streams are made real.
CUstream resolve(CUstream stream);
uint32_t next_correlation();

// Reports a call to CUPTI, around its body.
template <typename Parameters, typename Body>
CUresult traced(CUpti_CallbackId id, const char* name, const Parameters& parameters, const char* symbol, Body body) {
  CUresult result = CUDA_SUCCESS;
  uint64_t user_data = 0;
  CUpti_CallbackData call{.callbackSite = CUPTI_API_ENTER,
                          .functionName = name,
                          .functionParams = &parameters,
                          .functionReturnValue = &result,
                          .symbolName = symbol,
                          .context = current_context,
                          .correlationData = &user_data,
                          .correlationId = next_correlation()};
  if (tracer.callback != nullptr) tracer.callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
  current_correlation = call.correlationId;
  result = sticky_error != CUDA_SUCCESS ? sticky_error.load() : body();
  call.callbackSite = CUPTI_API_EXIT;
  if (tracer.callback != nullptr) tracer.callback(CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
  return result;
}

void report_resource(CUpti_CallbackId id, CUcontext context, void* descriptor);

// Fills in what all records of work on a stream share.
template <typename Record>
void report_activity(Record record, CUstream stream, uint64_t start_ns) {
  record.start = start_ns;
  record.end = start_ns == 0 ? 0 : now_ns();
  record.deviceId = current_context->device;
  record.streamId = stream_id(stream);
  record.correlationId = current_correlation;
  if (tracer.activity != nullptr) tracer.activity(&record, sizeof record);
}

}  // namespace wg::fake

// TRACED(cuMemFree_v2, dptr)([&] { ... })
#define TRACED(name, ...)                                                                                     \
  [&](auto traced_body, const char* traced_symbol = nullptr) {                                                \
    return wg::fake::traced(CUPTI_DRIVER_TRACE_CBID_##name, #name, name##_params{__VA_ARGS__}, traced_symbol, \
                            traced_body);                                                                     \
  }
