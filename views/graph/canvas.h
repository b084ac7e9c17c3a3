// Shows a graph of boxes with zoom and pan, beside a strip that stands for the graph's whole length.
#pragma once

#include <QWidget>

#include "views/graph/box_graph.h"

namespace wg {

class BoxCanvas : public QWidget {
 public:
  BoxCanvas();

  std::optional<size_t> selected() const { return selected_; }
  void fit();
  // At full size, around the selected box.
  void close_in();
  // Where a box is on the widget.
  QRectF place_of_box(size_t box) const { return to_widget().mapRect(boxes()->layout().boxes[box]); }

 protected:
  // Null while there is nothing to show.
  virtual const BoxGraph* boxes() const = 0;
  virtual BoxGraph::Look look() const = 0;
  virtual QString describe(size_t box) const = 0;
  // A click and a double click.
  virtual void choose(size_t box) = 0;
  virtual void open(size_t /*box*/) { close_in(); }

  // Brings it into sight, if it is another than before.
  void set_selected(std::optional<size_t> box);

  void paintEvent(QPaintEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  bool event(QEvent* event) override;

 private:
  bool is_current() const { return boxes() != nullptr; }
  QRectF stage() const;
  QRectF strip() const;
  QTransform to_widget() const;
  QRectF visible_area() const { return to_widget().inverted().mapRect(stage()); }
  std::optional<size_t> box_at(const QPointF& point) const;
  double fitting_scale() const;
  void move_to(const QPointF& centre);
  void zoom(double factor, const QPointF& fixed);
  void paint_strip(QPainter& painter) const;

  std::optional<size_t> selected_;
  QPointF centre_;  // In the graph.
  double scale_ = 1;
  QPointF pressed_at_;
  QPointF centre_when_pressed_;
  bool dragged_ = false;
  bool is_clicking_ = false;
};

}  // namespace wg
