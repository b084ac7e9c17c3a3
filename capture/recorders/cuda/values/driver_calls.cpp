#include "capture/recorders/cuda/values/driver_calls.h"

#include <algorithm>

#include "capture/recorders/cuda/graphs.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

struct Call {
  Examiner& examiner;
  const CUpti_CallbackData& data;
  CUcontext context;
  bool is_recorded;

  CUresult result() const { return *static_cast<const CUresult*>(data.functionReturnValue); }
  bool succeeded() const { return result() == CUDA_SUCCESS; }
  CUstream stream(CUstream given) const { return stream_of(data, given); }
};

using Handler = void (*)(const Call& call);
struct Handlers {
  Handler enter = nullptr;
  Handler leave = nullptr;
};

template <typename Pointer>
uint64_t address_of(Pointer pointer) {
  if constexpr (std::is_pointer_v<Pointer>) {
    return reinterpret_cast<uint64_t>(pointer);
  } else {
    return pointer;
  }
}

void flush_all(const Call& call) { call.examiner.flush(call.context, std::nullopt); }
void interrupt_all(const Call& call) { call.examiner.interrupt(call.context, std::nullopt); }
void leave_work(const Call& call) { call.examiner.leave_work(call.succeeded()); }
void forget_kernels(const Call& call) { call.examiner.forget_kernels(); }
void forget_plans_of_graphs(const Call& call) { call.examiner.forget_plans_of_graphs(); }

void leave_wait(const Call& call) {
  // These leave the context unusable.
  const bool is_fatal = call.result() >= CUDA_ERROR_ILLEGAL_ADDRESS && call.result() <= CUDA_ERROR_LAUNCH_FAILED &&
                        call.result() != CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (is_fatal) call.examiner.take_failure(call.context);
}

// Each of these calls starts with the executable graph.
void spoil_executable(const Call& call) {
  call.examiner.set_executable(parameters_of<CUgraphExec>(call.data), nullptr);
}

void begin_capture(const Call& call) {
  if (call.succeeded()) call.examiner.begin_capture(call.context, call.stream(parameters_of<CUstream>(call.data)));
}

void prepare_capture(const Call& call) {
  call.examiner.set_up(call.context);
  flush_all(call);
}

// The program may go on to add nodes of its own after the stream's last ones.
void flush_before_nodes_are_read(const Call& call) {
  const auto& given = parameters_of<cuStreamGetCaptureInfo_v3_params>(call.data);
  if (given.dependencies_out != nullptr) call.examiner.flush(call.context, call.stream(given.hStream));
}

// A program may pick its nodes by their places in the list.
thread_local size_t room_for_nodes = 0;

void note_room_for_nodes(const Call& call) {
  const auto& given = parameters_of<cuGraphGetNodes_params>(call.data);
  room_for_nodes = given.nodes != nullptr && given.numNodes != nullptr ? *given.numNodes : 0;
}

void hide_own_nodes(const Call& call) {
  if (!call.succeeded()) return;
  const auto& given = parameters_of<cuGraphGetNodes_params>(call.data);
  std::vector<CUgraphNode> nodes = programs_nodes_of(given.hGraph);
  *given.numNodes = given.nodes != nullptr ? std::min(nodes.size(), room_for_nodes) : nodes.size();
  nodes.resize(room_for_nodes);
  std::ranges::copy(nodes, given.nodes);
}

template <typename Parameters>
void copy_2d(const Call& call, std::optional<CUstream> stream) {
  const CUDA_MEMCPY2D& copy = *parameters_of<Parameters>(call.data).pCopy;
  if (copy.dstMemoryType == CU_MEMORYTYPE_HOST || copy.dstMemoryType == CU_MEMORYTYPE_ARRAY || copy.Height == 0)
    return call.examiner.flush(call.context, stream);
  const bool is_dense = copy.Height == 1 || (copy.srcPitch == copy.WidthInBytes && copy.dstPitch == copy.WidthInBytes);
  if (!is_dense || copy.srcMemoryType == CU_MEMORYTYPE_ARRAY) return call.examiner.interrupt(call.context, stream);
  const uint64_t from = copy.srcMemoryType == CU_MEMORYTYPE_HOST ? address_of(copy.srcHost) : copy.srcDevice;
  call.examiner.take_transfer(
      call.context,
      {copy.dstDevice + copy.dstY * copy.dstPitch + copy.dstXInBytes,
       from + copy.srcY * copy.srcPitch + copy.srcXInBytes, copy.WidthInBytes * copy.Height, stream},
      call.is_recorded);
}

