// Programs whose device fails or hangs with much work queued. Each prints the line that launches the kernel at fault.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

constexpr int64_t kFarIndex = int64_t{1} << 40;

void launch_culprit(CUfunction function, CUstream stream, CUdeviceptr table, int64_t index) {
  void* parameters[] = {&table, &index};
  nvtxRangePushA("lookup");
  const int line = __LINE__ + 1;
  must(NV(cuLaunchKernel)(function, 2, 1, 1, 1, 1, 1, 0, stream, parameters, nullptr));
  nvtxRangePop();
  if (index != 0) std::printf("%d\n", line);
  std::fflush(stdout);
}

void replay_once(CUstream stream, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  must(NV(cuStreamEndCapture)(stream, &graph));
  must(NV(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  must(NV(cuGraphLaunch)(executable, stream));
}

// Four kernels warm up, since loading one waits for the device. On the first stream, `linger` and ten bumps finish, and
// 200 bumps are queued behind the culprit. Then three countdowns finish on a second stream, and a fourth waits for the
// first stream. Two more finish on a third. Returns the first stream.
CUstream queue_work(const char* culprit, bool is_graph) {
  const CUdeviceptr data = ramp();
  const CUdeviceptr other = ramp();
  CUfunction function = kernel(culprit);
  CUfunction linger = kernel("linger");
  CUfunction countdown = kernel("countdown");
  CUstream stream = new_stream();
  CUstream second = new_stream();
  CUstream third = new_stream();
  CUevent event = nullptr;
  must(NV(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING));
  must(launch(linger, {1, 1, stream}, int64_t{0}));
  must(launch(countdown, {.stream = stream}, other));
  bump(data, 1, stream);
  launch_culprit(function, stream, data, 0);
  must(NV(cuCtxSynchronize)());

  const auto work = [&] {
    must(launch(linger, {1, 1, stream}, int64_t{500'000'000}));
    for (int i = 0; i < 10; ++i) bump(data, 1, stream);
    launch_culprit(function, stream, data, kFarIndex);
    for (int i = 0; i < 200; ++i) bump(data, 2, stream);
  };
  is_graph ? replay_once(stream, work) : work();
  must(NV(cuEventRecord)(event, stream));
  for (int i = 0; i < 3; ++i) must(launch(countdown, {.stream = second}, other));
  must(NV(cuStreamWaitEvent)(second, event, 0));
  must(launch(countdown, {.stream = second}, other));
  for (int i = 0; i < 2; ++i) must(launch(countdown, {.stream = third}, other));
  return stream;
}

// As an uncaught exception would, it ends without exit handlers.
void fail_and_abort(const char* culprit, bool is_graph) {
  CUstream stream = queue_work(culprit, is_graph);
  if (NV(cuStreamSynchronize)(stream) != CUDA_SUCCESS) std::abort();
}

void hang_until_killed(bool is_graph) {
  CUstream stream = queue_work("spin", is_graph);
  std::signal(SIGALRM, [](int) { std::raise(SIGKILL); });
  const char* seconds = std::getenv("HANG_SECONDS");
  alarm(seconds != nullptr ? std::atoi(seconds) : 3);
  NV(cuStreamSynchronize)(stream);
}

// It never asks how its work went.
void fail_unnoticed() {
  queue_work("gather", false);
  sleep(2);
}

void killed_at_once() {
  queue_work("spin", false);
  std::raise(SIGKILL);
}

void killed_after_wait() {
  const CUdeviceptr data = ramp();
  for (int i = 0; i < 5; ++i) bump(data, 1);
  must(NV(cuCtxSynchronize)());
  std::raise(SIGKILL);
}

}  // namespace

Scenarios halt_scenarios() {
  return {{"illegal_address", [] { fail_and_abort("gather", false); }},
          {"illegal_address_in_graph", [] { fail_and_abort("gather", true); }},
          {"assertion", [] { fail_and_abort("checked_gather", false); }},
          {"assertion_in_graph", [] { fail_and_abort("checked_gather", true); }},
          {"hang", [] { hang_until_killed(false); }},
          {"hang_in_graph", [] { hang_until_killed(true); }},
          {"fail_unnoticed", fail_unnoticed},
          {"killed_at_once", killed_at_once},
          {"killed_after_wait", killed_after_wait}};
}

}  // namespace wg::scenario
