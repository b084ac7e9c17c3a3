#include "views/graph/scene.h"

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

constexpr size_t kMostNodeLines = 8;

size_t line_count(const Group& group) { return std::min(group.nodes.size(), kMostNodeLines); }

std::vector<QSizeF> sizes_of(const Reader& reader, const Dataflow& flow) {
  std::vector<QSizeF> sizes;
  sizes.reserve(flow.vertices.size());
  for (const Dataflow::Vertex& vertex : flow.vertices)
    sizes.push_back(vertex.group == 0 ? BoxGraph::pill_size()
                                      : BoxGraph::card_size(line_count(reader.group(vertex.group)) + 1));
  return sizes;
}

QString layout_of(const PlannedTensor& tensor) {
  return qs(name_of(tensor.dtype)) + " " + qs(format_shape(tensor.shape));
}

}  // namespace

GraphScene::GraphScene(std::shared_ptr<const OpenCapture> capture, const Progress& progress)
    : capture_(std::move(capture)),
      flow_(find_dataflow(capture_->reader, capture_->timing)),
      boxes_(sizes_of(capture_->reader, flow_), flow_.edges, progress) {
  for (const ListedFault& listed : capture_->faults) {
    if (listed.fault.severity == Severity::Fault) faulty_nodes_.insert(listed.fault.node);
  }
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

void GraphScene::paint_box(QPainter& painter, size_t box, const Colouring::Mark& mark) const {
  const Reader& reader = capture_->reader;
  const Dataflow::Vertex& vertex = flow_.vertices[box];
  const QRectF& frame = boxes_.layout().boxes[box];
  if (vertex.group == 0)
    return paint_pill(painter, frame, qs(reader.tensor(vertex.tensor).name), layout_of(reader.tensor(vertex.tensor)));
  const Group& group = reader.group(vertex.group);
  if (!paint_card(painter, frame, mark.colour, qs(group.name), mark.text)) return;
  const size_t lines = line_count(group);
  for (size_t row = 0; row < lines; ++row) {
    QRectF line = card_line(frame, row);
    if (row + 1 == lines && group.nodes.size() > lines) {
      put_text(painter, line, Qt::AlignLeft, QString("and %1 more").arg(group.nodes.size() - row), theme().muted);
      continue;
    }
    const Node& node = reader.node(group.nodes[row]);
    const bool is_faulty = faulty_nodes_.contains(node.id);
    put_text(painter, line, Qt::AlignLeft, qs(node.op), is_faulty ? theme().fault : theme().text);
    put_text(painter, line, Qt::AlignRight, qs(node.name), is_faulty ? theme().fault : theme().muted);
  }
  QRectF line = card_line(frame, lines);
  painter.fillRect(QRectF(line.left(), line.center().y() - 3.5, 7, 7), kind_colour(group.kind));
  line.setLeft(line.left() + 12);
  if (vertex.tensor != 0)
    put_text(painter, line, Qt::AlignRight, layout_of(reader.tensor(vertex.tensor)), theme().type);
  put_text(painter, line, Qt::AlignLeft, qs(group.kind), theme().muted);
}

}  // namespace wg
