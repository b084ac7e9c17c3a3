// The entry point that the driver calls through CUDA_INJECTION64_PATH, and the recorder's dealings with CUPTI.
#include <unistd.h>

#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "capture/recorders/cuda/calls.h"
#include "capture/recorders/cuda/device_memory.h"
#include "capture/recorders/cuda/guest_profiler.h"
#include "capture/recorders/cuda/ranges.h"
#include "capture/recorders/cuda/record_buffers.h"
#include "capture/recorders/cuda/values/driver_calls.h"
#include "capture/recorders/cuda/watch.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using namespace std::chrono_literals;
using nvidia::check;

constexpr const char* kStarting = "starting to record";

void follow_gate();

struct Recorder {
  explicit Recorder(spool::Request asked) : request(std::move(asked)) {}

  spool::Request request;
  spool::Writer spool{request};
  Modules modules;
  Catalog catalog{spool};
  Activities activities{request, spool, catalog, modules};
  frameworks::Origins origins{spool};
  Sampler sampler{spool, catalog};
  spool::Gate gate{request, spool, follow_gate};
  CallQueue queue{spool, catalog, activities};
  Tracing tracing{gate, queue, activities};
  frameworks::HostWork host_work{spool, gate, origins};
  Calls calls{request, spool, catalog, modules, activities, origins, sampler, gate, queue, tracing, host_work};
  DeviceMemory memory{request, spool, catalog, origins, gate, calls.allocations(), calls.capture_count()};
  RecordBuffers buffers;
  Watch watch{spool, activities, queue, tracing, buffers, calls.streams(), origins};
  pid_t process = getpid();
  std::mutex mutex;
  std::condition_variable wake;
  bool is_ending = false;
  std::thread flusher;
};

// Never destroyed, since CUPTI may call back while the process exits.
Recorder* recorder = nullptr;

// Whether this thread's calls of the driver are the recorder's own.
thread_local bool is_inside = false;

// Nothing may be thrown into the driver.
template <typename Work>
void guarded(Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    recorder->spool.add(spool::Loss{"recorder", 1, error.what()});
  }
}

void follow_gate() {
  guarded([] { recorder->tracing.follow_gate(); });
}

void on_range(std::string_view name, bool is_opening) {
  guarded([&] { recorder->calls.take_range(name, is_opening); });
}

void on_buffer_wanted(uint8_t** buffer, size_t* size, size_t* most_records) {
  const std::span<uint8_t> taken = recorder->buffers.take();
  *buffer = taken.data();
  *size = taken.size();
  *most_records = 0;
}

void on_buffer_full(CUcontext context, uint32_t stream, uint8_t* buffer, size_t /*size*/, size_t valid_size) {
  guarded([&] {
    recorder->watch.take_buffer({buffer, valid_size});
    share_with_guest({buffer, valid_size});
    size_t dropped = 0;
    NV(cuptiActivityGetNumDroppedRecords)(context, stream, &dropped);
    if (dropped > 0)
      recorder->spool.add(spool::Loss{"dropped", static_cast<int64_t>(dropped), "CUPTI had no room for these records"});
  });
  recorder->buffers.give_back(buffer);
}

void on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return recorder->calls.end_context(resource.context);
  const auto* graph = static_cast<const CUpti_GraphData*>(resource.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) return recorder->activities.graphs.take_created(*graph);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) return recorder->activities.graphs.take_cloned(*graph);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) return Graphs::take_destroyed(*graph);
  const auto& module = *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    recorder->calls.end_module();
    return recorder->modules.remove(module.moduleId);
  }
  const std::shared_ptr<Code> cubin = recorder->modules.add_cubin(module.moduleId, {module.pCubin, module.cubinSize});
  if (recorder->request.sample) recorder->sampler.add_cubin(cubin);
}

void on_fatal_error(const CUpti_StateData& state) {
  const char* name = "an unknown error";
  NV(cuptiGetResultString)(state.notification.result, &name);
  const char* message = state.notification.message;
  recorder->activities.take_fatal_error(message != nullptr ? std::string(name) + ", " + message : name);
}

