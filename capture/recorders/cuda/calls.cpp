#include "capture/recorders/cuda/calls.h"

#include <unistd.h>

#include <array>
#include <cstring>
#include <utility>

#include "capture/recorders/cuda/ranges.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using Kind = Calls::Kind;

thread_local std::unique_lock<std::mutex> inspection;
thread_local bool is_launch_expected = false;

// Each family of calls starts with the same parameters, whatever its version or its default stream.
template <typename Parameters>
const Parameters& parameters(const CUpti_CallbackData& call) {
  return *static_cast<const Parameters*>(call.functionParams);
}

CUstream stream_of(const CUpti_CallbackData& call, CUstream given) {
  return given == nullptr && std::string_view(call.functionName).ends_with("_ptsz")
             ? CU_STREAM_PER_THREAD
             : given;  // NOLINT(performance-no-int-to-ptr)
}

KernelLaunch launch_of(Kind kind, const CUpti_CallbackData& call) {
  if (kind == Kind::LaunchEx) {
    const auto& given = parameters<cuLaunchKernelEx_params>(call);
    if (given.config == nullptr) return {};
    const CUlaunchConfig& c = *given.config;
    return {given.f,          {c.gridDimX, c.gridDimY, c.gridDimZ}, {c.blockDimX, c.blockDimY, c.blockDimZ},
            c.sharedMemBytes, stream_of(call, c.hStream),           given.kernelParams,
            given.extra};
  }
  const auto& p = parameters<cuLaunchCooperativeKernel_params>(call);
  const bool has_extra = std::strstr(call.functionName, "Cooperative") == nullptr;
  return {p.f,
          {p.gridDimX, p.gridDimY, p.gridDimZ},
          {p.blockDimX, p.blockDimY, p.blockDimZ},
          p.sharedMemBytes,
          stream_of(call, p.hStream),
          p.kernelParams,
          has_extra ? parameters<cuLaunchKernel_params>(call).extra : nullptr};
}

int64_t count_kernels(CUgraph graph) {
  size_t count = 0;
  NV(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) NV(cuGraphGetNodes)(graph, nodes.data(), &count);
  int64_t kernels = 0;
  for (CUgraphNode node : nodes) {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    CUgraph inner = nullptr;
    NV(cuGraphNodeGetType)(node, &type);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) ++kernels;
    if (type == CU_GRAPH_NODE_TYPE_GRAPH && NV(cuGraphChildGraphNodeGetGraph)(node, &inner) == CUDA_SUCCESS)
      kernels += count_kernels(inner);
  }
  return kernels;
}

}  // namespace