void add_imported_memory(const Call& call) {
  CUdeviceptr start = 0;
  size_t size = 0;
  if (call.succeeded() &&
      NV(cuMemGetAddressRange)(&start, &size, *parameters_of<CUdeviceptr*>(call.data)) == CUDA_SUCCESS)
    call.examiner.add_foreign_memory(start, size, false);
}

void add_tensor_map(const Call& call) {
  // By CUtensorMapDataType.
  constexpr auto kDtypes = std::to_array<std::string_view>(
      {"u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f64", "bf16", "f32", "f32", "f32"});
  const auto& given = parameters_of<cuTensorMapEncodeTiled_params>(call.data);
  if (!call.succeeded() || given.tensorDataType >= kDtypes.size() || given.interleave != CU_TENSOR_MAP_INTERLEAVE_NONE)
    return;
  Tensor tensor = flat_tensor(address_of(given.globalAddress), 8, kDtypes[given.tensorDataType]);
  tensor.rank = static_cast<int>(given.tensorRank);
  // It lists the innermost axis first, whose stride it leaves out.
  for (int axis = 0; axis < tensor.rank; ++axis) {
    tensor.shape[tensor.rank - 1 - axis] = static_cast<int64_t>(given.globalDim[axis]);
    tensor.strides[tensor.rank - 1 - axis] =
        axis == 0 ? 1 : static_cast<int64_t>(given.globalStrides[axis - 1]) / tensor.width;
  }
  call.examiner.add_tensor_map(tensor);
}

// clang-format off
// A handler that sees the call's parameters as `given`.
#define WITH(name, ...) [](const Call& call) { const auto& given = parameters_of<name##_params>(call.data); __VA_ARGS__; }
#define ON_SUCCESS(name, ...) WITH(name, if (call.succeeded()) { __VA_ARGS__; })
#define CALL(name, ...) {CUPTI_DRIVER_TRACE_CBID_##name, {__VA_ARGS__}}
// With its twin that takes the thread's own default stream.
#define CALLS(name, ...) CALL(name, __VA_ARGS__), CALL(name##_ptsz, __VA_ARGS__)
#define BLOCKING_CALLS(name, ...) CALL(name, __VA_ARGS__), CALL(name##_ptds, __VA_ARGS__)

#define WORK(name, field) CALLS(name, WITH(name, call.examiner.enter_work(call.context, call.stream(given.field))), leave_work)
#define FLUSH(name, field) CALLS(name, WITH(name, call.examiner.flush(call.context, call.stream(given.field))))
#define INTERRUPT(name, field) CALLS(name, WITH(name, call.examiner.interrupt(call.context, call.stream(given.field))))
#define TRANSFER(name, to, from, size, stream) \
  WITH(name, call.examiner.take_transfer(call.context, {address_of(to), address_of(from), size, stream}, call.is_recorded))
#define TRANSFERS(blocking, async, to, from, size) \
  BLOCKING_CALLS(blocking, TRANSFER(blocking, to, from, size, std::nullopt), leave_work), \
  CALLS(async, TRANSFER(async, to, from, size, call.stream(given.hStream)), leave_work)
#define ALLOCATE(name, is_volatile) nullptr, ON_SUCCESS(name, call.examiner.add_allocation(*given.dptr, is_volatile))
#define PIN(name, address) CALL(name, nullptr, ON_SUCCESS(name, call.examiner.add_foreign_memory(address_of(address), given.bytesize, true)))
#define UNPIN(name, field) CALL(name, WITH(name, flush_all(call); call.examiner.remove_foreign_memory(address_of(given.field))))
#define INSTANTIATE nullptr, ON_SUCCESS(cuGraphInstantiateWithFlags, call.examiner.set_executable(*given.phGraphExec, given.hGraph))
#define UPDATE nullptr, ON_SUCCESS(cuGraphExecUpdate_v2, call.examiner.set_executable(given.hGraphExec, given.hGraph))

