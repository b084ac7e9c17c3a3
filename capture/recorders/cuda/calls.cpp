#include "capture/recorders/cuda/calls.h"

#include <unistd.h>

#include <array>
#include <utility>

#include "capture/recorders/cuda/fat_binary.h"
#include "capture/recorders/cuda/ranges.h"
#include "capture/recorders/cuda/values/driver_calls.h"
#include "capture/recorders/frameworks/callers.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using Kind = Calls::Kind;

// Of the launch that this thread is in. A thread_local here must need no destructor: programs call CUDA while they
// exit.
enum class LaunchState { Unrecorded, Expected, Inspected };
thread_local LaunchState launch_state = LaunchState::Unrecorded;

// The call that this thread is in.
struct CallState {
  bool is_recorded = false;
  spool::Id scope = 0;  // of its event
  spool::Id origin = 0;
  int64_t last_number = 0;  // of the launches before a wait
  spool::Id operation = 0;
  CUstream stream = nullptr;  // of that
};
thread_local CallState call_state;

// How many NVTX ranges were open when this thread began to capture a graph. They are no part of the graph.
thread_local size_t ranges_around_capture = 0;

// The calls that this thread is in and that may wait for other ranks. Each is 0 if it is not recorded.
thread_local std::array<spool::Id, 4> rank_calls{};
thread_local size_t rank_call_depth = 0;

// NCCL opens an NVTX range in each of its functions. Inside a group, the work is left to the group's end.
bool waits_for_ranks(std::string_view range) {
  return range.starts_with("ncclCommInit") || range == "ncclCommSplit" || range == "ncclCommShrink" ||
         range == "ncclCommFinalize" || range == "ncclCommDestroy" || range == "ncclGroupEnd";
}

}  // namespace

