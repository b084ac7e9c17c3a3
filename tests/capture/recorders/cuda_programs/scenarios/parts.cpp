// Long jobs, of which a part is to be recorded. The grid of each launch in a loop is its iteration's number.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <tuple>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

// NOLINTBEGIN(readability-identifier-naming): not every toolkit has their header.
extern "C" CUresult cuProfilerStart();
extern "C" CUresult cuProfilerStop();
// NOLINTEND(readability-identifier-naming)

namespace wg::scenario {
namespace {

constexpr unsigned kIterations = 8;

CUdeviceptr data() {
  static const CUdeviceptr made = ramp(4096);
  return made;
}

void layer(unsigned iteration, CUstream stream = nullptr) {
  static CUfunction function = kernel(kBump);
  must(launch(function, {iteration, 1, stream}, data(), 1.0F));
}

void head(unsigned iteration) {
  static CUfunction function = kernel(kRoot);
  char* const start = reinterpret_cast<char*>(data());
  must(launch(function, {iteration, 1}, Operands{1, {start, start, start}}));
}

// Three layers and a head, whose result is read.
void infer(unsigned iteration) {
  for (int i = 0; i < 3; ++i) layer(iteration);
  head(iteration);
  float result = 0;
  must(NV(cuMemcpyDtoH)(&result, data(), sizeof result));
}

void step(const char* optimiser, unsigned iteration, CUstream stream = nullptr) {
  nvtxRangePushA(optimiser);
  layer(iteration, stream);
  nvtxRangePop();
}

void inference() {
  for (unsigned iteration = 1; iteration <= kIterations; ++iteration) infer(iteration);
}

void slow_inference() {
  for (unsigned iteration = 1; iteration <= 80; ++iteration) {
    infer(iteration);
    usleep(20'000);
  }
}

void numbered_ranges() {
  data();
  for (unsigned iteration = 1; iteration <= kIterations; ++iteration) {
    nvtxRangePushA(("step " + std::to_string(iteration)).c_str());
    infer(iteration);
    nvtxRangePop();
  }
}

void two_optimisers() {
  for (unsigned iteration = 1; iteration <= kIterations; ++iteration) {
    infer(iteration);
    step("Optimizer.step#Muon.step", iteration);
    step("Optimizer.step#AdamW.step", iteration);
  }
}

// Two iterations run eagerly. All others are replays, whose grid is 9.
void graphed_training() {
  for (unsigned iteration = 1; iteration <= 2; ++iteration) {
    layer(iteration);
    step("Optimizer.step#SGD.step", iteration);
  }
  must(NV(cuCtxSynchronize)());
  usleep(50'000);
  must(NV(cuCtxSynchronize)());
  CUstream stream = nullptr;
  CUgraph graph = nullptr;
  CUgraphExec runnable = nullptr;
  must(NV(cuStreamCreate)(&stream, CU_STREAM_DEFAULT));
  must(NV(cuStreamBeginCapture)(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  layer(9, stream);
  step("Optimizer.step#SGD.step", 9, stream);
  must(NV(cuStreamEndCapture)(stream, &graph));
  must(NV(cuGraphInstantiateWithFlags)(&runnable, graph, 0));
  for (unsigned iteration = 3; iteration <= kIterations; ++iteration) must(NV(cuGraphLaunch)(runnable, stream));
  must(NV(cuStreamSynchronize)(stream));
}

// Iterations 3 and 6 are marked in two ways. The pauses let the recorder switch off in between.
void marked() {
  data();
  for (unsigned iteration = 1; iteration <= kIterations; ++iteration) {
    const bool is_marked = iteration % 3 == 0;
    const nvtxRangeId_t range = nvtxRangeStartA(is_marked ? "marked" : "plain");
    if (is_marked) must(NV(cuProfilerStart)());
    infer(iteration);
    if (is_marked) must(NV(cuProfilerStop)());
    nvtxRangeEnd(range);
    must(NV(cuCtxSynchronize)());
    if (is_marked) usleep(50'000);
  }
}

// The last iterations lie far behind the others. Each has an argument of its own.
void late_failure() {
  for (int turn = 0; turn < 1000; ++turn) bump(data(), static_cast<float>(turn));
  must(NV(cuCtxSynchronize)());
  sleep(2);
  for (const float addend : {1.0F, -1e9F}) bump(data(), addend);
  head(1);
  must(NV(cuCtxSynchronize)());
}

// Each of 600 iterations has 100 passes inside one label, of which the last shows its number, and keeps 1 KiB.
void long_training() {
  data();
  nvtxRangePushA("epoch");
  for (unsigned iteration = 1; iteration <= 600; ++iteration) {
    for (const size_t size : {1024, 4096}) {
      CUdeviceptr address = 0;
      must(NV(cuMemAlloc)(&address, size));
      if (size > 1024) must(NV(cuMemFree)(address));
    }
    for (int i = 0; i < 99; ++i) head(1);
    step("Optimizer.step#SGD.step", iteration);
    usleep(1000);
  }
  must(NV(cuCtxSynchronize)());
}

// As a scheduler does, it kills `record` too, and does so once the capture has had time to name the hang.
void long_training_killed() {
  CUfunction spin = kernel("spin");
  long_training();
  must(launch(spin, {1, 1}, data(), int64_t{1}));
  const std::string await_hang = std::string("for try in $(seq 100); do ") + std::getenv("REPORT") +
                                 " | grep -q 'has been stuck' && break; sleep 0.2; done";
  std::ignore = std::system(await_hang.c_str());
  kill(getppid(), SIGKILL);
  std::raise(SIGKILL);
}

void signalled_twice() {
  for (unsigned iteration = 1; iteration <= 14; ++iteration) {
    infer(iteration);
    if (iteration == 2 || iteration == 9) {
      usleep(100'000);
      kill(getppid(), SIGUSR1);
      usleep(700'000);
    }
    step("Optimizer.step#SGD.step", iteration);
  }
  must(NV(cuCtxSynchronize)());
}

void signalled() {
  for (unsigned iteration = 1; iteration <= kIterations; ++iteration) {
    infer(iteration);
    if (iteration == 3) {
      usleep(300'000);
      kill(getppid(), SIGUSR1);
      usleep(700'000);
    }
    step("Optimizer.step#SGD.step", iteration);
  }
  must(NV(cuCtxSynchronize)());
}

}  // namespace

Scenarios part_scenarios() {
  return {{"inference", inference},
          {"slow_inference", slow_inference},
          {"numbered_ranges", numbered_ranges},
          {"two_optimisers", two_optimisers},
          {"graphed_training", graphed_training},
          {"marked", marked},
          {"late_failure", late_failure},
          {"long_training", long_training},
          {"long_training_killed", long_training_killed},
          {"signalled_twice", signalled_twice},
          {"signalled", signalled}};
}

}  // namespace wg::scenario
