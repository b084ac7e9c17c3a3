// Points under a device's ceilings, on logarithmic axes of FLOPs for each byte and for each second.
#pragma once

#include <qcustomplot.h>

#include <functional>
#include <optional>
#include <vector>

#include "capture/analysis/time/device.h"

namespace wg {

class RooflinePlot : public QCustomPlot {
 public:
  struct Point {
    double bytes_per_second = 0;  // This or the next may be 0, but not both.
    double flops_per_second = 0;
    double time_ns = 0;
    QColor colour;
    QString tooltip;  // Plain text.

    // Such a point is drawn hollow, at the end of the scale.
    bool is_off_scale() const;
  };

  RooflinePlot();

  // The largest points come first, so that none hides another.
  void show_points(const capture::DeviceFacts& device, std::vector<Point> points);
  void mark(std::optional<size_t> point);
  std::optional<size_t> marked() const { return marked_; }
  QPointF centre_of(size_t point) const;
  void fit();

  std::function<void(size_t point)> on_click = [](size_t /*point*/) {};

 protected:
  bool event(QEvent* event) override;

 private:
  class Drawing;
  void restyle();
  static QPointF place_of(const Point& point);
  QPointF pixel_of(QPointF place) const;
  double radius_of(const Point& point) const;
  std::optional<size_t> point_at(QPointF pixel) const;
  void draw_ceilings(QPainter& painter) const;
  void draw_points(QPainter& painter) const;

  capture::DeviceFacts device_;
  std::vector<Point> points_;
  std::optional<size_t> marked_;
  QPointF pressed_at_;
};

}  // namespace wg