bool Calls::is_capturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return captures_ > 0 && NV(cuStreamIsCapturing)(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool Calls::is_in_chosen_range() const {
  return (request_.snapshots || request_.counters) && request_.chooses_names(current_range_names());
}

bool Calls::chooses_name_of(const Signature& signature) const {
  return request_.only.empty() || request_.chooses_names({signature.name, signature.short_name});
}

void Calls::describe_device() {
  CUdevice device = 0;
  if (NV(cuCtxGetDevice)(&device) != CUDA_SUCCESS || catalog_.has_device(device)) return;
  std::array<char, 256> name{};
  int version = 0;
  NV(cuDeviceGetName)(name.data(), name.size() - 1, device);
  NV(cuDriverGetVersion)(&version);
  const std::string driver = "CUDA " + std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  catalog_.add_device(device, {name.data(), "cuda", driver});
}

spool::Id Calls::thread_lane() {
  thread_local const spool::Id lane = catalog_.add_thread_lane(gettid());
  return lane;
}

void Calls::add_event(const char* kind, const CUpti_CallbackData& call, int64_t bytes) {
  if (!call_state.is_recorded) return;
  const spool::Id lane = thread_lane();
  const auto start_ns = static_cast<int64_t>(*call.correlationData);
  const int64_t end_ns = spool::now_ns();
  queue_.add(CallQueue::Event{kind, call.functionName, lane, start_ns, end_ns - start_ns, bytes, call.correlationId,
                              call_state.scope, call_state.origin});
  host_work_.end_call(lane, end_ns);
}

void Calls::take(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  const Kind kind = kind_of(id);
  const auto examine = [&] {
    if (request_.snapshots) examine_call(examiner_, id, call, part_.is_open());
  };
  if (kind == Kind::Other) return examine();
  if (call.callbackSite == CUPTI_API_EXIT) {
    const bool succeeded = *static_cast<const CUresult*>(call.functionReturnValue) == CUDA_SUCCESS;
    leave(kind, call, succeeded);
    if (kind == Kind::Wait && succeeded) announcer_.note_wait(id, call, call_state.last_number);
    if (kind == Kind::ChangeGraph && succeeded) note_change(id, call);
    if (call_state.operation != 0)
      announcer_.streams.conclude_operation(call.context, call_state.stream, call_state.operation, succeeded);
    examine();
    if (std::exchange(call_state, {}).is_recorded) return tracing_.end_recorded_call();
    if (request_.sample && !part_.is_open()) sampler_.pause();
    return tracing_.end_other_call();
  }
  thread_local CUcontext last_context = nullptr;
  if (call.context != nullptr && std::exchange(last_context, call.context) != call.context) describe_device();
  enter(kind, call);
  examine();
  if (kind == Kind::Transfer || kind == Kind::Enqueue) enter_operation(call, stream_operation_of(id, call));
  *call.correlationData = spool::now_ns();
}

bool Calls::admit(const CUpti_CallbackData& call, const void* kernel, int64_t pass_count) {
  const spool::LaunchKey key{reinterpret_cast<uintptr_t>(kernel), frameworks::find_caller};
  if (part_.watches_launches() && !part_.admit(key, activities_.take_numbers(0), pass_count)) return false;
  begin_recording(call);
  return true;
}

void Calls::begin_recording(const CUpti_CallbackData& call) {
  call_state.is_recorded = true;
  tracing_.begin_recorded_call(call.correlationId);
  host_work_.begin_call();
}

void Calls::enter_host_call(Kind kind, const CUpti_CallbackData& call) {
  if (kind == Kind::Wait) call_state.last_number = activities_.take_numbers(0);
  if (kind == Kind::Transfer && captures_ > 0) Graphs::expect_nodes({.origin = origins_.at_call()});
  if (!part_.is_open()) return;
  begin_recording(call);
  call_state.scope = current_scope(catalog_);
  call_state.origin = origins_.at_call();
}

void Calls::enter_operation(const CUpti_CallbackData& call, const std::optional<StreamOperation>& operation) {
  if (!operation || !part_.is_open() || is_capturing(operation->stream)) return;
  const bool has_origin = call_state.is_recorded;
  call_state.stream = operation->stream;
  call_state.operation =
      announcer_.streams.begin_operation(call.context, operation->stream,
                                         {.kind = operation->kind,
                                          .name = operation->name,
                                          .after_number = activities_.take_numbers(0) - 1,
                                          .correlation = call.correlationId,
                                          .scope = has_origin ? call_state.scope : current_scope(catalog_),
                                          .origin = has_origin ? call_state.origin : origins_.at_call()});
}

void Calls::enter(Kind kind, const CUpti_CallbackData& call) {
  switch (kind) {
    case Kind::Launch: return enter_launch(call, plain_launch_of(call));
    case Kind::LaunchCooperative: return enter_launch(call, cooperative_launch_of(call));
    case Kind::LaunchEx: return enter_launch(call, configured_launch_of(call));
    case Kind::LaunchGraph: return enter_graph_launch(call);
    case Kind::AddNode: return Graphs::expect_nodes({.origin = origins_.here()});
    case Kind::Instantiate: {
      CUgraph graph = parameters_of<cuGraphInstantiateWithFlags_params>(call).hGraph;
      activities_.graphs.describe_nodes(graph, catalog_, modules_for_code());
      return announcer_.graphs.describe(graph);
    }
    case Kind::AwaitEvent:
    case Kind::DestroyStream: return note_order(kind, call);
    case Kind::BeginCapture: return announcer_.streams.set_capturing(true);
    case Kind::StartProfiler:
    case Kind::StopProfiler: return part_.set_profiling(kind == Kind::StartProfiler);
    case Kind::Wait:
    case Kind::Transfer:
    case Kind::Allocate:
    case Kind::AllocatePitch:
    case Kind::Free:
    case Kind::Map:
    case Kind::Unmap: return enter_host_call(kind, call);
    case Kind::LoadModule:
    case Kind::LoadModuleFile:
    case Kind::LoadLibrary:
    case Kind::LookUpModule: return Modules::begin_load();
    default: return;
  }
}

void Calls::enter_launch(const CUpti_CallbackData& call, const KernelLaunch& launch) {
  if (launch.function == nullptr) return;
  if (is_capturing(launch.stream)) return enter_captured_launch(call, launch);
  if (!admit(call, launch.function, 1)) return;
  collectives_.take_launch(call.correlationId, call.symbolName);
  const Announcer::Numbered numbered{activities_.take_numbers(1), current_scope(catalog_), origins_.here()};
  const int64_t number = numbered.number;
  announcer_.announce(call, launch, numbered);
  if (!request_.snapshots && !request_.counters && !request_.code) {
    queue_.add({call.correlationId, number, numbered.scope, numbered.origin}, launch, call.symbolName);
    launch_state = LaunchState::Expected;
    return;
  }
  if (request_.sample && captures_ == 0) sampler_.start(call.context);
  const Signature& signature = catalog_.signature(call.symbolName);
  ExpectedLaunch expected{.scope = numbered.scope,
                          .origin = numbered.origin,
                          .call = describe_call(launch, signature, modules_for_code()),
                          .is_in_chosen_range = is_in_chosen_range()};
  const bool is_chosen = (request_.snapshots || request_.counters) &&
                         request_.chooses_number(activities_.place_of(number)) &&
                         (expected.is_in_chosen_range || chooses_name_of(signature));
  if (request_.snapshots) {
    const char* obstacle = examiner_.take_launch(call.context, launch, signature, number, is_chosen);
    expected.is_examined = obstacle == nullptr;
    if (obstacle != nullptr) expected.obstacle = obstacle;
  }
  if (!request_.counters || !is_chosen) {
    // Only counters need the launch to be stopped at.
  } else if (signature.short_name.starts_with("nccl")) {
    expected.obstacle = "it is NCCL's, which waits for other devices and would hang if it were stopped at";
  } else if (captures_ > 0) {
    expected.obstacle = "a CUDA graph was being captured, which waiting for the device would have spoilt";
  } else {
    std::unique_lock lock(inspecting_);
    gate_.enter_alone(call.context);
    if (inspector_.before(call, launch, number, expected)) {
      launch_state = LaunchState::Inspected;
      lock.release();
      return;
    }
    expected.obstacle = "the driver did not describe its kernel";
  }
  if (request_.counters) gate_.enter_with_others(call.context);
  activities_.expect(call.correlationId, number, std::move(expected));
  launch_state = LaunchState::Expected;
}

void Calls::enter_captured_launch(const CUpti_CallbackData& call, const KernelLaunch& launch) {
  const std::vector<std::string> ranges = current_range_names();
  const Signature& signature = catalog_.signature(call.symbolName);
  const bool is_chosen = is_in_chosen_range() || chooses_name_of(signature);
  const int64_t place =
      request_.snapshots ? examiner_.take_captured_launch(call.context, launch, signature, is_chosen) : -1;
  Graphs::expect_nodes(
      {.origin = origins_.here(std::span(ranges).subspan(std::min(ranges_around_capture, ranges.size()))),
       .call = std::make_shared<KernelCall>(describe_call(launch, signature, modules_for_code())),
       .place = place,
       .exchange = collectives_.take_captured_launch(call.symbolName)});
}

void Calls::enter_graph_launch(const CUpti_CallbackData& call) {
  const auto& launch = parameters_of<cuGraphLaunch_params>(call);
  if (is_capturing(stream_of(call, launch.hStream))) return;
  const GraphSize size = activities_.graphs.size_of(launch.hGraph);
  const bool is_admitted = admit(call, launch.hGraph, size.kernel_count);
  collectives_.take_replay(call.correlationId, activities_.graphs.exchanging_nodes_of(launch.hGraph), is_admitted);
  if (!is_admitted) return;
  if (request_.sample && captures_ == 0) sampler_.start(call.context);
  ExpectedLaunch expected{.scope = current_scope(catalog_),
                          .origin = origins_.here(),
                          .kernel_count = size.kernel_count,
                          .may_run_more = size.has_conditions,
                          .starts_with_condition = size.starts_with_condition,
                          .is_in_chosen_range = is_in_chosen_range(),
                          .obstacle = "it ran inside a CUDA graph"};
  call_state.scope = expected.scope;
  call_state.origin = expected.origin;
  if (request_.counters) gate_.enter_with_others(call.context);
  const int64_t number = activities_.take_numbers(expected.kernel_count);
  announcer_.announce_replay(call, expected.kernel_count, {number, expected.scope, expected.origin});
  if (request_.snapshots) {
    const char* obstacle = examiner_.take_replay(call.context, stream_of(call, launch.hStream), launch.hGraph, number,
                                                 activities_.place_of(number), size.kernel_count);
    expected.is_examined = obstacle == nullptr;
    if (obstacle != nullptr) expected.obstacle = obstacle;
  }
  activities_.expect(call.correlationId, number, expected);
  launch_state = LaunchState::Expected;
}

// Passes are chosen by their places, and those of later ones depend on how often the conditional nodes run.
void Calls::count_kernels_of_replay(const CUpti_CallbackData& call) {
  const auto& launch = parameters_of<cuGraphLaunch_params>(call);
  const bool chooses_by_place = request_.first_pass > 1 || request_.last_pass != INT64_MAX;
  if (!chooses_by_place || captures_ > 0 || !activities_.graphs.size_of(launch.hGraph).has_conditions) return;
  NV(cuStreamSynchronize)(stream_of(call, launch.hStream));
  NV(cuptiActivityFlushAll)(0);
  activities_.take_held_kernels();
}

void Calls::leave_launch(const CUpti_CallbackData& call, bool succeeded) {
  const LaunchState state = std::exchange(launch_state, LaunchState::Unrecorded);
  if (state == LaunchState::Unrecorded) return;
  std::unique_lock<std::mutex> lock;
  if (state == LaunchState::Inspected) lock = std::unique_lock(inspecting_, std::adopt_lock);
  announcer_.conclude(call.context, succeeded);
  if (succeeded) {
    add_event("launch", call);
  } else {
    queue_.hand_on();
    activities_.ignore(call.correlationId);
  }
  if (state == LaunchState::Inspected) inspector_.after(call, succeeded);
}

void Calls::leave(Kind kind, const CUpti_CallbackData& call, bool succeeded) {
  Graphs::end_call();
  if (kind <= Kind::LaunchGraph) leave_launch(call, succeeded);
  LaunchGate::leave();
  if (kind == Kind::LaunchGraph && succeeded) count_kernels_of_replay(call);
  if (kind == Kind::BeginCapture || kind == Kind::EndCapture) note_capture(kind, succeeded);
  if (kind == Kind::Wait) add_event("wait", call);
  if (!succeeded) return;
  switch (kind) {
    case Kind::Transfer: return add_event("call", call);
    case Kind::LaunchGraph:
    case Kind::Instantiate:
    case Kind::EnableNode:
    case Kind::DestroyGraph: return note_graph(kind, call);
    case Kind::OpenEvent:
      return announcer_.streams.open_event(*parameters_of<cuIpcOpenEventHandle_params>(call).phEvent);
    case Kind::RecordEvent: return note_order(kind, call);
    case Kind::LoadModule:
    case Kind::LoadModuleFile:
    case Kind::LoadLibrary:
    case Kind::LookUpModule: return note_load(kind, call);
    default: return note_memory(kind, call);
  }
}

void Calls::note_capture(Kind kind, bool succeeded) {
  if (kind == Kind::EndCapture && captures_ > 0) --captures_;
  if (kind == Kind::BeginCapture && succeeded) {
    ++captures_;
    ranges_around_capture = current_range_names().size();
  }
  announcer_.streams.set_capturing(captures_ > 0);
  tracing_.set_capturing(captures_ > 0);
}

void Calls::take_rank_call(std::string_view name, bool is_beginning) {
  StreamOrder& streams = announcer_.streams;
  if (!is_beginning) {
    if (rank_call_depth > 0 && --rank_call_depth < rank_calls.size())
      streams.end_host_call(rank_calls[rank_call_depth]);
  } else if (const size_t depth = rank_call_depth++; depth < rank_calls.size()) {
    rank_calls[depth] = !part_.is_open() ? 0
                                         : streams.begin_host_call({.name = std::string(name),
                                                                    .lane = thread_lane(),
                                                                    .after_number = activities_.take_numbers(0) - 1,
                                                                    .scope = current_scope(catalog_),
                                                                    .origin = origins_.at_call()});
  }
}

void Calls::take_range(std::string_view name, bool is_opening) {
  if (waits_for_ranks(name)) take_rank_call(name, is_opening);
  // A step that is being captured runs only when its graph does.
  if (captures_ > 0 && spool::is_optimiser_step(name)) {
    has_captured_step_ = true;
  } else {
    is_opening ? part_.open_range(name) : part_.close_range(name);
  }
}

void Calls::note_graph(Kind kind, const CUpti_CallbackData& call) {
  Graphs& graphs = activities_.graphs;
  if (kind == Kind::LaunchGraph) {
    std::unique_lock lock(steps_mutex_);
    if (!graphs_with_steps_.contains(parameters_of<cuGraphLaunch_params>(call).hGraph)) return;
    lock.unlock();
    part_.end_step();
  } else if (kind == Kind::Instantiate) {
    const auto& made = parameters_of<cuGraphInstantiateWithFlags_params>(call);
    graphs.add_executable(*made.phGraphExec, made.hGraph, request_.snapshots);
    announcer_.graphs.add_executable(*made.phGraphExec, made.hGraph);
    const std::scoped_lock lock(steps_mutex_);
    graphs_with_steps_.erase(*made.phGraphExec);
    if (has_captured_step_.exchange(false)) graphs_with_steps_.insert(*made.phGraphExec);
  } else if (kind == Kind::EnableNode) {
    const auto& given = parameters_of<cuGraphNodeSetEnabled_params>(call);
    graphs.set_enabled(given.hGraphExec, given.hNode, given.isEnabled != 0);
    announcer_.graphs.set_enabled(given.hGraphExec, given.hNode, given.isEnabled != 0);
  } else {
    CUgraphExec executable = parameters_of<cuGraphExecDestroy_params>(call).hGraphExec;
    graphs.remove_executable(executable);
    announcer_.graphs.remove_executable(executable);
  }
}

void Calls::note_change(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  GraphOutlines& outlines = announcer_.graphs;
  CUgraphExec executable = parameters_of<cuGraphExecDestroy_params>(call).hGraphExec;
  outlines.forget_arguments(executable);
  if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate || id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2) {
    outlines.update(executable, parameters_of<cuGraphExecUpdate_v2_params>(call).hGraph);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecChildGraphNodeSetParams) {
    const auto& given = parameters_of<cuGraphExecChildGraphNodeSetParams_params>(call);
    outlines.update_child(executable, given.hNode, given.childGraph);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecNodeSetParams) {
    const auto& given = parameters_of<cuGraphExecNodeSetParams_params>(call);
    if (given.nodeParams->type == CU_GRAPH_NODE_TYPE_KERNEL)
      outlines.update_node(executable, given.hNode, launch_of_node(given.nodeParams->kernel));
    if (given.nodeParams->type == CU_GRAPH_NODE_TYPE_GRAPH)
      outlines.update_child(executable, given.hNode, given.nodeParams->graph.graph);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecKernelNodeSetParams_v2) {
    const auto& given = parameters_of<cuGraphExecKernelNodeSetParams_v2_params>(call);
    outlines.update_node(executable, given.hNode, launch_of_node(*given.nodeParams));
  } else {
    const auto& given = parameters_of<cuGraphExecKernelNodeSetParams_params>(call);
    outlines.update_node(executable, given.hNode, launch_of_node(*given.nodeParams));
  }
}

