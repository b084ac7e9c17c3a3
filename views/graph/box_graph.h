// Boxes joined by edges, laid out and ready to paint. At full size its unit is a pixel.
#pragma once

#include <QPainter>
#include <QPainterPath>

#include "views/graph/layout.h"

namespace wg {

class BoxGraph {
 public:
  static constexpr double kWidth = 270;
  static constexpr double kHeadingHeight = 22;
  static constexpr double kLineHeight = 16;

  // Takes a while, so it belongs in a job. Throws where the graph is too large to draw.
  BoxGraph(const std::vector<QSizeF>& sizes, GraphEdges edges, const Progress& progress);

  // Of a box with a heading over that many lines, and of one that only names a tensor.
  static QSizeF card_size(size_t lines) { return {kWidth, kHeadingHeight + kLineHeight * double(lines) + 6}; }
  static QSizeF pill_size() { return {kWidth * 0.8, kHeadingHeight + 2}; }

  const GraphLayout& layout() const { return layout_; }
  const QRectF& bounds() const { return bounds_; }
  std::optional<size_t> box_at(const QPointF& point) const;

  struct Look {
    std::optional<size_t> selected;
    std::function<bool(const GraphEdges::value_type&)> is_marked;
    std::function<QColor(size_t box)> colour_of;  // Invalid for a plain box.
    std::function<void(QPainter&, size_t box, const QColor& colour)> paint_box;
  };
  // Paints what lies in `area`, in as much detail as the painter's scale lets be seen.
  void paint(QPainter& painter, const QRectF& area, const Look& look) const;

 private:
  void paint_edges(QPainter& painter, const QRectF& area, const Look& look) const;

  GraphEdges edges_;
  GraphLayout layout_;
  QRectF bounds_;
  std::vector<QPainterPath> paths_;
};

// False where it is too small for text.
bool paint_card(QPainter& painter, const QRectF& frame, const QColor& colour, const QString& title,
                const QString& figure);
void paint_pill(QPainter& painter, const QRectF& frame, const QString& name, const QString& layout);
// The room for a line of text under a card's heading.
QRectF card_line(const QRectF& frame, size_t row);
// Takes the text's room off the left or the right of the line.
void put_text(QPainter& painter, QRectF& line, Qt::Alignment side, const QString& text, const QColor& colour);

}  // namespace wg
