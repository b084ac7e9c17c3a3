// Describes the start of a kernel with little work: its function is told once, and then only the launch's own figures.
#pragma once

#include "capture/recorders/cuda/launch.h"
#include "capture/recorders/frameworks/cache.h"

namespace wg::cuda_recorder {

// For any number of threads.
class Functions {
 public:
  // With `modules`, functions come with their code.
  Functions(spool::Writer& spool, Catalog& catalog, Modules* modules)
      : spool_(spool), catalog_(catalog), modules_(modules) {}

  // Fills in all but its origin. It asks the driver about a function that is new.
  void describe(const KernelLaunch& launch, const char* symbol, spool::KernelStart& start);
  // A module or a context is going, and other functions may get the handles of its own.
  void forget_handles();

 private:
  struct Known {
    spool::Id id = 0;
    std::vector<ParameterSpan> kept;  // of each parameter, the part that is kept
  };

  Known learn(const KernelLaunch& launch, const char* symbol);

  spool::Writer& spool_;
  Catalog& catalog_;
  Modules* modules_;
  std::mutex mutex_;
  frameworks::Cache<Known, 4096> known_;
  std::map<frameworks::Hash, spool::Id> ids_;  // by the encoded record
};

}  // namespace wg::cuda_recorder