void Calls::note_order(Kind kind, const CUpti_CallbackData& call) {
  StreamOrder& streams = announcer_.streams;
  if (kind == Kind::DestroyStream) return streams.forget_stream(parameters_of<cuStreamDestroy_v2_params>(call).hStream);
  if (kind == Kind::RecordEvent) {
    const auto& given = parameters_of<cuEventRecord_params>(call);
    CUstream stream = stream_of(call, given.hStream);
    if (!is_capturing(stream)) streams.record_event(call.context, stream, given.hEvent);
  } else {
    const auto& given = parameters_of<cuStreamWaitEvent_params>(call);
    CUstream stream = stream_of(call, given.hStream);
    if (is_capturing(stream)) return;
    streams.await_event(call.context, stream, given.hEvent);
    if (streams.is_of_another_process(given.hEvent))
      enter_operation(call, {{stream, spool::Operation::Kind::Marked, "a wait for another process's event"}});
  }
}

void Calls::note_memory(Kind kind, const CUpti_CallbackData& call) {
  switch (kind) {
    case Kind::Allocate:
    case Kind::Reserve: {
      const auto& given = parameters_of<cuMemAlloc_v2_params>(call);
      allocations_.add(*given.dptr, given.bytesize, kind == Kind::Reserve);
      if (kind == Kind::Allocate) add_event("allocate", call, static_cast<int64_t>(given.bytesize));
      return;
    }
    case Kind::AllocatePitch: {
      const auto& given = parameters_of<cuMemAllocPitch_v2_params>(call);
      allocations_.add(*given.dptr, *given.pPitch * given.Height);
      return add_event("allocate", call, static_cast<int64_t>(*given.pPitch * given.Height));
    }
    case Kind::Free:
      // Programs free a null pointer to start CUDA.
      if (const CUdeviceptr address = parameters_of<cuMemFree_v2_params>(call).dptr; address != 0)
        add_event("free", call, static_cast<int64_t>(allocations_.remove(address)));
      return;
    case Kind::Map: {
      const auto& range = parameters_of<cuMemMap_params>(call);
      allocations_.map(range.ptr, range.size);
      return add_event("allocate", call, static_cast<int64_t>(range.size));
    }
    case Kind::Unmap: {
      const auto& range = parameters_of<cuMemUnmap_params>(call);
      allocations_.unmap(range.ptr, range.size);
      return add_event("free", call, static_cast<int64_t>(range.size));
    }
    default: return;
  }
}

void Calls::note_load(Kind kind, const CUpti_CallbackData& call) {
  if (kind == Kind::LookUpModule) {
    const auto& given = parameters_of<cuLibraryGetModule_params>(call);
    return modules_.end_lookup(given.library, *given.pMod);
  }
  // The calls that load all start with a place for the handle, and the image.
  const auto& given = parameters_of<cuModuleLoadData_params>(call);
  const bool wants_ptx =
      (request_.code || request_.keeps_bytes || request_.stops_on_fault) && kind != Kind::LoadModuleFile;
  const std::vector<std::string> ptx = wants_ptx ? ptx_in_image(given.image) : std::vector<std::string>();
  kind == Kind::LoadLibrary ? modules_.end_library_load(*given.module, ptx) : modules_.end_load(*given.module, ptx);
}

void Calls::end_context(CUcontext context) {
  announcer_.streams.forget_context(context);
  end_module();
  sampler_.end_context(context);
  examiner_.end_context(context);
  const std::scoped_lock lock(inspecting_);
  inspector_.forget_context(context);
}

}  // namespace wg::cuda_recorder
