#include "capture/recorders/cuda/graphs.h"

#include "capture/recorders/cuda/values/kernels.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

// A plain pointer, since programs call CUDA after their thread_locals have been destroyed.
thread_local const GraphNode* expected_node = nullptr;

// While this thread instantiates a graph that has child graphs: the clones of its kernels, copies and fills.
thread_local std::map<CUgraphNode, GraphNode>* clones = nullptr;

uint64_t id_of(CUgraphNode node) {
  uint64_t id = 0;
  NV(cuptiGetGraphNodeId)(node, &id);
  return id;
}

bool does_work(CUgraphNodeType type) {
  return type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY || type == CU_GRAPH_NODE_TYPE_MEMSET;
}

// With those of its child graphs. The driver does not give the bodies of conditional nodes.
void list_nodes(CUgraph graph, std::vector<CUgraphNode>& all) {
  for (CUgraphNode node : outer_nodes_of(graph)) {
    all.push_back(node);
    CUgraph child = nullptr;
    if (type_of(node) == CU_GRAPH_NODE_TYPE_GRAPH && NV(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS)
      list_nodes(child, all);
  }
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::vector<CUgraphNode> nodes;
  if (graph != nullptr) list_nodes(graph, nodes);
  return nodes;
}

int64_t bytes_moved_by(CUgraphNode node, CUgraphNodeType type) {
  if (CUDA_MEMCPY3D copy{};
      type == CU_GRAPH_NODE_TYPE_MEMCPY && NV(cuGraphMemcpyNodeGetParams)(node, &copy) == CUDA_SUCCESS)
    return static_cast<int64_t>(copy.WidthInBytes * copy.Height * copy.Depth);
  if (CUDA_MEMSET_NODE_PARAMS fill{};
      type == CU_GRAPH_NODE_TYPE_MEMSET && NV(cuGraphMemsetNodeGetParams)(node, &fill) == CUDA_SUCCESS)
    return static_cast<int64_t>(fill.elementSize * fill.width * fill.height);
  return 0;
}

std::shared_ptr<const KernelCall> call_of(CUgraphNode node, Catalog& catalog, Modules& modules) {
  const KernelLaunch launch = launch_of(node);
  const char* symbol = nullptr;
  if (launch.function == nullptr || NV(cuFuncGetName)(&symbol, function_of(launch)) != CUDA_SUCCESS) return nullptr;
  return std::make_shared<KernelCall>(describe_call(launch, catalog.signature(symbol), &modules));
}

bool is_own_kernel_node(CUgraphNode node) {
  CUfunction function = launch_of(node).function;
  const char* symbol = nullptr;
  return function != nullptr && NV(cuFuncGetName)(&symbol, function) == CUDA_SUCCESS && is_own_kernel(symbol);
}

}  // namespace

CUgraphNodeType type_of(CUgraphNode node) {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  NV(cuGraphNodeGetType)(node, &type);
  return type;
}

KernelLaunch launch_of(CUgraphNode node) {
  CUDA_KERNEL_NODE_PARAMS given{};
  if (NV(cuGraphKernelNodeGetParams)(node, &given) != CUDA_SUCCESS) return {};
  return launch_of_node(given);
}

std::vector<CUgraphNode> outer_nodes_of(CUgraph graph) {
  size_t count = 0;
  NV(cuGraphGetNodes)(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) NV(cuGraphGetNodes)(graph, nodes.data(), &count);
  return nodes;
}

std::vector<CUgraphNode> programs_nodes_of(CUgraph graph) {
  std::vector<CUgraphNode> nodes = outer_nodes_of(graph);
  std::erase_if(
      nodes, [](CUgraphNode node) { return type_of(node) == CU_GRAPH_NODE_TYPE_KERNEL && is_own_kernel_node(node); });
  return nodes;
}

void Graphs::expect_nodes(GraphNode node) { delete std::exchange(expected_node, new GraphNode(std::move(node))); }

void Graphs::end_call() { delete std::exchange(expected_node, nullptr); }

void Graphs::take_created(const CUpti_GraphData& data) {
  take_destroyed(data);
  GraphNode facts = expected_node != nullptr ? *expected_node : GraphNode();
  facts.type = data.nodeType;
  put(data.node, std::move(facts));
}

