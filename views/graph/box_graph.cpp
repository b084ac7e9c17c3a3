#include "views/graph/box_graph.h"

#include "engine/base/error.h"
#include "views/common/painting.h"
#include "views/common/theme.h"

namespace wg {
namespace {

constexpr size_t kMostBoxes = 20'000;
constexpr size_t kMostEdges = 60'000;
constexpr double kPadding = 7;
// Below these scales, text is too small to read and boxes are mere blocks of colour.
constexpr double kTextScale = 0.42;
constexpr double kBlockScale = 0.2;

double scale_of(const QPainter& painter) { return painter.worldTransform().m11(); }

QPen pixel_pen(const QColor& colour, double width) {
  QPen pen(colour, width);
  pen.setCosmetic(true);
  return pen;
}

QColor line_colour() { return blend(theme().border, theme().muted, 0.55); }

}  // namespace

BoxGraph::BoxGraph(const std::vector<QSizeF>& sizes, GraphEdges edges, const Progress& progress)
    : edges_(std::move(edges)) {
  if (sizes.size() > kMostBoxes || edges_.size() > kMostEdges) {
    throw bad_input("this graph has {} boxes and {} edges, and the most that can be drawn are {} and {}", sizes.size(),
                    edges_.size(), kMostBoxes, kMostEdges);
  }
  if (sizes.empty()) return;
  layout_ = lay_out(sizes, edges_, progress);
  for (const QRectF& box : layout_.boxes) bounds_ |= box;
  for (const QPolygonF& curve : layout_.curves) {
    QPainterPath& path = paths_.emplace_back(curve[0]);
    for (qsizetype i = 1; i + 2 < curve.size(); i += 3) path.cubicTo(curve[i], curve[i + 1], curve[i + 2]);
    bounds_ |= path.controlPointRect();
  }
}

std::optional<size_t> BoxGraph::box_at(const QPointF& point) const {
  for (size_t box = 0; box < layout_.boxes.size(); ++box) {
    if (layout_.boxes[box].contains(point)) return box;
  }
  return std::nullopt;
}

void BoxGraph::paint_edges(QPainter& painter, const QRectF& area, const Look& look) const {
  constexpr size_t kMostCurves = 1000;
  std::vector<size_t> plain;
  std::vector<size_t> marked;
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (paths_[i].controlPointRect().adjusted(-4, 0, 4, 0).intersects(area))
      (look.is_marked(edges_[i]) ? marked : plain).push_back(i);
  }
  for (const std::vector<size_t>* edges : {&plain, &marked}) {
    // A thicket of smooth curves would hold the window up, and none of them could be followed anyway.
    const bool is_thicket = edges->size() > kMostCurves;
    const bool is_fine = scale_of(painter) >= kBlockScale && !is_thicket;
    const QColor colour = edges == &marked ? theme().accent : line_colour();
    painter.setRenderHint(QPainter::Antialiasing, is_fine);
    painter.setPen(pixel_pen(colour, edges == &marked && is_fine ? 2 : 1));
    for (const size_t i : *edges) {
      const QPolygonF& curve = layout_.curves[i];
      painter.setBrush(Qt::NoBrush);
      is_thicket ? painter.drawLine(curve.first(), curve.last()) : painter.drawPath(paths_[i]);
      if (!is_fine) continue;
      QLineF shaft(curve.last(), curve[curve.size() - 2]);
      shaft.setLength(7);
      const QPointF across = QPointF(shaft.dy(), -shaft.dx()) * 0.45;
      painter.setBrush(colour);
      painter.drawPolygon(QPolygonF{shaft.p1(), shaft.p2() + across, shaft.p2() - across});
    }
  }
}

