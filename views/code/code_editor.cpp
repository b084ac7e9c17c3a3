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
  marks_.clear();
  errors_.clear();
  show_marks();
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
      if (note.cells[i].isEmpty()) continue;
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
  set_marks(marks_, lines, scroll_to_first);
}

void CodeEditor::mark_errors(const std::vector<int>& lines, bool scroll_to_first) {
  set_marks(errors_, lines, scroll_to_first);
}

void CodeEditor::set_marks(QList<QTextCursor>& marks, const std::vector<int>& lines, bool scroll_to_first) {
  marks.clear();
  for (int line : lines) {
    if (const QTextBlock block = document()->findBlockByNumber(line - 1); block.isValid()) marks << QTextCursor(block);
  }
  show_marks();
  if (!scroll_to_first || marks.isEmpty()) return;
  const QSignalBlocker quiet(this);
  if (marks.first().block() != textCursor().block()) setTextCursor(marks.first());
  centerCursor();
  gutter_->update();
}

void CodeEditor::show_marks() {
  QList<QTextEdit::ExtraSelection> selections;
  for (const auto& [marks, colour] : {std::pair(marks_, theme().accent), std::pair(errors_, theme().fault)}) {
    QTextCharFormat format;
    format.setBackground(blend(theme().base, colour, 0.16));
    format.setProperty(QTextFormat::FullWidthSelection, true);
    for (const QTextCursor& cursor : marks) selections.append({cursor, format});
  }
  setExtraSelections(selections);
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
  show_marks();
  highlighter_->rehighlight();
}

// A new line keeps the indentation, and Tab adds to it.
void CodeEditor::keyPressEvent(QKeyEvent* event) {
  const bool is_plain = !isReadOnly() && (event->modifiers() & ~Qt::KeypadModifier) == Qt::NoModifier;
  if (is_plain && event->key() == Qt::Key_Tab && !textCursor().hasSelection()) return insertPlainText("  ");
  if (!is_plain || (event->key() != Qt::Key_Return && event->key() != Qt::Key_Enter))
    return QPlainTextEdit::keyPressEvent(event);
  const QString before = textCursor().block().text().left(textCursor().positionInBlock());
  const auto indentation = std::ranges::find_if(before, [](QChar letter) { return letter != ' '; }) - before.begin();
  insertPlainText('\n' + before.left(indentation));
  ensureCursorVisible();
}

int CodeEditor::numbers_width() const {
  return fontMetrics().horizontalAdvance(QString::number(std::max(blockCount(), 100))) + 14;
}

void CodeEditor::place_gutter() {
  const int width = std::reduce(note_widths_.begin(), note_widths_.end(), numbers_width());
  // In an editor that is narrower than its gutter, setting them brings another resize event, and so on without end.
  if (viewportMargins().left() != width) setViewportMargins(width, 0, 0, 0);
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
