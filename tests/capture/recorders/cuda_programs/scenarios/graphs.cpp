// Graphs whose replays do not run simply one kernel for each node.
#include <nvtx3/nvToolsExt.h>

#include <array>
#include <functional>

#include "tests/capture/recorders/cuda_programs/scenarios/scenario.h"

namespace wg::scenario {
namespace {

// Adds what `work` does on the stream to the graph, after a node if there is one.
void capture(CUstream stream, CUgraph graph, CUgraphNode after, const std::function<void()>& work) {
  must(NV(cuStreamBeginCaptureToGraph)(stream, graph, &after, nullptr, after != nullptr ? 1 : 0,
                                       CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  must(NV(cuStreamEndCapture)(stream, &graph));
}

CUgraph new_graph() {
  CUgraph graph = nullptr;
  must(NV(cuGraphCreate)(&graph, 0));
  return graph;
}

CUgraphExec instantiate(CUgraph graph) {
  must(NV(cuCtxSynchronize)());
  CUgraphExec executable = nullptr;
  must(NV(cuGraphInstantiateWithFlags)(&executable, graph, 0));
  return executable;
}

std::pair<CUgraphNode, CUgraph> add_if(CUgraph graph, CUgraphNode after, bool holds) {
  CUgraphNodeParams given{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  given.conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 1};
  must(NV(cuCtxGetCurrent)(&given.conditional.ctx));
  must(NV(cuGraphConditionalHandleCreate)(&given.conditional.handle, graph, given.conditional.ctx, holds ? 1 : 0,
                                          CU_GRAPH_COND_ASSIGN_DEFAULT));
  CUgraphNode node = nullptr;
  must(NV(cuGraphAddNode_v2)(&node, graph, &after, nullptr, 1, &given));
  return {node, given.conditional.phGraph_out[0]};
}

// A bump, two countdowns under a condition that holds and two under one that does not, and a bump.
void conditional_graph() {
  const std::array data{ramp(), ramp()};
  CUfunction countdown = kernel("countdown");
  CUstream stream = new_stream();
  CUgraph graph = new_graph();
  capture(stream, graph, nullptr, [&] { bump(data[0], 1, stream); });
  CUgraphNode last = only_node(graph);
  for (const bool holds : {true, false}) {
    CUgraph body = nullptr;
    std::tie(last, body) = add_if(graph, last, holds);
    capture(stream, body, nullptr, [&] {
      for (int i = 0; i < 2; ++i) must(launch(countdown, {.stream = stream}, data[1]));
    });
  }
  capture(stream, graph, last, [&] { bump(data[0], 2, stream); });
  CUgraphExec executable = instantiate(graph);
  nvtxRangePushA("replay");
  for (int i = 0; i < 2; ++i) must(NV(cuGraphLaunch)(executable, stream));
  nvtxRangePop();
  must(launch(kernel("variant"), {.stream = stream}, data[0], data[1]));
  must(NV(cuStreamSynchronize)(stream));
  print(data[1]);
}

// A bump, a copy and a countdown. The second replay has no bump.
void graph_with_copy() {
  const std::array data{ramp(), ramp()};
  CUfunction countdown = kernel("countdown");
  CUstream stream = new_stream();
  CUgraph graph = new_graph();
  capture(stream, graph, nullptr, [&] { bump(data[0], 1, stream); });
  CUgraphNode first = only_node(graph);
  capture(stream, graph, first, [&] {
    must(NV(cuMemcpyDtoDAsync)(data[1], data[0], 64, stream));
    must(launch(countdown, {.stream = stream}, data[0]));
  });
  CUgraphExec executable = instantiate(graph);
  must(NV(cuGraphLaunch)(executable, stream));
  must(NV(cuGraphNodeSetEnabled)(executable, first, 0));
  must(NV(cuGraphLaunch)(executable, stream));
  must(NV(cuStreamSynchronize)(stream));
  print(data[1]);
}

// Kernels of one name from two modules. The last launch may overlap the one before it.
void variants_in_graph() {
  std::array data{ramp(), ramp(), ramp(), ramp()};
  CUfunction first = kernel("variant");
  CUmodule module = nullptr;
  CUfunction second = nullptr;
  must(NV(cuModuleLoadData)(&module, second_image()));
  must(NV(cuModuleGetFunction)(&second, module, "variant"));
  CUstream stream = new_stream();
  CUgraph graph = new_graph();
  capture(stream, graph, nullptr, [&] {
    for (CUfunction function : {first, second}) must(launch(function, {.stream = stream}, data[0], data[1]));
    CUlaunchAttribute overlaps{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    overlaps.value.programmaticStreamSerializationAllowed = 1;
    const CUlaunchConfig config{1, 1, 1, kCount, 1, 1, 0, stream, &overlaps, 1};
    void* parameters[] = {&data[2], &data[3]};
    must(NV(cuLaunchKernelEx)(&config, first, parameters, nullptr));
  });
  must(NV(cuGraphLaunch)(instantiate(graph), stream));
  must(NV(cuCtxSynchronize)());
  print(data[0]);
}

// As XLA wraps its calls of cuBLAS.
void child_graphs() {
  const CUdeviceptr data = ramp();
  bump(data, 1);
  CUstream stream = new_stream();
  CUgraph graph = new_graph();
  CUgraphNode last = nullptr;
  for (const auto& names : {std::array{"a", "b"}, std::array{"c", "d"}}) {
    CUgraph child = new_graph();
    capture(stream, child, nullptr, [&] {
      for (const char* name : names) {
        nvtxRangePushA(name);
        bump(data, 1, stream);
        nvtxRangePop();
      }
    });
    CUgraphNode before = last;
    must(NV(cuGraphAddChildGraphNode)(&last, graph, &before, before != nullptr ? 1 : 0, child));
  }
  must(NV(cuGraphLaunch)(instantiate(graph), stream));
  must(NV(cuCtxSynchronize)());
  print(data);
}

}  // namespace

Scenarios graph_scenarios() {
  return {{"child_graphs", child_graphs},
          {"conditional_graph", conditional_graph},
          {"graph_with_copy", graph_with_copy},
          {"variants_in_graph", variants_in_graph}};
}

}  // namespace wg::scenario
