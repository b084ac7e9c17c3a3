#include "capture/recorders/cuda/inspector.h"

#include <stdexcept>
#include <utility>

#include "capture/recorders/cuda/values/pointers.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

spool::Id lane_of(const CUpti_CallbackData& call, const KernelLaunch& launch, Catalog& catalog) {
  CUdevice device = 0;
  uint32_t stream = 0;
  NV(cuCtxGetDevice)(&device);
  const bool is_per_thread = launch.stream == CU_STREAM_PER_THREAD;  // NOLINT(performance-no-int-to-ptr)
  NV(cuptiGetStreamIdEx)(call.context, is_per_thread ? nullptr : launch.stream, is_per_thread ? 1 : 0, &stream);
  return catalog.stream_lane(device, stream);
}

}  // namespace

void Inspector::begin_counting(CUcontext context) {
  Context& own = contexts_[context];
  if (!std::exchange(own.has_tried_counters, true)) own.counters = std::make_unique<nvidia::Counters>();
  if (!own.counters) return;
  own.counters->begin();
  current_.counters = own.counters.get();
}

bool Inspector::before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number,
                       const ExpectedLaunch& expected) {
  const Signature& signature = catalog_.signature(call.symbolName);
  current_ = {.pass = {.number = number,
                       .scope = expected.scope,
                       .correlation = call.correlationId,
                       .disturbed = true,
                       .origin = expected.origin},
              .launch = {.grid = launch.grid, .attributes = describe_attributes(launch)}};
  CUfunction function = nullptr;
  std::vector<ParameterSpan> spans;
  try {
    function = function_of(launch);
    spans = parameter_spans(function);
    current_.pass.lane = lane_of(call, launch, catalog_);
  } catch (const std::runtime_error&) {
    return false;
  }
  const KernelCode code = request_.code ? modules_.code_of(signature.symbol, module_of(function)) : KernelCode{};
  current_.launch.kernel =
      catalog_.kernel(signature, shape_of(function, launch), code, describe_parameters(signature, spans));
  current_.launch.arguments = argument_bytes(launch, spans);
  try {
    begin_counting(call.context);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"counters", 1, error.what()});
  }
  // CUPTI's record could come before the launch is known, or once for each replay, so the pass is written from here.
  activities_.ignore(call.correlationId);
  current_.pass.start_ns = spool::now_ns();
  return true;
}

spool::Counted Inspector::end_counting(const std::string& name) const {
  spool::Counted counted{current_.pass.number};
  if (current_.counters == nullptr) return counted;
  try {
    for (const auto& [counter, value] : current_.counters->end()) counted.counters.push_back({counter, value});
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"counters", 1, name + ": " + error.what()});
  }
  return counted;
}

void Inspector::after(const CUpti_CallbackData& call, bool launched) {
  const std::string& name = catalog_.signature(call.symbolName).short_name;
  const spool::Counted counted = end_counting(name);
  spool::Pass& pass = current_.pass;
  try {
    if (!launched) throw std::runtime_error("the driver refused the launch");
    check(NV(cuCtxSynchronize)(), "running it");
    pass.duration_ns = spool::now_ns() - pass.start_ns;
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"unread", 1, name + ": " + error.what()});
    return spool_.flush();
  }
  pass.launch = catalog_.launch(current_.launch);
  if (!counted.counters.empty()) spool_.add(counted);
  for (const spool::Counted::Counter& counter : counted.counters) {
    if (counter.name == "duration_ns") pass.duration_ns = static_cast<int64_t>(counter.value);
  }
  activities_.add_pass(pass);
}

}  // namespace wg::cuda_recorder
