#include "capture/recorders/cuda/inspector.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using nvidia::check;

constexpr int64_t kStagingBytes = int64_t{16} << 20;
constexpr const char* kReading = "reading a buffer";

// A launch takes a kernel of a library in the place of a function.
CUfunction function_of(CUfunction launched) {
  int registers = 0;
  if (NV(cuFuncGetAttribute)(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, launched) == CUDA_SUCCESS) return launched;
  CUfunction function = nullptr;
  check(NV(cuKernelGetFunction)(&function, reinterpret_cast<CUkernel>(launched)), "looking a kernel up");
  return function;
}

KernelShape shape_of(CUfunction function, const KernelLaunch& launch) {
  const auto attribute = [&](CUfunction_attribute which) {
    int value = 0;
    NV(cuFuncGetAttribute)(&value, which, function);
    return value;
  };
  return {launch.block, attribute(CU_FUNC_ATTRIBUTE_NUM_REGS),
          attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) + launch.dynamic_shared_bytes,
          attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)};
}

std::vector<ParameterSpan> parameters_of(CUfunction function) {
  std::vector<ParameterSpan> spans;
  for (ParameterSpan span; NV(cuFuncGetParamInfo)(function, spans.size(), &span.offset, &span.size) == CUDA_SUCCESS;)
    spans.push_back(span);
  return spans;
}

std::string arguments_of(const KernelLaunch& launch, const std::vector<ParameterSpan>& spans) {
  std::string bytes;
  for (size_t i = 0; launch.parameters != nullptr && i < spans.size(); ++i) {
    bytes.resize(std::max(bytes.size(), spans[i].offset + spans[i].size));
    std::memcpy(&bytes[spans[i].offset], launch.parameters[i], spans[i].size);
  }
  const char* packed = nullptr;
  size_t size = 0;
  for (void** option = launch.extra; option != nullptr && *option != CU_LAUNCH_PARAM_END; option += 2) {
    if (*option == CU_LAUNCH_PARAM_BUFFER_POINTER)
      packed = static_cast<const char*>(option[1]);  // NOLINT(performance-no-int-to-ptr)
    if (*option == CU_LAUNCH_PARAM_BUFFER_SIZE)
      size = *static_cast<const size_t*>(option[1]);  // NOLINT(performance-no-int-to-ptr)
  }
  return packed != nullptr ? std::string(packed, size) : bytes;
}

}  // namespace

spool::Kept Inspector::read(CUcontext context, const Pointer& pointer) {
  Context& own = contexts_[context];
  if (own.stream == nullptr) {
    check(NV(cuStreamCreate)(&own.stream, CU_STREAM_NON_BLOCKING), kReading);
    uint32_t stream = 0;
    if (NV(cuptiGetStreamIdEx)(context, own.stream, 0, &stream) == CUPTI_SUCCESS) ledger_.hide_stream(stream);
  }
  if (own.staging == nullptr) check(NV(cuMemAllocHost)(&own.staging, kStagingBytes), kReading);
  spool::Kept kept;
  for (int64_t done = 0; done < pointer.binding.size;) {
    const int64_t offset = pointer.binding.offset + done;
    const int64_t size = std::min(pointer.binding.size - done, kStagingBytes - offset % kStagingBytes);
    check(NV(cuMemcpyDtoHAsync)(own.staging, pointer.address + done, size, own.stream), kReading);
    check(NV(cuStreamSynchronize)(own.stream), kReading);
    const spool::Kept part =
        spool_.keep({static_cast<const std::byte*>(own.staging), static_cast<size_t>(size)}, offset);
    kept.pieces.insert(kept.pieces.end(), part.pieces.begin(), part.pieces.end());
    done += size;
  }
  return kept;
}

void Inspector::read_before(const CUpti_CallbackData& call, Current& current) {
  const KernelLaunch& launch = current.launch;
  const Signature& signature = ledger_.signature(call.symbolName);
  CUfunction function = function_of(launch.function);
  std::vector<ParameterSpan> spans = request_.snapshots ? parameters_of(function) : std::vector<ParameterSpan>();
  current.record = {0,
                    ledger_.kernel(call.symbolName, shape_of(function, launch), describe_parameters(signature, spans)),
                    launch.grid};
  if (!request_.snapshots) return;
  current.record.arguments = arguments_of(launch, spans);
  if (spans.empty()) spans.push_back({0, current.record.arguments.size()});
  std::vector<Pointer> pointers = find_pointers(signature, spans, current.record.arguments, allocations_);
  if (pointers.empty())
    spool_.add(spool::Loss{"unread", 1,
                           "launches have no snapshots, since no device pointer was found among their arguments"});
  // Work on other streams would show as this kernel's changes.
  check(NV(cuCtxSynchronize)(), "waiting for earlier work");
  for (const Pointer& pointer : pointers) current.before.push_back(read(call.context, pointer));
  current.pointers = std::move(pointers);
}

