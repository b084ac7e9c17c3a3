#include "views/memory/memory_view.h"

#include <QComboBox>
#include <QMouseEvent>
#include <QToolTip>

#include "capture/analysis/search.h"
#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/memory/binding_map.h"
#include "views/memory/program_memory.h"

namespace wg {

class MemoryPlot : public QWidget {
 public:
  explicit MemoryPlot(Session& session) : session_(session) { make_saveable(this, "memory.png"); }

  void set(std::shared_ptr<const OpenCapture> capture, capture::BufferUse use) {
    capture_ = std::move(capture);
    use_ = std::move(use);
    size_ = std::max<double>(1, double(reader().buffer(use_.buffer).size));
    steps_ = std::max<double>(1, double(capture_->timing.steps.size()));
    update();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.fillRect(rect(), theme().base);
    if (capture_ != session_.capture()) return;
    paint_axes(painter);
    const capture::StepTiming* step = capture_->timing.step_of(session_.selection().launch);
    if (step != nullptr) {
      painter.fillRect(
          QRectF(x_of(double(step->step)), area().top(), std::max(1.0, area().width() / steps_), area().height()),
          theme().selection);
    }
    for (size_t i = 0; i < use_.tensors.size(); ++i) {
      const capture::PlannedTensor& tensor = reader().tensor(use_.tensors[i]);
      const bool live = step == nullptr || (tensor.first_step <= step->step && step->step <= tensor.last_step);
      painter.fillRect(rect_of(tensor), blend(colour_of(tensor), theme().base, live ? 0 : 0.22));
      if (has_room_for_name(painter, rect_of(tensor)))
        draw_name(painter, rect_of(tensor), telling_parts(name_at(i), name_at(i - 1), name_at(i + 1)), kInk);
    }
    const auto& binding = session_.selected_binding();
    if (binding && binding->tensor != 0 && reader().tensor(binding->tensor).buffer == use_.buffer) {
      painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
      painter.drawRect(rect_of(reader().tensor(binding->tensor)));
    }
    const double peak_x = x_of(double(use_.peak_step) + 0.5);
    painter.setPen(QPen(theme().warning, 1, Qt::DashLine));
    painter.drawLine(QLineF(peak_x, area().top() - 2, peak_x, area().bottom()));
    painter.drawText(QRectF(peak_x - 30, 0, 60, area().top() - 2), Qt::AlignHCenter | Qt::AlignBottom, "peak");
  }

  void mousePressEvent(QMouseEvent* event) override {
    const capture::PlannedTensor* tensor = tensor_at(event->position());
    if (tensor != nullptr && event->button() == Qt::LeftButton) session_.select_tensor(tensor->id);
  }

  void mouseDoubleClickEvent(QMouseEvent* event) override {
    if (tensor_at(event->position()) != nullptr) session_.reveal("Tensor");
  }

  bool event(QEvent* event) override {
    if (event->type() != QEvent::ToolTip) return QWidget::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    std::string text;
    if (const capture::PlannedTensor* tensor = tensor_at(help->pos())) {
      text = tensor->name + "\n" + tensor->kind + ", " + std::string(name_of(tensor->dtype)) + " " +
             format_shape(tensor->shape) + "\n" + format_bytes(tensor->size) + " at " + format_bytes(tensor->offset) +
             ", steps " + std::to_string(tensor->first_step) + " to " + std::to_string(tensor->last_step);
    }
    QToolTip::showText(help->globalPos(), plain_tooltip(qs(text)), this);
    return true;
  }

 private:
  const capture::Reader& reader() const { return capture_->reader; }
  // PyTorch ends nearly every name alike.
  QString name_at(size_t index) const {
    return index < use_.tensors.size() ? qs(reader().tensor(use_.tensors[index]).name).remove("_output_0") : QString();
  }
  QRectF area() const {
    return QRectF(rect()).adjusted(74, fontMetrics().height() + 8, -14, -fontMetrics().height() - 10);
  }
  double x_of(double step) const { return area().left() + std::clamp(step / steps_, 0.0, 1.0) * area().width(); }
  double y_of(double offset) const { return area().bottom() - offset / size_ * area().height(); }

  QRectF rect_of(const capture::PlannedTensor& tensor) const {
    const double left = std::round(x_of(double(tensor.first_step)));
    const double top = std::round(y_of(double(tensor.offset) + double(tensor.size)));
    return {left, top, std::max(1.0, std::round(x_of(double(tensor.last_step) + 1)) - left - 1),
            std::max(1.0, std::round(y_of(double(tensor.offset))) - top - 1)};
  }

  // That of the group which writes it, as on the timeline.
  QColor colour_of(const capture::PlannedTensor& tensor) const {
    const auto origin = capture::origin_of(reader(), tensor.id);
    if (!origin || !origin->written) return 0xb4bcc8;
    return kind_colour(reader().group(reader().launch(origin->launch).group).kind);
  }

  const capture::PlannedTensor* tensor_at(const QPointF& point) const {
    if (capture_ != session_.capture()) return nullptr;
    for (Id id : use_.tensors) {
      if (rect_of(reader().tensor(id)).adjusted(0, 0, 1, 1).contains(point)) return &reader().tensor(id);
    }
    return nullptr;
  }

