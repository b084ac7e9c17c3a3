// A pool's segments at one moment, laid out like lines of text, with its blocks in colour and its gaps empty.
#pragma once

#include <QWidget>

#include "capture/analysis/memory/history.h"
#include "capture/analysis/memory/holdings.h"

namespace wg {

class PoolPlot : public QWidget {
 public:
  PoolPlot();

  void set(std::shared_ptr<const capture::Holdings> holdings, const capture::MemorySeries& series);

  std::function<void(capture::Id stack)> on_double_click;

 protected:
  void paintEvent(QPaintEvent* event) override;
  void mouseDoubleClickEvent(QMouseEvent* event) override;
  bool event(QEvent* event) override;

 private:
  struct Spot {
    const capture::PoolSegment* segment = nullptr;
    const capture::PoolSegment::Block* block = nullptr;  // Null in a gap.
    int64_t size = 0;
  };

  QRectF area() const;
  int row_count() const;
  // From the start of the first segment, as if they all followed one another.
  void fill_bytes(QPainter& painter, int64_t start, int64_t size, const QColor& colour) const;
  Spot spot_at(const QPointF& point) const;

  std::shared_ptr<const capture::Holdings> holdings_ = std::make_shared<capture::Holdings>();
  capture::MemorySeries series_;
  std::vector<size_t> places_;  // Among the series, for each of what is held.
};

}  // namespace wg
