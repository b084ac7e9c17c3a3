// Minima, maxima and means along an axis of whole numbers, with marks where there is a NaN or an infinity.
#pragma once

#include <QWidget>

#include "capture/analysis/values/profiles.h"
#include "views/tensor/value_scale.h"

class QCPGraph;
class QCPItemStraightLine;
class QCustomPlot;

namespace wg {

class BandPlot : public QWidget {
 public:
  explicit BandPlot(const QString& name);

  // Zooming stays within these places. It zooms out if they have changed.
  void set_axis(const QString& title, int64_t first, int64_t last);
  void set_points(std::vector<capture::ProfilePoint> points);
  void set_scale(const ScaleChoice& choice);
  void mark(std::optional<int64_t> place);
  // The first place that is shown, and the one after the last.
  std::pair<int64_t, int64_t> visible() const;

  std::function<void(const capture::ProfilePoint&)> on_pick = [](const capture::ProfilePoint& /*point*/) {};
  std::function<void()> on_zoom = [] {};

 protected:
  void changeEvent(QEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void restyle();
  void redraw();
  void fit();
  const capture::ProfilePoint* point_near(double x) const;

  QCustomPlot* plot_;
  QCPGraph* min_;
  QCPGraph* max_;
  QCPGraph* mean_;
  QCPGraph* nans_;
  QCPGraph* infs_;
  QCPItemStraightLine* marker_;
  std::pair<int64_t, int64_t> bounds_{0, -1};
  std::vector<capture::ProfilePoint> points_;
  ScaleChoice choice_;
};

}  // namespace wg
