// The stand-in libcuda's events and waits. A wait reports a kernel's failure, and lasts for ever behind an endless one.
#include <chrono>
#include <future>
#include <thread>

#include "tests/fakes/cuda/driver.h"

// NOLINTNEXTLINE(readability-identifier-naming): cuda.h names it.
struct CUevent_st {
  bool is_stuck = false;
};

namespace wg::fake {

std::atomic<CUresult> unnoticed_error = CUDA_SUCCESS;
std::atomic<bool> is_any_stream_stuck = false;

CUresult wait_unless(bool is_stuck) {
  if (unnoticed_error != CUDA_SUCCESS) return sticky_error = unnoticed_error.load();
  if (!is_stuck) return CUDA_SUCCESS;
  for (;;) std::this_thread::sleep_for(std::chrono::hours(1));
}

void hold_up(CUstream stream) { is_any_stream_stuck = resolve(stream)->is_stuck = true; }

// One that does not return soon is taken never to.
void run_host_function(CUstream stream, CUhostFn function, void* data) {
  if (resolve(stream)->is_stuck) return;
  std::packaged_task<void(void*)> task(function);
  const std::future<void> done = task.get_future();
  std::thread(std::move(task), data).detach();
  if (done.wait_for(std::chrono::milliseconds(500)) != std::future_status::ready) hold_up(stream);
}

}  // namespace wg::fake

using namespace wg::fake;

CUresult cuCtxSynchronize() {
  return traced(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, "cuCtxSynchronize", 0, nullptr,
                [] { return wait_unless(is_any_stream_stuck); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return TRACED(cuStreamSynchronize, stream)([&] { return wait_unless(resolve(stream)->is_stuck); });
}

CUresult cuStreamQuery(CUstream stream) {
  return TRACED(cuStreamQuery, stream)([&] {
    return unnoticed_error == CUDA_SUCCESS && resolve(stream)->is_stuck ? CUDA_ERROR_NOT_READY : wait_unless(false);
  });
}

CUresult cuCtxGetLimit(size_t* value, CUlimit /*limit*/) {
  *value = 0;
  return unnoticed_error;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  if (flags != CU_STREAM_WRITE_VALUE_DEFAULT) return CUDA_ERROR_INVALID_VALUE;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (!resolve(stream)->is_stuck) std::atomic_ref(*reinterpret_cast<uint32_t*>(address)) = value;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned flags) {
  return TRACED(cuStreamWaitValue32_v2, stream, address, value, flags)([&] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (*reinterpret_cast<uint32_t*>(address) < value) hold_up(stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  return TRACED(cuEventRecord, event, stream)([&] {
    event->is_stuck = resolve(stream)->is_stuck;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return TRACED(cuStreamWaitEvent, stream, event, flags)([&] {
    if (event->is_stuck) resolve(stream)->is_stuck = true;
    return CUDA_SUCCESS;
  });
}

CUresult cuEventSynchronize(CUevent event) {
  return TRACED(cuEventSynchronize, event)([&] { return wait_unless(event->is_stuck); });
}
