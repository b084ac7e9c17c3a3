// The driver's calls that the recorder follows, and the kind of each.
#include "capture/recorders/cuda/calls.h"

namespace wg::cuda_recorder {

const std::map<CUpti_CallbackId, Calls::Kind>& Calls::followed() {
  // clang-format off
#define CALL(name, kind) {CUPTI_DRIVER_TRACE_CBID_##name, Kind::kind}
// With its twin that takes the thread's own default stream.
#define CALLS(name, kind) CALL(name, kind), CALL(name##_ptsz, kind)
#define BLOCKING_CALLS(name, kind) CALL(name, kind), CALL(name##_ptds, kind)
  static const auto* const calls = new std::map<CUpti_CallbackId, Kind>{
      CALLS(cuLaunchKernel, Launch),
      CALLS(cuLaunchCooperativeKernel, LaunchCooperative),
      CALLS(cuLaunchKernelEx, LaunchEx),
      CALLS(cuGraphLaunch, LaunchGraph),
      CALL(cuGraphAddKernelNode, AddNode),
      CALL(cuGraphAddKernelNode_v2, AddNode),
      CALL(cuGraphAddNode, AddNode),
      CALL(cuGraphAddNode_v2, AddNode),
      CALL(cuGraphInstantiate, Instantiate),
      CALL(cuGraphInstantiate_v2, Instantiate),
      CALL(cuGraphInstantiateWithFlags, Instantiate),
      CALLS(cuGraphInstantiateWithParams, Instantiate),
      CALL(cuGraphNodeSetEnabled, EnableNode),
      CALL(cuGraphExecUpdate, ChangeGraph),
      CALL(cuGraphExecUpdate_v2, ChangeGraph),
      CALL(cuGraphExecKernelNodeSetParams, ChangeGraph),
      CALL(cuGraphExecKernelNodeSetParams_v2, ChangeGraph),
      CALL(cuGraphExecChildGraphNodeSetParams, ChangeGraph),
      CALL(cuGraphExecNodeSetParams, ChangeGraph),
      CALL(cuGraphExecDestroy, DestroyGraph),
      CALLS(cuStreamBeginCapture, BeginCapture),
      CALLS(cuStreamBeginCapture_v2, BeginCapture),
      CALLS(cuStreamBeginCaptureToGraph, BeginCapture),
      CALLS(cuStreamEndCapture, EndCapture),
      CALL(cuCtxSynchronize, Wait),
#if CUDA_VERSION >= 13000
      CALL(cuCtxSynchronize_v2, Wait),
#endif
      CALLS(cuStreamSynchronize, Wait),
      CALL(cuEventSynchronize, Wait),
      CALLS(cuStreamQuery, Query),
      CALL(cuEventQuery, Query),
      CALLS(cuEventRecord, RecordEvent),
      CALLS(cuEventRecordWithFlags, RecordEvent),
      CALLS(cuStreamWaitEvent, AwaitEvent),
      CALL(cuStreamDestroy_v2, DestroyStream),
      BLOCKING_CALLS(cuMemcpy, Transfer),
      CALLS(cuMemcpyAsync, Transfer),
      BLOCKING_CALLS(cuMemcpyHtoD_v2, Transfer),
      CALLS(cuMemcpyHtoDAsync_v2, Transfer),
      BLOCKING_CALLS(cuMemcpyDtoH_v2, Transfer),
      CALLS(cuMemcpyDtoHAsync_v2, Transfer),
      BLOCKING_CALLS(cuMemcpyDtoD_v2, Transfer),
      CALLS(cuMemcpyDtoDAsync_v2, Transfer),
      BLOCKING_CALLS(cuMemcpy2DUnaligned_v2, Transfer),
      CALLS(cuMemcpy2DAsync_v2, Transfer),
      BLOCKING_CALLS(cuMemcpy3D_v2, Transfer),
      CALLS(cuMemcpy3DAsync_v2, Transfer),
      BLOCKING_CALLS(cuMemcpyPeer, Transfer),
      CALLS(cuMemcpyPeerAsync, Transfer),
      BLOCKING_CALLS(cuMemsetD8_v2, Transfer),
      CALLS(cuMemsetD8Async, Transfer),
      BLOCKING_CALLS(cuMemsetD16_v2, Transfer),
      CALLS(cuMemsetD16Async, Transfer),
      BLOCKING_CALLS(cuMemsetD32_v2, Transfer),
      CALLS(cuMemsetD32Async, Transfer),
      BLOCKING_CALLS(cuMemsetD2D8_v2, Transfer),
      CALLS(cuMemsetD2D8Async, Transfer),
      BLOCKING_CALLS(cuMemcpy2D_v2, Transfer),
      CALLS(cuLaunchHostFunc, Enqueue),
      CALLS(cuStreamAddCallback, Enqueue),
      CALLS(cuStreamWaitValue32_v2, Enqueue),
      CALLS(cuStreamWaitValue64_v2, Enqueue),
      CALLS(cuStreamBatchMemOp_v2, Enqueue),
      CALLS(cuWaitExternalSemaphoresAsync, Enqueue),
      CALLS(cuMemPrefetchAsync_v2, Enqueue),
#if CUDA_VERSION >= 13000
      CALLS(cuMemcpyBatchAsync_v2, Enqueue),
#endif
      CALL(cuIpcOpenEventHandle, OpenEvent),
      CALL(cuProfilerStart, StartProfiler),
      CALL(cuProfilerStop, StopProfiler),
      CALL(cuMemAlloc_v2, Allocate),
      CALL(cuMemAllocManaged, Allocate),
      CALLS(cuMemAllocAsync, Allocate),
      CALLS(cuMemAllocFromPoolAsync, Allocate),
      CALL(cuMemAllocPitch_v2, AllocatePitch),
      CALL(cuMemAddressReserve, Reserve),
      CALL(cuMemAddressFree, Free),
      CALL(cuMemFree_v2, Free),
      CALLS(cuMemFreeAsync, Free),
      CALL(cuMemMap, Map),
      CALL(cuMemUnmap, Unmap),
      CALL(cuModuleLoadData, LoadModule),
      CALL(cuModuleLoadDataEx, LoadModule),
      CALL(cuModuleLoadFatBinary, LoadModule),
      CALL(cuModuleLoad, LoadModuleFile),
      CALL(cuLibraryLoadData, LoadLibrary),
      CALL(cuLibraryGetModule, LookUpModule)};
#undef CALL
#undef CALLS
#undef BLOCKING_CALLS
  // clang-format on
  return *calls;
}

Calls::Kind Calls::kind_of(CUpti_CallbackId id) {
  static const auto* const by_id = [] {
    auto* kinds = new std::vector<Kind>(followed().rbegin()->first + 1, Kind::Other);
    for (const auto& [each, kind] : followed()) (*kinds)[each] = kind;
    return kinds;
  }();
  return id < by_id->size() ? (*by_id)[id] : Kind::Other;
}

}  // namespace wg::cuda_recorder
