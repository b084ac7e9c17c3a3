#include "views/graph/layout.h"

#include <fmt/core.h>
#include <gvc.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <mutex>
#include <thread>

namespace wg {
namespace {

using namespace std::chrono_literals;

constexpr double kLayerGap = 26;
constexpr double kBoxGap = 24;
// Graphviz adds a box of its own wherever an edge crosses a layer, and its time grows faster than their number.
constexpr int64_t kMostBoxesForGraphviz = 6000;
constexpr auto kPatience = 15s;

// Each box lies as high as its sources allow, but one with no source lies just above its first reader.
std::vector<int64_t> layers_of(size_t count, const GraphEdges& edges) {
  std::vector<int64_t> layers(count);
  for (const auto& edge : edges) layers[edge.to] = std::max(layers[edge.to], layers[edge.from] + 1);
  std::vector<int64_t> first_readers(count, INT64_MAX);
  for (const auto& edge : edges) first_readers[edge.from] = std::min(first_readers[edge.from], layers[edge.to]);
  for (size_t box = 0; box < count; ++box) {
    if (layers[box] == 0 && first_readers[box] != INT64_MAX) layers[box] = first_readers[box] - 1;
  }
  return layers;
}

QPolygonF plain_curve(const QRectF& from, const QRectF& to) {
  const QPointF start(from.center().x(), from.bottom());
  const QPointF end(to.center().x(), to.top());
  const QPointF down(0, kLayerGap / 2);
  const double drop = end.y() - start.y();
  if (drop < 2 * kLayerGap + from.height()) return QList{start, start + down, end - down, end};
  const double side = std::max(from.right(), to.right()) + std::sqrt(drop) / 2;
  const QPointF upper(side, start.y() + kLayerGap);
  const QPointF lower(side, end.y() - kLayerGap);
  return QList{start, start + down, upper - down, upper, upper, lower, lower, lower + down, end - down, end};
}

// Older versions of Graphviz take text that is not const.
void set_attribute(void* object, std::string name, std::string value) {
  std::string none;
  agsafeset(object, name.data(), value.data(), none.data());
}

std::string in_inches(double points) { return fmt::format("{:.4f}", points / 72); }

std::optional<GraphLayout> run_dot(const std::vector<QSizeF>& sizes, const GraphEdges& edges) {
  static GVC_t* const context = gvContext();
  agseterrf([](char* /*message*/) { return 0; });
  std::string name = "flow";
  const std::unique_ptr<Agraph_t, int (*)(Agraph_t*)> graph(agopen(name.data(), Agdirected, nullptr), agclose);
  set_attribute(graph.get(), "ranksep", in_inches(kLayerGap));
  set_attribute(graph.get(), "nodesep", in_inches(kBoxGap));
  // Straightening the edges is the slow part, and the first rounds of it do nearly all the good.
  set_attribute(graph.get(), "nslimit", "4");
  std::vector<Agnode_t*> nodes;
  for (const QSizeF& size : sizes) {
    name = std::to_string(nodes.size());
    nodes.push_back(agnode(graph.get(), name.data(), 1));
    for (const auto& [key, value] : {std::pair<std::string, std::string>{"shape", "box"},
                                     {"label", ""},
                                     {"fixedsize", "true"},
                                     {"width", in_inches(size.width())},
                                     {"height", in_inches(size.height())}}) {
      set_attribute(nodes.back(), key, value);
    }
  }
  std::vector<Agedge_t*> arcs;
  for (const auto& edge : edges) {
    arcs.push_back(agedge(graph.get(), nodes[edge.from], nodes[edge.to], nullptr, 1));
    set_attribute(arcs.back(), "dir", "none");
    // The edge from the pass just before is the spine, which should run straight.
    set_attribute(arcs.back(), "weight", edge.to == edge.from + 1 ? "8" : "1");
  }
  if (gvLayout(context, graph.get(), "dot") != 0) return std::nullopt;

  // Graphviz's y runs upwards.
  const auto point = [](const pointf& at) { return QPointF(at.x, -at.y); };
  GraphLayout layout{.by_graphviz = true};
  for (size_t i = 0; i < sizes.size(); ++i)
    layout.boxes.emplace_back(QPointF(), sizes[i]).moveCenter(point(ND_coord(nodes[i])));
  for (size_t i = 0; i < edges.size(); ++i) {
    const splines* route = ED_spl(arcs[i]);
    QPolygonF curve;
    if (route != nullptr && route->size == 1) {
      for (const pointf& at : std::span(route->list->list, route->list->size)) curve << point(at);
    }
    layout.curves.push_back(curve.size() >= 4 ? curve
                                              : plain_curve(layout.boxes[edges[i].from], layout.boxes[edges[i].to]));
  }
  gvFreeLayout(context, graph.get());
  return layout;
}

// Graphviz cannot be interrupted, so it gets a thread that nothing waits for, not even the end of the program.
std::optional<GraphLayout> lay_out_by_dot(const std::vector<QSizeF>& sizes, const GraphEdges& edges,
                                          const Progress& progress) {
  const auto waiter = std::make_shared<bool>();
  std::packaged_task<std::optional<GraphLayout>()> task([sizes, edges, wanted = std::weak_ptr(waiter)] {
    // Graphviz keeps its state in globals.
    static std::mutex only_one;
    const std::lock_guard lock(only_one);
    return wanted.expired() ? std::nullopt : run_dot(sizes, edges);
  });
  std::future<std::optional<GraphLayout>> result = task.get_future();
  std::thread(std::move(task)).detach();
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (std::chrono::steady_clock::now() < deadline) {
    progress("Laying out", 0, 0);
    if (result.wait_for(20ms) == std::future_status::ready) return result.get();
  }
  return std::nullopt;
}

}  // namespace

GraphLayout lay_out_in_layers(const std::vector<QSizeF>& sizes, const GraphEdges& edges) {
  const std::vector<int64_t> layers = layers_of(sizes.size(), edges);
  std::vector<std::vector<size_t>> rows(sizes.size());
  for (size_t box = 0; box < sizes.size(); ++box) rows[layers[box]].push_back(box);
  GraphLayout layout{std::vector<QRectF>(sizes.size())};
  double top = 0;
  // Order of execution keeps a branch on the same side from one layer to the next.
  for (const std::vector<size_t>& row : rows) {
    double width = -kBoxGap;
    double height = 0;
    for (const size_t box : row) {
      width += sizes[box].width() + kBoxGap;
      height = std::max(height, sizes[box].height());
    }
    double left = -width / 2;
    for (const size_t box : row) {
      layout.boxes[box] = {{left, top}, sizes[box]};
      left += sizes[box].width() + kBoxGap;
    }
    top += height + kLayerGap;
  }
  for (const auto& edge : edges) layout.curves.push_back(plain_curve(layout.boxes[edge.from], layout.boxes[edge.to]));
  return layout;
}

GraphLayout lay_out(const std::vector<QSizeF>& sizes, const GraphEdges& edges, const Progress& progress) {
  const std::vector<int64_t> layers = layers_of(sizes.size(), edges);
  int64_t boxes = std::ssize(sizes);
  for (const auto& edge : edges) boxes += layers[edge.to] - layers[edge.from] - 1;
  if (boxes <= kMostBoxesForGraphviz && std::ssize(edges) <= kMostBoxesForGraphviz) {
    if (std::optional<GraphLayout> layout = lay_out_by_dot(sizes, edges, progress)) return std::move(*layout);
  }
  return lay_out_in_layers(sizes, edges);
}

}  // namespace wg
