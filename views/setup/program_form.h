// What to record: a program, its arguments and its working folder.
#pragma once

#include <QDir>

#include "views/setup/options.h"

namespace wg {

class ProgramForm : public OptionForm {
 public:
  explicit ProgramForm(std::function<void()> changed);

  void set_program(const QStringList& words);
  void set_folder(const QString& path);
  // On another machine, the folder is not looked for here.
  void set_remote(bool is_remote);
  // `--host-folder` with its value, or nothing.
  QStringList remote_arguments() const;
  // The program and its arguments.
  QStringList words() const;
  QDir folder() const;
  // Why it cannot be started as it stands, or nothing.
  QString problem() const;

 private:
  QLineEdit* program_;
  QLineEdit* arguments_;
  QLineEdit* folder_;
  bool is_remote_ = false;
};

}  // namespace wg
