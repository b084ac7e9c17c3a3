#include "views/graph/model_graph.h"

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <queue>
#include <set>

#include "views/common/theme.h"

namespace wg {
namespace {

ModelGraph::Node model_node_of(const QJsonObject& entry) {
  ModelGraph::Node node{.name = entry["name"].toString(),
                        .op = entry["op"].toString(),
                        .is_supported = entry["supported"].toBool(),
                        .inputs = entry["inputs"].toVariant().toStringList(),
                        .outputs = entry["outputs"].toVariant().toStringList()};
  if (node.op.isEmpty()) node.op = "?";
  for (const auto& attribute : entry["attributes"].toArray()) {
    const QJsonObject pair = attribute.toObject();
    node.attributes.emplace_back(pair["name"].toString(), pair["value"].toString());
  }
  return node;
}

}  // namespace

ModelGraph::ModelGraph(const QByteArray& json, const Progress& progress) {
  const QJsonObject answer = QJsonDocument::fromJson(json).object();
  refusal_ = answer["refusals"].toVariant().toStringList().join('\n');
  opset_ = answer["opset"].toInt();
  std::vector<Node> outputs;
  for (const auto& entry : answer["tensors"].toArray()) {
    const QJsonObject tensor = entry.toObject();
    const QString name = tensor["name"].toString();
    const QString kind = tensor["kind"].toString();
    QString layout = tensor["dtype"].toString();
    if (tensor["dims"].isArray()) layout += " [" + tensor["dims"].toVariant().toStringList().join(", ") + "]";
    tensors_[name] = {kind, layout.trimmed()};
    if (kind == "input") nodes_.push_back({.name = name, .outputs = {name}});
    if (kind == "output") outputs.push_back({.name = name, .inputs = {name}});
  }
  for (const auto& entry : answer["nodes"].toArray()) {
    Node node = model_node_of(entry.toObject());
    if (node.op != "Constant" || tensor(node.outputs.value(0)).kind != "weight") nodes_.push_back(std::move(node));
  }
  nodes_.insert(nodes_.end(), outputs.begin(), outputs.end());
  sort_nodes();

  std::vector<QSizeF> sizes;
  GraphEdges edges;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    sizes.push_back(nodes_[node].op.isEmpty() ? BoxGraph::pill_size()
                                              : BoxGraph::card_size(lines_of(nodes_[node]).size()));
    std::set<size_t> sources;
    for (const QString& input : nodes_[node].inputs) {
      const std::optional<size_t> writer = writer_of(input);
      if (writer && *writer < node && sources.insert(*writer).second) edges.push_back({*writer, node});
    }
  }
  boxes_.emplace(sizes, std::move(edges), progress);
}

// Some exporters list a node before its inputs. Nodes in a cycle come last, in the file's order.
void ModelGraph::sort_nodes() {
  const auto find_writers = [this] {
    writers_.clear();
    for (size_t node = 0; node < nodes_.size(); ++node) {
      for (const QString& output : nodes_[node].outputs) writers_[output] = node;
    }
    writers_.remove({});
  };
  find_writers();
  std::vector<std::vector<size_t>> readers(nodes_.size());
  std::vector<size_t> waiting_for(nodes_.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t node = 0; node < nodes_.size(); ++node) {
    for (const QString& input : nodes_[node].inputs) {
      const std::optional<size_t> writer = writer_of(input);
      if (!writer) continue;
      readers[*writer].push_back(node);
      ++waiting_for[node];
    }
    if (waiting_for[node] == 0) ready.push(node);
  }
  std::vector<Node> sorted;
  while (!ready.empty()) {
    const size_t node = ready.top();
    ready.pop();
    sorted.push_back(nodes_[node]);
    for (const size_t reader : readers[node]) {
      if (--waiting_for[reader] == 0) ready.push(reader);
    }
  }
  for (size_t node = 0; node < nodes_.size(); ++node) {
    if (waiting_for[node] > 0) sorted.push_back(nodes_[node]);
  }
  nodes_ = std::move(sorted);
  find_writers();
}

std::optional<size_t> ModelGraph::writer_of(const QString& tensor) const {
  const auto found = writers_.find(tensor);
  return found == writers_.end() ? std::nullopt : std::optional(*found);
}

std::vector<std::pair<QString, QString>> ModelGraph::lines_of(const Node& node) const {
  constexpr size_t kMostLines = 5;
  std::vector<std::pair<QString, QString>> lines;
  for (const QString& input : node.inputs) {
    if (const Tensor weight = tensor(input); weight.kind == "weight") lines.emplace_back(input, weight.layout);
  }
  lines.insert(lines.end(), node.attributes.begin(), node.attributes.end());
  if (const size_t count = lines.size(); count > kMostLines) {
    lines.resize(kMostLines - 1);
    lines.emplace_back(QString("and %1 more").arg(count - lines.size()), QString());
  }
  return lines;
}

void ModelGraph::paint_node(QPainter& painter, size_t node, const QColor& colour) const {
  const Node& own = nodes_[node];
  const QRectF& frame = boxes_->layout().boxes[node];
  if (own.op.isEmpty()) return paint_pill(painter, frame, own.name, tensor(own.name).layout);
  if (!paint_card(painter, frame, colour, own.name, own.op)) return;
  for (size_t row = 0; const auto& [name, value] : lines_of(own)) {
    QRectF line = card_line(frame, row++);
    QRectF room = line.adjusted(line.width() / 4, 0, 0, 0);
    put_text(painter, room, Qt::AlignRight, value, theme().type);
    line.setRight(room.right());
    put_text(painter, line, Qt::AlignLeft, name, theme().muted);
  }
}

}  // namespace wg
