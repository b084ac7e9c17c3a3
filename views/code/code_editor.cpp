#include "views/code/code_editor.h"

#include <QPainter>
#include <QRegularExpression>
#include <QSyntaxHighlighter>
#include <QTextBlock>
#include <array>

#include "capture/code/listing.h"
#include "views/common/theme.h"

namespace wg {
namespace {

// One pattern to a language, whose four groups are a comment, a keyword, a type and a number or string.
const QRegularExpression& tokens_of(const QString& stage) {
  static const QString literal =
      R"re(("[^"]*"|(?<![\w%.])(?:0[xXfF][0-9a-fA-F]+|\d+\.?\d*(?:[eE][-+]?\d+)?)[uUfFlL]*\b))re";
  static const QRegularExpression source(
      R"((//.*|/\*.*?\*/)|(^\s*#\s*\w+|\b(?:if|else|for|while|do|return|break|continue|switch|case|default|const|)"
      R"(layout|uniform|buffer|shared|in|out|inout|readonly|writeonly|restrict|precise|struct|extern|static|inline|)"
      R"(true|false|__\w+__)\b)|\b(void|bool|half|double|unsigned|long|short|char|(?:float|u?int)(?:\d+(?:_t)?)?|)"
      R"([biud]?vec[234]|mat[234])\b|)" +
      literal);
  static const QRegularExpression spirv(R"((;.*)|\b(Op[A-Z]\w*)|(%\w+)|)" + literal);
  // Line information is a third of PTX, and is set back as comments are.
  static const QRegularExpression assembly(R"((//.*|^\s*\.loc\s.*)|(^\s*(?:@!?%\w+\s+)?[a-z.][\w.:]*)|(%\w+)|)" +
                                           literal);
  if (capture::is_source_stage(stage.toStdString()) || stage == "constants") return source;
  return stage == "spirv" ? spirv : assembly;
}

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

class Highlighter : public QSyntaxHighlighter {
 public:
  Highlighter(QTextDocument* document, const QString& stage)
      : QSyntaxHighlighter(document), tokens_(tokens_of(stage)) {}

 protected:
  void highlightBlock(const QString& text) override {
    // Highlighting runs on the interface thread, so the tail of a huge listing stays plain.
    constexpr int kMostLines = 20'000;
    if (currentBlock().blockNumber() >= kMostLines) return;
    const std::array colours = {theme().comment, theme().keyword, theme().type, theme().number};
    for (const QRegularExpressionMatch& match : tokens_.globalMatch(text)) {
      setFormat(static_cast<int>(match.capturedStart()), static_cast<int>(match.capturedLength()),
                colours.at(match.lastCapturedIndex() - 1));
    }
  }

 private:
  QRegularExpression tokens_;
};

}  // namespace

CodeEditor::CodeEditor() : gutter_(new QWidget(this)) {
  setReadOnly(true);
  setTextInteractionFlags(Qt::TextSelectableByMouse | Qt::TextSelectableByKeyboard);
  setLineWrapMode(NoWrap);
  setFont(code_font());
  gutter_->installEventFilter(this);
  connect(this, &QPlainTextEdit::updateRequest, gutter_, [this] { gutter_->update(); });
}

void CodeEditor::set_code(const QString& stage, const QString& text) {
  delete highlighter_;
  setExtraSelections({});
  setPlainText(without_tabs(text));
  highlighter_ = new Highlighter(document(), stage);
  place_gutter();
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

void CodeEditor::place_gutter() {
  const int width = fontMetrics().horizontalAdvance(QString::number(std::max(blockCount(), 100))) + 14;
  setViewportMargins(width, 0, 0, 0);
  gutter_->setGeometry(0, 0, width, height());
}

void CodeEditor::paint_gutter() {
  QPainter painter(gutter_);
  painter.fillRect(gutter_->rect(), theme().base);
  painter.setFont(font());
  for (QTextBlock block = firstVisibleBlock(); block.isValid(); block = block.next()) {
    const QRectF line = blockBoundingGeometry(block).translated(contentOffset());
    if (line.top() > viewport()->height()) break;
    const int number = block.blockNumber() + 1;
    painter.setPen(number == current_line() ? theme().text : blend(theme().muted, theme().base, 0.3));
    painter.drawText(QRectF(0, line.top(), gutter_->width() - 7, line.height()), Qt::AlignRight,
                     QString::number(number));
  }
}

}  // namespace wg