void on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  if (domain == CUPTI_CB_DOMAIN_STATE)
    return guarded([&] { on_fatal_error(*static_cast<const CUpti_StateData*>(data)); });
  // The recorder's own calls are not the program's, but a module that they load is.
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && (!is_inside || id == CUPTI_CBID_RESOURCE_MODULE_LOADED))
    return guarded([&] { on_resource(id, *static_cast<const CUpti_ResourceData*>(data)); });
  if (std::exchange(is_inside, true)) return;
  guarded([&] {
    const auto& call = *static_cast<const CUpti_CallbackData*>(data);
    recorder->calls.take(id, call);
    recorder->memory.take(id, call);
    if (call.callbackSite != CUPTI_API_EXIT) return;
    if (const CUresult result = *static_cast<const CUresult*>(call.functionReturnValue); result != CUDA_SUCCESS)
      recorder->watch.take_error(result, call);
    if (Calls::kind_of(id) == Calls::Kind::Wait && recorder->tracing.has_records()) recorder->wake.notify_one();
  });
  is_inside = false;
}

// They are for the program's own threads.
void block_signals() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
}

void keep_asking() {
  block_signals();
  is_inside = true;
  guarded([] { recorder->watch.keep_asking(); });
}

// A crash or an _exit loses whatever CUPTI still holds, so it is fetched often, and soon after the program waits.
void flush_often() {
  block_signals();
  for (;; std::this_thread::sleep_for(10ms)) {
    const std::chrono::nanoseconds until_poll(recorder->gate.poll() - spool::now_ns());
    {
      std::unique_lock lock(recorder->mutex);
      if (!recorder->is_ending) recorder->wake.wait_for(lock, std::min<std::chrono::nanoseconds>(until_poll, 100ms));
      if (recorder->is_ending) return;
    }
    // A call would start a CUPTI that has failed again.
    if (recorder->activities.has_failed()) return;
    guarded([] {
      recorder->gate.poll();
      recorder->memory.hand_on();
      recorder->watch.look();
      recorder->sampler.fetch();
    });
    recorder->spool.flush();
  }
}

void finish() {
  if (getpid() != recorder->process) return;
  {
    const std::scoped_lock lock(recorder->mutex);
    recorder->is_ending = true;
  }
  recorder->wake.notify_one();
  recorder->flusher.join();
  is_inside = true;
  recorder->host_work.stop();
  guarded([] {
    recorder->memory.hand_on();
    recorder->calls.finish();
    recorder->queue.hand_on();
    recorder->gate.settle();
    if (const int64_t count = dropped_range_count(); count > 0)
      recorder->spool.add(spool::Loss{"labels", count, "NVTX ranges were left out, since thousands were open at once"});
    if (!recorder->activities.has_failed()) {
      recorder->sampler.finish();
      recorder->watch.finish();
    }
    recorder->activities.finish();
  });
  is_inside = false;
  recorder->spool.flush();
}

frameworks::TorchListener torch_listener() {
  const auto on_found = [](void* library) {
    host_profiler_of(library);
    recorder->memory.follow_pool();
    if (recorder->request.snapshots) frameworks::follow_torch_allocator(Examiner::take_block);
  };
  frameworks::TorchListener listener{on_found, take_torch_range};
  listener.on_collective = [](std::string_view name, bool is_beginning) {
    guarded([&] { recorder->calls.take_rank_call(name, is_beginning); });
  };
  if (!recorder->request.snapshots) return listener;
  listener.on_operator_start = frameworks::note_operator_start;
  listener.on_operator_end = frameworks::note_operator_end;
  return listener;
}

