#include "capture/recorders/cuda/graph_outlines.h"

#include <stdexcept>

#include "capture/recorders/cuda/values/kernels.h"
#include "engine/counters/nvidia.h"

namespace wg::cuda_recorder {
namespace {

using OutlineNode = spool::GraphOutline::Node;

// From one index among the nodes to another.
std::vector<std::pair<size_t, size_t>> edges_among(CUgraph graph, const std::vector<CUgraphNode>& nodes) {
  size_t count = 0;
  NV(cuGraphGetEdges_v2)(graph, nullptr, nullptr, nullptr, &count);
  std::vector<CUgraphNode> from(count);
  std::vector<CUgraphNode> to(count);
  std::vector<CUgraphEdgeData> kinds(count);
  if (count == 0 || NV(cuGraphGetEdges_v2)(graph, from.data(), to.data(), kinds.data(), &count) != CUDA_SUCCESS)
    return {};
  std::unordered_map<CUgraphNode, size_t> indices;
  for (CUgraphNode node : nodes) indices.emplace(node, indices.size());
  std::vector<std::pair<size_t, size_t>> edges;
  edges.reserve(count);
  for (size_t edge = 0; edge < count; ++edge) edges.emplace_back(indices.at(from[edge]), indices.at(to[edge]));
  return edges;
}

// Null where the driver does not say.
const char* symbol_of(const KernelLaunch& launch) {
  const char* symbol = nullptr;
  try {
    if (launch.function != nullptr) NV(cuFuncGetName)(&symbol, function_of(launch));
  } catch (const std::runtime_error&) {
    return nullptr;
  }
  return symbol;
}

OutlineNode::Kind outline_kind_of(CUgraphNodeType type) {
  switch (type) {
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return OutlineNode::Kind::Condition;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
    case CU_GRAPH_NODE_TYPE_MEMSET: return OutlineNode::Kind::Transfer;
    case CU_GRAPH_NODE_TYPE_HOST: return OutlineNode::Kind::HostFunction;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return OutlineNode::Kind::Wait;
    default: return OutlineNode::Kind::Other;
  }
}

}  // namespace

int64_t GraphOutlines::add_node(CUgraphNode node, std::vector<int64_t> after, Outline& outline) {
  std::vector<OutlineNode>& all = outline.record.nodes;
  const CUgraphNodeType type = type_of(node);
  OutlineNode added{.kind = outline_kind_of(type), .after = std::move(after)};
  if (CUgraph child = nullptr;
      type == CU_GRAPH_NODE_TYPE_GRAPH && NV(cuGraphChildGraphNodeGetGraph)(node, &child) == CUDA_SUCCESS) {
    const std::vector<int64_t> inner = add_nodes(child, added.after, outline);
    added.after.insert(added.after.end(), inner.begin(), inner.end());
    outline.listed_places[outline.child_places[node] = std::ssize(all)] = inner;
  }
  if (added.kind >= OutlineNode::Kind::Transfer)
    added.start.origin = graphs_.number_node(node, std::ssize(all) + 1).origin;
  const KernelLaunch launch = type == CU_GRAPH_NODE_TYPE_KERNEL ? launch_of(node) : KernelLaunch();
  if (const char* symbol = symbol_of(launch);
      type == CU_GRAPH_NODE_TYPE_KERNEL && (symbol == nullptr || !is_own_kernel(symbol))) {
    added.kind = OutlineNode::Kind::Kernel;
    functions_.describe(launch, symbol, added.start);
    added.start.origin = graphs_.number_node(node, std::ssize(all) + 1).origin;
    outline.kernel_places[node] = std::ssize(all);
  }
  outline.functions.push_back(added.kind == OutlineNode::Kind::Kernel ? launch.function : nullptr);
  all.push_back(std::move(added));
  return std::ssize(all) - 1;
}

// Each node comes after those that it follows, and otherwise as it was added.
std::vector<int64_t> GraphOutlines::add_nodes(CUgraph graph, const std::vector<int64_t>& after, Outline& outline) {
  const std::vector<CUgraphNode> nodes = outer_nodes_of(graph);
  std::vector<std::vector<size_t>> followers(nodes.size());
  std::vector<size_t> leader_counts(nodes.size());
  for (const auto& [from, to] : edges_among(graph, nodes)) {
    followers[from].push_back(to);
    ++leader_counts[to];
  }
  std::set<size_t> ready;
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (leader_counts[index] == 0) ready.insert(index);
  }
  std::vector<std::vector<int64_t>> leaders(nodes.size());
  std::vector<int64_t> places(nodes.size());
  while (!ready.empty()) {
    const size_t index = ready.extract(ready.begin()).value();
    places[index] = add_node(nodes[index], leaders[index].empty() ? after : leaders[index], outline);
    for (const size_t follower : followers[index]) {
      leaders[follower].push_back(places[index]);
      if (leaders[follower].size() == leader_counts[follower]) ready.insert(follower);
    }
  }
  return places;
}

