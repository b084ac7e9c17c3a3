// Groups as boxes that hold their nodes, joined by tensors and coloured by time, error or faults.
#pragma once

#include "views/common/jobs.h"
#include "views/common/session.h"
#include "views/graph/canvas.h"
#include "views/graph/scene.h"

class QComboBox;
class QHBoxLayout;
class QLabel;

namespace wg {

class ContentOrReason;

class GraphCanvas : public BoxCanvas {
 public:
  explicit GraphCanvas(Session& session);

  void set_scene(std::shared_ptr<const GraphScene> scene);
  void set_colouring(Colouring colouring);
  void follow_selection();
  // Where a group's box is on the widget.
  QRectF place_of(Id launch) const;

 protected:
  const BoxGraph* boxes() const override;
  BoxGraph::Look look() const override;
  QString describe(size_t box) const override { return scene_->describe(box); }
  void choose(size_t box) override;
  void open(size_t /*box*/) override { session_.reveal("Tensor"); }

 private:
  Session& session_;
  std::shared_ptr<const GraphScene> scene_;
  Colouring colouring_;
};

class GraphView : public View {
 public:
  explicit GraphView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;
  void changeEvent(QEvent* event) override;

 private:
  void show_colours();

  QComboBox* colour_by_ = nullptr;
  QHBoxLayout* legend_ = nullptr;
  QLabel* size_ = nullptr;
  GraphCanvas* canvas_;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_;
};

}  // namespace wg
