// A capture's graph, laid out and ready to paint. At full size its unit is a pixel.
#pragma once

#include <QPainterPath>

#include "views/common/session.h"
#include "views/graph/colouring.h"
#include "views/graph/layout.h"

class QPainter;

namespace wg {

class GraphScene {
 public:
  // Takes a while, so it belongs in a job. Throws where the graph is too large to draw.
  GraphScene(std::shared_ptr<const OpenCapture> capture, const Progress& progress);

  const std::shared_ptr<const OpenCapture>& capture() const { return capture_; }
  const capture::Dataflow& flow() const { return flow_; }
  const GraphLayout& layout() const { return layout_; }
  const QRectF& bounds() const { return bounds_; }

  std::optional<size_t> box_at(const QPointF& point) const;
  // That of the selected pass's group.
  std::optional<size_t> box_of(const Selection& selection) const;
  QString describe(size_t box) const;

  struct Highlight {
    std::optional<size_t> box;
    Id tensor = 0;
  };
  // Paints what lies in `area`, in as much detail as the painter's scale lets be seen.
  void paint(QPainter& painter, const QRectF& area, const Colouring& colouring, const Highlight& highlight) const;

 private:
  void paint_edges(QPainter& painter, const QRectF& area, const Highlight& highlight) const;
  void paint_group(QPainter& painter, size_t box, const Colouring::Mark& mark) const;
  void paint_tensor(QPainter& painter, size_t box) const;

  std::shared_ptr<const OpenCapture> capture_;
  capture::Dataflow flow_;
  GraphLayout layout_;
  QRectF bounds_;
  std::vector<QPainterPath> paths_;
  std::set<Id> faulty_nodes_;
};

}  // namespace wg