void BoxGraph::paint(QPainter& painter, const QRectF& area, const Look& look) const {
  const bool is_close = scale_of(painter) >= kBlockScale;
  QFont font = painter.font();
  font.setPixelSize(12);
  font.setHintingPreference(QFont::PreferNoHinting);
  painter.setFont(font);
  paint_edges(painter, area, look);
  painter.setRenderHint(QPainter::Antialiasing, is_close);
  const QColor plain = blend(theme().raised, theme().border, is_close ? 0.4 : 1);
  const double pixel = 1 / scale_of(painter);
  // The whole of a long chain would be a hairline.
  const double least_width = (bounds_.width() < 100 * pixel ? 40 : 1) * pixel;
  for (size_t box = 0; box < layout_.boxes.size(); ++box) {
    const QRectF& frame = layout_.boxes[box];
    if (!frame.intersects(area)) continue;
    const QColor own = look.colour_of(box);
    if (is_close) {
      look.paint_box(painter, box, own.isValid() ? own : plain);
      continue;
    }
    QRectF block({}, frame.size().expandedTo({least_width, pixel}));
    block.moveCenter(frame.center());
    painter.fillRect(block, own.isValid() ? own : plain);
  }
  if (!look.selected) return;
  painter.setPen(pixel_pen(theme().accent, 2));
  painter.setBrush(Qt::NoBrush);
  QRectF outline({}, layout_.boxes[*look.selected].size().expandedTo({least_width, pixel}) + QSizeF(2, 2) * pixel);
  outline.moveCenter(layout_.boxes[*look.selected].center());
  painter.drawRoundedRect(outline, 6, 6);
}

bool paint_card(QPainter& painter, const QRectF& frame, const QColor& colour, const QString& title,
                const QString& figure) {
  painter.setPen(pixel_pen(line_colour(), 1));
  painter.setBrush(colour);
  painter.drawRoundedRect(frame, 5, 5);
  if (scale_of(painter) < kTextScale) return false;
  if (const QRectF body = frame.adjusted(1, BoxGraph::kHeadingHeight, -1, -1); body.height() > 8) {
    painter.setPen(Qt::NoPen);
    painter.setBrush(theme().base);
    painter.drawRoundedRect(body, 4, 4);
    painter.drawRect(body.adjusted(0, 0, 0, -8));
  }
  const bool is_bare = frame.height() < BoxGraph::kHeadingHeight + BoxGraph::kLineHeight;
  QRectF line(frame.left() + kPadding, frame.top(), frame.width() - 2 * kPadding,
              is_bare ? frame.height() : BoxGraph::kHeadingHeight);
  const QColor ink = qGray(colour.rgb()) > 150 ? QColor(kInk) : QColor(Qt::white);
  put_text(painter, line, Qt::AlignRight, figure, ink);
  put_text(painter, line, Qt::AlignLeft, title, ink);
  return true;
}

void paint_pill(QPainter& painter, const QRectF& frame, const QString& name, const QString& layout) {
  painter.setPen(pixel_pen(line_colour(), 1));
  painter.setBrush(theme().window);
  painter.drawRoundedRect(frame, frame.height() / 2, frame.height() / 2);
  if (scale_of(painter) < kTextScale) return;
  QRectF line = frame.adjusted(11, 0, -11, 0);
  put_text(painter, line, Qt::AlignRight, layout, theme().type);
  put_text(painter, line, Qt::AlignLeft, name, theme().text);
}

QRectF card_line(const QRectF& frame, size_t row) {
  return {frame.left() + kPadding, frame.top() + BoxGraph::kHeadingHeight + 3 + BoxGraph::kLineHeight * double(row),
          frame.width() - 2 * kPadding, BoxGraph::kLineHeight};
}

void put_text(QPainter& painter, QRectF& line, Qt::Alignment side, const QString& text, const QColor& colour) {
  const QString shown = shortened(text, painter.fontMetrics(), qRound(line.width()));
  painter.setPen(colour);
  painter.drawText(line, static_cast<int>(side | Qt::AlignVCenter) | Qt::TextSingleLine | Qt::TextDontClip, shown);
  const double taken = painter.fontMetrics().horizontalAdvance(shown) + kPadding;
  side == Qt::AlignLeft ? line.setLeft(line.left() + taken) : line.setRight(line.right() - taken);
}

}  // namespace wg
