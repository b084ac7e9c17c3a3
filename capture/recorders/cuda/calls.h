// Follows the program's calls of the driver: launches, graphs, waits, memory and modules.
#pragma once

#include <atomic>

#include "capture/recorders/cuda/inspector.h"
#include "capture/recorders/cuda/launch_gate.h"
#include "capture/recorders/cuda/sampler.h"
#include "capture/recorders/frameworks/origins.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Calls {
 public:
  Calls(const spool::Request& request, spool::Writer& spool, Catalog& catalog, Modules& modules, Activities& activities,
        frameworks::Origins& origins, Sampler& sampler)
      : request_(request),
        spool_(spool),
        catalog_(catalog),
        modules_(modules),
        activities_(activities),
        origins_(origins),
        sampler_(sampler),
        allocations_(spool),
        inspector_(request, spool, catalog, modules, activities, allocations_) {}

  enum class Kind {
    Launch,
    LaunchCooperative,
    LaunchEx,
    LaunchGraph,
    AddNode,
    Instantiate,
    EnableNode,
    DestroyGraph,
    BeginCapture,
    EndCapture,
    Wait,
    Allocate,
    AllocatePitch,
    Reserve,
    Free,
    Map,
    Unmap,
    LoadModule,
    LoadModuleFile,
    LoadLibrary,
    LookUpModule
  };
  // Those that have to be subscribed to.
  static const std::map<CUpti_CallbackId, Kind>& followed();

  // On entry and on exit.
  void take(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void end_context(CUcontext context);

 private:
  void enter(Kind kind, const CUpti_CallbackData& call);
  void enter_launch(const CUpti_CallbackData& call, const KernelLaunch& launch);
  void enter_captured_launch(const CUpti_CallbackData& call, const KernelLaunch& launch);
  void enter_graph_launch(const CUpti_CallbackData& call);
  void leave(Kind kind, const CUpti_CallbackData& call, bool succeeded);
  void leave_launch(const CUpti_CallbackData& call, bool succeeded);
  void count_kernels_of_replay(const CUpti_CallbackData& call);
  void note_graph(Kind kind, const CUpti_CallbackData& call);
  void note_memory(Kind kind, const CUpti_CallbackData& call);
  void note_load(Kind kind, const CUpti_CallbackData& call);
  void add_event(const char* kind, const CUpti_CallbackData& call, int64_t bytes = 0);
  void describe_device();
  // Null unless kernels keep their code.
  Modules* modules_for_code() const { return request_.code ? &modules_ : nullptr; }
  bool is_capturing(CUstream stream) const;
  bool is_in_chosen_range() const;

  const spool::Request& request_;
  spool::Writer& spool_;
  Catalog& catalog_;
  Modules& modules_;
  Activities& activities_;
  frameworks::Origins& origins_;
  Sampler& sampler_;
  Allocations allocations_;
  std::mutex inspecting_;  // held from a chosen launch's entry to its exit
  LaunchGate gate_;        // only while counters are read
  Inspector inspector_;
  std::atomic<int> captures_ = 0;
};

}  // namespace wg::cuda_recorder