void Graphs::take_cloned(const CUpti_GraphData& data) {
  const GraphNode facts = node(id_of(data.originalNode));
  put(data.node, facts);
  if (clones != nullptr && does_work(facts.type)) (*clones)[data.node] = facts;
}

void Graphs::take_destroyed(const CUpti_GraphData& data) {
  if (clones != nullptr) clones->erase(data.node);
}

void Graphs::describe_nodes(CUgraph graph, Catalog& catalog, Modules* modules) {
  delete std::exchange(clones, nullptr);
  for (CUgraphNode each : nodes_of(graph)) {
    GraphNode facts = node(id_of(each));
    facts.type = type_of(each);
    if (facts.type == CU_GRAPH_NODE_TYPE_GRAPH && clones == nullptr) clones = new std::map<CUgraphNode, GraphNode>;
    facts.bytes = bytes_moved_by(each, facts.type);
    if (facts.type == CU_GRAPH_NODE_TYPE_KERNEL && !facts.call && modules != nullptr)
      facts.call = call_of(each, catalog, *modules);
    put(each, std::move(facts));
  }
}

GraphNode Graphs::number_node(CUgraphNode node, int64_t number) {
  GraphNode facts = this->node(id_of(node));
  facts.number = number;
  put(node, facts);
  return facts;
}

void Graphs::add_executable(CUgraphExec executable, CUgraph graph, bool may_hold_own_kernels) {
  // The driver has moved the nodes of child graphs into their parent, under new ids of which no callback tells.
  if (const std::unique_ptr<std::map<CUgraphNode, GraphNode>> moved(std::exchange(clones, nullptr)); moved) {
    for (const auto& [clone, facts] : *moved) put(clone, facts);
  }
  GraphSize size;
  std::vector<GraphNode> exchanging;
  for (CUgraphNode each : nodes_of(graph)) {
    const CUgraphNodeType type = type_of(each);
    size.kernel_count +=
        type == CU_GRAPH_NODE_TYPE_KERNEL && !(may_hold_own_kernels && is_own_kernel_node(each)) ? 1 : 0;
    size.starts_with_condition |= type == CU_GRAPH_NODE_TYPE_CONDITIONAL && size.kernel_count == 0;
    if (GraphNode facts = node(id_of(each)); facts.exchange && type == CU_GRAPH_NODE_TYPE_KERNEL)
      exchanging.push_back(std::move(facts));
    size.has_conditions |= type == CU_GRAPH_NODE_TYPE_CONDITIONAL;
  }
  const std::scoped_lock lock(mutex_);
  executables_[executable] = {size, {}, std::move(exchanging)};
}

void Graphs::remove_executable(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  executables_.erase(executable);
}

void Graphs::set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled) {
  if (type_of(node) != CU_GRAPH_NODE_TYPE_KERNEL) return;
  const std::scoped_lock lock(mutex_);
  std::set<CUgraphNode>& disabled = executables_[executable].disabled_kernels;
  if (is_enabled) {
    disabled.erase(node);
  } else {
    disabled.insert(node);
  }
}

GraphSize Graphs::size_of(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  const auto found = executables_.find(executable);
  if (found == executables_.end()) return {};
  const auto& [size, disabled, exchanging] = found->second;
  return {std::max<int64_t>(size.kernel_count - std::ssize(disabled), 0), size.has_conditions,
          size.starts_with_condition};
}

std::vector<GraphNode> Graphs::exchanging_nodes_of(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  const auto found = executables_.find(executable);
  return found != executables_.end() ? found->second.exchanging_nodes : std::vector<GraphNode>();
}

void Graphs::put(CUgraphNode node, GraphNode facts) {
  const uint64_t id = id_of(node);
  const std::scoped_lock lock(mutex_);
  nodes_.put(id, std::move(facts));
}

GraphNode Graphs::node(uint64_t id) {
  if (id == 0) return {};
  const std::scoped_lock lock(mutex_);
  const GraphNode* found = nodes_.find(id);
  return found != nullptr ? *found : GraphNode();
}

}  // namespace wg::cuda_recorder
