// Keeps the __constant__ and __device__ variables that a launch finds changed, since a replay loads its module anew.
#pragma once

#include <functional>

#include "capture/recorders/cuda/launch.h"
#include "engine/cubin/variables.h"

namespace wg::cuda_recorder {

// For any number of threads.
class ModuleVariables {
 public:
  ModuleVariables(spool::Writer& spool, Modules& modules, std::function<void(uint32_t stream_id)> hide_stream)
      : spool_(spool), modules_(modules), hide_stream_(std::move(hide_stream)) {}

  // Before the launch, outside any graph's capture. If its module has variables, this waits for its stream.
  void keep(CUcontext context, const KernelLaunch& launch, const std::string& symbol, int64_t number);
  void forget_context(CUcontext context);

 private:
  std::vector<CubinVariable> variables_of(const std::shared_ptr<Code>& cubin);
  CUstream own_stream(CUcontext context);

  spool::Writer& spool_;
  Modules& modules_;
  std::function<void(uint32_t)> hide_stream_;
  std::mutex mutex_;
  std::map<std::shared_ptr<Code>, std::vector<CubinVariable>> variables_;
  std::map<CUcontext, CUstream> streams_;
};

}  // namespace wg::cuda_recorder