void GraphOutlines::describe(CUgraph graph) {
  Outline outline;
  if (graph != nullptr) outline.listed_places[-1] = add_nodes(graph, {}, outline);
  const std::scoped_lock lock(mutex_);
  described_[graph] = std::move(outline);
}

void GraphOutlines::add_executable(CUgraphExec executable, CUgraph graph) {
  const std::scoped_lock lock(mutex_);
  if (auto described = described_.extract(graph)) executables_[executable] = std::move(described.mapped());
}

void GraphOutlines::withdraw(Outline& outline) {
  if (outline.record.id != 0) spool_.add(spool::GraphOutline{std::exchange(outline.record.id, 0)});
}

void GraphOutlines::remove_executable(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  if (auto removed = executables_.extract(executable)) withdraw(removed.mapped());
}

void GraphOutlines::set_enabled(CUgraphExec executable, CUgraphNode node, bool is_enabled) {
  const std::scoped_lock lock(mutex_);
  Outline& outline = executables_[executable];
  const auto place = outline.kernel_places.find(node);
  if (place == outline.kernel_places.end()) return;
  const OutlineNode::Kind kind = is_enabled ? OutlineNode::Kind::Kernel : OutlineNode::Kind::Other;
  if (std::exchange(outline.record.nodes[place->second].kind, kind) != kind) withdraw(outline);
}

void GraphOutlines::forget_arguments(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  Outline& outline = executables_[executable];
  if (!std::exchange(outline.has_arguments, false)) return;
  for (OutlineNode& node : outline.record.nodes) node.start.arguments.clear();
  withdraw(outline);
}

void GraphOutlines::update(CUgraphExec executable, CUgraph graph) { update_nodes(executable, -1, graph); }

void GraphOutlines::update_child(CUgraphExec executable, CUgraphNode node, CUgraph child) {
  std::unique_lock lock(mutex_);
  const std::map<CUgraphNode, int64_t>& places = executables_[executable].child_places;
  if (!places.contains(node)) return;
  const int64_t place = places.at(node);
  lock.unlock();
  update_nodes(executable, place, child);
}

void GraphOutlines::update_node(CUgraphExec executable, CUgraphNode node, const KernelLaunch& launch) {
  std::unique_lock lock(mutex_);
  const std::map<CUgraphNode, int64_t>& places = executables_[executable].kernel_places;
  if (!places.contains(node)) return;
  const int64_t place = places.at(node);
  lock.unlock();
  update_place(executable, place, launch);
}

void GraphOutlines::update_nodes(CUgraphExec executable, int64_t owner, CUgraph graph) {
  const std::vector<CUgraphNode> nodes = outer_nodes_of(graph);
  std::unique_lock lock(mutex_);
  const std::vector<int64_t> places = executables_[executable].listed_places[owner];
  lock.unlock();
  for (size_t index = 0; index < std::min(nodes.size(), places.size()); ++index) {
    const CUgraphNodeType type = type_of(nodes[index]);
    if (type == CU_GRAPH_NODE_TYPE_KERNEL) update_place(executable, places[index], launch_of(nodes[index]));
    if (CUgraph child = nullptr;
        type == CU_GRAPH_NODE_TYPE_GRAPH && NV(cuGraphChildGraphNodeGetGraph)(nodes[index], &child) == CUDA_SUCCESS)
      update_nodes(executable, places[index], child);
  }
}

// Programs update a graph for each token, and most of its kernels stay as they were.
void GraphOutlines::update_place(CUgraphExec executable, int64_t place, const KernelLaunch& launch) {
  const auto is_same = [](const spool::Extent& one, const spool::Extent& other) {
    return spool::Extent::fields(one) == spool::Extent::fields(other);
  };
  std::unique_lock lock(mutex_);
  const Outline& known = executables_[executable];
  if (place >= std::ssize(known.functions) || known.functions[place] == nullptr || launch.function == nullptr) return;
  spool::KernelStart start = known.record.nodes[place].start;
  if (known.functions[place] == launch.function && is_same(start.grid, launch.grid) &&
      is_same(start.block, launch.block))
    return;
  lock.unlock();
  functions_.describe(launch, symbol_of(launch), start);
  start.arguments.clear();
  lock.lock();
  Outline& outline = executables_[executable];
  if (place >= std::ssize(outline.functions)) return;
  outline.functions[place] = launch.function;
  outline.record.nodes[place].start = std::move(start);
  withdraw(outline);
}

spool::Id GraphOutlines::id_of(CUgraphExec executable) {
  const std::scoped_lock lock(mutex_);
  const auto found = executables_.find(executable);
  if (found == executables_.end() || found->second.record.nodes.empty()) return 0;
  spool::GraphOutline& record = found->second.record;
  if (record.id == 0) {
    record.id = ++count_;
    spool_.add(record);
  }
  return record.id;
}

}  // namespace wg::cuda_recorder
