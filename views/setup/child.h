// The command-line program as a child process: its progress, its messages and how it ended.
#pragma once

#include <QProcess>
#include <QStringDecoder>
#include <functional>

namespace wg {

class Child {
 public:
  static constexpr int kInterrupted = 130;
  static constexpr int kCrashed = -1;  // or never started

  struct Result {
    int status = 0;
    QByteArray output;
    QString messages;  // Empty where a handler has had them.
    bool was_stopped = false;
  };

  struct Handlers {
    std::function<void(const Result&)> finished;
    std::function<void(const QString& stage, qint64 done, qint64 total)> progress;
    // Standard error less the progress, as it comes: not in whole lines.
    std::function<void(const QString& text)> text;
  };

  explicit Child(QString program) : program_(std::move(program)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // NAME=VALUE words, for the children that start from now on.
  void set_variables(const QStringList& variables) { variables_ = variables; }
  // A child that is still running is killed and never heard from.
  void start(const QStringList& arguments, Handlers handlers);
  // For a child that runs the user's program in `folder`. Standard output goes to `text` too, in its order.
  void start_recording(const QStringList& arguments, const QString& folder, Handlers handlers);
  // Interrupts the child, which leaves a readable capture. A second call kills it; but a recorder kills its program and
  // finishes the capture, so it is given until the third.
  void stop();
  // Tells a recorder that was started with --on-signal to take the next iterations.
  void take_iterations() const;
  bool running() const { return process_ != nullptr; }

 private:
  void prepare(Handlers handlers, bool records);
  void read_text();
  void take_text(const QString& text);
  void end_descendants() const;
  void finish(int status);
  void abandon();

  QString program_;
  QStringList variables_;
  QProcess* process_ = nullptr;
  Handlers handlers_;
  QStringDecoder decoder_{QStringDecoder::Utf8};
  QString unfinished_;  // The start of a line of progress.
  QString messages_;
  bool records_ = false;
  qint64 group_ = 0;
  int stops_ = 0;
};

// The words as one line that a POSIX shell splits back into them.
QString shell_line(const QStringList& words);
// The reverse. Only quotes and backslashes are special, and nothing is expanded. `is_closed` learns whether every quote
// has its end.
QStringList shell_words(const QString& line, bool* is_closed = nullptr);

}  // namespace wg
