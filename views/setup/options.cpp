#include "views/setup/options.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QRegularExpressionValidator>

#include "views/common/widgets.h"
#include "views/setup/child.h"

namespace wg {
namespace {

QStringList with_value(const Option& option, const QString& value) {
  if (value.isEmpty()) return {};
  return option.flag.endsWith('=') ? QStringList(option.flag + value) : QStringList{option.flag, option.prefix + value};
}

QStringList values_in(const QStringList& words, const Option& option) {
  const QString joined = option.flag.endsWith('=') ? option.flag : option.flag + '=';
  QStringList values;
  for (qsizetype i = 0; i < words.size(); ++i) {
    if (words[i] != option.flag && !words[i].startsWith(joined)) continue;
    const QString value = words[i] == option.flag ? words.value(i + 1) : words[i].mid(joined.size());
    if (value.startsWith(option.prefix)) values << value.mid(option.prefix.size());
  }
  values.removeDuplicates();
  return values;
}

OptionSection form_section(const capture::FlagSection& section) {
  OptionSection form{qs(section.title)};
  for (const capture::Flag& flag : section.flags) {
    Option option{qs(flag.name), qs(flag.label), flag.kind, qs(flag.fallback), qs(flag.help)};
    for (const std::string& choice : flag.choices) {
      if (choice != flag.fallback) option.choices << qs(choice);
    }
    form.options.push_back(std::move(option));
  }
  return form;
}

std::vector<OptionSection> form_sections(const std::vector<capture::FlagSection>& sections) {
  std::vector<OptionSection> form;
  std::ranges::transform(sections, std::back_inserter(form), form_section);
  return form;
}

}  // namespace

OptionSection host_options() { return form_section(capture::host_flags()); }
std::vector<OptionSection> run_options() { return form_sections(capture::run_flags()); }
std::vector<OptionSection> record_options() { return form_sections(capture::record_flags()); }

OptionForm::OptionForm(std::function<void()> changed) : changed_(std::move(changed)), form_(new QFormLayout(this)) {
  form_->setContentsMargins(0, 0, 0, 0);
  form_->setHorizontalSpacing(12);
  form_->setVerticalSpacing(5);
  form_->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
}

QWidget* OptionForm::add(const Option& option) {
  QWidget* editor = nullptr;
  QWidget* field = nullptr;
  if (option.kind == Option::Kind::Switch) {
    auto* box = new QCheckBox(option.label);
    connect(box, &QCheckBox::toggled, this, changed_);
    readers_.emplace_back([box, flag = option.flag] { return box->isChecked() ? QStringList(flag) : QStringList(); });
    editor = field = box;
  } else if (option.kind == Option::Kind::Choice) {
    auto* box = new QComboBox;
    box->setSizeAdjustPolicy(QComboBox::AdjustToMinimumContentsLengthWithIcon);
    box->addItem(option.fallback);
    for (const QString& choice : option.choices) box->addItem(choice, choice);
    connect(box, &QComboBox::currentIndexChanged, this, changed_);
    readers_.emplace_back([box, option] { return with_value(option, box->currentData().toString()); });
    editor = field = box;
  } else {
    auto* edit = new QLineEdit;
    edit->setPlaceholderText(option.fallback);
    if (option.kind == Option::Kind::Number) {
      edit->setValidator(new QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), edit));
    }
    connect(edit, &QLineEdit::textChanged, this, changed_);
    readers_.emplace_back([edit, option] {
      QStringList words;
      for (const QString& value :
           option.kind == Option::Kind::Globs ? shell_words(edit->text()) : QStringList(edit->text()))
        words << with_value(option, value);
      return words;
    });
    editor = edit;
    field =
        option.kind == Option::Kind::Folder || option.kind == Option::Kind::File ? with_browser(edit, option) : edit;
  }
  editor->setObjectName(option.flag + option.prefix);
  editor->setToolTip(plain_tooltip((option.flag.startsWith('-') ? option.flag + ": " : "") + option.help));
  if (option.kind == Option::Kind::Switch) {
    form_->addRow(field);
  } else {
    auto* label = new ElidedLabel(option.label);
    label->setFixedWidth(label->fontMetrics().averageCharWidth() * 17);
    form_->addRow(label, field);
  }
  editors_.emplace_back(option, editor);
  return editor;
}

QWidget* OptionForm::with_browser(QLineEdit* edit, const Option& option) {
  auto* field = new QWidget;
  auto* row = new QHBoxLayout(field);
  row->setContentsMargins(0, 0, 0, 0);
  row->setSpacing(2);
  row->addWidget(edit);
  row->addWidget(make_tool_button("open", "Browse…", [this, edit, option] {
    const QString path = option.kind == Option::Kind::Folder
                             ? QFileDialog::getExistingDirectory(this, option.label, edit->text())
                             : QFileDialog::getOpenFileName(this, option.label, edit->text());
    if (!path.isEmpty()) edit->setText(path);
  }));
  return field;
}

void OptionForm::add_heading(const QString& title) {
  QLabel* heading = make_label(title, "heading");
  heading->setIndent(0);
  if (form_->rowCount() > 0) heading->setContentsMargins(0, 8, 0, 0);
  form_->addRow(heading);
}

void OptionForm::clear() {
  readers_.clear();
  editors_.clear();
  while (form_->rowCount() > 0) form_->removeRow(0);
}

QStringList OptionForm::arguments() const {
  QStringList words;
  for (const auto& read : readers_) words << read();
  return words;
}

void OptionForm::set_arguments(const QStringList& words, const QDir& folder) {
  using enum capture::Flag::Kind;
  for (const auto& [option, editor] : editors_) {
    if (QStringList{"-o", "--outputs", "--force", "--host", "--host-program"}.contains(option.flag)) continue;
    const QStringList values = values_in(words, option);
    const QString value = values.value(values.size() - 1);
    if (option.kind == Switch) {
      static_cast<QCheckBox*>(editor)->setChecked(words.contains(option.flag));
    } else if (option.kind == Choice) {
      auto* box = static_cast<QComboBox*>(editor);
      const bool is_default = value.isEmpty() || value == option.fallback;
      if (!is_default && box->findData(value) < 0) box->addItem(value, value);
      box->setCurrentIndex(is_default ? 0 : box->findData(value));
    } else if (option.kind == Globs) {
      static_cast<QLineEdit*>(editor)->setText(shell_line(values));
    } else {
      const bool is_path = !value.isEmpty() && (option.kind == Folder || option.kind == File);
      static_cast<QLineEdit*>(editor)->setText(is_path ? folder.absoluteFilePath(value) : value);
    }
  }
}

}  // namespace wg
