#include "views/graph/graph_view.h"

#include <QComboBox>
#include <QEvent>

#include "engine/base/text.h"
#include "views/common/widgets.h"

namespace wg {

GraphCanvas::GraphCanvas(Session& session) : session_(session) { setObjectName("graph"); }

void GraphCanvas::set_scene(std::shared_ptr<const GraphScene> scene) {
  scene_ = std::move(scene);
  follow_selection();
  close_in();
}

void GraphCanvas::set_colouring(Colouring colouring) {
  colouring_ = std::move(colouring);
  update();
}

void GraphCanvas::follow_selection() {
  set_selected(boxes() == nullptr ? std::nullopt : scene_->box_of(session_.selection()));
}

QRectF GraphCanvas::place_of(Id launch) const {
  const std::optional<size_t> box = boxes() == nullptr ? std::nullopt : scene_->box_of({launch});
  return box ? place_of_box(*box) : QRectF();
}

const BoxGraph* GraphCanvas::boxes() const {
  return scene_ && scene_->capture() == session_.capture() ? &scene_->boxes() : nullptr;
}

BoxGraph::Look GraphCanvas::look() const {
  const auto& binding = session_.selected_binding();
  const auto mark_of = [this](size_t box) {
    const auto found = colouring_.groups.find(scene_->flow().vertices[box].group);
    return found == colouring_.groups.end() ? Colouring::Mark() : found->second;
  };
  return {selected(), [tensor = binding ? binding->tensor : 0](const auto& edge) { return edge.tensor == tensor; },
          [mark_of](size_t box) { return mark_of(box).colour; },
          [this, mark_of](QPainter& painter, size_t box, const QColor& colour) {
            scene_->paint_box(painter, box, {colour, mark_of(box).text});
          }};
}

void GraphCanvas::choose(size_t box) {
  const capture::Dataflow::Vertex& vertex = scene_->flow().vertices[box];
  session_.select({vertex.launch, 0, vertex.slot});
}

GraphView::GraphView(Session& shared)
    : View(shared, "Graph"),
      canvas_(new GraphCanvas(shared)),
      jobs_([this](const QString& message) { body_->show_reason(message, "Groups lists them all."); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(colour_by_ = new QComboBox);
  colour_by_->setObjectName("colour by");
  colour_by_->setToolTip("What the colours stand for");
  // In the order of ColourBy.
  colour_by_->addItems({"Time", "Local error", "Accumulated error", "Faults"});
  connect(colour_by_, &QComboBox::activated, this, &GraphView::show_colours);
  bar->addSpacing(4);
  bar->addLayout(legend_ = new QHBoxLayout);
  bar->addWidget(size_ = new ElidedLabel({}, "muted"), 1);
  size_->setObjectName("graph size");
  size_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  bar->addWidget(make_tool_button("fit", "Zoom to fit (Home)", [this] { canvas_->fit(); }));
  bar->addWidget(make_tool_button("search", "Zoom to the selection (End)", [this] { canvas_->close_in(); }));
  column->addWidget(canvas_, 1);
  make_column(this)->addWidget(body_ = new ContentOrReason(content));
}

void GraphView::capture_changed() {
  canvas_->set_scene(nullptr);
  if (!shown()->has_tensors()) {
    jobs_.cancel();
    return body_->show_reason(
        "This capture has no graph of tensors.",
        shown()->buffer_count > 0
            ? "Memory shows which pass binds which buffer, and Bindings leads to a range's writer and reader."
            : "Groups sums the kernels by operator or label.");
  }
  body_->show_reason("Laying out the graph…");
  colour_by_->setCurrentIndex(static_cast<int>(shown()->faulty_launches.empty() ? ColourBy::Time : ColourBy::Faults));
  jobs_.start(
      [capture = shown()](const Progress& progress) { return std::make_shared<GraphScene>(capture, progress); },
      [this](const std::shared_ptr<GraphScene>& scene) {
        if (shown()->timing.steps.empty()) return body_->show_reason("This capture has no passes.");
        if (scene->flow().vertices.empty()) {
          return body_->show_reason("This capture does not say which tensors its passes read and write.",
                                    "Profile a model to get a graph.");
        }
        size_->setText(qs(counted(std::ssize(shown()->timing.groups), "group", "groups")) +
                       (scene->boxes().layout().by_graphviz ? "" : ", in plain layers: too large for Graphviz"));
        canvas_->set_scene(scene);
        show_colours();
        body_->show_content();
      });
}

void GraphView::range_changed() {
  if (shown()->has_tensors()) show_colours();
}

void GraphView::selection_changed() { canvas_->follow_selection(); }

void GraphView::changeEvent(QEvent* event) {
  if (event->type() == QEvent::PaletteChange && shown() && shown()->has_tensors()) show_colours();
}

void GraphView::show_colours() {
  Colouring colouring = colour_groups(*shown(), static_cast<ColourBy>(colour_by_->currentIndex()));
  if (const std::optional<TimeRange>& range = session().range()) {
    std::set<Id> in_range;
    for (const Id launch : shown()->timeline.launches_between(range->start_ns, range->end_ns))
      in_range.insert(shown()->reader.launch(launch).group);
    std::erase_if(colouring.groups, [&](const auto& entry) { return !in_range.contains(entry.first); });
  }
  clear_layout(legend_);
  for (const Colouring::Mark& mark : colouring.legend) add_legend_entry(legend_, mark.colour, mark.text);
  if (!colouring.note.isEmpty()) legend_->addWidget(make_label(colouring.note, "muted"));
  canvas_->set_colouring(std::move(colouring));
}

}  // namespace wg
