#include "capture/recorders/cuda/announcer.h"

#include <pthread.h>

namespace wg::cuda_recorder {
namespace {

thread_local CUstream announced_stream = nullptr;

// Used again for each launch, which then allocates nothing. It is no thread_local object, since programs call CUDA
// after those have been destroyed.
spool::Record& threads_announcement() {
  thread_local spool::Record* record = nullptr;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void*) { delete std::exchange(record, nullptr); });
    return made;
  }();
  if (record == nullptr) pthread_setspecific(key, record = new spool::Record(spool::Launched()));
  return *record;
}

}  // namespace

void Announcer::send(const CUpti_CallbackData& call, CUstream stream, const Numbered& numbered, spool::Record& record) {
  auto& launched = std::get<spool::Launched>(record);
  launched.number = numbered.number;
  launched.scope = numbered.scope;
  launched.start.origin = numbered.origin;
  launched.correlation = call.correlationId;
  launched.time_ns = spool::now_ns();
  announced_stream = stream;
  streams.place(call.context, stream, launched);
  spool_.add(record);
}

void Announcer::announce(const CUpti_CallbackData& call, const KernelLaunch& launch, const Numbered& numbered) {
  spool::Record& record = threads_announcement();
  auto& launched = std::get<spool::Launched>(record);
  launched.count = 1;
  launched.graph = 0;
  functions.describe(launch, call.symbolName, launched.start);
  send(call, launch.stream, numbered, record);
}

void Announcer::announce_replay(const CUpti_CallbackData& call, int64_t kernel_count, const Numbered& numbered) {
  const auto& given = parameters_of<cuGraphLaunch_params>(call);
  spool::Record& record = threads_announcement();
  const spool::Id graph = graphs.id_of(given.hGraph);
  record = spool::Launched{.number = numbered.number, .count = kernel_count, .graph = graph};
  if (graph != 0) send(call, stream_of(call, given.hStream), numbered, record);
}

void Announcer::conclude(CUcontext context, bool succeeded) {
  const auto& launched = std::get<spool::Launched>(threads_announcement());
  if (launched.count == 0) return;
  if (!succeeded) return spool_.add(spool::Withdrawn{launched.number, launched.count});
  streams.note_enqueued(context, announced_stream, launched.number + launched.count - 1);
}

void Announcer::note_wait(CUpti_CallbackId id, const CUpti_CallbackData& call, int64_t last) {
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuEventSynchronize:
      return streams.reach_event(parameters_of<cuEventSynchronize_params>(call).hEvent, last);
    case CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize:
    case CUPTI_DRIVER_TRACE_CBID_cuStreamSynchronize_ptsz:
      return streams.reach_stream(call.context,
                                  stream_of(call, parameters_of<cuStreamSynchronize_params>(call).hStream), last);
    case CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize: return streams.reach_context(call.context, last);
    default: {
      // cuCtxSynchronize_v2 takes a context, or null for the current one.
      CUcontext given = parameters_of<CUcontext>(call);
      return streams.reach_context(given != nullptr ? given : call.context, last);
    }
  }
}

}  // namespace wg::cuda_recorder
