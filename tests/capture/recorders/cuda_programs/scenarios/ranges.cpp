// The ways of using NVTX.
#include <nvtx3/nvToolsExt.h>

#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include <cstdio>
#include <cstdlib>
#include <thread>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

nvtxEventAttributes_t event(nvtxMessageType_t type, nvtxMessageValue_t message) {
  return {.version = NVTX_VERSION, .size = sizeof(nvtxEventAttributes_t), .messageType = type, .message = message};
}

void push(nvtxDomainHandle_t domain, const char* name) {
  const nvtxEventAttributes_t named = event(NVTX_MESSAGE_TYPE_ASCII, {.ascii = name});
  nvtxDomainRangePushEx(domain, &named);
}

// The ranges of two domains overlap without nesting.
void domains() {
  const CUdeviceptr data = ramp();
  nvtxDomainHandle_t library = nvtxDomainCreateA("library");
  nvtxRangePushA("step");
  push(library, "group");
  bump(data, 1);
  nvtxRangePop();
  bump(data, 1);
  nvtxRangePop();
  bump(data, 1);
  nvtxDomainRangePop(library);
  bump(data, 1);
  print(data);
}

void range_names() {
  const CUdeviceptr data = ramp();
  nvtxDomainHandle_t domain = nvtxDomainCreateW(L"wide");
  for (const nvtxEventAttributes_t& named :
       {event(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringA(domain, "registered")}),
        event(NVTX_MESSAGE_TYPE_REGISTERED, {.registered = nvtxDomainRegisterStringW(domain, L"größe")}),
        event(NVTX_MESSAGE_TYPE_UNICODE, {.unicode = L"注意"})}) {
    const nvtxRangeId_t id = nvtxDomainRangeStartEx(domain, &named);
    bump(data, 1);
    nvtxDomainRangeEnd(domain, id);
  }
  nvtxRangePushW(L"🚀");
  bump(data, 1);
  nvtxRangePop();
  const nvtxRangeId_t id = nvtxRangeStartW(L"ended elsewhere");
  bump(data, 1);
  std::thread([id] { nvtxRangeEnd(id); }).join();
  bump(data, 1);
  print(data);
}

void deep_ranges() {
  const CUdeviceptr data = ramp();
  nvtxRangePushA("outermost");
  for (int i = 0; i < 5000; ++i) nvtxRangePushA("inner");
  for (int i = 0; i < 5000; ++i) nvtxRangePop();
  bump(data, 1);
  print(data);
}

// NCCL closes the range of a communicator's creation so.
void payload_ranges() {
#ifdef NVTX3EXT_CBID_nvtxRangePopPayload
  const CUdeviceptr data = ramp();
  nvtxDomainHandle_t library = nvtxDomainCreateA("library");
  push(library, "creation");
  nvtxRangePushPayload(library, nullptr, 0);
  nvtxDomainRangePop(library);
  bump(data, 1);
  nvtxRangePopPayload(library, nullptr, 0);
  bump(data, 1);
  print(data);
#else
  unsupported("this CUDA toolkit lacks NVTX's payload extension");
#endif
}

// As NCCL's teardown does.
void use_ranges_late() {
  for (int i = 0; i < 300; ++i) nvtxRangePushA("a name that is too long to lie inside a string's own bytes");
  for (int i = 0; i < 301; ++i) nvtxRangePop();
}

void ranges_at_exit() {
  std::atexit([] {
    use_ranges_late();
    std::puts("torn down");
  });
  const CUdeviceptr data = ramp();
  std::thread([] {
    struct Teardown {
      ~Teardown() { use_ranges_late(); }
    };
    thread_local const Teardown teardown;
    nvtxRangePushA("a range that is still open when its thread comes to its end");
  }).join();
  nvtxRangePushA("a range that is still open when the program comes to its end");
  bump(data, 1);
  print(data);
}

}  // namespace

Scenarios range_scenarios() {
  return {{"domains", domains},
          {"range_names", range_names},
          {"deep_ranges", deep_ranges},
          {"payload_ranges", payload_ranges},
          {"ranges_at_exit", ranges_at_exit}};
}

}  // namespace wg::scenario
