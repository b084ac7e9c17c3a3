// The stand-in libcuda's modules, functions and graphs.
#pragma once

#include <array>
#include <deque>
#include <string>

#include "tests/fakes/cuda/driver.h"
#include "tests/fakes/cuda/host_kernels.h"

// NOLINTBEGIN(readability-identifier-naming): cuda.h names these.
struct CUmod_st {
  std::string cubin;
  uint32_t id = 0;  // 0 until it is loaded
};

// A library's kernel is one too, which only some calls take.
struct CUfunc_st {
  CUmodule module = nullptr;
  const char* symbol = nullptr;
  const wg::fake::HostKernel* host = nullptr;
  CUfunction function_of_kernel = nullptr;
  int most_dynamic_shared_bytes = 48 << 10;
};

// A launch, or else a copy, a host function or a conditional node of a graph.
struct CUgraphNode_st {
  CUfunction function = nullptr;
  CUlaunchConfig config{};
  std::array<unsigned, 3> cluster{};
  bool is_cooperative = false;
  std::string arguments;
  uint64_t id = 0;  // in a graph
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_KERNEL;
  CUDA_MEMCPY3D copy{};
  CUDA_HOST_NODE_PARAMS host{};
  CUgraph body = nullptr;
  bool is_enabled = true;  // for a conditional node, whether its condition holds
  CUgraphNode original = nullptr;
  std::vector<void*> parameters;  // into the arguments, once they have been asked for
};

struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};
// NOLINTEND(readability-identifier-naming)

namespace wg::fake {

void run_kernel(const CUgraphNode_st& launch, CUstream stream);
// Null for any other name.
const HostKernel* find_recorder_kernel(std::string_view symbol);
CUgraphNode add_node(CUgraph graph, CUgraphNode_st node);

}  // namespace wg::fake
