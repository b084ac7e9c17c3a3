// A slice's heat map over its value's histogram.
#pragma once

#include <QTimer>
#include <QWidget>

#include "views/tensor/value_model.h"
#include "views/tensor/value_scale.h"

class QCPBars;
class QCPColorScale;
class QCustomPlot;

namespace wg {

class HeatLayer;
struct HeatPicture;

// The colours that no finite value has.
inline constexpr QRgb kNanColour = 0xffff2bd1;
inline constexpr QRgb kInfColour = 0xffff5a1f;

class TensorPlots : public QWidget {
 public:
  using Picked = std::function<void(int64_t row, int64_t column)>;

  TensorPlots(Picked picked, const Jobs::Failed& failed, bool has_histogram = true);

  void set_slice(ShownSlice shown);
  void set_scale(const ScaleChoice& choice);
  void mark(int64_t row, int64_t column);

 protected:
  void changeEvent(QEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void restyle();
  void fit();
  void load_heat_map();
  void load_every_element(const capture::Region& region, const QSize& cells);
  void show_heat_map(const HeatPicture& picture, bool is_sample);
  void load_histogram();

  ShownSlice shown_;
  ScaleChoice choice_;
  bool has_histogram_;
  QCustomPlot* heat_;
  QCPColorScale* scale_;
  HeatLayer* layer_;
  QCustomPlot* histogram_;
  QCPBars* bars_;
  QTimer reload_soon_;
  bool histogram_is_stale_ = false;
  Jobs heat_jobs_, histogram_jobs_;
};

}  // namespace wg
