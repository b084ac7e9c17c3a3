#include "capture/recorders/cuda/values/module_variables.h"

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

constexpr const char* kReading = "reading a module's variables";

// Libraries' modules have dozens of strings and of empty objects, such as thrust::seq, and some have large tables.
bool is_left_out(const CubinVariable& variable) {
  constexpr uint64_t kMostBytes = 64 << 10;
  const std::string& symbol = variable.symbol;
  return variable.size > kMostBytes || symbol.starts_with('$') || symbol.starts_with("__unnamed_") ||
         (variable.size == 1 && symbol.starts_with("_ZN"));
}

bool is_as_loaded(const CubinVariable& variable, const std::string& bytes) {
  return variable.first_value.empty() ? bytes.find_first_not_of('\0') == std::string::npos
                                      : bytes == variable.first_value;
}

}  // namespace

std::vector<CubinVariable> ModuleVariables::variables_of(const std::shared_ptr<Code>& cubin) {
  constexpr size_t kMostKnown = 256;
  const std::scoped_lock lock(mutex_);
  if (variables_.size() > kMostKnown) variables_.clear();
  const auto [known, is_new] = variables_.try_emplace(cubin);
  if (is_new) {
    known->second = cubin_variables(cubin->content);
    std::erase_if(known->second, is_left_out);
  }
  return known->second;
}

CUstream ModuleVariables::own_stream(CUcontext context) {
  if (const std::scoped_lock lock(mutex_); streams_.contains(context)) return streams_[context];
  CUstream stream = nullptr;
  uint32_t id = 0;
  nvidia::check(NV(cuStreamCreate)(&stream, CU_STREAM_NON_BLOCKING), kReading);
  NV(cuptiGetStreamIdEx)(context, stream, 0, &id);
  hide_stream_(id);
  const std::scoped_lock lock(mutex_);
  return streams_[context] = stream;
}

void ModuleVariables::keep(CUcontext context, const KernelLaunch& launch, const std::string& symbol, int64_t number) {
  CUmodule module = module_of(function_of(launch));
  const std::shared_ptr<Code> cubin = modules_.code_of(symbol, module).cubin;
  const std::vector<CubinVariable> variables = cubin ? variables_of(cubin) : std::vector<CubinVariable>();
  if (variables.empty() || NV(cuStreamSynchronize)(launch.stream) != CUDA_SUCCESS) return;
  CUstream stream = own_stream(context);
  spool::Variables changed{number};
  for (const CubinVariable& variable : variables) {
    CUdeviceptr address = 0;
    std::string bytes(variable.size, 0);
    const bool is_read = NV(cuModuleGetGlobal)(&address, nullptr, module, variable.symbol.c_str()) == CUDA_SUCCESS &&
                         NV(cuMemcpyDtoHAsync)(bytes.data(), address, bytes.size(), stream) == CUDA_SUCCESS &&
                         NV(cuStreamSynchronize)(stream) == CUDA_SUCCESS;
    if (is_read && !is_as_loaded(variable, bytes)) changed.values.push_back({variable.symbol, std::move(bytes)});
  }
  if (!changed.values.empty()) spool_.add(changed);
}

void ModuleVariables::forget_context(CUcontext context) {
  const std::scoped_lock lock(mutex_);
  streams_.erase(context);
}

}  // namespace wg::cuda_recorder
