#include "engine/counters/counters.h"

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "engine/counters/nvidia.h"

namespace wg::nvidia {
namespace {

constexpr const char* kSettingUp = "setting counters up";
constexpr const char* kReading = "reading counters";

// A counter is the weighted sum of its metrics.
struct Metric {
  const char* counter;
  const char* name;
  double weight = 1;
  double fp16_cost = 0;  // Of a tensor operation: how many of fp16 the same units do in its time.
};

constexpr std::array<Metric, 16> kMetrics{{
    {"duration_ns", "gpu__time_duration.sum"},
    {"dram_read_bytes", "dram__bytes_read.sum"},
    {"dram_write_bytes", "dram__bytes_write.sum"},
    {"l2_hits", "lts__t_sectors_lookup_hit.sum"},
    {"l2_misses", "lts__t_sectors_lookup_miss.sum"},
    {"occupancy_percent", "sm__warps_active.avg.pct_of_peak_sustained_active"},
    {"sm_percent", "sm__throughput.avg.pct_of_peak_sustained_elapsed"},
    {"tensor_percent", "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed"},
    {"fp32_flops", "smsp__sass_thread_inst_executed_op_fadd_pred_on.sum"},
    {"fp32_flops", "smsp__sass_thread_inst_executed_op_fmul_pred_on.sum"},
    {"fp32_flops", "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum", 2},
    {"tensor_flops", "sm__ops_path_tensor_src_fp16.sum", 1, 1},
    {"tensor_flops", "sm__ops_path_tensor_src_bf16_dst_fp32.sum", 1, 1},
    {"tensor_flops", "sm__ops_path_tensor_src_tf32_dst_fp32.sum", 1, 2},
    {"tensor_flops", "sm__ops_path_tensor_src_fp8.sum", 1, 0.5},
    {"tensor_flops", "sm__ops_path_tensor_src_int8.sum", 1, 0.5},
}};

// CUPTI's own rate divides the hits of one replay by the lookups of another, and so can pass 100%.
void turn_lookups_into_rate(Counts& counts) {
  const auto take = [&](std::string_view name) {
    const auto found = std::ranges::find(counts, name, &Counts::value_type::first);
    const double value = found != counts.end() ? found->second : NAN;
    if (found != counts.end()) counts.erase(found);
    return value;
  };
  const double hits = take("l2_hits");
  const double misses = take("l2_misses");
  if (hits + misses > 0) counts.emplace_back("l2_hit_percent", 100 * hits / (hits + misses));
}

struct CloseHost {
  void operator()(CUpti_Profiler_Host_Object* host) const {
    CUpti_Profiler_Host_Deinitialize_Params end{CUpti_Profiler_Host_Deinitialize_Params_STRUCT_SIZE, nullptr, host};
    NV(cuptiProfilerHostDeinitialize)(&end);
  }
};
using Host = std::unique_ptr<CUpti_Profiler_Host_Object, CloseHost>;

CUptiResult add_metrics(const Host& host, std::vector<const char*> names) {
  CUpti_Profiler_Host_ConfigAddMetrics_Params added{CUpti_Profiler_Host_ConfigAddMetrics_Params_STRUCT_SIZE, nullptr,
                                                    host.get(), names.data(), names.size()};
  return NV(cuptiProfilerHostConfigAddMetrics)(&added);
}

}  // namespace

struct Counters::State {
  CUcontext context = nullptr;
  const char* chip = nullptr;
  std::vector<uint8_t> availability;  // outlives the hosts, which may point into it
  Host host;
  CUpti_RangeProfiler_Object* profiler = nullptr;
  std::vector<const Metric*> metrics;
  std::vector<const char*> names;
  std::vector<uint8_t> configuration;
  std::vector<uint8_t> data;

  ~State() { disable(); }

  void disable() {
    CUpti_RangeProfiler_Disable_Params end{CUpti_RangeProfiler_Disable_Params_STRUCT_SIZE, nullptr,
                                           std::exchange(profiler, nullptr)};
    if (end.pRangeProfilerObject != nullptr) NV(cuptiRangeProfilerDisable)(&end);
  }

  void find_chip() {
    load_profiling_libraries();
    CUpti_Profiler_Initialize_Params start{CUpti_Profiler_Initialize_Params_STRUCT_SIZE};
    check(NV(cuptiProfilerInitialize)(&start), kSettingUp);
    CUdevice device = 0;
    check(NV(cuCtxGetCurrent)(&context), kSettingUp);
    check(NV(cuCtxGetDevice)(&device), kSettingUp);
    CUpti_Device_GetChipName_Params named{CUpti_Device_GetChipName_Params_STRUCT_SIZE, nullptr,
                                          static_cast<size_t>(device)};
    check(NV(cuptiDeviceGetChipName)(&named), kSettingUp);
    chip = named.pChipName;

    CUpti_Profiler_GetCounterAvailability_Params available{CUpti_Profiler_GetCounterAvailability_Params_STRUCT_SIZE,
                                                           nullptr, context};
    check(NV(cuptiProfilerGetCounterAvailability)(&available), kSettingUp);
    availability.resize(available.counterAvailabilityImageSize);
    available.pCounterAvailabilityImage = availability.data();
    check(NV(cuptiProfilerGetCounterAvailability)(&available), kSettingUp);
  }

  Host open_host() const {
    CUpti_Profiler_Host_Initialize_Params opened{CUpti_Profiler_Host_Initialize_Params_STRUCT_SIZE, nullptr,
                                                 CUPTI_PROFILER_TYPE_RANGE_PROFILER, chip, availability.data()};
    check(NV(cuptiProfilerHostInitialize)(&opened), kSettingUp);
    return Host(opened.pHostObject);
  }

