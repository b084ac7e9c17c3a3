// A read-only listing with line numbers, highlighting, marked lines and search.
#pragma once

#include <QPlainTextEdit>
#include <vector>

class QSyntaxHighlighter;

namespace wg {

class CodeEditor : public QPlainTextEdit {
 public:
  CodeEditor();

  // The stage ("glsl", "spirv", "ptx", ...) chooses the highlighting.
  void set_code(const QString& stage, const QString& text);
  // Lines count from 1.
  int current_line() const { return textCursor().blockNumber() + 1; }
  void mark_lines(const std::vector<int>& lines, bool scroll_to_first);
  // Selects the next match, wrapping at the end; with `stay`, one that starts where the selection does will do.
  bool find_next(const QString& text, bool stay);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void changeEvent(QEvent* event) override;

 private:
  void place_gutter();
  void paint_gutter();

  QWidget* gutter_;
  QSyntaxHighlighter* highlighter_ = nullptr;
};

}  // namespace wg
