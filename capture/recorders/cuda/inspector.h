// Stops at a chosen launch to read its arguments and its counters.
#pragma once

#include "capture/recorders/cuda/activities.h"
#include "engine/counters/counters.h"

namespace wg::cuda_recorder {

// For one launch at a time, on the thread that makes it. What fails here is counted as a loss.
class Inspector {
 public:
  Inspector(const spool::Request& request, spool::Writer& spool, Catalog& catalog, Modules& modules,
            Activities& activities)
      : request_(request), spool_(spool), catalog_(catalog), modules_(modules), activities_(activities) {}

  // Returns whether it has taken the launch on. If so, after() must follow, and writes the pass.
  bool before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number,
              const ExpectedLaunch& expected);
  void after(const CUpti_CallbackData& call, bool launched);
  // Its objects end with it.
  void forget_context(CUcontext context) { contexts_.erase(context); }

 private:
  struct Context {
    std::unique_ptr<nvidia::Counters> counters;
    bool has_tried_counters = false;
  };
  struct Inspection {
    spool::Pass pass;
    spool::Launch launch;
    nvidia::Counters* counters = nullptr;
  };

  void begin_counting(CUcontext context);
  spool::Counted end_counting(const std::string& name) const;

  const spool::Request& request_;
  spool::Writer& spool_;
  Catalog& catalog_;
  Modules& modules_;
  Activities& activities_;
  std::map<CUcontext, Context> contexts_;
  Inspection current_;
};

}  // namespace wg::cuda_recorder