  void paint_axes(QPainter& painter) const {
    const QRectF plot = area();
    if (plot.isEmpty()) return;
    painter.setPen(theme().muted);
    const double byte_step = std::exp2(std::ceil(std::log2(std::max(1.0, size_ * 36 / plot.height()))));
    for (int tick = 0; tick * byte_step <= size_; ++tick) {
      const double y = std::round(y_of(tick * byte_step));
      painter.fillRect(QRectF(plot.left() - 3, y, plot.width() + 3, 1), blend(theme().base, theme().border, 0.6));
      painter.drawText(QRectF(0, y - 10, plot.left() - 7, 20), Qt::AlignRight | Qt::AlignVCenter,
                       qs(format_bytes(static_cast<int64_t>(tick * byte_step))));
    }
    const double stride = std::max(1.0, round_step(steps_ * 60 / plot.width()));
    for (int tick = 0; tick * stride < steps_; ++tick) {
      painter.drawText(QRectF(x_of(tick * stride + 0.5) - 30, plot.bottom() + 4, 60, 20), Qt::AlignHCenter,
                       tick == 0 ? "step 0" : format_value(tick * stride));
    }
  }

  Session& session_;
  std::shared_ptr<const OpenCapture> capture_;
  capture::BufferUse use_;
  double size_ = 1;
  double steps_ = 1;
};

MemoryView::MemoryView(Session& shared)
    : View(shared, "Memory"), jobs_([this](const QString& message) { body_->show_reason(message); }) {
  auto* content = new QWidget;
  auto* column = make_column(content);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(buffer_ = new QComboBox);
  buffer_->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
  buffer_->setMinimumContentsLength(20);
  bar->addWidget(figures_ = new ElidedLabel({}, "muted"), 1);
  column->addWidget(plot_ = new MemoryPlot(shared), 1);
  connect(buffer_, &QComboBox::currentIndexChanged, this, &MemoryView::show_buffer);
  auto* either = make_column(this);
  either->addWidget(switch_ = new QWidget);
  QHBoxLayout* switch_bar = add_bar(make_column(switch_));
  switch_bar->addWidget(part_ = new QComboBox);
  switch_bar->addStretch();
  part_->addItems({"Allocations", "Ranges that passes bind"});
  connect(part_, &QComboBox::activated, this, [this](int part) { show_part(part == 1); });
  either->addWidget(program_ = new ProgramMemory(shared), 1);
  either->addWidget(body_ = new ContentOrReason(content));
  either->addWidget(bindings_ = new BindingMap(shared));
}

void MemoryView::capture_changed() {
  buffer_->clear();
  has_bindings_ = shown()->has_bindings && !shown()->has_tensors() && !shown()->timing.steps.empty();
  program_->set_capture(shown()->has_allocations ? shown() : nullptr);
  switch_->setVisible(shown()->has_allocations && has_bindings_);
  part_->setCurrentIndex(0);
  show_part(!shown()->has_allocations);
  if (!shown()->has_tensors()) {
    jobs_.cancel();
    body_->show_reason("No allocations or bindings were recorded.",
                       shown()->has_program() ? "Record again with --memory." : "");
    if (shown()->has_program())
      body_->offer("Set up a recording of its memory", [this] { session().rerun({"--memory"}); });
    return;
  }
  jobs_.start([capture = shown()](const Progress&) { return capture::list_buffer_use(capture->reader); },
              [this](std::vector<capture::BufferUse> uses) {
                uses_ = std::move(uses);
                if (uses_.empty())
                  return body_->show_reason("This capture has no memory plan.", "Profile a model to get one.");
                for (const capture::BufferUse& use : uses_) {
                  const capture::Buffer buffer = shown()->reader.buffer(use.buffer);
                  buffer_->addItem(qs(buffer.name + "  (" + format_bytes(buffer.size) + ")"), qlonglong{buffer.id});
                }
                body_->show_content();
                selection_changed();
              });
}

void MemoryView::show_part(bool is_of_bindings) {
  program_->setVisible(!is_of_bindings);
  bindings_->setVisible(is_of_bindings && has_bindings_);
  body_->setVisible(is_of_bindings && !has_bindings_);
}

void MemoryView::range_changed() { program_->follow_range(); }

void MemoryView::selection_changed() {
  // A job can end while the view is hidden and another capture is open.
  if (shown() != session().capture()) return;
  if (!shown()->has_tensors()) return bindings_->follow_selection();
  if (const auto& binding = session().selected_binding()) {
    const int index = buffer_->findData(qlonglong{binding->buffer});
    if (index >= 0) buffer_->setCurrentIndex(index);
  }
  plot_->update();
}

void MemoryView::show_buffer() {
  if (buffer_->currentIndex() < 0) return;
  const capture::BufferUse& use = uses_[buffer_->currentIndex()];
  figures_->setText(qs(counted(std::ssize(use.tensors), "tensor", "tensors") + " of " + format_bytes(use.total_bytes) +
                       " in all  ·  peak " + format_bytes(use.peak_bytes) + " at step " +
                       std::to_string(use.peak_step)));
  plot_->set(shown(), use);
}

}  // namespace wg
