// The command-line program as a child process: its progress, its messages and how it ended.
#pragma once

#include <QProcess>
#include <functional>

namespace wg {

class Child {
 public:
  static constexpr int kInterrupted = 130;
  static constexpr int kCrashed = -1;  // or never started

  struct Result {
    int status = 0;
    QByteArray output;
    QString messages;
  };

  struct Handlers {
    std::function<void(const Result&)> finished;
    std::function<void(const QString& stage, qint64 done, qint64 total)> progress;
    std::function<void(const QString& line)> message;
  };

  explicit Child(QString program) : program_(std::move(program)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  // A child that is still running is killed and never heard from.
  void start(const QStringList& arguments, Handlers handlers);
  // Interrupts the child, which leaves a readable capture. A second call kills it.
  void stop();
  bool running() const { return process_ != nullptr; }

 private:
  void read_messages();
  void take_line(const QString& line);
  void finish(int status);
  void abandon();

  QString program_;
  QProcess* process_ = nullptr;
  Handlers handlers_;
  QStringList messages_;
  bool interrupted_ = false;
};

// The words as one line that a POSIX shell splits back into them.
QString shell_line(const QStringList& words);
// The reverse. Only single quotes and backslashes are special, and nothing is expanded.
QStringList shell_words(const QString& line);

}  // namespace wg