void start() {
  CUpti_SubscriberHandle subscriber = nullptr;
  check(NV(cuptiSubscribe)(&subscriber, on_callback, nullptr), kStarting);
  NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
  uint32_t version = 0;
  NV(cuptiGetVersion)(&version);
  if (version != CUPTI_API_VERSION) {
    recorder->spool.add(spool::Notice{"the program's CUPTI has the API version " + std::to_string(version) +
                                      " and the recorder was built with " + std::to_string(CUPTI_API_VERSION) +
                                      ", so it reads only what they share"});
  }
  check(NV(cuptiActivityRegisterTimestampCallback)([] { return static_cast<uint64_t>(spool::now_ns()); }), kStarting);
  // In the device's memory, the times of the last kernels would be lost with a context that fails.
  for (const CUpti_ActivityAttribute attribute :
       {CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED}) {
    uint8_t is_set = 1;
    size_t size = sizeof is_set;
    NV(cuptiActivitySetAttribute)(attribute, &size, &is_set);
  }
  check(NV(cuptiActivityRegisterCallbacks)(on_buffer_wanted, on_buffer_full), kStarting);
  std::vector<CUpti_CallbackId> frequent_calls;
  // An older CUPTI refuses the calls that it does not know, and its programs do not make them.
  for (const auto& [id, kind] : Calls::followed()) {
    // Any launch or copy may write over a tensor that is waiting to be measured.
    if (Calls::is_frequent(kind) && !recorder->request.snapshots) {
      frequent_calls.push_back(id);
    } else {
      NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
    }
  }
  for (const CUpti_CallbackId id : recorder->request.snapshots ? examined_calls() : std::vector<CUpti_CallbackId>())
    NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  for (const CUpti_CallbackId id : DeviceMemory::kOwnCalls)
    NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  recorder->tracing.start(subscriber, std::move(frequent_calls));
  tell_ranges_to(on_range);
  for (const CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING})
    NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, id);
  if (recorder->request.code || recorder->request.snapshots)
    NV(cuptiEnableCallback)(1, subscriber, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED);
  recorder->origins.follow_pytorch(torch_listener());
  recorder->flusher = std::thread(flush_often);
  std::thread(keep_asking).detach();
  std::atexit(finish);
}

// The block's capture must get all its passes.
void end_block() {
  recorder->gate.set_in_block(false);
  recorder->calls.end_block();
  recorder->watch.take_error(NV(cuCtxSynchronize)(), {.functionName = "cuCtxSynchronize"});
  // Other devices' work has only this long.
  const int64_t deadline_ns = spool::now_ns() + std::chrono::nanoseconds(10s).count();
  // Twice in a row, since another thread may be handing a pass from one stage to the next.
  for (int quiet_looks = 0; quiet_looks < 2 && !recorder->activities.has_failed() && spool::now_ns() < deadline_ns;
       std::this_thread::sleep_for(1ms)) {
    recorder->watch.fetch_finished();
    const bool is_busy = recorder->activities.has_pending() || recorder->activities.reports.holds_passes();
    quiet_looks = is_busy ? 0 : quiet_looks + 1;
  }
  recorder->spool.flush();
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) int InitializeInjection() {
  std::optional<spool::Request> request = spool::request_from_environment();
  if (!request || recorder != nullptr) return 1;
  recorder = new Recorder(std::move(*request));
  try {
    start();
  } catch (const std::exception& error) {
    recorder->spool.add(spool::Notice{std::string("CUDA was not recorded: ") + error.what()});
  }
  recorder->spool.flush();
  return 1;
}

// For a process that loads the recorder itself, after the driver has started.
extern "C" __attribute__((visibility("default"))) void warpglass_attach() {
  InitializeInjection();
  if (recorder != nullptr) recorder->calls.allocations().expect_earlier_ones();
}

// Opens or ends a block, as the request in the environment now says.
extern "C" __attribute__((visibility("default"))) void warpglass_follow_request() {
  const std::optional<spool::Request> request = spool::request_from_environment();
  if (!request || recorder == nullptr || getpid() != recorder->process) return;
  is_inside = true;
  guarded([&] {
    if (request->part.first == 0) return end_block();
    recorder->request.first_pass = request->first_pass;
    recorder->gate.set_in_block(true);
  });
  is_inside = false;
}

}  // namespace wg::cuda_recorder
