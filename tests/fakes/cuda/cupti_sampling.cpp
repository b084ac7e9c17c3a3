// The stand-in libcupti's PC sampling. Each kernel that runs while it is on gets the same samples: at its second
// instruction 3 of "long_scoreboard", and at its third 1 of "selected".
#include <cupti_pcsampling.h>

#include <array>
#include <cstring>
#include <deque>
#include <mutex>

#include "tests/fakes/cuda/cupti_mode.h"
#include "tests/fakes/cuda/tracing.h"

namespace {

// An index is its place here, plus 10.
constexpr std::array kMetrics{"smsp__pcsamp_sample_count", "smsp__pcsamp_warps_issue_stalled_long_scoreboard",
                              "smsp__pcsamp_warps_issue_stalled_long_scoreboard_not_issued",
                              "smsp__pcsamp_warps_issue_stalled_selected"};

struct Instruction {
  uint64_t checksum = 0;
  const char* symbol = nullptr;
  uint64_t offset = 0;
  std::array<CUpti_PCSamplingStallReason, 3> stalls{};
};

struct State {
  std::mutex mutex;
  bool is_enabled = false;
  bool is_started = false;
  std::deque<Instruction> held;
};
State& state = *new State;

uint64_t checksum_of(std::string_view cubin) { return std::hash<std::string_view>()(cubin); }

void on_kernel(std::string_view cubin, const char* symbol) {
  const std::scoped_lock lock(state.mutex);
  if (!state.is_started) return;
  state.held.push_back({checksum_of(cubin), symbol, 0x10, {{{10, 3}, {11, 3}, {12, 2}}}});
  state.held.push_back({checksum_of(cubin), symbol, 0x20, {{{10, 1}, {13, 1}}}});
}

[[maybe_unused]] const bool is_attached = (wg::fake::tracer.sample = on_kernel, true);

CUptiResult set_started(bool is_started) {
  const std::scoped_lock lock(state.mutex);
  if (!state.is_enabled || state.is_started == is_started) return CUPTI_ERROR_INVALID_OPERATION;
  state.is_started = is_started;
  return CUPTI_SUCCESS;
}

}  // namespace

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* call) {
  call->cubinCrc = checksum_of({static_cast<const char*>(call->cubin), call->cubinSize});
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams* /*call*/) {
  if (wg::fake::is_cupti_mode("restricted")) return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  state.is_enabled = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams* /*call*/) {
  state.is_enabled = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* call) {
  *call->numStallReasons = kMetrics.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* call) {
  for (uint32_t i = 0; i < kMetrics.size(); ++i) {
    call->stallReasonIndex[i] = i + 10;
    std::memcpy(call->stallReasons[i], kMetrics[i], std::strlen(kMetrics[i]) + 1);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* /*call*/) {
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingStart(CUpti_PCSamplingStartParams* /*call*/) { return set_started(true); }
CUptiResult cuptiPCSamplingStop(CUpti_PCSamplingStopParams* /*call*/) { return set_started(false); }

// One instruction at a time, so that the caller has to ask again.
CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* call) {
  const std::scoped_lock lock(state.mutex);
  auto& data = *static_cast<CUpti_PCSamplingData*>(call->pcSamplingData);
  data.totalNumPcs = state.held.empty() ? 0 : 1;
  if (state.held.empty()) return CUPTI_SUCCESS;
  const Instruction next = state.held.front();
  state.held.pop_front();
  data.remainingNumPcs = state.held.size();
  data.droppedSamples = wg::fake::is_cupti_mode("dropping") ? 1 : 0;
  CUpti_PCSamplingPCData& given = *data.pPcData;
  given.cubinCrc = next.checksum;
  given.functionName = const_cast<char*>(next.symbol);
  given.pcOffset = next.offset;
  given.stallReasonCount = next.stalls.size();
  std::memcpy(given.stallReason, next.stalls.data(), sizeof next.stalls);
  return CUPTI_SUCCESS;
}
