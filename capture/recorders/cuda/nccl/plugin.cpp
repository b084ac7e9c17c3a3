// The entry points that NCCL finds through NCCL_PROFILER_PLUGIN. It takes the newest version that it knows.
#include "capture/recorders/cuda/nccl/collectives.h"
#include "capture/recorders/cuda/nccl/interface.h"

namespace wg::cuda_recorder {
namespace {

// NCCL tells the end and the states only of an event that has a handle. These two stand for all of their kinds.
char group_of_calls = 0;
char group_of_tasks = 0;

// Nothing may be thrown into NCCL, and no failure here may fail the program.
template <typename Work>
int for_nccl(Work work) noexcept {
  try {
    if (Collectives* collectives = Collectives::of_this_process()) work(*collectives);
  } catch (const std::exception&) {
    // The collective then has no row, and its kernel is still recorded.
  }
  return 0;
}

NcclCall call_of_task(const nccl::CollectiveTask& task) { return {task.function, task.type, task.count}; }
NcclCall call_of_task(const nccl::PeerTask& task) { return {task.function, task.type, task.count, task.peer}; }

int start_v3(void** context, int* mask) {
  *context = &group_of_tasks;
  return for_nccl([&](Collectives& collectives) {
    collectives.expect_launches();
    *mask = nccl::kGroup | nccl::kCollective | nccl::kPeerToPeer;
  });
}

int start_v4(void** context, int* mask, const char* /*name*/, uint64_t hash, int /*hosts*/, int size, int rank,
             void* /*log*/) {
  return for_nccl([&](Collectives& collectives) {
    *context = &collectives.communicator(hash, size, rank);
    *mask = nccl::kGroup | nccl::kCollective | nccl::kPeerToPeer;
  });
}

int start_v5(void** context, uint64_t hash, int* mask, const char* /*name*/, int /*hosts*/, int size, int rank,
             void* /*log*/) {
  return for_nccl([&](Collectives& collectives) {
    *context = &collectives.communicator(hash, size, rank);
    *mask = nccl::kGroupCall | nccl::kCollectiveCall | nccl::kPeerToPeerCall | nccl::kKernelLaunch | nccl::kGroup |
            nccl::kPeerToPeer;
  });
}

int begin_event_v3(void* /*context*/, void** handle, nccl::EventV3* event) {
  *handle = event->type == nccl::kGroup ? &group_of_tasks : nullptr;
  return for_nccl([&](Collectives& collectives) {
    const auto take = [&](const auto& told) {
      Collectives::take_task(collectives.communicator(told.hash, 0, event->rank), call_of_task(told.task));
    };
    if (event->type == nccl::kCollective) take(event->collective);
    if (event->type == nccl::kPeerToPeer) take(event->peer_to_peer);
  });
}

int begin_event_v4(void* context, void** handle, nccl::EventV4* event) {
  *handle = event->type == nccl::kGroup ? &group_of_tasks : nullptr;
  if (context == nullptr) return 0;
  auto& communicator = *static_cast<NcclCommunicator*>(context);
  return for_nccl([&](Collectives& /*collectives*/) {
    if (event->type == nccl::kCollective) Collectives::take_task(communicator, call_of_task(event->collective));
    if (event->type == nccl::kPeerToPeer) Collectives::take_task(communicator, call_of_task(event->peer_to_peer));
  });
}

int begin_event_v5(void* context, void** handle, nccl::EventV5* event) {
  *handle = nullptr;
  if (event->type == nccl::kGroupCall) *handle = &group_of_calls;
  if (event->type == nccl::kGroup) *handle = &group_of_tasks;
  if (context == nullptr) return 0;
  auto& communicator = *static_cast<NcclCommunicator*>(context);
  return for_nccl([&](Collectives& /*collectives*/) {
    const auto take = [&](const auto& call) {
      Collectives::take_call(communicator, {call.function, call.type, call.count, -1, call.is_captured});
    };
    if (event->type == nccl::kCollectiveCall) take(event->collective_call);
    if (event->type == nccl::kPeerToPeerCall) take(event->peer_call);
    if (event->type == nccl::kKernelLaunch) Collectives::begin_launch(communicator);
    if (event->type == nccl::kPeerToPeer) Collectives::take_task(communicator, call_of_task(event->peer_to_peer));
  });
}

template <bool AreCallsTold>
int end_nccl_event(void* handle) {
  return for_nccl([&](Collectives& collectives) {
    if (handle == &group_of_tasks) collectives.end_tasks(AreCallsTold);
  });
}

int note_nccl_state(void* handle, int state, void* /*arguments*/) {
  return for_nccl([&](Collectives& collectives) {
    if (handle == &group_of_calls && state == nccl::kGroupEnding) collectives.end_calls();
  });
}

int finish_nccl(void* /*context*/) { return 0; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL names these.
extern "C" {
__attribute__((visibility("default"))) nccl::ProfilerV3 ncclProfiler_v2{
    "Warpglass", start_v3, begin_event_v3, end_nccl_event<false>, note_nccl_state, finish_nccl};
__attribute__((visibility("default"))) nccl::ProfilerV3 ncclProfiler_v3{
    "Warpglass", start_v3, begin_event_v3, end_nccl_event<false>, note_nccl_state, finish_nccl};
__attribute__((visibility("default"))) nccl::ProfilerV4 ncclProfiler_v4{
    "Warpglass", start_v4, begin_event_v4, end_nccl_event<false>, note_nccl_state, finish_nccl};
__attribute__((visibility("default"))) nccl::ProfilerV5 ncclProfiler_v5{
    "Warpglass", start_v5, begin_event_v5, end_nccl_event<true>, note_nccl_state, finish_nccl};
}
// NOLINTEND(readability-identifier-naming)

}  // namespace wg::cuda_recorder
