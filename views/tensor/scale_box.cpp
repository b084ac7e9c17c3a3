#include "views/tensor/scale_box.h"

#include <QComboBox>
#include <QLineEdit>
#include <QToolButton>
#include <QToolTip>

#include "views/common/widgets.h"

namespace wg {

ScaleBox::ScaleBox(std::function<void(const ScaleChoice&)> changed)
    : changed_(std::move(changed)), range_(new QComboBox) {
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->setSpacing(4);
  row->addWidget(range_);
  range_->setObjectName("value range");
  range_->setEditable(true);
  range_->setCompleter(nullptr);
  range_->setInsertPolicy(QComboBox::NoInsert);
  range_->addItems({"Full range", "No outliers"});
  range_->setToolTip(
      "The range of values: all, all but the outer hundredth at each end, or one that you type, as in -1:1");
  taken_ = range_->currentText();
  connect(range_, &QComboBox::activated, this, &ScaleBox::take_range);
  connect(range_->lineEdit(), &QLineEdit::editingFinished, this, &ScaleBox::take_range);
  auto* log = new QToolButton;
  log->setObjectName("log scale");
  log->setText("Log");
  log->setCheckable(true);
  log->setToolTip("A logarithmic scale for both signs, which is linear near 0");
  connect(log, &QToolButton::toggled, this, [this](bool is_on) {
    choice_.is_log = is_on;
    changed_(choice_);
  });
  row->addWidget(log);
}

void ScaleBox::take_range() {
  if (range_->currentText().trimmed().isEmpty()) range_->setEditText(range_->itemText(0));
  const QString text = range_->currentText();
  if (text == taken_) return;
  if (const int item = range_->findText(text); item >= 0) {
    choice_.range = static_cast<ScaleChoice::Range>(item);
  } else if (const auto ends = parse_value_range(text)) {
    choice_ = {ScaleChoice::Range::Given, ends->first, ends->second, choice_.is_log};
  } else {
    range_->setEditText(taken_);
    return QToolTip::showText(range_->mapToGlobal(range_->rect().bottomLeft()), "Type the lower end first, as in -1:1",
                              range_);
  }
  taken_ = text;
  changed_(choice_);
}

}  // namespace wg
