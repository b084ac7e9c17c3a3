// Follows the program's calls of the driver: launches, graphs, waits, memory and modules.
#pragma once

#include <atomic>

#include "capture/recorders/cuda/inspector.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Calls {
 public:
  Calls(const spool::Request& request, spool::Writer& spool, Ledger& ledger)
      : request_(request),
        spool_(spool),
        ledger_(ledger),
        allocations_(spool),
        inspector_(request, spool, ledger, allocations_) {}

  enum class Kind {
    Launch,
    LaunchEx,
    GraphLaunch,
    Instantiate,
    BeginCapture,
    EndCapture,
    Wait,
    Allocate,
    AllocatePitch,
    Reserve,
    Free,
    Map,
    Unmap,
    Load
  };
  // Those that have to be subscribed to.
  static const std::map<CUpti_CallbackId, Kind>& followed();

  // On entry and on exit.
  void take(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void end_context(CUcontext context);

 private:
  void enter_launch(const CUpti_CallbackData& call, KernelLaunch launch);
  void leave(Kind kind, const CUpti_CallbackData& call, bool succeeded);
  void add_event(const char* kind, const CUpti_CallbackData& call, int64_t bytes = 0);
  void describe_device();
  bool is_capturing(CUstream stream) const;

  const spool::Request& request_;
  spool::Writer& spool_;
  Ledger& ledger_;
  Allocations allocations_;
  std::mutex inspecting_;  // held from a chosen launch's entry to its exit
  Inspector inspector_;
  std::atomic<int> captures_ = 0;
  std::mutex mutex_;
  std::map<CUgraphExec, int64_t> graph_kernels_;
  std::set<CUdevice> devices_;
};

}  // namespace wg::cuda_recorder
