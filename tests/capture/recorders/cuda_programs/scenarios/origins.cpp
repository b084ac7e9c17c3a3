// Launches whose origins are not simply the stack at the call.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>

#if __has_include(<nvtx3/nvToolsExtPayload.h>)
#include <nvtx3/nvToolsExtPayload.h>
#endif

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

void first_caller(CUdeviceptr data, CUstream stream) { bump(data, 1, stream); }

void second_caller(CUdeviceptr data, CUstream stream) {
  nvtxRangePushA("captured");
  bump(data, 2, stream);
  nvtxRangePop();
}

void graph_origins() {
  const CUdeviceptr data = ramp();
  first_caller(data, nullptr);
  must(NV(cuCtxSynchronize)());
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  must(NV(cuStreamCreate)(&stream, CU_STREAM_DEFAULT));
  nvtxRangePushA("setting up");
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  first_caller(data, stream);
  second_caller(data, stream);
  must(NV(cuStreamEndCapture)(stream, &graph));
  must(NV(cuGraphInstantiateWithFlags)(&runnable, graph, 0));
  nvtxRangePop();
  nvtxRangePushA("replay");
  must(NV(cuGraphLaunch)(runnable, stream));
  nvtxRangePop();
  must(NV(cuStreamSynchronize)(stream));
  print(data);
}

#ifdef NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME
// As XLA does: a payload of registered strings, whose schema names them.
void push_xla_range(nvtxDomainHandle_t domain, const char* title, const char* hlo, const char* locations_name,
                    const char* locations) {
  constexpr uint64_t kText = NVTX_PAYLOAD_ENTRY_TYPE_NVTX_REGISTERED_STRING_HANDLE;
  const nvtxStringHandle_t texts[] = {nvtxDomainRegisterStringA(domain, hlo),
                                      nvtxDomainRegisterStringA(domain, locations)};
  const nvtxPayloadSchemaEntry_t entries[] = {{.type = kText, .name = "HLO"},
                                              {.type = kText, .name = locations_name, .offset = sizeof(void*)}};
  const nvtxPayloadSchemaAttr_t schema{
      .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME, .name = "XlaKernel", .entries = entries, .numEntries = 2};
  const nvtxPayloadData_t payload{nvtxPayloadSchemaRegister(domain, &schema), sizeof texts, texts};
  const nvtxEventAttributes_t event{.version = NVTX_VERSION,
                                    .size = sizeof(nvtxEventAttributes_t),
                                    .payloadType = NVTX_PAYLOAD_TYPE_EXT,
                                    .reserved0 = 1,
                                    .payload = {.ullValue = reinterpret_cast<uintptr_t>(&payload)},
                                    .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                    .message = {.registered = nvtxDomainRegisterStringA(domain, title)}};
  nvtxDomainRangePushEx(domain, &event);
}

void xla() {
  const CUdeviceptr data = ramp();
  nvtxDomainHandle_t domain = nvtxDomainCreateA("TSL");
  push_xla_range(domain, "XlaModule:#hlo_module=jit_step,program_id=3#", "", "Common source locations",
                 "\n/a/train.py:9:4[&lt;module&gt;]\n");
  push_xla_range(domain, "Thunk:#name=mul,hlo_op=fusion.1#", "fusion.1 = f32[8]{0} fusion(x), metadata={a}",
                 "Source locations",
                 "\n- /a/net.py:20[loss]\n-- /a/net.py:5:2[block] mul[x=1]\n-- /a/net.py:6[block]\n");
  bump(data, 1);
  nvtxDomainRangePop(domain);
  nvtxDomainRangePop(domain);
  bump(data, 1);
  print(data);
}
#else
void xla() { unsupported("this CUDA toolkit lacks NVTX's payload extension"); }
#endif

void own_profiler() {
  void* library = dlopen(std::getenv("GUEST_LIBRARY"), RTLD_LAZY);
  const auto profile = reinterpret_cast<int (*)(void (*)())>(dlsym(library, "profile"));
  static const CUdeviceptr data = ramp();
  for (int turn = 0; turn < 2; ++turn) {
    std::printf("%d\n", profile([] { bump(data, 1); }));
    bump(data, 1);
  }
}

}  // namespace

Scenarios origin_scenarios() {
  return {{"graph_origins", graph_origins}, {"xla", xla}, {"own_profiler", own_profiler}};
}

}  // namespace wg::scenario
