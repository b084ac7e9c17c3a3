// Places the boxes of a graph from top to bottom, and routes its edges.
#pragma once

#include <QPolygonF>
#include <QRectF>

#include "capture/analysis/memory/dataflow.h"

namespace wg {

using GraphEdges = std::vector<capture::Dataflow::Edge>;

struct GraphLayout {
  std::vector<QRectF> boxes;
  // For each edge, from the bottom of a box to the top of another: a point, then three for each cubic curve.
  std::vector<QPolygonF> curves;
  bool by_graphviz = false;
};

// By Graphviz, or else by lay_out_in_layers() where that would take too long or fails. Ends at once when `progress`
// throws. Graphviz sees numbers alone, never a name.
GraphLayout lay_out(const std::vector<QSizeF>& sizes, const GraphEdges& edges, const Progress& progress);

// In next to linear time. Edges that skip a layer go round the side, and may cross boxes.
GraphLayout lay_out_in_layers(const std::vector<QSizeF>& sizes, const GraphEdges& edges);

}  // namespace wg
