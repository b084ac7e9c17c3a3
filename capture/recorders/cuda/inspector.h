// Stops at a chosen launch to read its arguments, its buffers before and after, and its counters.
#pragma once

#include <cupti.h>

#include "capture/recorders/cuda/ledger.h"
#include "capture/recorders/cuda/pointers.h"
#include "engine/counters/counters.h"

namespace wg::cuda_recorder {

struct KernelLaunch {
  CUfunction function = nullptr;  // or a CUkernel
  spool::Extent grid;
  spool::Extent block;
  int64_t dynamic_shared_bytes = 0;
  CUstream stream = nullptr;
  void** parameters = nullptr;
  void** extra = nullptr;
};

// For one launch at a time, on the thread that makes it.
class Inspector {
 public:
  Inspector(const spool::Request& request, spool::Writer& spool, Ledger& ledger, Allocations& allocations)
      : request_(request), spool_(spool), ledger_(ledger), allocations_(allocations) {}

  // What fails here is counted as a loss.
  void before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number, spool::Id scope);
  void after(const CUpti_CallbackData& call, bool launched);
  // Its objects end with it.
  void forget_context(CUcontext context) { contexts_.erase(context); }

 private:
  struct Context {
    CUstream stream = nullptr;
    void* staging = nullptr;
    std::unique_ptr<nvidia::Counters> counters;
    bool has_tried_counters = false;
  };
  struct Current {
    KernelLaunch launch;
    spool::Pass pass;
    spool::Launch record;
    std::vector<Pointer> pointers;
    std::vector<spool::Kept> before;
    nvidia::Counters* counters = nullptr;
  };

  void read_before(const CUpti_CallbackData& call, Current& current);
  void begin_counting(CUcontext context, Current& current);
  void read_after(CUcontext context, Current& current, spool::Values& values);
  spool::Kept read(CUcontext context, const Pointer& pointer);

  const spool::Request& request_;
  spool::Writer& spool_;
  Ledger& ledger_;
  Allocations& allocations_;
  std::map<CUcontext, Context> contexts_;
  std::optional<Current> current_;
};

}  // namespace wg::cuda_recorder
