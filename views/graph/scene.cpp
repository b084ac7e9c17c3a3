#include "views/graph/scene.h"

#include "engine/base/error.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

constexpr size_t kMostBoxes = 20'000;
constexpr size_t kMostEdges = 60'000;
constexpr size_t kMostNodeLines = 8;
constexpr double kWidth = 270;
constexpr double kHeadingHeight = 22;
constexpr double kLineHeight = 16;
constexpr double kPadding = 7;
// Below these scales, text is too small to read and boxes are mere blocks of colour.
constexpr double kTextScale = 0.42;
constexpr double kBlockScale = 0.2;

size_t line_count(const Group& group) { return std::min(group.nodes.size(), kMostNodeLines); }

QSizeF size_of(const Reader& reader, const Dataflow::Vertex& vertex) {
  if (vertex.group == 0) return {kWidth * 0.8, kHeadingHeight + 2};
  return {kWidth, kHeadingHeight + kLineHeight * double(line_count(reader.group(vertex.group)) + 1) + 6};
}

QString layout_of(const PlannedTensor& tensor) {
  return qs(name_of(tensor.dtype)) + " " + qs(format_shape(tensor.shape));
}

// Takes the text's room off the left or the right of the line. Names give way at the start, which they share.
void put_text(QPainter& painter, QRectF& line, Qt::Alignment side, const QString& text, const QColor& colour) {
  constexpr int kLongest = 120;
  const QString shown = painter.fontMetrics().elidedText(text.right(kLongest), Qt::ElideLeft, qRound(line.width()));
  painter.setPen(colour);
  painter.drawText(line, static_cast<int>(side | Qt::AlignVCenter) | Qt::TextSingleLine | Qt::TextDontClip, shown);
  const double taken = painter.fontMetrics().horizontalAdvance(shown) + kPadding;
  side == Qt::AlignLeft ? line.setLeft(line.left() + taken) : line.setRight(line.right() - taken);
}

double scale_of(const QPainter& painter) { return painter.worldTransform().m11(); }

QPen pixel_pen(const QColor& colour, double width) {
  QPen pen(colour, width);
  pen.setCosmetic(true);
  return pen;
}

QColor line_colour() { return blend(theme().border, theme().muted, 0.55); }

}  // namespace

GraphScene::GraphScene(std::shared_ptr<const OpenCapture> capture, const Progress& progress)
    : capture_(std::move(capture)), flow_(find_dataflow(capture_->reader, capture_->timing)) {
  if (flow_.vertices.size() > kMostBoxes || flow_.edges.size() > kMostEdges) {
    throw bad_input("this graph has {} boxes and {} edges, and the most that can be drawn are {} and {}",
                    flow_.vertices.size(), flow_.edges.size(), kMostBoxes, kMostEdges);
  }
  if (flow_.vertices.empty()) return;
  std::vector<QSizeF> sizes;
  sizes.reserve(flow_.vertices.size());
  for (const Dataflow::Vertex& vertex : flow_.vertices) sizes.push_back(size_of(capture_->reader, vertex));
  layout_ = lay_out(sizes, flow_.edges, progress);
  for (const QRectF& box : layout_.boxes) bounds_ |= box;
  for (const QPolygonF& curve : layout_.curves) {
    QPainterPath& path = paths_.emplace_back(curve[0]);
    for (qsizetype i = 1; i + 2 < curve.size(); i += 3) path.cubicTo(curve[i], curve[i + 1], curve[i + 2]);
    bounds_ |= path.controlPointRect();
  }
  for (const ListedFault& listed : capture_->faults) {
    if (listed.fault.severity == Severity::Fault) faulty_nodes_.insert(listed.fault.node);
  }
}

std::optional<size_t> GraphScene::box_at(const QPointF& point) const {
  for (size_t box = 0; box < layout_.boxes.size(); ++box) {
    if (layout_.boxes[box].contains(point)) return box;
  }
  return std::nullopt;
}

std::optional<size_t> GraphScene::box_of(const Selection& selection) const {
  if (selection.launch == 0) return std::nullopt;
  const Id group = capture_->reader.launch(selection.launch).group;
  const auto found = std::ranges::find(flow_.vertices, group, &Dataflow::Vertex::group);
  if (found == flow_.vertices.end()) return std::nullopt;
  return found - flow_.vertices.begin();
}

QString GraphScene::describe(size_t box) const {
  const Dataflow::Vertex& vertex = flow_.vertices[box];
  const Reader& reader = capture_->reader;
  QStringList lines;
  if (vertex.group != 0) lines << describe_group(reader, reader.group(vertex.group));
  if (vertex.tensor != 0) {
    const PlannedTensor& tensor = reader.tensor(vertex.tensor);
    lines << (vertex.group != 0 ? "writes" : qs(tensor.kind)) + " " + qs(tensor.name) + ", " + layout_of(tensor);
  }
  return lines.join('\n');
}

