#include "views/common/widgets.h"

#include <QAbstractItemView>
#include <QAction>
#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QHelpEvent>
#include <QLineEdit>
#include <QMessageBox>
#include <QPainter>
#include <QToolButton>
#include <QToolTip>
#include <algorithm>
#include <cmath>

#include "capture/store/reader.h"
#include "views/common/shortening.h"
#include "views/common/theme.h"

namespace wg {
namespace {

// Rows from the root down, which orders a tree's cells as they are shown.
QList<int> row_path(QModelIndex index) {
  QList<int> path;
  for (; index.isValid(); index = index.parent()) path.prepend(index.row());
  return path;
}

}  // namespace

QString plain_tooltip(const QString& text) {
  constexpr int kLongest = 2000;
  if (text.isEmpty()) return {};
  const bool wraps = std::ranges::any_of(text.split('\n'), [](const QString& line) { return line.size() > 100; });
  return QString("<p style='white-space:%1'>%2</p>")
      .arg(wraps ? "pre-wrap" : "pre", text.left(kLongest).toHtmlEscaped());
}

QString without_mnemonic(QString text) { return text.replace('&', "&&"); }

QString as_sentence(QString message) {
  if (message.isEmpty()) return message;
  // A message may start with a file's name, whose case matters.
  const QString first_word = message.section(' ', 0, 0);
  if (std::ranges::all_of(first_word, [](QChar c) { return c.isLetter(); })) message[0] = message[0].toUpper();
  return message.endsWith('.') || message.endsWith("…") ? message : message + '.';
}

QString format_value(double value, int digits) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  if (value == std::trunc(value) && std::abs(value) < 1e10) return QString::number(value, 'f', 0);
  return QString::number(value, 'g', digits);
}

QString format_share(double share) { return QString::number(share * 100, 'f', 1) + "%"; }

QString format_extent(const capture::Extent& extent) {
  if (extent == capture::kNoExtent) return "–";
  return QString("%1×%2×%3").arg(extent.x).arg(extent.y).arg(extent.z);
}

QString format_error(double error) {
  if (!std::isfinite(error)) return std::isnan(error) ? "–" : "Inf";
  return error == 0 ? "0" : QString::number(error, 'e', 1);
}

QString describe_group(const capture::Reader& reader, const capture::Group& group) {
  QString text = qs(group.name);
  if (!group.module.empty()) text += "\nin " + qs(group.module);
  for (capture::Id id : group.nodes) {
    const capture::Node& node = reader.node(id);
    text += "\n  " + qs(node.op) + "  " + qs(node.name) + "  " + qs(node.source);
  }
  return text;
}

QLabel* make_label(const QString& text, const char* look) {
  auto* label = new QLabel;
  label->setTextFormat(Qt::PlainText);
  label->setText(text);
  label->setProperty("look", look);
  return label;
}

QLabel* make_paragraph(std::string_view text, const char* look) {
  QLabel* label = make_label(qs(text), look);
  label->setWordWrap(true);
  label->setTextInteractionFlags(Qt::TextSelectableByMouse);
  // A long name with no spaces must not widen the page.
  label->setMinimumWidth(1);
  return label;
}

QLabel* make_prose(std::string_view text, const char* look) {
  const QString whole = qs(text);
  QLabel* label = make_paragraph(without_folders(whole).toStdString(), look);
  if (label->text() != whole) label->setToolTip(plain_tooltip(whole));
  return label;
}

QPushButton* make_link(const QString& text, const std::function<void()>& clicked) {
  auto* link = new QPushButton;
  link->setText(without_mnemonic(shortened(text, link->fontMetrics(), 300)));
  link->setToolTip(plain_tooltip(text));
  link->setProperty("look", "link");
  link->setCursor(Qt::PointingHandCursor);
  link->setSizePolicy(QSizePolicy::Maximum, QSizePolicy::Fixed);
  QObject::connect(link, &QPushButton::clicked, link, clicked);
  return link;
}

QWidget* make_tool_button(std::string_view icon_name, const QString& tip, const std::function<void()>& clicked) {
  auto* button = new QToolButton;
  button->setIcon(icon(icon_name));
  button->setToolTip(tip);
  button->setAccessibleName(tip);
  QObject::connect(button, &QToolButton::clicked, button, clicked);
  return button;
}

QLineEdit* make_search_box(const QString& placeholder) {
  auto* box = new QLineEdit;
  box->setPlaceholderText(placeholder);
  box->setClearButtonEnabled(true);
  box->addAction(icon("search", &Theme::muted), QLineEdit::LeadingPosition);
  return box;
}

QVBoxLayout* make_column(QWidget* parent, int spacing) {
  auto* column = new QVBoxLayout(parent);
  column->setContentsMargins(0, 0, 0, 0);
  column->setSpacing(spacing);
  return column;
}

QHBoxLayout* add_bar(QBoxLayout* column) {
  auto* frame = new QFrame;
  frame->setProperty("look", "bar");
  column->addWidget(frame);
  auto* bar = new QHBoxLayout(frame);
  bar->setContentsMargins(8, 3, 8, 4);
  bar->setSpacing(6);
  return bar;
}

QVBoxLayout* add_card(QBoxLayout* parent, int stretch) {
  auto* frame = new QFrame;
  frame->setProperty("look", "card");
  parent->addWidget(frame, stretch);
  auto* column = make_column(frame, 6);
  column->setContentsMargins(12, 9, 12, 9);
  return column;
}

