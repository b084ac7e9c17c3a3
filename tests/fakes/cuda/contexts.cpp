// The stand-in libcuda's start, devices, contexts and streams.
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>

#include "tests/fakes/cuda/driver.h"

namespace wg::fake {
namespace {

std::array<CUctx_st, 2> contexts{{{0}, {1}}};
std::atomic<uint32_t> stream_count = 12;

}  // namespace

Tracer tracer;
thread_local CUcontext current_context = nullptr;
thread_local uint32_t current_correlation = 0;
std::atomic<CUresult> sticky_error = CUDA_SUCCESS;

uint64_t now_ns() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

uint32_t next_correlation() {
  static std::atomic<uint32_t> count = 0;
  return ++count;
}

CUstream resolve(CUstream stream) {
  static CUstream_st legacy{7};
  thread_local CUstream_st own{++stream_count};
  if (stream == CU_STREAM_PER_THREAD) return &own;
  return stream == nullptr || stream == CU_STREAM_LEGACY ? &legacy : stream;
}

uint32_t stream_id(CUstream stream) { return resolve(stream)->id; }

void report_resource(CUpti_CallbackId id, CUcontext context, void* descriptor) {
  const CUpti_ResourceData data{.context = context, .resourceDescriptor = descriptor};
  if (tracer.callback != nullptr) tracer.callback(CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

}  // namespace wg::fake

using namespace wg::fake;

CUresult cuInit(unsigned /*flags*/) {
  static std::once_flag once;
  std::call_once(once, [] {
    const char* path = std::getenv("CUDA_INJECTION64_PATH");
    void* library = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
    if (library != nullptr) reinterpret_cast<int (*)()>(dlsym(library, "InitializeInjection"))();
  });
  return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  const char* given = std::getenv("FAKE_CUDA_VERSION");
  *version = given != nullptr ? std::atoi(given) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  *text = error == CUDA_ERROR_LAUNCH_FAILED ? "unspecified launch failure" : "invalid argument";
  if (error == CUDA_ERROR_ILLEGAL_ADDRESS) *text = "an illegal memory access was encountered";
  if (error == CUDA_ERROR_ASSERT) *text = "device-side assert triggered";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = contexts.size();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  std::snprintf(name, size, "Stand-in GPU %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = &contexts.at(device);
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  report_resource(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &contexts.at(device), nullptr);
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  current_context = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  *context = current_context;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  if (current_context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  *device = current_context->device;
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  *stream = new CUstream_st{.id = ++stream_count, .flags = flags};
  return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  *flags = resolve(stream)->flags;
  return CUDA_SUCCESS;
}

extern "C" CUresult cuProfilerStart() {
  return traced(CUPTI_DRIVER_TRACE_CBID_cuProfilerStart, "cuProfilerStart", 0, nullptr, [] { return CUDA_SUCCESS; });
}

extern "C" CUresult cuProfilerStop() {
  return traced(CUPTI_DRIVER_TRACE_CBID_cuProfilerStop, "cuProfilerStop", 0, nullptr, [] { return CUDA_SUCCESS; });
}
