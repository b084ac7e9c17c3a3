// Read-only text in the code font, which shows a program's output much as a terminal would.
#pragma once

#include <QPlainTextEdit>
#include <QTimer>

namespace wg {

class Terminal : public QPlainTextEdit {
 public:
  explicit Terminal(const char* name);

  // Takes text in pieces of any size. A carriage return starts its line again, and escape sequences are dropped. Of a
  // flood, only the end is shown.
  void write(const QString& text);
  void write_line(const QString& line);
  // Shows at once what has been written.
  void flush();
  void reset();

 private:
  QString waiting_;
  bool line_restarts_ = false;
  QTimer flush_soon_;
};

}  // namespace wg
