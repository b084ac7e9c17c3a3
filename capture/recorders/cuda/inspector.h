// Stops at a chosen launch to read its arguments, its buffers before and after, and its counters.
#pragma once

#include "capture/recorders/cuda/activities.h"
#include "capture/recorders/cuda/non_finite.h"
#include "capture/recorders/cuda/pointers.h"
#include "capture/recorders/cuda/staging.h"
#include "engine/counters/counters.h"

namespace wg::cuda_recorder {

// For one launch at a time, on the thread that makes it. What fails here is counted as a loss.
class Inspector {
 public:
  Inspector(const spool::Request& request, spool::Writer& spool, Catalog& catalog, Modules& modules,
            Activities& activities, Allocations& allocations)
      : request_(request),
        spool_(spool),
        catalog_(catalog),
        modules_(modules),
        activities_(activities),
        allocations_(allocations) {}

  // Returns whether it has taken the launch on. If so, after() must follow, and writes the pass.
  bool before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number,
              const ExpectedLaunch& expected);
  void after(const CUpti_CallbackData& call, bool launched);
  // Its objects end with it.
  void forget_context(CUcontext context) { contexts_.erase(context); }

 private:
  struct Context {
    std::optional<Staging> staging;
    std::unique_ptr<nvidia::Counters> counters;
    bool has_tried_counters = false;
  };
  struct Inspection {
    spool::Pass pass;
    spool::Launch launch;
    std::vector<Slot> slots;
    std::string unseen;
    nvidia::Counters* counters = nullptr;
  };

  Staging& staging_of(CUcontext context);
  sass::MemoryUse memory_use(const std::string& symbol, CUmodule module, const sass::Arguments& arguments);
  void read_before(const CUpti_CallbackData& call, const KernelLaunch& launch, CUfunction function,
                   std::vector<ParameterSpan> spans);
  bool read_slot(CUcontext context, const Slot& slot, spool::Kept& kept,
                 const std::optional<NonFiniteFinder>& finder = {});
  void begin_counting(CUcontext context);
  spool::Counted end_counting(const std::string& name) const;
  spool::Values read_after(CUcontext context);

  const spool::Request& request_;
  spool::Writer& spool_;
  Catalog& catalog_;
  Modules& modules_;
  Activities& activities_;
  Allocations& allocations_;
  std::map<CUcontext, Context> contexts_;
  // Holding the cubin keeps its address from being used again.
  std::map<std::tuple<std::shared_ptr<Code>, std::string, sass::Arguments>, sass::MemoryUse> known_uses_;
  Inspection current_;
};

}  // namespace wg::cuda_recorder
