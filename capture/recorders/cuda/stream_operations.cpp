#include "capture/recorders/cuda/stream_operations.h"

#include "capture/recorders/cuda/launch.h"

namespace wg::cuda_recorder {
namespace {

using OperationKind = spool::Operation::Kind;

template <typename Parameters>
CUstream stream_given(const Parameters& given) {
  if constexpr (requires { given.hStream; }) return given.hStream;
  if constexpr (requires { given.stream; }) return given.stream;
  return nullptr;
}

template <typename Parameters>
bool moves_nothing(const Parameters& given) {
  if constexpr (requires { given.ByteCount; }) return given.ByteCount == 0;
  if constexpr (requires { given.N; }) return given.N == 0;
  if constexpr (requires { given.Width; }) return given.Width == 0 || given.Height == 0;
  if constexpr (requires { given.pCopy->Depth; }) {
    if (given.pCopy != nullptr && given.pCopy->Depth == 0) return true;
  }
  if constexpr (requires { given.pCopy; })
    return given.pCopy == nullptr || given.pCopy->WidthInBytes == 0 || given.pCopy->Height == 0;
  return false;
}

template <typename Parameters>
std::optional<StreamOperation> operation_with(const CUpti_CallbackData& call, OperationKind kind, const char* name) {
  const auto& given = parameters_of<Parameters>(call);
  if (moves_nothing(given)) return std::nullopt;
  return StreamOperation{stream_of(call, stream_given(given)), kind, name};
}

}  // namespace

std::optional<StreamOperation> stream_operation_of(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  // clang-format off
// With its twin that takes the thread's own default stream.
#define CALLS(function, twin, kind, name) \
  case CUPTI_DRIVER_TRACE_CBID_##function: \
  case CUPTI_DRIVER_TRACE_CBID_##function##twin: return operation_with<function##_params>(call, OperationKind::kind, name)
  switch (id) {
    CALLS(cuMemcpy, _ptds, Transfer, "a copy");
    CALLS(cuMemcpyAsync, _ptsz, Transfer, "a copy");
    CALLS(cuMemcpyHtoD_v2, _ptds, Transfer, "a copy to the device");
    CALLS(cuMemcpyHtoDAsync_v2, _ptsz, Transfer, "a copy to the device");
    CALLS(cuMemcpyDtoH_v2, _ptds, Transfer, "a copy to the host");
    CALLS(cuMemcpyDtoHAsync_v2, _ptsz, Transfer, "a copy to the host");
    CALLS(cuMemcpyDtoD_v2, _ptds, Transfer, "a copy");
    CALLS(cuMemcpyDtoDAsync_v2, _ptsz, Transfer, "a copy");
    CALLS(cuMemcpy2D_v2, _ptds, Transfer, "a copy");
    CALLS(cuMemcpy2DUnaligned_v2, _ptds, Transfer, "a copy");
    CALLS(cuMemcpy2DAsync_v2, _ptsz, Transfer, "a copy");
    CALLS(cuMemcpy3D_v2, _ptds, Transfer, "a copy");
    CALLS(cuMemcpy3DAsync_v2, _ptsz, Transfer, "a copy");
    CALLS(cuMemcpyPeer, _ptds, Transfer, "a copy between devices");
    CALLS(cuMemcpyPeerAsync, _ptsz, Transfer, "a copy between devices");
    CALLS(cuMemsetD8_v2, _ptds, Transfer, "a fill");
    CALLS(cuMemsetD8Async, _ptsz, Transfer, "a fill");
    CALLS(cuMemsetD16_v2, _ptds, Transfer, "a fill");
    CALLS(cuMemsetD16Async, _ptsz, Transfer, "a fill");
    CALLS(cuMemsetD32_v2, _ptds, Transfer, "a fill");
    CALLS(cuMemsetD32Async, _ptsz, Transfer, "a fill");
    CALLS(cuMemsetD2D8_v2, _ptds, Transfer, "a fill");
    CALLS(cuMemsetD2D8Async, _ptsz, Transfer, "a fill");
    CALLS(cuLaunchHostFunc, _ptsz, Marked, "a host function");
    CALLS(cuStreamAddCallback, _ptsz, Marked, "a host function");
    CALLS(cuStreamWaitValue32_v2, _ptsz, Marked, "a wait for a value in memory");
    CALLS(cuStreamWaitValue64_v2, _ptsz, Marked, "a wait for a value in memory");
    CALLS(cuStreamBatchMemOp_v2, _ptsz, Marked, "a wait for a value in memory");
    CALLS(cuWaitExternalSemaphoresAsync, _ptsz, Marked, "a wait for an external semaphore");
    CALLS(cuMemPrefetchAsync_v2, _ptsz, Marked, "a prefetch");
#if CUDA_VERSION >= 13000
    CALLS(cuMemcpyBatchAsync_v2, _ptsz, Marked, "a batch of copies");
#endif
    default: return std::nullopt;
  }
#undef CALLS
  // clang-format on
}

}  // namespace wg::cuda_recorder
