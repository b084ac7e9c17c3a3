#include "views/flame/flame_view.h"

#include <QButtonGroup>
#include <QMouseEvent>
#include <QScrollArea>
#include <QToolButton>
#include <QToolTip>

#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/shortening.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {

using capture::TimeNode;
using capture::TreeOf;

namespace {

// As on the timeline.
QColor flame_colour(const TimeNode& node) {
  if (node.kind == TimeNode::Kind::Module || node.kind == TimeNode::Kind::Line)
    return blend(theme().base, theme().accent, 0.26);
  if (node.kind != TimeNode::Kind::Operator) return blend(theme().base, theme().muted, 0.2);
  return blend(theme().base, 2 * node.backward_ns > node.total_ns ? theme().keyword : theme().accent, 0.14);
}

}  // namespace

FlameCanvas::FlameCanvas(Session& session) : session_(session) {
  setObjectName("flames");
  setFocusPolicy(Qt::ClickFocus);
  addAction("Zoom to fit", QKeySequence(Qt::Key_Home), this, [this] {
    zoom_to(0);
  })->setShortcutContext(Qt::WidgetShortcut);
  addAction("Show the source", QKeySequence(Qt::Key_Return), this, [this] {
    session_.reveal("Source");
  })->setShortcutContext(Qt::WidgetShortcut);
  make_saveable(this, "flame-graph.png");
}

void FlameCanvas::set_tree(std::shared_ptr<const OpenCapture> capture, std::shared_ptr<const ShownTree> tree) {
  capture_ = std::move(capture);
  tree_ = std::move(tree);
  zoom_to(0);
  follow_selection();
}

void FlameCanvas::follow_selection() {
  const bool is_current = tree_ && capture_ == session_.capture();
  const std::vector<size_t> path = is_current ? tree_->path_to(*capture_, session_.selection()) : std::vector<size_t>();
  selected_ = path.empty() ? std::nullopt : std::optional(path.back());
  update();
}

void FlameCanvas::zoom_to(size_t node) {
  zoomed_ = node;
  double bottom = 0;
  for (const Box& box : boxes()) bottom = std::max(bottom, box.area.bottom());
  setMinimumHeight(qRound(bottom) + 4);
  update();
}

// What is under a pixel wide is left out, so there are no more boxes than the widget has room for.
std::vector<FlameCanvas::Box> FlameCanvas::boxes() const {
  std::vector<Box> found;
  if (!tree_) return found;
  const std::vector<TimeNode>& nodes = tree_->tree.nodes;
  const double room = std::max(width() - 8, 1);
  const auto add = [&](size_t node, double left, double span) {
    found.push_back({node, {left, 2.0 + double(nodes[node].depth) * row_height(), span, double(row_height())}});
  };
  for (size_t node = zoomed_; node != 0; node = nodes[node].parent) add(nodes[node].parent, 2, room);
  add(zoomed_, 2, room);
  for (size_t next = found.size() - 1; next < found.size() && nodes[zoomed_].weight > 0; ++next) {
    double left = found[next].area.left();
    for (const size_t child : nodes[found[next].node].children) {
      const double span = nodes[child].weight / nodes[zoomed_].weight * room;
      if (span < 1) break;
      add(child, left, span);
      left += span;
    }
  }
  return found;
}

QRectF FlameCanvas::place_of(const QString& name) const {
  for (const Box& box : boxes()) {
    if (qs(tree_->tree.nodes[box.node].name) == name) return box.area;
  }
  return {};
}

std::optional<size_t> FlameCanvas::node_at(const QPointF& point) const {
  for (const Box& box : boxes()) {
    if (box.area.contains(point)) return box.node;
  }
  return std::nullopt;
}

QString FlameCanvas::caption_of(size_t node) const {
  const TimeNode& own = tree_->tree.nodes[node];
  const QString amount =
      tree_->profile->total_ns > 0 ? qs(format_duration(own.total_ns)) : format_passes(own.passes) + " passes";
  return (node == 0 ? as_sentence(qs(describe_extent(*tree_->profile))).chopped(1) : qs(own.name)) + "   " + amount;
}