  // Chips differ in the metrics that they have, so each is tried alone. Added together, they need fewer replays.
  void configure() {
    for (const Host trial = open_host(); const Metric& metric : kMetrics) {
      if (add_metrics(trial, {metric.name}) != CUPTI_SUCCESS) continue;
      metrics.push_back(&metric);
      names.push_back(metric.name);
    }
    if (metrics.empty()) throw std::runtime_error("CUPTI knows no counters of this device");
    host = open_host();
    check(add_metrics(host, names), kSettingUp);
    CUpti_Profiler_Host_GetConfigImageSize_Params size{CUpti_Profiler_Host_GetConfigImageSize_Params_STRUCT_SIZE,
                                                       nullptr, host.get()};
    check(NV(cuptiProfilerHostGetConfigImageSize)(&size), kSettingUp);
    configuration.resize(size.configImageSize);
    CUpti_Profiler_Host_GetConfigImage_Params image{CUpti_Profiler_Host_GetConfigImage_Params_STRUCT_SIZE, nullptr,
                                                    host.get(), configuration.size(), configuration.data()};
    check(NV(cuptiProfilerHostGetConfigImage)(&image), kSettingUp);
  }

  void enable() {
    CUpti_RangeProfiler_Enable_Params enabled{CUpti_RangeProfiler_Enable_Params_STRUCT_SIZE, nullptr, context};
    check(NV(cuptiRangeProfilerEnable)(&enabled), kSettingUp);
    profiler = enabled.pRangeProfilerObject;
    CUpti_RangeProfiler_GetCounterDataSize_Params size{
        CUpti_RangeProfiler_GetCounterDataSize_Params_STRUCT_SIZE, nullptr, profiler, names.data(), names.size(), 1, 1};
    check(NV(cuptiRangeProfilerGetCounterDataSize)(&size), kSettingUp);
    data.resize(size.counterDataSize);
  }
};

Counters::Counters() : state_(std::make_unique<State>()) {
  state_->find_chip();
  state_->configure();
  state_->enable();
}

Counters::~Counters() = default;

void Counters::begin() {
  State& s = *state_;
  if (s.profiler == nullptr) s.enable();
  CUpti_RangeProfiler_CounterDataImage_Initialize_Params cleared{
      CUpti_RangeProfiler_CounterDataImage_Initialize_Params_STRUCT_SIZE, nullptr, s.profiler, s.data.size(),
      s.data.data()};
  check(NV(cuptiRangeProfilerCounterDataImageInitialize)(&cleared), kReading);
  CUpti_RangeProfiler_SetConfig_Params set{.structSize = CUpti_RangeProfiler_SetConfig_Params_STRUCT_SIZE,
                                           .pRangeProfilerObject = s.profiler,
                                           .configSize = s.configuration.size(),
                                           .pConfig = s.configuration.data(),
                                           .counterDataImageSize = s.data.size(),
                                           .pCounterDataImage = s.data.data(),
                                           .range = CUPTI_AutoRange,
                                           .replayMode = CUPTI_KernelReplay,
                                           .maxRangesPerPass = 1,
                                           .numNestingLevels = 1,
                                           .minNestingLevel = 1,
                                           .targetNestingLevel = 1};
  check(NV(cuptiRangeProfilerSetConfig)(&set), kReading);
  CUpti_RangeProfiler_Start_Params start{CUpti_RangeProfiler_Start_Params_STRUCT_SIZE, nullptr, s.profiler};
  check(NV(cuptiRangeProfilerStart)(&start), kReading);
}

Counts Counters::end() {
  State& s = *state_;
  std::vector<double> values(s.names.size());
  try {
    CUpti_RangeProfiler_Stop_Params stop{CUpti_RangeProfiler_Stop_Params_STRUCT_SIZE, nullptr, s.profiler};
    check(NV(cuptiRangeProfilerStop)(&stop), kReading);
    CUpti_RangeProfiler_DecodeData_Params decoded{CUpti_RangeProfiler_DecodeData_Params_STRUCT_SIZE, nullptr,
                                                  s.profiler};
    check(NV(cuptiRangeProfilerDecodeData)(&decoded), kReading);
    CUpti_Profiler_Host_EvaluateToGpuValues_Params evaluated{CUpti_Profiler_Host_EvaluateToGpuValues_Params_STRUCT_SIZE,
                                                             nullptr,
                                                             s.host.get(),
                                                             s.data.data(),
                                                             s.data.size(),
                                                             0,
                                                             s.names.data(),
                                                             s.names.size(),
                                                             values.data()};
    check(NV(cuptiProfilerHostEvaluateToGpuValues)(&evaluated), kReading);
  } catch (const std::runtime_error&) {
    // The next kernel starts afresh.
    s.disable();
    throw;
  }
  Counts counts;
  double fp16_flops = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    if (counts.empty() || counts.back().first != s.metrics[i]->counter) counts.emplace_back(s.metrics[i]->counter, 0);
    counts.back().second += s.metrics[i]->weight * values[i];
    fp16_flops += s.metrics[i]->fp16_cost * values[i];
  }
  if (fp16_flops > 0) counts.emplace_back("tensor_flops_as_fp16", fp16_flops);
  turn_lookups_into_rate(counts);
  if (counts.empty()) throw std::runtime_error("CUPTI gave no counters for the kernel");
  return counts;
}

}  // namespace wg::nvidia