void add_legend_entry(QBoxLayout* row, const QColor& colour, const QString& text) {
  QPixmap square(11, 11);
  square.fill(theme().border);
  QPainter(&square).fillRect(1, 1, 9, 9, colour);
  auto* swatch = new QLabel;
  swatch->setPixmap(square);
  row->addWidget(swatch);
  if (text.isEmpty()) return;
  row->addWidget(make_label(text, "muted"));
  row->addSpacing(4);
}

void clear_layout(QLayout* layout) {
  while (QLayoutItem* item = layout->takeAt(0)) {
    if (item->layout() != nullptr) clear_layout(item->layout());
    if (QWidget* widget = item->widget()) {
      // Later, since the widget may be the link whose click led here.
      widget->hide();
      widget->deleteLater();
    }
    delete item;
  }
}

ElidedLabel::ElidedLabel(const QString& text, const char* look) {
  setTextFormat(Qt::PlainText);
  setText(text);
  setProperty("look", look);
}

QSize ElidedLabel::minimumSizeHint() const {
  const QSize whole = QLabel::minimumSizeHint();
  return {is_figure(text()) ? whole.width() : 0, whole.height()};
}

bool ElidedLabel::event(QEvent* event) {
  if (event->type() != QEvent::ToolTip || !toolTip().isEmpty()) return QLabel::event(event);
  QToolTip::showText(static_cast<QHelpEvent*>(event)->globalPos(), plain_tooltip(text()), this);
  return true;
}

void ElidedLabel::paintEvent(QPaintEvent* /*event*/) {
  QPainter painter(this);
  // Words lose their end, and a name or a path its middle.
  const bool is_name = !text().contains(' ') || text().startsWith('/') || text().contains('<');
  painter.drawText(rect(), static_cast<int>(alignment()),
                   shortened(text(), fontMetrics(), width() + 1, is_name ? Qt::ElideMiddle : Qt::ElideRight));
}

ContentOrReason::ContentOrReason(QWidget* content)
    : reason_(make_label({})), advice_(make_label({}, "muted")), offer_(make_column()) {
  auto* page = new QWidget;
  auto* column = make_column(page, 4);
  column->setContentsMargins(12, 1, 12, 1);
  column->addStretch();
  for (QLabel* label : {reason_, advice_}) {
    label->setAlignment(Qt::AlignCenter);
    label->setWordWrap(true);
    column->addWidget(label);
  }
  column->addLayout(offer_);
  column->addStretch();
  reason_->setObjectName("reason");
  addWidget(page);
  addWidget(content);
  // Content that is not shown needs no room.
  const auto fit = [content, own = content->sizePolicy()](int index) {
    content->setSizePolicy(index == 1 ? own : QSizePolicy(QSizePolicy::Ignored, QSizePolicy::Ignored));
  };
  connect(this, &QStackedWidget::currentChanged, content, fit);
  fit(0);
}

void ContentOrReason::show_reason(const QString& reason, const QString& advice) {
  reason_->setText(as_sentence(reason));
  advice_->setText(advice);
  clear_layout(offer_);
  setCurrentIndex(0);
}

void ContentOrReason::offer(const QString& text, const std::function<void()>& clicked) {
  auto* button = new QPushButton(without_mnemonic(text));
  connect(button, &QPushButton::clicked, this, clicked);
  offer_->addSpacing(8);
  offer_->addWidget(button, 0, Qt::AlignCenter);
}

QString selection_as_text(const QAbstractItemView& view) {
  // Selecting all of a large tensor must not freeze the window; that is what saving it is for.
  constexpr int64_t kMostCells = 200'000;
  int64_t count = 0;
  for (const QItemSelectionRange& range : view.selectionModel()->selection()) {
    count += int64_t{range.width()} * range.height();
  }
  if (count > kMostCells) return QString("%1 cells are too many to copy; the limit is %2.").arg(count).arg(kMostCells);

  QMap<QList<int>, QMap<int, QString>> rows;
  for (const QModelIndex& cell : view.selectionModel()->selectedIndexes()) {
    rows[row_path(cell)][cell.column()] = cell.data().toString();
  }
  QString text;
  for (const auto& cells : rows) text += cells.values().join('\t') + '\n';
  return text;
}

void make_copyable(QAbstractItemView* view) {
  const auto copy = [view] { QApplication::clipboard()->setText(selection_as_text(*view)); };
  view->addAction("Copy", QKeySequence::Copy, view, copy)->setShortcutContext(Qt::WidgetShortcut);
  view->addAction("Copy all", view, [view, copy] {
    view->selectAll();
    copy();
  });
  view->setSelectionMode(QAbstractItemView::ExtendedSelection);
  view->setContextMenuPolicy(Qt::ActionsContextMenu);
}

void make_saveable(QWidget* plot, const QString& file_name) {
  plot->addAction("Copy picture", plot, [plot] { QApplication::clipboard()->setPixmap(plot->grab()); });
  plot->addAction("Save picture…", plot, [plot, file_name] {
    const QString path = QFileDialog::getSaveFileName(plot, "Save picture", file_name, "Pictures (*.png)");
    if (path.isEmpty() || plot->grab().save(path, "PNG")) return;
    QMessageBox box(QMessageBox::Warning, "Save picture", "Cannot write " + path, QMessageBox::Ok, plot);
    box.setTextFormat(Qt::PlainText);
    box.exec();
  });
  plot->setContextMenuPolicy(Qt::ActionsContextMenu);
}

}  // namespace wg
