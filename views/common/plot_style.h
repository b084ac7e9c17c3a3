// The look that the axes of every QCustomPlot share.
#pragma once

#include <qcustomplot.h>

#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

inline void style_axis(QCPAxis& axis, const QFont& font) {
  axis.setBasePen(Qt::NoPen);
  axis.setTickPen(theme().border);
  axis.setTickLength(0, 3);
  axis.setSubTicks(false);
  axis.setTickLabelColor(theme().muted);
  axis.setTickLabelFont(font);
  axis.setTickLabelPadding(2);
}

// Ticks at whole numbers.
class IndexTicker : public QCPAxisTicker {
 protected:
  double getTickStep(const QCPRange& range) override {
    return std::max(1.0, round_step(range.size() / (tickCount() + 1)));
  }
  QString getTickLabel(double tick, const QLocale& /*locale*/, QChar /*format*/, int /*precision*/) override {
    return format_value(tick + 0.0);
  }
};

}  // namespace wg
