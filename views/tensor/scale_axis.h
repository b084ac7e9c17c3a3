// Labels an axis that runs from 0 to 1 with the values of a scale.
#pragma once

#include "views/common/plot_style.h"
#include "views/tensor/value_scale.h"

namespace wg {

inline void label_axis(QCPAxis& axis, const ValueScale& scale, int pixels) {
  const auto ticker = QSharedPointer<QCPAxisTickerText>::create();
  std::vector<double> ticks = scale.ticks(std::clamp(pixels / 22, 2, 7));
  if (ticks.size() < 2) ticks = {scale.low(), scale.high()};
  // A narrow range far from 0 takes more digits.
  int digits = 3;
  while (digits < 15 && ticks.size() > 1 && format_value(ticks[0], digits) == format_value(ticks[1], digits)) ++digits;
  for (const double tick : ticks) ticker->addTick(scale.share_of(tick), format_value(tick, digits));
  axis.setTicker(ticker);
}

}  // namespace wg
