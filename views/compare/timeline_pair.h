// Both captures' passes on one scale of time, A above B, coloured by how their time changed.
#pragma once

#include <QWidget>

#include "views/compare/compare_rows.h"

namespace wg {

class TimelinePair : public QWidget {
 public:
  explicit TimelinePair(std::function<void(size_t match)> chosen);

  void set(std::shared_ptr<const Compared> compared);
  void mark(size_t match);

 protected:
  void paintEvent(QPaintEvent* event) override;
  void wheelEvent(QWheelEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  bool event(QEvent* event) override;

 private:
  struct Box {
    QRectF area;
    size_t match = 0;
    int64_t duration_ns = 0;
  };

  QRectF row_of(size_t side) const;
  double whole_ns() const;
  void show_span(double from_ns, double span_ns);
  std::vector<Box> boxes_of(size_t side) const;
  std::optional<Box> box_at(const QPointF& point) const;
  QColor colour_of(size_t match) const;

  std::function<void(size_t match)> chosen_;
  std::shared_ptr<const Compared> compared_;
  size_t marked_ = capture::Alignment::kNone;
  double from_ns_ = 0;  // From the start of each side's stretch.
  double span_ns_ = 1;
  double pressed_x_ = 0;
  double pressed_from_ns_ = 0;
};

}  // namespace wg
