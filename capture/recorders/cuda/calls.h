// Follows the program's calls of the driver: launches, graphs, waits, memory and modules.
#pragma once

#include <atomic>

#include "capture/recorders/cuda/announcer.h"
#include "capture/recorders/cuda/inspector.h"
#include "capture/recorders/cuda/launch_gate.h"
#include "capture/recorders/cuda/nccl/collectives.h"
#include "capture/recorders/cuda/sampler.h"
#include "capture/recorders/cuda/stream_operations.h"
#include "capture/recorders/cuda/tracing.h"
#include "capture/recorders/cuda/values/examiner.h"
#include "capture/recorders/frameworks/host_work.h"
#include "capture/recorders/frameworks/origins.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Calls {
 public:
  Calls(const spool::Request& request, spool::Writer& spool, Catalog& catalog, Modules& modules, Activities& activities,
        frameworks::Origins& origins, Sampler& sampler, spool::Gate& gate, CallQueue& queue, Tracing& tracing,
        frameworks::HostWork& host_work)
      : request_(request),
        catalog_(catalog),
        modules_(modules),
        activities_(activities),
        origins_(origins),
        sampler_(sampler),
        part_(gate),
        queue_(queue),
        tracing_(tracing),
        host_work_(host_work),
        announcer_(spool, catalog, activities.graphs, modules_for_code()),
        collectives_(spool, gate, origins, activities),
        allocations_(spool),
        inspector_(request, spool, catalog, modules, activities),
        examiner_(request, spool, activities.reports, modules, allocations_,
                  [&activities](uint32_t stream) { activities.hide_stream(stream); }) {}

  enum class Kind {
    Launch,
    LaunchCooperative,
    LaunchEx,
    LaunchGraph,
    AddNode,
    Instantiate,
    EnableNode,
    ChangeGraph,
    DestroyGraph,
    BeginCapture,
    EndCapture,
    Wait,
    Query,
    RecordEvent,
    AwaitEvent,
    DestroyStream,
    Transfer,
    Enqueue,  // other work on a stream that is no kernel
    OpenEvent,
    StartProfiler,
    StopProfiler,
    Allocate,
    AllocatePitch,
    Reserve,
    Free,
    Map,
    Unmap,
    LoadModule,
    LoadModuleFile,
    LoadLibrary,
    LookUpModule,
    Other
  };
  // Those that have to be subscribed to.
  static const std::map<CUpti_CallbackId, Kind>& followed();
  // Other for one that only the examiner follows.
  static Kind kind_of(CUpti_CallbackId id);
  // Those that need no following while nothing is recorded.
  static bool is_frequent(Kind kind) {
    return kind < Kind::LaunchGraph || (kind >= Kind::Wait && kind <= Kind::AwaitEvent) || kind == Kind::Transfer ||
           kind == Kind::Enqueue;
  }

  // On entry and on exit.
  void take(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void end_context(CUcontext context);
  StreamOrder& streams() { return announcer_.streams; }
  void end_module() { announcer_.functions.forget_handles(); }
  Allocations& allocations() { return allocations_; }
  const std::atomic<int>& capture_count() const { return captures_; }
  // Measures what still waits to be, and forgets what memory holds.
  void end_block() { examiner_.interrupt(nullptr, std::nullopt); }
  // As the program ends.
  void finish() { examiner_.finish(); }
  void take_range(std::string_view name, bool is_opening);
  // Around a call of this thread's that may wait for other ranks.
  void take_rank_call(std::string_view name, bool is_beginning);

 private:
  void enter(Kind kind, const CUpti_CallbackData& call);
  bool admit(const CUpti_CallbackData& call, const void* kernel, int64_t pass_count);
  void begin_recording(const CUpti_CallbackData& call);
  void enter_host_call(Kind kind, const CUpti_CallbackData& call);
  void enter_operation(const CUpti_CallbackData& call, const std::optional<StreamOperation>& operation);
  void enter_launch(const CUpti_CallbackData& call, const KernelLaunch& launch);
  void enter_captured_launch(const CUpti_CallbackData& call, const KernelLaunch& launch);
  void enter_graph_launch(const CUpti_CallbackData& call);
  void leave(Kind kind, const CUpti_CallbackData& call, bool succeeded);
  void leave_launch(const CUpti_CallbackData& call, bool succeeded);
  void count_kernels_of_replay(const CUpti_CallbackData& call);
  void note_capture(Kind kind, bool succeeded);
  void note_graph(Kind kind, const CUpti_CallbackData& call);
  void note_change(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void note_order(Kind kind, const CUpti_CallbackData& call);
  void note_memory(Kind kind, const CUpti_CallbackData& call);
  void note_load(Kind kind, const CUpti_CallbackData& call);
  void add_event(const char* kind, const CUpti_CallbackData& call, int64_t bytes = 0);
  spool::Id thread_lane();
  void describe_device();
  // Null unless kernels keep their code.
  Modules* modules_for_code() const { return request_.code ? &modules_ : nullptr; }
  bool is_capturing(CUstream stream) const;
  bool is_in_chosen_range() const;
  bool chooses_name_of(const Signature& signature) const;

  const spool::Request& request_;
  Catalog& catalog_;
  Modules& modules_;
  Activities& activities_;
  frameworks::Origins& origins_;
  Sampler& sampler_;
  spool::Gate& part_;
  CallQueue& queue_;
  Tracing& tracing_;
  frameworks::HostWork& host_work_;
  Announcer announcer_;
  Collectives collectives_;
  Allocations allocations_;
  std::mutex inspecting_;  // held from a chosen launch's entry to its exit
  LaunchGate gate_;        // only while counters are read
  Inspector inspector_;
  Examiner examiner_;
  std::atomic<int> captures_ = 0;
  std::atomic<bool> has_captured_step_ = false;  // since a graph was last instantiated
  std::mutex steps_mutex_;
  std::set<CUgraphExec> graphs_with_steps_;
};

}  // namespace wg::cuda_recorder
