#include "views/memory/binding_map.h"

#include <QComboBox>
#include <QMouseEvent>
#include <QToolTip>

#include "engine/base/error.h"
#include "engine/base/text.h"
#include "views/common/painting.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

using namespace capture;

constexpr int64_t kPassesToAPage = 100;
constexpr QRgb kRead = 0x77aadd;
constexpr QRgb kWritten = 0xee8866;

}  // namespace

class BindingPlot : public QWidget {
 public:
  explicit BindingPlot(Session& session) : session_(session) {
    setObjectName("binding map");
    make_saveable(this, "bindings.png");
  }

  // With a buffer other than 0, that one alone.
  void set(std::vector<TimelinePass> passes, Id buffer) {
    capture_ = session_.capture();
    passes_ = std::move(passes);
    bands_.clear();
    for (BoundBuffer& bound : bound_buffers(capture_->reader, passes_)) {
      if (buffer != 0 && bound.buffer != buffer) continue;
      // A program may use a sliver of a huge buffer.
      Band band{.first = INT64_MAX, .end = INT64_MIN};
      for (const PassSlot& use : bound.uses) {
        band.first = std::min(band.first, use.binding.offset);
        band.end = std::max(band.end, use.binding.offset + std::max<int64_t>(use.binding.size, 1));
      }
      // What is written is painted last, and hit first.
      std::stable_partition(bound.uses.begin(), bound.uses.end(),
                            [](const PassSlot& use) { return !use.binding.written; });
      band.name = buffer_name(reader(), bound.buffer);
      band.bound = std::move(bound);
      bands_.push_back(std::move(band));
    }
    update();
  }

 protected:
  void paintEvent(QPaintEvent* /*event*/) override {
    QPainter painter(this);
    painter.fillRect(rect(), theme().base);
    if (capture_ != session_.capture() || area().isEmpty()) return;
    painter.setPen(theme().muted);
    if (bands_.empty()) return painter.drawText(rect(), Qt::AlignCenter, "No bindings were recorded for these passes.");
    paint_axes(painter);
    QRectF selected;
    for (size_t band = 0; band < bands_.size(); ++band) {
      for (const PassSlot& use : bands_[band].bound.uses) {
        painter.fillRect(rect_of(band, use), use.binding.written ? kWritten : kRead);
        if (use.pass.id == session_.selection().pass && use.binding.slot == session_.selection().slot)
          selected = rect_of(band, use);
      }
    }
    painter.setPen(QPen(theme().text, 2, Qt::SolidLine, Qt::SquareCap, Qt::MiterJoin));
    if (!selected.isNull()) painter.drawRect(selected);
  }

  void mousePressEvent(QMouseEvent* event) override {
    const PassSlot* use = use_at(event->position());
    if (use != nullptr && event->button() == Qt::LeftButton) session_.select(capture_->at(*use));
  }

  void mouseDoubleClickEvent(QMouseEvent* event) override {
    if (use_at(event->position()) != nullptr) session_.reveal("Tensor");
  }

  bool event(QEvent* event) override {
    if (event->type() != QEvent::ToolTip) return QWidget::event(event);
    const auto* help = static_cast<QHelpEvent*>(event);
    std::string text;
    if (const PassSlot* use = use_at(help->pos())) {
      const Binding& binding = use->binding;
      text = "pass " + std::to_string(use->pass.id) + ", " + reader().launch(use->pass.launch).name + "\n" +
             binding.role + " " + slot_name(reader(), binding) + "\n" + format_bytes(binding.size) + " from byte " +
             std::to_string(binding.offset) + " of " +
             std::ranges::find(bands_, binding.buffer, [](const Band& band) { return band.bound.buffer; })->name;
    }
    QToolTip::showText(help->globalPos(), plain_tooltip(qs(text)), this);
    return true;
  }

 private:
  struct Band {
    BoundBuffer bound;
    std::string name;
    int64_t first = 0;  // The bytes that it spans.
    int64_t end = 0;
  };

  const Reader& reader() const { return capture_->reader; }
  QRectF area() const { return QRectF(rect()).adjusted(130, 10, -14, -fontMetrics().height() - 10); }
  double column_width() const { return std::min(area().width() / double(passes_.size()), 64.0); }
  double x_of(Id pass) const { return area().left() + double(pass - passes_.front().id) * column_width(); }

  QRectF band_rect(size_t band) const {
    const double height = area().height() / double(bands_.size());
    return {area().left(), area().top() + double(band) * height, area().width(), height - std::min(4.0, height / 4)};
  }

