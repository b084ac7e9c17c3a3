// Programs with known launches and bytes, written against the driver API: cuda_scenarios NAME.
// They run on whichever libcuda the loader finds, and exit with 77 where that lacks what they need.
#pragma once

#include <map>
#include <string>

#include "engine/counters/nvidia.h"
#include "tests/capture/recorders/cuda_programs/scenarios/kernels.h"

namespace wg::scenario {

// Each file's scenarios, by name. CUDA is started when one first allocates or looks a kernel up.
using Scenarios = std::map<std::string, void (*)()>;
Scenarios graph_scenarios();
Scenarios halt_scenarios();
Scenarios launch_scenarios();
Scenarios memory_scenarios();
Scenarios origin_scenarios();
Scenarios part_scenarios();
Scenarios range_scenarios();
Scenarios rank_scenarios();
Scenarios sampling_scenarios();
Scenarios value_scenarios();

void start_cuda(int device = 0);
[[noreturn]] void unsupported(const std::string& reason);
// Throws unless the call succeeded.
void must(CUresult result);

// A fat binary with all kernels, and one in which `variant` is the other one.
const void* first_image();
const void* second_image();
CUfunction kernel(const char* symbol);

// Floats that count up from 0.
CUdeviceptr ramp(unsigned count = kCount);
// The error of reading kCount words, and a hash of their bits.
void print(CUdeviceptr data);

CUstream new_stream();
CUgraphNode only_node(CUgraph graph);

struct Launch {
  unsigned grid = 1;
  unsigned block = kCount;
  CUstream stream = nullptr;
};

template <typename... Arguments>
CUresult launch(CUfunction function, const Launch& shape, Arguments... arguments) {
  void* parameters[] = {&arguments..., nullptr};
  return NV(cuLaunchKernel)(function, shape.grid, 1, 1, shape.block, 1, 1, 0, shape.stream, parameters, nullptr);
}

void bump(CUdeviceptr data, float addend, CUstream stream = nullptr);

}  // namespace wg::scenario
