// A form for the flags of `warpglass run` and `warpglass record`.
#pragma once

#include <QWidget>
#include <functional>
#include <vector>

#include "capture/sources/flags/flags.h"

class QDir;
class QFormLayout;
class QLineEdit;

namespace wg {

struct Option {
  using Kind = capture::Flag::Kind;

  QString flag;  // one that ends in "=" takes its value in the same word; one with no dash is only a name
  QString label;
  Kind kind = Kind::Text;
  QString fallback;  // what applies when the flag is left out; it is shown, and never passed
  QString help;
  QStringList choices;
  QString prefix;  // goes before the value, as "NAME=" does
};

struct OptionSection {
  QString title;
  std::vector<Option> options;
};

OptionSection host_options();
std::vector<OptionSection> run_options();
std::vector<OptionSection> record_options();

// A row for each option. Each editor's object name is its flag and prefix.
class OptionForm : public QWidget {
 public:
  explicit OptionForm(std::function<void()> changed);

  QWidget* add(const Option& option);
  void add_heading(const QString& title);
  void clear();
  QStringList arguments() const;
  // Sets every option as the command line has it, but for those that say where to write or run: the line may be
  // untrusted. Relative paths start in `folder`.
  void set_arguments(const QStringList& words, const QDir& folder);

 private:
  QWidget* with_browser(QLineEdit* edit, const Option& option);

  std::function<void()> changed_;
  QFormLayout* form_;
  std::vector<std::function<QStringList()>> readers_;
  std::vector<std::pair<Option, QWidget*>> editors_;
};

}  // namespace wg
