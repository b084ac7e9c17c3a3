#include "views/setup/terminal.h"

#include <QRegularExpression>
#include <QScrollBar>
#include <QTextBlock>
#include <utility>

#include "views/common/theme.h"

namespace wg {
namespace {

constexpr int kMostLines = 10'000;
constexpr qsizetype kMostWaiting = 32'768;
// Qt lays out a whole line again for each addition to it.
constexpr qsizetype kLongestLine = 4'000;

}  // namespace

Terminal::Terminal(const char* name) {
  setObjectName(name);
  setProperty("look", "card");
  setReadOnly(true);
  setFont(code_font());
  setMaximumBlockCount(kMostLines);
  document()->setDocumentMargin(8);
  flush_soon_.setSingleShot(true);
  flush_soon_.setInterval(100);
  connect(&flush_soon_, &QTimer::timeout, this, &Terminal::flush);
}

void Terminal::write(const QString& text) {
  waiting_ += text;
  if (waiting_.size() > 2 * kMostWaiting) waiting_ = "\n[…]\n" + waiting_.right(kMostWaiting);
  if (!flush_soon_.isActive()) flush_soon_.start();
}

void Terminal::write_line(const QString& line) {
  flush();
  write((document()->lastBlock().length() > 1 ? "\n" : "") + line + (line.endsWith('\n') ? "" : "\n"));
  flush();
}

void Terminal::flush() {
  static const QRegularExpression unprintable(R"(\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f])");
  flush_soon_.stop();
  if (waiting_.isEmpty()) return;
  QTextCursor last_line(document());
  last_line.movePosition(QTextCursor::End);
  last_line.movePosition(QTextCursor::StartOfBlock, QTextCursor::KeepAnchor);
  QString text = last_line.selectedText();
  qsizetype line_start = 0;
  const QString fresh = std::exchange(waiting_, {}).remove(unprintable);
  for (const QChar letter : fresh) {
    if (std::exchange(line_restarts_, letter == '\r') && letter != '\n' && letter != '\r') text.truncate(line_start);
    if (letter == '\r') continue;
    text += letter;
    if (letter != '\n' && text.size() - line_start >= kLongestLine && !letter.isHighSurrogate()) text += '\n';
    if (text.endsWith('\n')) line_start = text.size();
  }
  QScrollBar* scroll = verticalScrollBar();
  const bool follows = scroll->value() == scroll->maximum();
  last_line.insertText(text);
  if (follows) scroll->setValue(scroll->maximum());
}

void Terminal::reset() {
  waiting_.clear();
  line_restarts_ = false;
  clear();
}

}  // namespace wg