void Inspector::begin_counting(CUcontext context, Current& current) {
  Context& own = contexts_[context];
  if (!std::exchange(own.has_tried_counters, true)) own.counters = std::make_unique<nvidia::Counters>();
  if (!own.counters) return;
  own.counters->begin();
  current.counters = own.counters.get();
}

void Inspector::before(const CUpti_CallbackData& call, const KernelLaunch& launch, int64_t number, spool::Id scope) {
  Current& current = current_.emplace(
      Current{launch, {.number = number, .scope = scope, .correlation = call.correlationId, .disturbed = true}});
  const char* kind = "unread";
  try {
    read_before(call, current);
    CUdevice device = 0;
    uint32_t stream = 0;
    NV(cuCtxGetDevice)(&device);
    const bool is_per_thread = launch.stream == CU_STREAM_PER_THREAD;  // NOLINT(performance-no-int-to-ptr)
    NV(cuptiGetStreamIdEx)(call.context, is_per_thread ? nullptr : launch.stream, is_per_thread ? 1 : 0, &stream);
    current.pass.lane = ledger_.stream_lane(device, stream);
    kind = "counters";
    if (request_.counters) begin_counting(call.context, current);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{kind, 1, error.what()});
  }
  if (current.pass.lane == 0) return current_.reset();
  // CUPTI's record could come before the launch is known, or once for each replay, so the pass is written from here.
  ledger_.forget(call.correlationId);
  // If the program ends inside this kernel, the capture can name it.
  spool_.add(
      spool::Submitted{number, current.pass.lane, {ledger_.add_launch({0, current.record.kernel, launch.grid})}});
  spool_.flush();
  current.pass.start_ns = spool::now_ns();
}

void Inspector::read_after(CUcontext context, Current& current, spool::Values& values) {
  for (size_t slot = 0; slot < current.pointers.size(); ++slot) {
    const Pointer& pointer = current.pointers[slot];
    spool::Kept after = read(context, pointer);
    const bool has_changed = after.pieces != current.before[slot].pieces;
    current.record.bindings.push_back(pointer.binding);
    current.record.bindings.back().role = has_changed ? "inout" : "input";
    values.slots.push_back({.slot = static_cast<int64_t>(slot),
                            .dtype = pointer.dtype,
                            .type_source = spool::TypeSource::Guessed,
                            .before = std::move(current.before[slot]),
                            .after = has_changed ? std::move(after) : spool::Kept{}});
  }
}

void Inspector::after(const CUpti_CallbackData& call, bool launched) {
  if (!current_) return;
  Current current = *std::exchange(current_, std::nullopt);
  const std::string& name = ledger_.signature(call.symbolName).short_name;
  spool::Counted counted{current.pass.number};
  try {
    for (const auto& [counter, value] : current.counters != nullptr ? current.counters->end() : nvidia::Counts())
      counted.counters.push_back({counter, value});
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"counters", 1, name + ": " + error.what()});
  }
  spool::Values values{current.pass.number};
  try {
    if (!launched) throw std::runtime_error("the driver refused the launch");
    check(NV(cuCtxSynchronize)(), "running it");
    current.pass.duration_ns = spool::now_ns() - current.pass.start_ns;
    read_after(call.context, current, values);
  } catch (const std::runtime_error& error) {
    spool_.add(spool::Loss{"unread", 1, name + ": " + error.what()});
    return spool_.flush();
  }
  values.launch = current.pass.launch = ledger_.add_launch(current.record);
  if (!values.slots.empty()) spool_.add(values);
  if (!counted.counters.empty()) spool_.add(counted);
  if (!counted.counters.empty() && counted.counters[0].name == "duration_ns")
    current.pass.duration_ns = static_cast<int64_t>(counted.counters[0].value);
  spool_.add(current.pass);
}

}  // namespace wg::cuda_recorder
