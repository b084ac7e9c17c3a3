#include "views/graph/model_view.h"

#include <QFileInfo>
#include <QLineEdit>
#include <QSplitter>
#include <QTreeView>

#include "engine/base/text.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

std::vector<Row> node_rows(const ModelGraph& graph, const ModelGraph::Node& node) {
  std::vector<Row> rows;
  const auto add = [&](const QString& role, const QString& name, const QString& value) {
    rows.push_back({{{.text = role, .muted = true}, {name}, {value}}});
  };
  if (!node.op.isEmpty()) {
    add("Node", node.name, node.op + (node.is_supported ? "" : ", not supported"));
    rows.back().cells.back().alarming = !node.is_supported;
  }
  for (const auto& [name, value] : node.attributes) add("Attribute", name, value);
  for (const QString& input : node.inputs) {
    const ModelGraph::Tensor tensor = graph.tensor(input);
    add(tensor.kind == "weight" ? "Weight" : "Reads", input.isEmpty() ? "(left out)" : input, tensor.layout);
  }
  for (const QString& output : node.outputs) add("Writes", output, graph.tensor(output).layout);
  return rows;
}

}  // namespace

ModelCanvas::ModelCanvas(std::function<void()> selection_changed) : selection_changed_(std::move(selection_changed)) {
  setObjectName("model graph");
}

void ModelCanvas::set_graph(std::shared_ptr<const ModelGraph> graph) {
  graph_ = std::move(graph);
  set_selected(std::nullopt);
  close_in();
}

void ModelCanvas::choose(size_t box) {
  set_selected(box);
  selection_changed_();
}

BoxGraph::Look ModelCanvas::look() const {
  return {selected(), [this](const auto& edge) { return edge.from == selected() || edge.to == selected(); },
          [this](size_t box) {
            const ModelGraph::Node& node = graph_->nodes()[box];
            const auto is_matrix = [this](const QString& input) {
              const ModelGraph::Tensor tensor = graph_->tensor(input);
              return tensor.kind == "weight" && tensor.layout.contains(',');
            };
            if (!node.is_supported) return theme().fault;
            return std::ranges::any_of(node.inputs, is_matrix) ? numbered_colour(0) : QColor();
          },
          [this](QPainter& painter, size_t box, const QColor& colour) { graph_->paint_node(painter, box, colour); }};
}

QString ModelCanvas::describe(size_t box) const {
  return (graph_->nodes()[box].op + "  " + graph_->nodes()[box].name).trimmed();
}

ModelView::ModelView(const QString& program)
    : canvas_(new ModelCanvas([this] { show_node(); })),
      details_(new TableModel({{"", 9}, {"Name"}, {"Value"}}, this)),
      reading_(program),
      jobs_([this](const QString& message) { body_->show_reason(message, "`warpglass nodes` lists them all."); }) {
  setObjectName("Model");
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(search_ = make_search_box("Find a node, an operator or a tensor"));
  search_->setObjectName("find node");
  search_->setFixedWidth(280);
  connect(search_, &QLineEdit::returnPressed, this, [this] {
    choose_next([text = search_->text()](const ModelGraph::Node& node) {
      return !(node.inputs + node.outputs << node.name << node.op).filter(text, Qt::CaseInsensitive).isEmpty();
    });
  });
  bar->addWidget(next_unsupported_ = make_link("Next unsupported node", [this] {
                   choose_next([](const ModelGraph::Node& node) { return !node.is_supported; });
                 }));
  bar->addWidget(size_ = new ElidedLabel({}, "muted"), 1);
  size_->setObjectName("model size");
  size_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  bar->addWidget(make_tool_button("fit", "Zoom to fit (Home)", [this] { canvas_->fit(); }));
  bar->addWidget(make_tool_button("search", "Zoom to the selection (End)", [this] { canvas_->close_in(); }));

  auto* side = new QWidget;
  auto* facts = make_column(side);
  facts->addWidget(refusal_ = make_paragraph({}, "fault"));
  refusal_->setObjectName("refusal");
  refusal_->setContentsMargins(8, 6, 8, 6);
  QTreeView* table = make_table(details_, details_->columns());
  table->setObjectName("node details");
  table->setToolTip("Double-click a tensor for the node that writes it");
  connect(table, &QTreeView::activated, this, [this](const QModelIndex& index) {
    if (const auto writer = canvas_->graph()->writer_of(index.siblingAtColumn(1).data().toString()))
      canvas_->choose(*writer);
  });
  facts->addWidget(table, 1);
  auto* sides = new QSplitter;
  sides->addWidget(canvas_);
  sides->addWidget(side);
  sides->setSizes({6200, 3800});
  column->addWidget(sides, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

void ModelView::set_model(const QString& path) {
  path_ = path;
  is_read_ = false;
  if (isVisible()) read_model();
}

void ModelView::take_search_focus() {
  search_->setFocus();
  search_->selectAll();
}

void ModelView::showEvent(QShowEvent* /*event*/) {
  if (!is_read_) read_model();
}

void ModelView::read_model() {
  is_read_ = true;
  jobs_.cancel();
  body_->show_reason("Reading the model…");
  reading_.start({"nodes", path_, "--json", "--json-limit", "0"}, {[this](const Child::Result& result) {
                   if (result.status != 0)
                     return body_->show_reason(QString(result.messages).remove("warpglass: ").trimmed());
                   body_->show_reason("Laying out the graph…");
                   jobs_.start(
                       [json = result.output](const Progress& progress) {
                         return std::make_shared<const ModelGraph>(json, progress);
                       },
                       [this](const std::shared_ptr<const ModelGraph>& graph) { show_graph(graph); });
                 }});
}

void ModelView::show_graph(const std::shared_ptr<const ModelGraph>& graph) {
  constexpr int kMostRefusalLines = 8;
  const std::vector<ModelGraph::Node>& nodes = graph->nodes();
  if (nodes.empty()) return body_->show_reason("This model has no nodes.");
  const auto operators = std::ranges::count_if(nodes, [](const auto& node) { return !node.op.isEmpty(); });
  size_->setText(QStringList{QFileInfo(path_).fileName(), qs(counted(operators, "node", "nodes")),
                             QString("opset %1").arg(graph->opset())}
                     .join("  ·  "));
  refusal_->setText("Not supported:\n" + graph->refusal().section('\n', 0, kMostRefusalLines));
  refusal_->setVisible(!graph->refusal().isEmpty());
  const auto unsupported = std::ranges::find(nodes, false, &ModelGraph::Node::is_supported);
  next_unsupported_->setVisible(unsupported != nodes.end());
  body_->show_content();
  canvas_->set_graph(graph);
  canvas_->choose(unsupported == nodes.end() ? 0 : unsupported - nodes.begin());
  canvas_->close_in();
}

void ModelView::show_node() {
  const ModelGraph& graph = *canvas_->graph();
  details_->set_rows(node_rows(graph, graph.nodes()[canvas_->selected().value_or(0)]));
}

void ModelView::choose_next(const std::function<bool(const ModelGraph::Node&)>& is_wanted) {
  const std::vector<ModelGraph::Node>& nodes = canvas_->graph()->nodes();
  for (size_t step = 1; step <= nodes.size(); ++step) {
    const size_t node = (canvas_->selected().value_or(0) + step) % nodes.size();
    if (is_wanted(nodes[node])) return canvas_->choose(node);
  }
}

}  // namespace wg
