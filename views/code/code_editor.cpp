#include "views/code/code_editor.h"

#include <QApplication>
#include <QHelpEvent>
#include <QPainter>
#include <QTextBlock>
#include <QToolTip>
#include <array>
#include <numeric>

#include "views/code/highlighter.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

// Qt's tab stops are in pixels, and a tab that starts a fraction short of one takes no room at all.
QString without_tabs(const QString& text) {
  constexpr qsizetype kTabWidth = 4;
  QString spaced;
  qsizetype line_start = 0;
  for (const QChar letter : text) {
    if (letter == '\t') {
      spaced.resize(spaced.size() + kTabWidth - (spaced.size() - line_start) % kTabWidth, ' ');
      continue;
    }
    spaced += letter;
    if (letter == '\n') line_start = spaced.size();
  }
  return spaced;
}

constexpr int kNoteGap = 8;

QFont note_font() {
  QFont font = QApplication::font();
  font.setPointSizeF(font.pointSizeF() * 0.85);
  return font;
}

}  // namespace

CodeEditor::CodeEditor() : gutter_(new QWidget(this)) {
  setReadOnly(true);
  setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
  setLineWrapMode(NoWrap);
  setFont(code_font());
  gutter_->installEventFilter(this);
  connect(this, &QPlainTextEdit::updateRequest, gutter_, [this] { gutter_->update(); });
  connect(this, &QPlainTextEdit::blockCountChanged, this, [this] { place_gutter(); });
}

void CodeEditor::set_code(const QString& stage, const QString& text) {
  delete highlighter_;
  setExtraSelections({});
  setPlainText(without_tabs(text));
  highlighter_ = new Highlighter(document(), stage);
  set_notes({});
}

void CodeEditor::set_notes(std::map<int, LineNote> notes) {
  notes_ = std::move(notes);
  std::map<QString, int> widths;
  note_widths_.clear();
  for (const auto& [line, note] : notes_) {
    note_widths_.resize(std::max<size_t>(note_widths_.size(), note.cells.size()));
    for (int i = 0; i < note.cells.size(); ++i) {
      int& width = widths[note.cells[i]];
      if (width == 0) width = QFontMetrics(note_font()).horizontalAdvance(note.cells[i]) + kNoteGap;
      note_widths_[i] = std::max(note_widths_[i], width);
    }
  }
  place_gutter();
  gutter_->update();
}

const LineNote* CodeEditor::note_at(int line) const {
  const auto found = notes_.find(line);
  return found == notes_.end() ? nullptr : &found->second;
}

void CodeEditor::dim_lines(std::vector<bool> lines) {
  if (highlighter_ != nullptr) highlighter_->set_dimmed(std::move(lines));
}

void CodeEditor::go_to_line(int line) {
  const QTextBlock block = document()->findBlockByNumber(line - 1);
  if (!block.isValid()) return;
  setTextCursor(QTextCursor(block));
  centerCursor();
}

void CodeEditor::mark_lines(const std::vector<int>& lines, bool scroll_to_first) {
  QList<QTextEdit::ExtraSelection> marks;
  for (int line : lines) {
    const QTextBlock block = document()->findBlockByNumber(line - 1);
    if (!block.isValid()) continue;
    QTextEdit::ExtraSelection mark{QTextCursor(block), {}};
    mark.format.setBackground(blend(theme().base, theme().accent, 0.16));
    mark.format.setProperty(QTextFormat::FullWidthSelection, true);
    marks << mark;
  }
  setExtraSelections(marks);
  if (!scroll_to_first || marks.isEmpty()) return;
  const QSignalBlocker quiet(this);
  setTextCursor(marks.first().cursor);
  centerCursor();
  gutter_->update();
}

bool CodeEditor::find_next(const QString& text, bool stay) {
  const QTextCursor cursor = textCursor();
  QTextCursor found = document()->find(text, stay ? cursor.selectionStart() : cursor.selectionEnd());
  if (found.isNull()) found = document()->find(text, 0);
  if (!found.isNull()) setTextCursor(found);
  return !found.isNull();
}

bool CodeEditor::eventFilter(QObject* watched, QEvent* event) {
  if (watched == gutter_ && event->type() == QEvent::ToolTip) {
    const auto* help = static_cast<QHelpEvent*>(event);
    const LineNote* note = note_at(cursorForPosition({0, help->y()}).blockNumber() + 1);
    note == nullptr ? QToolTip::hideText() : QToolTip::showText(help->globalPos(), plain_tooltip(note->text), gutter_);
    return true;
  }
  if (watched != gutter_ || event->type() != QEvent::Paint) return QPlainTextEdit::eventFilter(watched, event);
  paint_gutter();
  return true;
}

void CodeEditor::resizeEvent(QResizeEvent* event) {
  QPlainTextEdit::resizeEvent(event);
  place_gutter();
}

void CodeEditor::changeEvent(QEvent* event) {
  QPlainTextEdit::changeEvent(event);
  if (event->type() != QEvent::PaletteChange || highlighter_ == nullptr) return;
  setExtraSelections({});
  highlighter_->rehighlight();
}

int CodeEditor::numbers_width() const {
  return fontMetrics().horizontalAdvance(QString::number(std::max(blockCount(), 100))) + 14;
}

void CodeEditor::place_gutter() {
  const int width = std::reduce(note_widths_.begin(), note_widths_.end(), numbers_width());
  setViewportMargins(width, 0, 0, 0);
  gutter_->setGeometry(0, 0, width, height());
}

void CodeEditor::paint_gutter() {
  QPainter painter(gutter_);
  painter.fillRect(gutter_->rect(), theme().base);
  painter.fillRect(gutter_->rect().adjusted(numbers_width() - kNoteGap / 2, 0, -kNoteGap / 2, 0), theme().window);
  const std::array tones = {blend(theme().muted, theme().window, 0.4), theme().text, theme().accent, theme().fault};
  for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
    const QRectF line = blockBoundingGeometry(block).translated(contentOffset());
    if (line.top() > viewport()->height()) break;
    const int number = block.blockNumber() + 1;
    painter.setFont(font());
    painter.setPen(number == current_line() ? theme().text : blend(theme().muted, theme().base, 0.3));
    painter.drawText(QRectF(0, line.top(), numbers_width() - 7, line.height()), Qt::AlignRight,
                     QString::number(number));
    const LineNote* note = note_at(number);
    if (note == nullptr) continue;
    painter.setFont(note_font());
    painter.setPen(tones.at(static_cast<size_t>(note->tone)));
    for (int i = 0, left = numbers_width(); i < note->cells.size(); left += note_widths_[i++]) {
      painter.drawText(QRectF(left, line.top(), note_widths_[i] - kNoteGap, fontMetrics().height()),
                       Qt::AlignRight | Qt::AlignVCenter, note->cells[i]);
    }
  }
}

}  // namespace wg
