// What the views that paint themselves have in common.
#pragma once

#include <QPainter>
#include <cmath>

#include "views/common/shortening.h"

namespace wg {

// The smallest of 1, 2 and 5 times a power of ten that is at least `least`.
inline double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (double step : {power, 2 * power, 5 * power}) {
    if (step >= least) return step;
  }
  return 10 * power;
}

// Names are paths whose parts are split by slashes or dots. A list and its index, as in "layer.0", are one part.
inline bool ends_part(QStringView name, qsizetype at) {
  return at + 1 < name.size() && (name[at] == '/' || (name[at] == '.' && !name[at + 1].isDigit()));
}

inline QString last_part(const QString& name) {
  qsizetype start = name.size();
  while (start > 0 && !ends_part(name, start - 1)) --start;
  return name.mid(start);
}

// The name from the first part that it shares with neither neighbour: "query/MatMul" beside ".../key/MatMul".
inline QString telling_parts(const QString& name, const QString& before, const QString& after) {
  qsizetype start = name.startsWith('/') ? 1 : 0;
  for (const QString* other : {&before, &after}) {
    for (qsizetype at = 0; at < std::min(name.size(), other->size()) && name[at] == (*other)[at]; ++at) {
      if (ends_part(name, at)) start = std::max(start, at + 1);
    }
  }
  // PyTorch's newer exporter starts every name alike.
  return start == 0 && name.startsWith("node_") ? name.mid(5) : name.mid(start);
}

inline bool has_room_for_name(const QPainter& painter, const QRectF& box) {
  const int line = painter.fontMetrics().height();
  return box.width() >= line + 2 && box.height() >= line - 2;
}

// As many whole parts of the name as fit in the box, or else what fits of the first.
inline void draw_name(QPainter& painter, const QRectF& box, QString name, const QColor& colour) {
  if (!has_room_for_name(painter, box)) return;
  const QRectF room = box.adjusted(4, 0, -3, 0);
  const QFontMetrics metrics = painter.fontMetrics();
  constexpr qsizetype kLongestName = 256;
  name.truncate(kLongestName);
  for (qsizetype at = name.size() - 1; at > 0; --at) {
    if (ends_part(name, at) && metrics.horizontalAdvance(name) > room.width()) name.truncate(at);
  }
  painter.setPen(colour);
  painter.drawText(room, Qt::AlignVCenter | Qt::TextSingleLine,
                   shortened_for_box(name, metrics, qRound(room.width()) + 1));
}

// Text on any of kind_colour()'s colours.
inline constexpr QRgb kInk = 0x161b22;

}  // namespace wg
