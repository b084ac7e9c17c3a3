#include "views/setup/child.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <QRegularExpression>
#include <csignal>
#include <utility>

namespace wg {

Child::~Child() {
  if (!running()) return;
  // The window is closing: give the child a moment to leave its capture in one piece.
  constexpr int kPatienceMs = 3000;
  process_->disconnect();
  stop();
  if (!process_->waitForFinished(kPatienceMs)) {
    stop();
    process_->waitForFinished(kPatienceMs);
  }
  end_descendants();
  delete process_;
}

void Child::start(const QStringList& arguments, Handlers handlers) {
  prepare(std::move(handlers), false);
  process_->setReadChannel(QProcess::StandardError);
  process_->start(program_, arguments);
}

void Child::start_recording(const QStringList& arguments, const QString& folder, Handlers handlers) {
  prepare(std::move(handlers), true);
  process_->setProcessChannelMode(QProcess::MergedChannels);
  process_->setWorkingDirectory(folder);
  QObject::connect(process_, &QProcess::started, process_, [this] { group_ = process_->processId(); });
  process_->start(program_, arguments);
}

void Child::prepare(Handlers handlers, bool records) {
  abandon();
  handlers_ = std::move(handlers);
  decoder_.resetState();
  unfinished_.clear();
  messages_.clear();
  records_ = records;
  group_ = stops_ = 0;
  process_ = new QProcess;
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  for (const QString& variable : std::as_const(variables_))
    environment.insert(variable.section('=', 0, 0), variable.section('=', 1));
  process_->setProcessEnvironment(environment);
  process_->setStandardInputFile(QProcess::nullDevice());
  process_->setChildProcessModifier([records] {
    // A window started in the background inherits an ignored SIGINT, and would pass that on.
    std::signal(SIGINT, SIG_DFL);
    if (!records) return;
    // In a group of their own, all of the program's processes can be found. They no longer hear the window's terminal.
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGINT);
  });
  QObject::connect(process_, &QProcess::readyRead, process_, [this] { read_text(); });
  QObject::connect(process_, &QProcess::finished, process_, [this](int status, QProcess::ExitStatus how) {
    read_text();
    take_text(unfinished_);
    if (stops_ > 0) end_descendants();
    if (how == QProcess::NormalExit) return finish(status);
    if (stops_ == 0) take_text("warpglass crashed, perhaps inside the GPU driver\n");
    finish(stops_ > 0 ? kInterrupted : kCrashed);
  });
  QObject::connect(process_, &QProcess::errorOccurred, process_, [this](QProcess::ProcessError error) {
    if (error != QProcess::FailedToStart) return;
    take_text(QString("cannot start %1: %2\n").arg(program_, process_->errorString()));
    finish(kCrashed);
  });
}

void Child::stop() {
  if (!running() || process_->processId() <= 0) return;
  ::kill(static_cast<pid_t>(process_->processId()), ++stops_ > (records_ ? 2 : 1) ? SIGKILL : SIGINT);
}

void Child::take_iterations() const {
  if (running() && process_->processId() > 0) ::kill(static_cast<pid_t>(process_->processId()), SIGUSR1);
}

// A script that is stopped leaves the programs that it started running.
void Child::end_descendants() const {
  if (group_ > 0) ::kill(static_cast<pid_t>(-group_), stops_ > 1 ? SIGKILL : SIGTERM);
}

// Progress can follow a line that the program has left open.
void Child::read_text() {
  static const QRegularExpression progress("progress\t([^\t\n]*)\t([0-9]+)\t([0-9]+)\n");
  static const QRegularExpression its_start("progress\t[^\t\n]{0,200}(\t[0-9]{0,20}){0,2}\\z");
  const QString text = unfinished_ + QString(decoder_(process_->readAll()));
  qsizetype taken = 0;
  for (const QRegularExpressionMatch& match : progress.globalMatch(text)) {
    take_text(text.mid(taken, match.capturedStart() - taken));
    taken = match.capturedEnd();
    if (handlers_.progress)
      handlers_.progress(match.captured(1), match.captured(2).toLongLong(), match.captured(3).toLongLong());
  }
  unfinished_ = its_start.match(text, taken).captured();
  take_text(text.mid(taken).chopped(unfinished_.size()));
}

void Child::take_text(const QString& text) {
  if (text.isEmpty()) return;
  if (handlers_.text) return handlers_.text(text);
  messages_ += text;
}

void Child::finish(int status) {
  const Result result{status, process_->isOpen() ? process_->readAllStandardOutput() : QByteArray(),
                      messages_.trimmed(), stops_ > 0};
  abandon();
  std::exchange(handlers_, {}).finished(result);
}

void Child::abandon() {
  if (!running()) return;
  process_->disconnect();
  if (process_->state() == QProcess::NotRunning) {
    process_->deleteLater();
  } else {
    QObject::connect(process_, &QProcess::finished, process_, &QObject::deleteLater);
    process_->kill();
  }
  process_ = nullptr;
}

QString shell_line(const QStringList& words) {
  static const QRegularExpression safe(R"(\A[A-Za-z0-9_@%+=:,./-]+\z)");
  QStringList quoted;
  for (QString word : words) quoted << (safe.match(word).hasMatch() ? word : "'" + word.replace("'", R"('\'')") + "'");
  return quoted.join(' ');
}

QStringList shell_words(const QString& line, bool* is_closed) {
  QStringList words;
  bool in_word = false;
  QChar quote;
  for (qsizetype at = 0; at < line.size(); ++at) {
    const QChar letter = line[at];
    if (quote.isNull() && letter.isSpace()) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words << QString("");
    if (quote.isNull() ? letter == '\'' || letter == '"' : letter == quote) {
      quote = quote.isNull() ? letter : QChar();
      continue;
    }
    if (letter == '\\' && at + 1 < line.size() &&
        (quote.isNull() || (quote == '"' && QString(R"("\$`)").contains(line[at + 1])))) {
      ++at;
    }
    words.last() += line[at];
  }
  if (is_closed != nullptr) *is_closed = quote.isNull();
  return words;
}

}  // namespace wg