void FlameCanvas::paintEvent(QPaintEvent* event) {
  QPainter painter(this);
  painter.fillRect(rect(), theme().base);
  QRectF outline;
  for (const Box& box : boxes()) {
    const QRectF area = QRectF(box.area.toRect()).adjusted(0, 0, box.area.width() >= 3 ? -1 : 0, -1);
    if (box.node == selected_) outline = area;
    if (!area.intersects(event->rect())) continue;
    const TimeNode& node = tree_->tree.nodes[box.node];
    const bool is_kernel = node.kind == TimeNode::Kind::Kernel;
    painter.fillRect(area, is_kernel ? capture_->colour_of(node.sum.launch) : flame_colour(node));
    if (tree_->is_faulty[box.node]) painter.fillRect(area.adjusted(0, area.height() - 3, 0, 0), theme().fault);
    if (!has_room_for_name(painter, area)) continue;
    const QRectF room = area.adjusted(4, 0, -3, 0);
    const QString caption = caption_of(box.node);
    painter.setPen(is_kernel ? QColor(kInk) : theme().text);
    painter.drawText(room, Qt::AlignVCenter | Qt::TextSingleLine,
                     fontMetrics().horizontalAdvance(caption) <= room.width()
                         ? caption
                         : shortened_for_box(qs(node.name), fontMetrics(), qRound(room.width())));
  }
  painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
  if (!outline.isNull()) painter.drawRect(outline);
}

void FlameCanvas::mousePressEvent(QMouseEvent* event) {
  const std::optional<size_t> node = node_at(event->position());
  if (event->button() != Qt::LeftButton || node.value_or(0) == 0 || capture_ != session_.capture()) return;
  session_.select(tree_->selection_of(*node));
  selected_ = node;
  update();
}

void FlameCanvas::mouseDoubleClickEvent(QMouseEvent* event) { zoom_to(node_at(event->position()).value_or(0)); }

bool FlameCanvas::event(QEvent* event) {
  if (event->type() == QEvent::Resize && tree_) zoom_to(zoomed_);
  if (event->type() != QEvent::ToolTip) return QWidget::event(event);
  const auto* help = static_cast<QHelpEvent*>(event);
  const size_t node = node_at(help->pos()).value_or(0);
  QToolTip::showText(help->globalPos(),
                     plain_tooltip(node != 0 ? tree_->describe(node)
                                             : "Click: select\nDouble click: zoom to it\nHome: fit\nEnter: its source"),
                     this);
  return true;
}

FlameView::FlameView(Session& shared)
    : View(shared, "Flame graph"),
      subjects_(new QButtonGroup(this)),
      canvas_(new FlameCanvas(shared)),
      jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* choices = make_column(nullptr, 1);
  choices->setContentsMargins(4, 2, 4, 2);
  for (const auto& [subject, title, tip] :
       {std::tuple{TreeOf::Scopes, "Modules", "Ranges, modules and operators, from the outside in"},
        {TreeOf::Calls, "Lines", "Your program's lines, from the outermost call in"},
        {TreeOf::KernelCallers, "Callers", "Each kernel over the operators and lines that launch it"}}) {
    auto* button = new QToolButton;
    button->setText(title);
    button->setObjectName(QString("flames of ") + title);
    button->setToolTip(tip);
    button->setCheckable(true);
    button->setSizePolicy(QSizePolicy::Preferred, QSizePolicy::Fixed);
    button->setProperty("look", "small");
    subjects_->addButton(button, static_cast<int>(subject));
    choices->addWidget(button);
  }
  choices->addStretch();
  connect(subjects_, &QButtonGroup::idClicked, this, &FlameView::load_tree);
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  // Otherwise the bar would change the width, and with it the depth of what is drawn.
  scroll->setVerticalScrollBarPolicy(Qt::ScrollBarAlwaysOn);
  scroll->setWidget(canvas_);
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins({});
  row->setSpacing(0);
  row->addLayout(choices);
  row->addWidget(body_ = new ContentOrReason(scroll), 1);
}

void FlameView::capture_changed() {
  canvas_->set_tree(nullptr, nullptr);
  const bool has_only_lines = shown()->has_stacks && !shown()->has_modules && !shown()->has_operators;
  subjects_->button(static_cast<int>(has_only_lines ? TreeOf::Calls : TreeOf::Scopes))->setChecked(true);
  subjects_->button(static_cast<int>(TreeOf::Calls))->setEnabled(shown()->has_stacks);
  body_->show_reason("Summing…");
}

void FlameView::load_tree() {
  jobs_.start(
      [capture = shown(), subject = static_cast<TreeOf>(subjects_->checkedId()),
       range = session().range()](const Progress& progress) {
        return std::make_shared<const ShownTree>(*capture, subject, range, "", progress);
      },
      [this](std::shared_ptr<const ShownTree> tree) {
        if (tree->profile->sums.empty())
          return body_->show_reason(session().range() ? "No pass lies in the range." : "This capture has no passes.");
        canvas_->set_tree(shown(), std::move(tree));
        body_->show_content();
      });
}

}  // namespace wg
