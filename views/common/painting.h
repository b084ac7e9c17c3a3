// What the views that paint themselves have in common.
#pragma once

#include <QPainter>
#include <cmath>

namespace wg {

// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
inline double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (double step : {power, 2 * power, 5 * power}) {
    if (step >= least) return step;
  }
  return 10 * power;
}

// As much of the name's end as fits in the box, since that is where the names of a model differ.
inline void draw_name(QPainter& painter, const QRectF& box, const QString& name, const QColor& colour) {
  const QRectF room = box.adjusted(4, 0, -3, 0);
  const QFontMetrics metrics = painter.fontMetrics();
  if (room.width() < metrics.height() * 2 || room.height() < metrics.height() - 2) return;
  painter.setPen(colour);
  painter.drawText(room, Qt::AlignVCenter | Qt::TextSingleLine,
                   metrics.elidedText(name, Qt::ElideLeft, qRound(room.width())));
}

// Text on any of kind_colour()'s colours.
inline constexpr QRgb kInk = 0x161b22;

}  // namespace wg
