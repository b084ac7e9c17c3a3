// The stand-in libcuda's graphs. Nodes run in the order in which they were added.
#include <cstring>

#include "tests/fakes/cuda/objects.h"

using namespace wg::fake;

namespace {

std::atomic<uint64_t> node_count = 0;

CUgraph clone(CUgraph graph) {
  auto* copy = new CUgraph_st;
  for (CUgraphNode_st& original : graph->nodes) {
    CUgraphNode_st node = original;
    node.original = &original;
    if (node.body != nullptr) node.body = clone(node.body);
    add_node(copy, std::move(node));
  }
  return copy;
}

// As the real driver does with a small copy.
void run_copy_as_kernel(const CUgraphNode_st& node, CUstream stream) {
  const uint64_t start_ns = now_ns();
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::memcpy(reinterpret_cast<void*>(node.copy.dstDevice), reinterpret_cast<void*>(node.copy.srcDevice),
              node.copy.WidthInBytes);
  CUpti_ActivityKernel9 record{};
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = "memcpy32_post";
  record.graphNodeId = node.id;
  report_activity(record, stream, start_ns);
}

void run_graph(CUgraph graph, CUstream stream) {
  for (const CUgraphNode_st& node : graph->nodes) {
    if (!node.is_enabled) continue;
    if (node.type == CU_GRAPH_NODE_TYPE_KERNEL) run_kernel(node, stream);
    if (node.type == CU_GRAPH_NODE_TYPE_MEMCPY) run_copy_as_kernel(node, stream);
    if (node.type == CU_GRAPH_NODE_TYPE_HOST) run_host_function(stream, node.host.fn, node.host.userData);
    if (node.body == nullptr) continue;
    // The records of a conditional node's kernels do not name the replay.
    const uint32_t correlation = current_correlation;
    if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) current_correlation = 0;
    run_graph(node.body, stream);
    current_correlation = correlation;
  }
}

}  // namespace

uint64_t wg::fake::node_id(CUgraphNode node) { return node->id; }

CUgraphNode wg::fake::add_node(CUgraph graph, CUgraphNode_st node) {
  CUgraphNode added = &graph->nodes.emplace_back(std::move(node));
  added->id = ++node_count;
  CUpti_GraphData data{.node = added, .originalNode = added->original, .nodeType = added->type};
  report_resource(
      added->original != nullptr ? CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED : CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
      current_context, &data);
  return added;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return TRACED(cuGraphDestroy, graph)([&] {
    delete graph;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  return TRACED(cuStreamBeginCapture_v2, stream, mode)([&] { return cuGraphCreate(&stream->capture, 0); });
}

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* after,
                                     const CUgraphEdgeData* edges, size_t count, CUstreamCaptureMode mode) {
  return TRACED(cuStreamBeginCaptureToGraph, stream, graph, after, edges, count, mode)([&] {
    stream->capture = graph;
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = resolve(stream)->capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

// A capture is known by its graph's address.
extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                              CUgraph* /*graph*/, const CUgraphNode** /*last*/, size_t* /*count*/) {
  *id = reinterpret_cast<cuuint64_t>(resolve(stream)->capture);
  return cuStreamIsCapturing(stream, status);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return TRACED(cuStreamEndCapture, stream, graph)([&] {
    *graph = stream->capture;
    stream->capture = nullptr;
    return CUDA_SUCCESS;
  });
}

// No kernel can set a condition, so its handle is its default value.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph /*graph*/, CUcontext /*context*/,
                                        unsigned default_value, unsigned /*flags*/) {
  *handle = default_value;
  return CUDA_SUCCESS;
}

// Only of a conditional node.
CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, const CUgraphEdgeData* edges,
                           size_t count, CUgraphNodeParams* given) {
  return TRACED(cuGraphAddNode_v2, node, graph, after, edges, count, given)([&] {
    *node = add_node(
        graph,
        {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL, .body = new CUgraph_st, .is_enabled = given->conditional.handle != 0});
    given->conditional.phGraph_out = &(*node)->body;
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/, size_t /*count*/,
                                  CUgraph child) {
  *node = add_node(graph, {.type = CU_GRAPH_NODE_TYPE_GRAPH, .body = clone(child)});
  return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
  *child = node->body;
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return TRACED(cuGraphGetNodes, graph, nodes, count)([&] {
    *count = nodes != nullptr ? std::min(*count, graph->nodes.size()) : graph->nodes.size();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) nodes[i] = &graph->nodes[i];
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->type;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* given) {
  node->parameters.clear();
  for (const HostKernel::Parameter& parameter : node->function->host->parameters)
    node->parameters.push_back(&node->arguments[parameter.offset]);
  const CUlaunchConfig& config = node->config;
  *given = {node->function,   config.gridDimX,  config.gridDimY,       config.gridDimZ,        config.blockDimX,
            config.blockDimY, config.blockDimZ, config.sharedMemBytes, node->parameters.data()};
  return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges_v2(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* /*kinds*/,
                            size_t* count) {
  *count = std::max<size_t>(graph->nodes.size(), 1) - 1;
  for (size_t i = 0; from != nullptr && i < *count; ++i) {
    from[i] = &graph->nodes[i];
    to[i] = &graph->nodes[i + 1];
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D* given) {
  *given = node->copy;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return TRACED(cuGraphInstantiateWithFlags, executable, graph, flags)([&] {
    CUgraph copy = clone(graph);
    // As the real driver does, with no callback.
    for (const CUgraphNode_st& node : copy->nodes) {
      if (node.type != CU_GRAPH_NODE_TYPE_GRAPH) continue;
      for (CUgraphNode_st& inner : node.body->nodes) inner.id = ++node_count;
    }
    *executable = reinterpret_cast<CUgraphExec>(copy);
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphNodeSetEnabled(CUgraphExec executable, CUgraphNode original, unsigned is_enabled) {
  return TRACED(cuGraphNodeSetEnabled, executable, original, is_enabled)([&] {
    for (CUgraphNode_st& node : reinterpret_cast<CUgraph>(executable)->nodes) {
      if (node.original == original) node.is_enabled = is_enabled != 0;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* result) {
  return TRACED(cuGraphExecUpdate_v2, executable, graph, result)([&] {
    for (auto given = graph->nodes.begin(); CUgraphNode_st & node : reinterpret_cast<CUgraph>(executable)->nodes) {
      node.function = given->function;
      node.config = given->config;
      node.arguments = given++->arguments;
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode original,
                                        const CUDA_KERNEL_NODE_PARAMS* given) {
  return TRACED(cuGraphExecKernelNodeSetParams_v2, executable, original, given)([&] {
    for (CUgraphNode_st& node : reinterpret_cast<CUgraph>(executable)->nodes) {
      if (node.original != original) continue;
      node.function = given->func;
      for (void** value = given->kernelParams; const HostKernel::Parameter& parameter : given->func->host->parameters)
        std::memcpy(&node.arguments[parameter.offset], *value++, parameter.size);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return TRACED(cuLaunchHostFunc, stream, function, data)([&] {
    if (CUgraph capture = resolve(stream)->capture) {
      add_node(capture, {.type = CU_GRAPH_NODE_TYPE_HOST, .host = {function, data}});
    } else {
      run_host_function(stream, function, data);
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  return TRACED(cuGraphLaunch, executable, stream)([&] {
    run_graph(reinterpret_cast<CUgraph>(executable), stream);
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  return TRACED(cuGraphExecDestroy, executable)([&] { return cuGraphDestroy(reinterpret_cast<CUgraph>(executable)); });
}
