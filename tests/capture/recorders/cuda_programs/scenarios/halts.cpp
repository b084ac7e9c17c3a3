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

CUgraph capture_graph(CUstream stream, const std::function<void()>& work) {
  CUgraph graph = nullptr;
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  must(NV(cuStreamEndCapture)(stream, &graph));
  return graph;
}

void replay_once(CUstream stream, const std::function<void()>& work) {
  CUgraphExec executable = nullptr;
  must(NV(cuGraphInstantiateWithFlags)(&executable, capture_graph(stream, work), 0));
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

void wait_until_killed(CUstream stream) {
  std::signal(SIGALRM, [](int) { std::raise(SIGKILL); });
  const char* seconds = std::getenv("HANG_SECONDS");
  alarm(seconds != nullptr ? std::atoi(seconds) : 3);
  NV(cuStreamSynchronize)(stream);
}

void hang_until_killed(bool is_graph) { wait_until_killed(queue_work("spin", is_graph)); }

// Loading a kernel waits for the device, so both have run before. `work` lies between two bumps on one stream, and a
// second stream waits for that with a third.
void hang_around(bool is_graph, const std::function<void(CUstream stream, CUdeviceptr data)>& work) {
  const CUdeviceptr data = ramp(2 * kCount);
  CUstream stream = new_stream();
  CUstream second = new_stream();
  CUevent event = nullptr;
  must(NV(cuEventCreate)(&event, CU_EVENT_DISABLE_TIMING));
  bump(data, 1, stream);
  launch_culprit(kernel("spin"), stream, data, 0);
  must(NV(cuCtxSynchronize)());
  const auto all = [&] {
    bump(data, 1, stream);
    nvtxRangePushA("exchange");
    work(stream, data);
    nvtxRangePop();
    bump(data, 2, stream);
  };
  is_graph ? replay_once(stream, all) : all();
  must(NV(cuEventRecord)(event, stream));
  must(NV(cuStreamWaitEvent)(second, event, 0));
  bump(data, 3, second);
  wait_until_killed(stream);
}

void copy_half(CUstream stream, CUdeviceptr data) {
  must(NV(cuMemcpyDtoDAsync)(data + kCount * sizeof(float), data, kCount * sizeof(float), stream));
}

void call_sleeper(CUstream stream, CUdeviceptr /*data*/) {
  must(NV(cuLaunchHostFunc)(
      stream, [](void*) { sleep(30); }, nullptr));
}

// The ramp starts with 0, and the bumps' floats stay far below this as words.
void await_flag(CUstream stream, CUdeviceptr data) {
  must(NV(cuStreamWaitValue32)(stream, data, 0x7000'0000, CU_STREAM_WAIT_VALUE_GEQ));
}

void copy_and_spin(CUstream stream, CUdeviceptr data) {
  copy_half(stream, data);
  launch_culprit(kernel("spin"), stream, data, kFarIndex);
}

void call_copy_and_spin(CUstream stream, CUdeviceptr data) {
  must(NV(cuLaunchHostFunc)(
      stream, [](void*) {}, nullptr));
  copy_and_spin(stream, data);
}

// A second stream runs 50 bumps before the first hangs, and 150 after that, 10 ms apart.
void hang_beside_work() {
  const CUdeviceptr data = ramp();
  CUstream stream = new_stream();
  CUstream second = new_stream();
  for (int i = 0; i < 200; ++i) {
    if (i == 50) {
      nvtxRangePushA("exchange");
      call_sleeper(stream, data);
      nvtxRangePop();
    }
    bump(data, 1, second);
    must(NV(cuStreamSynchronize)(second));
    usleep(10'000);
  }
  wait_until_killed(stream);
}

// The graph is updated from another, or else its one node is.
void hang_in_updated_graph(bool is_whole) {
  const CUdeviceptr data = ramp();
  CUstream stream = new_stream();
  const auto graph_of = [&](const char* culprit, int64_t index) {
    CUfunction function = kernel(culprit);
    launch_culprit(function, stream, data, 0);
    return capture_graph(stream, [&] { launch_culprit(function, stream, data, index); });
  };
  CUgraphExec executable = nullptr;
  CUgraphExecUpdateResultInfo result{};
  CUgraph sound = graph_of("gather", 0);
  CUgraph endless = graph_of("spin", kFarIndex);
  must(NV(cuGraphInstantiateWithFlags)(&executable, sound, 0));
  if (is_whole) {
    must(NV(cuGraphExecUpdate)(executable, endless, &result));
  } else {
    CUDA_KERNEL_NODE_PARAMS parameters{};
    must(NV(cuGraphKernelNodeGetParams)(only_node(endless), &parameters));
    must(NV(cuGraphExecKernelNodeSetParams)(executable, only_node(sound), &parameters));
  }
  must(NV(cuGraphLaunch)(executable, stream));
  wait_until_killed(stream);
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
          {"hang_in_copy", [] { hang_around(false, copy_half); }},
          {"hang_in_host_function", [] { hang_around(false, call_sleeper); }},
          {"hang_in_host_node", [] { hang_around(true, call_sleeper); }},
          {"hang_in_wait", [] { hang_around(false, await_flag); }},
          {"hang_after_operations", [] { hang_around(false, call_copy_and_spin); }},
          {"hang_after_copy_node", [] { hang_around(true, copy_and_spin); }},
          {"hang_in_updated_graph", [] { hang_in_updated_graph(true); }},
          {"hang_in_updated_node", [] { hang_in_updated_graph(false); }},
          {"hang_beside_work", hang_beside_work},
          {"fail_unnoticed", fail_unnoticed},
          {"killed_at_once", killed_at_once},
          {"killed_after_wait", killed_after_wait}};
}

}  // namespace wg::scenario
