// A program's live memory as stacked series, in the order of its allocations, with its iterations along the axis.
#pragma once

#include <QWidget>

#include "capture/analysis/memory/growth.h"
#include "capture/analysis/memory/history.h"

namespace wg {

// The same in the plot, the table and the pool. The place past the last is grey.
QColor series_colour(const capture::MemorySeries& series, size_t place);

class UsagePlot : public QWidget {
 public:
  struct Content {
    capture::MemorySeries series;
    std::vector<capture::MemoryColumn> columns;
    std::vector<capture::IterationMemory> iterations;
    int64_t peak_ns = 0;
    std::optional<int64_t> refusal_ns;
    bool has_pool = false;
  };

  UsagePlot();

  void set(Content content);
  void set_moment(int64_t time_ns);

  std::function<void(int64_t time_ns)> on_click;
  std::function<void(int64_t from_ns, int64_t until_ns)> on_drag;
  std::function<void()> on_double_click;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mousePressEvent(QMouseEvent* event) override;
  void mouseMoveEvent(QMouseEvent* event) override;
  void mouseReleaseEvent(QMouseEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  bool event(QEvent* event) override;

 private:
  QRectF area() const;
  double x_of(double column) const;
  double y_of(int64_t bytes) const;
  // The fullest of those under the pixel.
  const capture::MemoryColumn& column_at(double x) const;
  // Nothing outside what is shown.
  std::optional<double> x_of_time(int64_t time_ns) const;
  void paint_axes(QPainter& painter) const;
  void paint_series(QPainter& painter) const;
  void paint_marks(QPainter& painter) const;
  QString describe_point(const QPointF& point) const;

  Content content_;
  int64_t top_bytes_ = 1;
  int64_t moment_ns_ = 0;
  std::optional<std::pair<double, double>> drag_;
};

}  // namespace wg