  QRectF rect_of(size_t band, const PassSlot& use) const {
    const QRectF room = band_rect(band);
    const auto y_of = [&](int64_t offset) {
      const Band& own = bands_[band];
      return std::round(room.bottom() - double(offset - own.first) / double(own.end - own.first) * room.height());
    };
    const double left = std::round(x_of(use.pass.id));
    const double top = y_of(use.binding.offset + use.binding.size);
    return {left, top, std::max(1.0, std::round(x_of(use.pass.id + 1)) - left - 1),
            std::max(2.0, y_of(use.binding.offset) - top)};
  }

  const PassSlot* use_at(const QPointF& point) const {
    const PassSlot* found = nullptr;
    for (size_t band = 0; capture_ == session_.capture() && band < bands_.size(); ++band) {
      for (const PassSlot& use : bands_[band].bound.uses) {
        if (rect_of(band, use).adjusted(0, -1, 1, 1).contains(point)) found = &use;
      }
    }
    return found;
  }

  void paint_axes(QPainter& painter) const {
    const int line = fontMetrics().height();
    const double gutter = area().left() - 8;
    const auto label = [&](double y, const std::string& text, const QColor& colour) {
      painter.setPen(colour);
      painter.drawText(QRectF(0, y, gutter, line), Qt::AlignRight | Qt::TextSingleLine,
                       fontMetrics().elidedText(qs(text), Qt::ElideMiddle, qRound(gutter) - 6));
    };
    double free_from = -line;
    for (size_t band = 0; band < bands_.size(); ++band) {
      const QRectF room = band_rect(band);
      painter.fillRect(room, blend(theme().base, theme().border, 0.3));
      if (const double top = room.center().y() - line / 2.0; top >= free_from) {
        label(top, bands_[band].name, theme().text);
        free_from = top + line;
      }
      if (room.height() < 3 * line) continue;
      label(room.top(), format_bytes(bands_[band].end), theme().muted);
      label(room.bottom() - line, format_bytes(bands_[band].first), theme().muted);
    }
    const auto stride = static_cast<int64_t>(std::max(1.0, round_step(64 / column_width())));
    painter.setPen(theme().muted);
    for (const TimelinePass& pass : passes_) {
      if (pass.id == session_.selection().pass)
        painter.fillRect(QRectF(x_of(pass.id), area().top(), column_width(), area().height()), theme().selection);
      if (pass.id % stride != 0 ||
          x_of(pass.id) + fontMetrics().horizontalAdvance(QString::number(pass.id)) / 2.0 > width() - 4)
        continue;
      painter.drawText(QRectF(x_of(pass.id) + column_width() / 2 - 40, area().bottom() + 4, 80, line), Qt::AlignHCenter,
                       QString::number(pass.id));
    }
  }

  Session& session_;
  std::shared_ptr<const OpenCapture> capture_;
  std::vector<TimelinePass> passes_;
  std::vector<Band> bands_;
};

BindingMap::BindingMap(Session& session) : session_(session) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(scope_ = new QComboBox);
  scope_->addItems({"All buffers", "The selected buffer"});
  connect(scope_, &QComboBox::activated, this, &BindingMap::follow_selection);
  bar->addSpacing(4);
  add_legend_entry(bar, kRead, "read");
  add_legend_entry(bar, kWritten, "may be written");
  bar->addWidget(page_ = new ElidedLabel({}, "muted"), 1);
  page_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  bar->addWidget(make_tool_button("back", "Earlier passes", [this] { turn(-1); }));
  bar->addWidget(make_tool_button("forward", "Later passes", [this] { turn(1); }));
  column->addWidget(plot_ = new BindingPlot(session), 1);
}

void BindingMap::follow_selection() {
  const Timeline& timeline = session_.capture()->timeline;
  const auto pass = session_.capture()->on_timeline(session_.selection());
  if (!pass) return;
  const Id first = pass->id - (pass->id - timeline.first_pass()) % kPassesToAPage;
  const Id last = std::min(first + kPassesToAPage - 1, timeline.last_pass());
  page_->setText(
      QString("passes %1 to %2 of %3").arg(first).arg(last).arg(timeline.last_pass() - timeline.first_pass() + 1));
  const auto& binding = session_.selected_binding();
  try {
    plot_->set(timeline.passes(first, last), scope_->currentIndex() == 1 && binding ? binding->buffer : 0);
  } catch (const Error& error) {
    page_->setText(error.what());
  }
}

void BindingMap::turn(int pages) {
  const OpenCapture& capture = *session_.capture();
  const auto pass = capture.on_timeline(session_.selection());
  if (!pass) return;
  const Id wanted = std::max(pass->id + pages * kPassesToAPage, capture.timeline.first_pass());
  session_.select(capture.at_pass(std::min(wanted, capture.timeline.last_pass())));
}

}  // namespace wg
