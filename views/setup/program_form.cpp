#include "views/setup/program_form.h"

#include <QLineEdit>

#include "views/setup/child.h"

namespace wg {

ProgramForm::ProgramForm(std::function<void()> changed) : OptionForm(std::move(changed)) {
  using enum capture::Flag::Kind;
  const auto add_edit = [this](const Option& option) { return static_cast<QLineEdit*>(add(option)); };
  add_heading("Program");
  program_ = add_edit({"program", "Program", File, "a path, or a name on the PATH",
                       "The program, or a whole command line. A relative path starts in the working folder."});
  arguments_ = add_edit({"program arguments", "Arguments", Text, "none",
                         "Quotes and backslashes work as in a shell, but $NAME, ~ and * are not expanded."});
  folder_ = add_edit({"working folder", "Working folder", Folder, QDir::currentPath(), "Where the program starts."});
  setFocusProxy(program_);
}

void ProgramForm::set_program(const QStringList& words) {
  program_->setText(shell_line(words.mid(0, 1)));
  arguments_->setText(shell_line(words.mid(1)));
}

void ProgramForm::set_folder(const QString& path) { folder_->setText(path == QDir::currentPath() ? QString() : path); }

QStringList ProgramForm::words() const {
  const QString program = program_->text().trimmed();
  if (program.isEmpty()) return {};
  // People paste whole command lines here.
  return (folder().exists(program) ? QStringList(program) : shell_words(program)) + shell_words(arguments_->text());
}

void ProgramForm::set_remote(bool is_remote) {
  is_remote_ = is_remote;
  folder_->setPlaceholderText(is_remote ? "home, on the host" : QDir::currentPath());
}

QStringList ProgramForm::remote_arguments() const {
  return is_remote_ && !folder_->text().isEmpty() ? QStringList{"--host-folder", folder_->text()} : QStringList();
}

QDir ProgramForm::folder() const { return QDir(is_remote_ ? QString() : folder_->text()).absolutePath(); }

QString ProgramForm::problem() const {
  bool is_closed = true;
  shell_words(arguments_->text(), &is_closed);
  if (is_closed && !folder().exists(program_->text().trimmed())) shell_words(program_->text(), &is_closed);
  if (words().isEmpty()) return "Name the program to record.";
  if (!is_closed) return "A quote is never closed.";
  return folder().exists() ? QString() : "There is no folder " + folder().path();
}

}  // namespace wg