const std::map<CUpti_CallbackId, Handlers>& handlers() {
  static const auto* const all = new std::map<CUpti_CallbackId, Handlers>{
      WORK(cuLaunchKernel, hStream),
      WORK(cuLaunchCooperativeKernel, hStream),
      WORK(cuGraphLaunch, hStream),
      CALLS(cuLaunchKernelEx, [](const Call& call) { call.examiner.enter_work(call.context, configured_launch_of(call.data).stream); }, leave_work),

      TRANSFERS(cuMemcpy, cuMemcpyAsync, given.dst, given.src, given.ByteCount),
      TRANSFERS(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, given.dstDevice, given.srcHost, given.ByteCount),
      TRANSFERS(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, given.dstHost, given.srcDevice, given.ByteCount),
      TRANSFERS(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, given.dstDevice, given.srcDevice, given.ByteCount),
      TRANSFERS(cuMemcpyPeer, cuMemcpyPeerAsync, given.dstDevice, given.srcDevice, given.ByteCount),
      TRANSFERS(cuMemsetD8_v2, cuMemsetD8Async, given.dstDevice, 0U, given.N),
      TRANSFERS(cuMemsetD16_v2, cuMemsetD16Async, given.dstDevice, 0U, 2 * given.N),
      TRANSFERS(cuMemsetD32_v2, cuMemsetD32Async, given.dstDevice, 0U, 4 * given.N),
      BLOCKING_CALLS(cuMemcpy2D_v2, [](const Call& call) { copy_2d<cuMemcpy2D_v2_params>(call, std::nullopt); }, leave_work),
      BLOCKING_CALLS(cuMemcpy2DUnaligned_v2, [](const Call& call) { copy_2d<cuMemcpy2D_v2_params>(call, std::nullopt); }, leave_work),
      CALLS(cuMemcpy2DAsync_v2, WITH(cuMemcpy2DAsync_v2, copy_2d<cuMemcpy2DAsync_v2_params>(call, call.stream(given.hStream))), leave_work),
      BLOCKING_CALLS(cuMemcpy3D_v2, interrupt_all),
      BLOCKING_CALLS(cuMemcpy3DPeer, interrupt_all),
      BLOCKING_CALLS(cuMemcpyAtoD_v2, interrupt_all),
      BLOCKING_CALLS(cuMemsetD2D8_v2, interrupt_all),
      BLOCKING_CALLS(cuMemsetD2D16_v2, interrupt_all),
      BLOCKING_CALLS(cuMemsetD2D32_v2, interrupt_all),
      INTERRUPT(cuMemcpy3DAsync_v2, hStream),
      INTERRUPT(cuMemcpy3DPeerAsync, hStream),
      INTERRUPT(cuMemsetD2D8Async, hStream),
      INTERRUPT(cuMemsetD2D16Async, hStream),
      INTERRUPT(cuMemsetD2D32Async, hStream),
      INTERRUPT(cuStreamWriteValue32_v2, stream),
      INTERRUPT(cuStreamWriteValue64_v2, stream),
      INTERRUPT(cuStreamBatchMemOp_v2, stream),
      // Another API may write the memory that it shares.
      INTERRUPT(cuSignalExternalSemaphoresAsync, stream),
      INTERRUPT(cuWaitExternalSemaphoresAsync, stream),
#if CUDA_VERSION >= 13000
      INTERRUPT(cuMemcpyBatchAsync_v2, hStream),
      INTERRUPT(cuMemcpy3DBatchAsync_v2, hStream),
      CALL(cuCtxSynchronize_v2, flush_all, leave_wait),
#endif

      CALL(cuCtxSynchronize, flush_all, leave_wait),
      CALL(cuEventSynchronize, flush_all, leave_wait),
      CALLS(cuStreamSynchronize, flush_all, leave_wait),
      FLUSH(cuStreamQuery, hStream),
      FLUSH(cuEventRecord, hStream),
      FLUSH(cuEventRecordWithFlags, hStream),
      FLUSH(cuStreamWaitEvent, hStream),
      FLUSH(cuLaunchHostFunc, hStream),
      FLUSH(cuStreamAddCallback, hStream),
      CALL(cuStreamDestroy_v2, WITH(cuStreamDestroy_v2, call.examiner.remove_stream(call.context, given.hStream))),
      CALL(cuCtxDestroy_v2, flush_all),
      CALL(cuDevicePrimaryCtxRelease_v2, flush_all),
      CALL(cuDevicePrimaryCtxReset_v2, flush_all),

      CALL(cuMemAlloc_v2, ALLOCATE(cuMemAlloc_v2, false)),
      CALL(cuMemAllocPitch_v2, ALLOCATE(cuMemAllocPitch_v2, false)),
      CALL(cuMemAllocManaged, ALLOCATE(cuMemAllocManaged, true)),
      CALLS(cuMemAllocAsync, ALLOCATE(cuMemAllocAsync, false)),
      CALLS(cuMemAllocFromPoolAsync, ALLOCATE(cuMemAllocFromPoolAsync, false)),
      CALL(cuMemAddressReserve, nullptr, ON_SUCCESS(cuMemAddressReserve, call.examiner.add_allocation(*given.ptr, false))),
      CALL(cuMemFree_v2, WITH(cuMemFree_v2, flush_all(call); call.examiner.remove_memory(given.dptr, 0))),
      CALLS(cuMemFreeAsync, WITH(cuMemFreeAsync, call.examiner.flush(call.context, call.stream(given.hStream)); call.examiner.remove_memory(given.dptr, 0))),
      CALL(cuMemUnmap, WITH(cuMemUnmap, flush_all(call); call.examiner.remove_memory(given.ptr, given.size))),
      PIN(cuMemHostAlloc, *given.pp),
      PIN(cuMemAllocHost_v2, *given.pp),
      PIN(cuMemHostRegister_v2, given.p),
      UNPIN(cuMemFreeHost, p),
      UNPIN(cuMemHostUnregister, p),
      CALL(cuIpcOpenMemHandle, nullptr, add_imported_memory),
      CALL(cuIpcOpenMemHandle_v2, nullptr, add_imported_memory),
      CALL(cuMemPoolImportPointer, nullptr, add_imported_memory),
      UNPIN(cuIpcCloseMemHandle, dptr),
      CALL(cuTensorMapEncodeTiled, nullptr, add_tensor_map),
      CALL(cuModuleUnload, forget_kernels),
      CALL(cuLibraryUnload, forget_kernels),

      CALLS(cuStreamBeginCapture, prepare_capture, begin_capture),
      CALLS(cuStreamBeginCapture_v2, prepare_capture, begin_capture),
      CALLS(cuStreamBeginCaptureToGraph, prepare_capture, begin_capture),
      CALLS(cuStreamEndCapture,
            WITH(cuStreamEndCapture, call.examiner.prepare_end_of_capture(call.context, call.stream(given.hStream))),
            WITH(cuStreamEndCapture, call.examiner.end_capture(call.succeeded() && given.phGraph != nullptr ? *given.phGraph : nullptr))),
      CALLS(cuStreamGetCaptureInfo_v2, flush_before_nodes_are_read),
      CALLS(cuStreamGetCaptureInfo_v3, flush_before_nodes_are_read),
      CALL(cuGraphGetNodes, note_room_for_nodes, hide_own_nodes),
      CALL(cuGraphClone, nullptr, ON_SUCCESS(cuGraphClone, call.examiner.set_graph(*given.phGraphClone, given.originalGraph))),
      CALL(cuGraphDestroy, WITH(cuGraphDestroy, call.examiner.set_graph(given.hGraph, nullptr))),
      CALL(cuGraphKernelNodeSetParams, forget_plans_of_graphs),
      CALL(cuGraphKernelNodeSetParams_v2, forget_plans_of_graphs),
      CALL(cuGraphMemcpyNodeSetParams, forget_plans_of_graphs),
      CALL(cuGraphMemsetNodeSetParams, forget_plans_of_graphs),
      CALL(cuGraphNodeSetParams, forget_plans_of_graphs),
      CALL(cuGraphDestroyNode, forget_plans_of_graphs),
      CALL(cuGraphInstantiate, INSTANTIATE),
      CALL(cuGraphInstantiate_v2, INSTANTIATE),
      CALL(cuGraphInstantiateWithFlags, INSTANTIATE),
      CALLS(cuGraphInstantiateWithParams, INSTANTIATE),
      CALL(cuGraphExecUpdate, UPDATE),
      CALL(cuGraphExecUpdate_v2, UPDATE),
      CALL(cuGraphExecKernelNodeSetParams, spoil_executable),
      CALL(cuGraphExecKernelNodeSetParams_v2, spoil_executable),
      CALL(cuGraphExecMemcpyNodeSetParams, spoil_executable),
      CALL(cuGraphExecMemsetNodeSetParams, spoil_executable),
      CALL(cuGraphExecChildGraphNodeSetParams, spoil_executable),
      CALL(cuGraphExecNodeSetParams, spoil_executable),
      CALL(cuGraphNodeSetEnabled, spoil_executable),
      CALL(cuGraphExecDestroy, spoil_executable)};
  return *all;
}
// clang-format on

}  // namespace

std::vector<CUpti_CallbackId> examined_calls() {
  std::vector<CUpti_CallbackId> ids;
  for (const auto& entry : handlers()) ids.push_back(entry.first);
  return ids;
}

void examine_call(Examiner& examiner, CUpti_CallbackId id, const CUpti_CallbackData& call, bool is_recorded) {
  static const auto* const by_id = [] {
    auto* all = new std::vector<Handlers>(handlers().rbegin()->first + 1);
    for (const auto& [each, its] : handlers()) (*all)[each] = its;
    return all;
  }();
  if (id >= by_id->size()) return;
  const Handler handler = call.callbackSite == CUPTI_API_ENTER ? (*by_id)[id].enter : (*by_id)[id].leave;
  if (handler != nullptr) handler({examiner, call, call.context, is_recorded});
}

}  // namespace wg::cuda_recorder
