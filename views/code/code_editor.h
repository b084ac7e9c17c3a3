// A listing with line numbers, highlighting, notes, marked lines and search. It starts read-only.
#pragma once

#include <QPlainTextEdit>
#include <map>
#include <vector>

namespace wg {

class Highlighter;

// Stands between a line's number and its text.
struct LineNote {
  enum class Tone { Faint, Plain, Strong, Alarming };

  QStringList cells;  // Aligned in columns with those of other lines.
  QString text;       // In full, as its tooltip.
  Tone tone = Tone::Plain;
};

class CodeEditor : public QPlainTextEdit {
 public:
  CodeEditor();

  // The stage ("glsl", "spirv", "ptx", ...) chooses the highlighting.
  void set_code(const QString& stage, const QString& text);
  // Lines count from 1.
  int current_line() const { return textCursor().blockNumber() + 1; }
  void mark_lines(const std::vector<int>& lines, bool scroll_to_first);
  // In the colour of a fault. These marks move with their text, and outlast the others.
  void mark_errors(const std::vector<int>& lines, bool scroll_to_first);
  void go_to_line(int line);
  // Both last until the next set_code.
  void set_notes(std::map<int, LineNote> notes);
  void dim_lines(std::vector<bool> lines);
  const LineNote* note_at(int line) const;
  // Selects the next match, wrapping at the end; with `stay`, one that starts where the selection does will do.
  bool find_next(const QString& text, bool stay);

 protected:
  bool eventFilter(QObject* watched, QEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void changeEvent(QEvent* event) override;
  void keyPressEvent(QKeyEvent* event) override;

 private:
  void set_marks(QList<QTextCursor>& marks, const std::vector<int>& lines, bool scroll_to_first);
  void show_marks();
  int numbers_width() const;
  void place_gutter();
  void paint_gutter();

  QWidget* gutter_;
  Highlighter* highlighter_ = nullptr;
  QList<QTextCursor> marks_;
  QList<QTextCursor> errors_;
  std::map<int, LineNote> notes_;
  std::vector<int> note_widths_;
};

}  // namespace wg
