#include "views/setup/options.h"

#include <QCheckBox>
#include <QComboBox>
#include <QFileDialog>
#include <QFormLayout>
#include <QLineEdit>
#include <QRegularExpressionValidator>

#include "views/common/widgets.h"

namespace wg {

std::vector<OptionSection> run_options() {
  using enum Option::Kind;
  return {
      {"Measure",
       {{"--device", "Device", Choice, "The best one present", "Where the model runs."},
        {"--runs", "Timed runs", Number, "20", "More runs give steadier medians."},
        {"--no-fuse", "One group to a node (no fusion)", Switch, {}, "Shows every node's time and values."}}},
      {"Precision",
       {{"--precision", "Activations", Choice, "fp32", "fp16 stores halves, and sums in fp32.", {"fp16"}},
        {"--weights",
         "Weights",
         Choice,
         "as in the model",
         "Packs the weights of products, convolutions and embeddings.",
         {"fp16", "fp8", "fp4", "int8", "int4"}},
        {"--block", "Weights to a scale", Number, "32", "For the 8- and 4-bit formats."}}},
      {"Values",
       {{"--buffers", "Keep", Choice, "all", "Bytes and statistics, statistics alone, or nothing.", {"stats", "none"}},
        {"--budget", "Budget", Text, "2GiB", "The most bytes to keep. Statistics are always kept."},
        {"--only", "Only", Text, "every name", "A glob over node, tensor and kernel names."}}},
      {"Files",
       {{"--inputs", "Inputs folder", Folder, "none", "Holds input_N.pb or NAME.npy."},
        {"--seed", "Seed", Number, "0", "For the inputs that no file gives."},
        {"--outputs", "Outputs folder", Folder, "none", "Receives output_N.npy."},
        {"--force", "Replace the capture if it exists", Switch, {}, "Otherwise each run gets a new file."}}},
  };
}

OptionForm::OptionForm(std::function<void()> changed) : changed_(std::move(changed)), form_(new QFormLayout(this)) {
  form_->setContentsMargins(0, 0, 0, 0);
  form_->setHorizontalSpacing(12);
  form_->setVerticalSpacing(5);
  form_->setFieldGrowthPolicy(QFormLayout::AllNonFixedFieldsGrow);
}

QWidget* OptionForm::add(const Option& option) {
  QWidget* editor = nullptr;
  QWidget* field = nullptr;
  const auto with_value = [option](const QString& value) {
    return value.isEmpty() ? QStringList() : QStringList{option.flag, option.prefix + value};
  };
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
    readers_.emplace_back([box, with_value] { return with_value(box->currentData().toString()); });
    editor = field = box;
  } else {
    auto* edit = new QLineEdit;
    edit->setPlaceholderText(option.fallback);
    if (option.kind == Option::Kind::Number) {
      edit->setValidator(new QRegularExpressionValidator(QRegularExpression("[0-9]{0,18}"), edit));
    }
    connect(edit, &QLineEdit::textChanged, this, changed_);
    readers_.emplace_back([edit, with_value] { return with_value(edit->text()); });
    editor = edit;
    field =
        option.kind == Option::Kind::Folder || option.kind == Option::Kind::File ? with_browser(edit, option) : edit;
  }
  editor->setObjectName(option.flag + option.prefix);
  editor->setToolTip(plain_tooltip(option.flag + ": " + option.help));
  auto* label = new ElidedLabel(option.kind == Option::Kind::Switch ? QString() : option.label);
  label->setFixedWidth(label->fontMetrics().averageCharWidth() * 17);
  form_->addRow(label, field);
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
  while (form_->rowCount() > 0) form_->removeRow(0);
}

QStringList OptionForm::arguments() const {
  QStringList words;
  for (const auto& read : readers_) words << read();
  return words;
}

}  // namespace wg