const std::map<CUpti_CallbackId, Kind>& Calls::followed() {
#define CALL(name, kind) \
  { CUPTI_DRIVER_TRACE_CBID_##name, Kind::kind }
#define CALLS(name, kind) \
  {CUPTI_DRIVER_TRACE_CBID_##name, Kind::kind}, { CUPTI_DRIVER_TRACE_CBID_##name##_ptsz, Kind::kind }
  static const auto* const calls = new std::map<CUpti_CallbackId, Kind> {
    CALLS(cuLaunchKernel, Launch), CALLS(cuLaunchCooperativeKernel, Launch), CALLS(cuLaunchKernelEx, LaunchEx),
        CALLS(cuGraphLaunch, GraphLaunch), CALL(cuGraphInstantiate, Instantiate),
        CALL(cuGraphInstantiate_v2, Instantiate), CALL(cuGraphInstantiateWithFlags, Instantiate),
        CALLS(cuGraphInstantiateWithParams, Instantiate), CALLS(cuStreamBeginCapture, BeginCapture),
        CALLS(cuStreamBeginCapture_v2, BeginCapture), CALLS(cuStreamBeginCaptureToGraph, BeginCapture),
        CALLS(cuStreamEndCapture, EndCapture), CALL(cuCtxSynchronize, Wait),
#if CUDA_VERSION >= 13000
        CALL(cuCtxSynchronize_v2, Wait),
#endif
        CALLS(cuStreamSynchronize, Wait), CALL(cuEventSynchronize, Wait), CALL(cuMemAlloc_v2, Allocate),
        CALL(cuMemAllocManaged, Allocate), CALLS(cuMemAllocAsync, Allocate), CALLS(cuMemAllocFromPoolAsync, Allocate),
        CALL(cuMemAllocPitch_v2, AllocatePitch), CALL(cuMemAddressReserve, Reserve), CALL(cuMemAddressFree, Free),
        CALL(cuMemFree_v2, Free), CALLS(cuMemFreeAsync, Free), CALL(cuMemMap, Map), CALL(cuMemUnmap, Unmap),
        CALL(cuModuleLoadData, Load), CALL(cuModuleLoadDataEx, Load), CALL(cuModuleLoadFatBinary, Load),
        CALL(cuLibraryLoadData, Load)
  };
#undef CALL
#undef CALLS
  return *calls;
}

bool Calls::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return captures_ > 0 && NV(cuStreamIsCapturing)(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void Calls::describe_device() {
  CUdevice device = 0;
  const std::scoped_lock lock(mutex_);
  if (NV(cuCtxGetDevice)(&device) != CUDA_SUCCESS || !devices_.insert(device).second) return;
  std::array<char, 256> name{};
  int version = 0;
  NV(cuDeviceGetName)(name.data(), name.size() - 1, device);
  NV(cuDriverGetVersion)(&version);
  spool_.add(spool::Device{name.data(), "cuda",
                           "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10)});
}

void Calls::enter_launch(const CUpti_CallbackData& call, KernelLaunch launch) {
  is_launch_expected = launch.function != nullptr && !is_capturing(launch.stream);
  if (!is_launch_expected) return;
  const spool::Id scope = current_scope(ledger_);
  const int64_t number = ledger_.expect(call.correlationId, scope, 1, call.symbolName);
  if (!(request_.snapshots || request_.counters) || !request_.chooses_number(number)) return;
  const Signature& signature = ledger_.signature(call.symbolName);
  std::vector<std::string> names = current_range_names();
  names.insert(names.end(), {signature.name, signature.short_name});
  if (!request_.chooses_names(names)) return;
  // Waiting would spoil a graph that is being captured, and hang a kernel that waits for another device's.
  if (captures_ > 0 || signature.short_name.starts_with("nccl"))
    return spool_.add(
        spool::Loss{"unread", 1, "launches of NCCL, or beside the capture of a graph, have no snapshots or counters"});
  inspection = std::unique_lock(inspecting_);
  inspector_.before(call, launch, number, scope);
}

void Calls::add_event(const char* kind, const CUpti_CallbackData& call, int64_t bytes) {
  thread_local const spool::Id lane = ledger_.add_thread_lane(gettid());
  const auto start_ns = static_cast<int64_t>(*call.correlationData);
  spool_.add(
      spool::Event{kind, call.functionName, lane, start_ns, spool::now_ns() - start_ns, bytes, call.correlationId});
}

void Calls::take(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Kind kind = followed().at(id);
  if (call.callbackSite == CUPTI_API_EXIT)
    return leave(kind, call, *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS);
  if (thread_local CUcontext known = nullptr;
      call.context != nullptr && std::exchange(known, call.context) != call.context)
    describe_device();
  if (kind == Kind::Launch || kind == Kind::LaunchEx) enter_launch(call, launch_of(kind, call));
  if (kind == Kind::GraphLaunch) {
    const auto& launch = parameters<cuGraphLaunch_params>(call);
    is_launch_expected = !is_capturing(stream_of(call, launch.hStream));
    const std::scoped_lock lock(mutex_);
    const int64_t count = is_launch_expected ? graph_kernels_[launch.hGraph] : 0;
    ledger_.expect(call.correlationId, current_scope(ledger_), count, nullptr);
    if (count > 0 && (request_.snapshots || request_.counters))
      spool_.add(spool::Loss{"unread", count, "launches inside CUDA graphs have no snapshots or counters"});
  }
  *call.correlationData = spool::now_ns();
}

void Calls::leave(Kind kind, const CUpti_CallbackData& call, bool succeeded) {
  if (kind <= Kind::GraphLaunch && is_launch_expected) {
    const std::unique_lock held = std::move(inspection);
    succeeded ? add_event("launch", call) : ledger_.forget(call.correlationId);
    if (held) inspector_.after(call, succeeded);
  }
  if (kind == Kind::EndCapture && captures_ > 0) --captures_;
  if (kind == Kind::Wait) add_event("wait", call);
  if (!succeeded) return;
  switch (kind) {
    case Kind::BeginCapture: ++captures_; break;
    case Kind::Instantiate: {
      const auto& made = parameters<cuGraphInstantiateWithFlags_params>(call);
      const int64_t count = count_kernels(made.hGraph);
      const std::scoped_lock lock(mutex_);
      graph_kernels_[*made.phGraphExec] = count;
      break;
    }
    case Kind::Allocate:
    case Kind::Reserve: {
      const auto& given = parameters<cuMemAlloc_v2_params>(call);
      allocations_.add(*given.dptr, given.bytesize, kind == Kind::Reserve);
      if (kind == Kind::Allocate) add_event("allocate", call, static_cast<int64_t>(given.bytesize));
      break;
    }
    case Kind::AllocatePitch: {
      const auto& given = parameters<cuMemAllocPitch_v2_params>(call);
      allocations_.add(*given.dptr, *given.pPitch * given.Height);
      add_event("allocate", call, static_cast<int64_t>(*given.pPitch * given.Height));
      break;
    }
    case Kind::Free:
      // Programs free a null pointer to start CUDA.
      if (const CUdeviceptr address = parameters<cuMemFree_v2_params>(call).dptr; address != 0)
        add_event("free", call, static_cast<int64_t>(allocations_.remove(address)));
      break;
    case Kind::Map:
    case Kind::Unmap: {
      const auto& range = parameters<cuMemUnmap_params>(call);
      kind == Kind::Map ? allocations_.map(range.ptr, range.size) : allocations_.unmap(range.ptr, range.size);
      add_event(kind == Kind::Map ? "allocate" : "free", call, static_cast<int64_t>(range.size));
      break;
    }
    case Kind::Load:
      if (request_.code) ledger_.modules.add_image(parameters<cuModuleLoadData_params>(call).image);
      break;
    default: break;
  }
}

void Calls::end_context(CUcontext context) {
  const std::scoped_lock lock(inspecting_);
  inspector_.forget_context(context);
}

}  // namespace wg::cuda_recorder
