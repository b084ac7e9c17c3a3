#include "views/setup/child.h"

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
  process_->waitForFinished(kPatienceMs);
  delete process_;
}

void Child::start(const QStringList& arguments, Handlers handlers) {
  abandon();
  handlers_ = std::move(handlers);
  messages_.clear();
  interrupted_ = false;
  process_ = new QProcess;
  process_->setReadChannel(QProcess::StandardError);
  process_->setStandardInputFile(QProcess::nullDevice());
  // A window started in the background inherits an ignored SIGINT, and would pass that on.
  process_->setChildProcessModifier([] { std::signal(SIGINT, SIG_DFL); });
  QObject::connect(process_, &QProcess::readyRead, process_, [this] { read_messages(); });
  QObject::connect(process_, &QProcess::finished, process_, [this](int status, QProcess::ExitStatus how) {
    read_messages();
    take_line(QString::fromUtf8(process_->readAll()));
    if (how == QProcess::NormalExit) return finish(status);
    if (!interrupted_) take_line("warpglass crashed, perhaps inside the GPU driver");
    finish(interrupted_ ? kInterrupted : kCrashed);
  });
  QObject::connect(process_, &QProcess::errorOccurred, process_, [this](QProcess::ProcessError error) {
    if (error != QProcess::FailedToStart) return;
    take_line(QString("cannot start %1: %2").arg(program_, process_->errorString()));
    finish(kCrashed);
  });
  process_->start(program_, arguments);
}

void Child::stop() {
  if (!running() || process_->processId() <= 0) return;
  ::kill(static_cast<pid_t>(process_->processId()), std::exchange(interrupted_, true) ? SIGKILL : SIGINT);
}

void Child::read_messages() {
  while (process_->canReadLine()) take_line(QString::fromUtf8(process_->readLine()).chopped(1));
}

void Child::take_line(const QString& line) {
  const QStringList fields = line.split('\t');
  if (fields.size() == 4 && fields[0] == "progress") {
    if (handlers_.progress) handlers_.progress(fields[1], fields[2].toLongLong(), fields[3].toLongLong());
  } else if (!line.isEmpty()) {
    messages_ << line;
    if (handlers_.message) handlers_.message(line);
  }
}

void Child::finish(int status) {
  const Result result{status, process_->isOpen() ? process_->readAllStandardOutput() : QByteArray(),
                      messages_.join('\n')};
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

QStringList shell_words(const QString& line) {
  QStringList words;
  bool in_word = false;
  bool in_quotes = false;
  for (qsizetype at = 0; at < line.size(); ++at) {
    if (!in_quotes && line[at].isSpace()) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words << QString();
    if (line[at] == '\'') {
      in_quotes = !in_quotes;
    } else {
      if (!in_quotes && line[at] == '\\' && at + 1 < line.size()) ++at;
      words.last() += line[at];
    }
  }
  return words;
}

}  // namespace wg
