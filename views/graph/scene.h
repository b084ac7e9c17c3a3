// A capture's graph, with a box to each group and to each of its inputs and outputs.
#pragma once

#include "views/common/session.h"
#include "views/graph/box_graph.h"
#include "views/graph/colouring.h"

namespace wg {

class GraphScene {
 public:
  // Takes a while, so it belongs in a job. Throws where the graph is too large to draw.
  GraphScene(std::shared_ptr<const OpenCapture> capture, const Progress& progress);

  const std::shared_ptr<const OpenCapture>& capture() const { return capture_; }
  const capture::Dataflow& flow() const { return flow_; }
  const BoxGraph& boxes() const { return boxes_; }

  // That of the selected pass's group.
  std::optional<size_t> box_of(const Selection& selection) const;
  QString describe(size_t box) const;

  void paint_box(QPainter& painter, size_t box, const Colouring::Mark& mark) const;

 private:
  std::shared_ptr<const OpenCapture> capture_;
  capture::Dataflow flow_;
  BoxGraph boxes_;
  std::set<Id> faulty_nodes_;
};

}  // namespace wg
