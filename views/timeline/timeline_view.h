// The passes of a typical run: a lane to a queue or a thread with its labels above, zoomed with the wheel or WASD.
#pragma once

#include "views/common/session.h"

namespace wg {

class TimelineView : public View {
 public:
  // The callback follows each new capture, whose labels and queues set the minimum height.
  TimelineView(Session& session, std::function<void()> height_changed);

 protected:
  void capture_changed() override;
  void range_changed() override { update(); }
  void selection_changed() override;

  bool event(QEvent* event) override;
  void paintEvent(QPaintEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;

 private:
  capture::Viewport viewport() const;
  double x_of(double time_ns) const;
  double time_at(double x) const;
  int row_height() const { return fontMetrics().height() + 4; }
  int lane_height() const { return row_height() + 8; }
  void place_lanes();
  QString lane_name(size_t lane) const;
  size_t lane_count() const { return lane_tops_.size(); }
  int label_depths(size_t lane) const;
  int labels_top(size_t lane) const;
  std::optional<size_t> lane_at(double y) const;
  QRectF span_rect(int64_t start_ns, int64_t end_ns, int top, int height) const;
  QRectF lane_rect(int64_t start_ns, int64_t end_ns, size_t lane) const;
  QRectF label_rect(const capture::TimelineMark& label, int depth) const;
  std::optional<capture::TimelineBlock> block_at(const QPointF& point) const;
  std::optional<capture::TimelineMark> mark_at(const QPointF& point) const;
  QString tooltip_at(const QPointF& point) const;

  void show_span(double start_ns, double length_ns);
  void fit();
  void frame(int64_t start_ns, int64_t end_ns, double margin);
  void close_in(bool with_call);
  void zoom(double factor, double x);
  void pan(double pixels);

  void paint_ruler(QPainter& painter) const;
  void paint_marks(QPainter& painter, size_t lane) const;
  void paint_blocks(QPainter& painter, size_t lane) const;
  void paint_selection(QPainter& painter) const;
  void paint_range(QPainter& painter) const;

  std::function<void()> height_changed_;
  int gutter_ = 0;
  std::vector<int> lane_tops_;  // Below their labels.
  TimeRange visible_;
  QPointF pressed_at_;
  bool ignores_release_ = false;
  std::optional<TimeRange> dragged_;
};

}  // namespace wg
