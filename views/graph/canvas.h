// Shows a scene with zoom and pan, beside a strip that stands for the graph's whole length.
#pragma once

#include "views/graph/scene.h"

namespace wg {

class GraphCanvas : public QWidget {
 public:
  explicit GraphCanvas(Session& session);

  void set_scene(std::shared_ptr<const GraphScene> scene);
  void set_colouring(Colouring colouring);
  // Brings the selected group into sight, if it is another than before.
  void follow_selection();
  void fit();
  // At full size, around the selected group.
  void close_in();

  // Where a group's box is on the widget.
  QRectF place_of(Id launch) const;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  bool event(QEvent* event) override;

 private:
  bool is_current() const { return scene_ && scene_->capture() == session_.capture(); }
  QRectF stage() const;
  QRectF strip() const;
  QTransform to_widget() const;
  QRectF visible_area() const { return to_widget().inverted().mapRect(stage()); }
  std::optional<size_t> box_at(const QPointF& point) const;
  double fitting_scale() const;
  void move_to(const QPointF& centre);
  void zoom(double factor, const QPointF& fixed);
  void paint_strip(QPainter& painter) const;

  Session& session_;
  std::shared_ptr<const GraphScene> scene_;
  Colouring colouring_;
  std::optional<size_t> selected_;
  QPointF centre_;  // In the scene.
  double scale_ = 1;
  QPointF pressed_at_;
  QPointF centre_when_pressed_;
  bool dragged_ = false;
};

}  // namespace wg