void GraphScene::paint_edges(QPainter& painter, const QRectF& area, const Highlight& highlight) const {
  constexpr size_t kMostCurves = 1000;
  std::vector<size_t> plain;
  std::vector<size_t> marked;
  for (size_t i = 0; i < paths_.size(); ++i) {
    if (paths_[i].controlPointRect().adjusted(-4, 0, 4, 0).intersects(area))
      (flow_.edges[i].tensor == highlight.tensor ? marked : plain).push_back(i);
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

void GraphScene::paint_group(QPainter& painter, size_t box, const Colouring::Mark& mark) const {
  const Reader& reader = capture_->reader;
  const Dataflow::Vertex& vertex = flow_.vertices[box];
  const Group& group = reader.group(vertex.group);
  const QRectF& frame = layout_.boxes[box];
  const bool has_text = scale_of(painter) >= kTextScale;
  painter.setPen(pixel_pen(line_colour(), 1));
  painter.setBrush(mark.colour);
  painter.drawRoundedRect(frame, 5, 5);
  if (!has_text) return;
  const QRectF body = frame.adjusted(1, kHeadingHeight, -1, -1);
  painter.setPen(Qt::NoPen);
  painter.setBrush(theme().base);
  painter.drawRoundedRect(body, 4, 4);
  painter.drawRect(body.adjusted(0, 0, 0, -8));

  QRectF line(frame.left() + kPadding, frame.top(), frame.width() - 2 * kPadding, kHeadingHeight);
  const QColor ink = qGray(mark.colour.rgb()) > 150 ? QColor(kInk) : QColor(Qt::white);
  put_text(painter, line, Qt::AlignRight, mark.text, ink);
  put_text(painter, line, Qt::AlignLeft, qs(group.name), ink);
  const auto line_at = [&](size_t row) {
    return QRectF(frame.left() + kPadding, body.top() + 3 + kLineHeight * double(row), frame.width() - 2 * kPadding,
                  kLineHeight);
  };
  const size_t lines = line_count(group);
  for (size_t row = 0; row < lines; ++row) {
    line = line_at(row);
    if (row + 1 == lines && group.nodes.size() > lines) {
      put_text(painter, line, Qt::AlignLeft, QString("and %1 more").arg(group.nodes.size() - row), theme().muted);
      continue;
    }
    const Node& node = reader.node(group.nodes[row]);
    const bool is_faulty = faulty_nodes_.contains(node.id);
    put_text(painter, line, Qt::AlignLeft, qs(node.op), is_faulty ? theme().fault : theme().text);
    put_text(painter, line, Qt::AlignRight, qs(node.name), is_faulty ? theme().fault : theme().muted);
  }
  line = line_at(lines);
  painter.fillRect(QRectF(line.left(), line.center().y() - 3.5, 7, 7), kind_colour(group.kind));
  line.setLeft(line.left() + 12);
  if (vertex.tensor != 0)
    put_text(painter, line, Qt::AlignRight, layout_of(reader.tensor(vertex.tensor)), theme().type);
  put_text(painter, line, Qt::AlignLeft, qs(group.kind), theme().muted);
}

void GraphScene::paint_tensor(QPainter& painter, size_t box) const {
  const QRectF& frame = layout_.boxes[box];
  painter.setPen(pixel_pen(line_colour(), 1));
  painter.setBrush(theme().window);
  painter.drawRoundedRect(frame, frame.height() / 2, frame.height() / 2);
  if (scale_of(painter) < kTextScale) return;
  const PlannedTensor& tensor = capture_->reader.tensor(flow_.vertices[box].tensor);
  QRectF line = frame.adjusted(11, 0, -11, 0);
  put_text(painter, line, Qt::AlignRight, layout_of(tensor), theme().type);
  put_text(painter, line, Qt::AlignLeft, qs(tensor.name), theme().text);
}

void GraphScene::paint(QPainter& painter, const QRectF& area, const Colouring& colouring,
                       const Highlight& highlight) const {
  const bool is_close = scale_of(painter) >= kBlockScale;
  QFont font = painter.font();
  font.setPixelSize(12);
  font.setHintingPreference(QFont::PreferNoHinting);
  painter.setFont(font);
  paint_edges(painter, area, highlight);
  painter.setRenderHint(QPainter::Antialiasing, is_close);
  const Colouring::Mark plain{blend(theme().raised, theme().border, is_close ? 0.4 : 1)};
  const double pixel = 1 / scale_of(painter);
  // The whole of a long chain would be a hairline.
  const double least_width = (bounds_.width() < 100 * pixel ? 40 : 1) * pixel;
  for (size_t box = 0; box < layout_.boxes.size(); ++box) {
    const QRectF& frame = layout_.boxes[box];
    if (!frame.intersects(area)) continue;
    const auto found = colouring.groups.find(flow_.vertices[box].group);
    const Colouring::Mark& mark = found == colouring.groups.end() ? plain : found->second;
    if (!is_close) {
      QRectF block({}, frame.size().expandedTo({least_width, pixel}));
      block.moveCenter(frame.center());
      painter.fillRect(block, mark.colour);
    } else if (flow_.vertices[box].group == 0) {
      paint_tensor(painter, box);
    } else {
      paint_group(painter, box, mark);
    }
  }
  if (!highlight.box) return;
  painter.setPen(pixel_pen(theme().accent, 2));
  painter.setBrush(Qt::NoBrush);
  QRectF outline({}, layout_.boxes[*highlight.box].size().expandedTo({least_width, pixel}) + QSizeF(2, 2) * pixel);
  outline.moveCenter(layout_.boxes[*highlight.box].center());
  painter.drawRoundedRect(outline, 6, 6);
}

}  // namespace wg
