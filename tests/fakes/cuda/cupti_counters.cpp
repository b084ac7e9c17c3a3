// The stand-in libcupti's range profiler. Its chip has a few of the metrics, and each has a fixed value for
// the kernel `bump`. As the real one does, it counts the first kernel that any thread runs.
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <atomic>
#include <map>
#include <thread>

#include "tests/fakes/cuda/cupti_mode.h"
#include "tests/fakes/cuda/tracing.h"

namespace {

const std::map<std::string_view, double>& metrics() {
  static const std::map<std::string_view, double> values{{"gpu__time_duration.sum", 2500},
                                                         {"dram__bytes_read.sum", 256},
                                                         {"lts__t_sectors_lookup_hit.sum", 30},
                                                         {"lts__t_sectors_lookup_miss.sum", 10},
                                                         {"sm__ops_path_tensor_src_tf32_dst_fp32.sum", 100},
                                                         {"sm__ops_path_tensor_src_fp8.sum", 40},
                                                         {"smsp__sass_thread_inst_executed_op_fadd_pred_on.sum", 64},
                                                         {"smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", 10}};
  return values;
}

enum class Phase { Disabled, Enabled, Configured, Started, Stopped, Decoded };
std::atomic<Phase> phase = Phase::Disabled;
std::atomic<const char*> counted_symbol = nullptr;
char object = 0;

void on_kernel(const char* symbol) {
  const char* none = nullptr;
  if (phase == Phase::Started) counted_symbol.compare_exchange_strong(none, symbol);
}

[[maybe_unused]] const bool is_attached = (wg::fake::tracer.count = on_kernel, true);

CUptiResult advance(Phase from, Phase to) {
  if (phase != from) return CUPTI_ERROR_INVALID_OPERATION;
  phase = to;
  return CUPTI_SUCCESS;
}

}  // namespace

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params* /*call*/) {
  return wg::fake::is_cupti_mode("restricted") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* call) {
  call->pChipName = "stand-in";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params* call) {
  call->counterAvailabilityImageSize = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* call) {
  call->pHostObject = reinterpret_cast<CUpti_Profiler_Host_Object*>(&object);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params* /*call*/) { return CUPTI_SUCCESS; }

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params* call) {
  for (size_t i = 0; i < call->numMetrics; ++i) {
    if (!metrics().contains(call->ppMetricNames[i])) return CUPTI_ERROR_INVALID_METRIC_NAME;
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params* call) {
  call->configImageSize = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params* /*call*/) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* call) {
  call->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(&object);
  return advance(Phase::Disabled, Phase::Enabled);
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params* /*call*/) {
  phase = Phase::Disabled;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params* call) {
  call->counterDataSize = 1;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params* /*call*/) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* /*call*/) {
  return advance(Phase::Enabled, Phase::Configured);
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params* /*call*/) {
  counted_symbol = nullptr;
  const CUptiResult result = advance(Phase::Configured, Phase::Started);
  // Time for another thread's launch to come first.
  std::this_thread::sleep_for(std::chrono::milliseconds(2));
  return result;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* /*call*/) {
  return advance(Phase::Started, Phase::Stopped);
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* /*call*/) {
  return advance(Phase::Stopped, Phase::Decoded);
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* call) {
  const bool is_bump = counted_symbol != nullptr && std::string_view(counted_symbol).starts_with("_Z4bump");
  for (size_t i = 0; i < call->numMetrics; ++i)
    call->pMetricValues[i] = is_bump ? metrics().at(call->ppMetricNames[i]) : 1;
  return advance(Phase::Decoded, Phase::Enabled);
}
