// The pictures of a slice, with their controls: a heat map, or a line along the current row or column.
#pragma once

#include "capture/analysis/values/profiles.h"
#include "views/tensor/plots.h"

class QComboBox;
class QStackedWidget;

namespace wg {

class BandPlot;

class PlotPane : public QWidget {
 public:
  PlotPane(const TensorPlots::Picked& picked, const Jobs::Failed& failed);

  void set_slice(ShownSlice shown);
  void mark(int64_t row, int64_t column);

 private:
  enum Kind { kHeatMap, kAlongRow, kDownColumn };

  capture::ElementLine line() const;
  void load_line();

  QComboBox* kind_;
  QStackedWidget* pages_;
  TensorPlots* heat_;
  BandPlot* line_;
  ShownSlice shown_;
  int64_t row_ = 0;
  int64_t column_ = 0;
  bool is_marked_ = false;
  QTimer reload_soon_;
  Jobs jobs_;
};

}  // namespace wg
