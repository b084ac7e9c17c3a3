#include "views/tensor/element_pane.h"

#include <QComboBox>
#include <QLineEdit>
#include <QRegularExpression>
#include <QTreeView>

#include "engine/base/error.h"
#include "views/common/table.h"
#include "views/common/widgets.h"

namespace wg {

int64_t parse_element(const QString& text, const Shape& shape) {
  static const QRegularExpression separator(R"([\s,()\[\]]+)");
  const QStringList parts = text.split(separator, Qt::SkipEmptyParts);
  const Shape sizes = parts.size() == 1 ? Shape{element_count(shape)} : shape;
  if (parts.size() != std::ssize(sizes))
    throw bad_input("the tensor is {}: give an index for each axis, or one flat index", format_shape(shape));
  int64_t element = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    bool is_number = false;
    const int64_t index = parts[static_cast<qsizetype>(axis)].toLongLong(&is_number);
    if (!is_number || index < -sizes[axis] || index >= sizes[axis])
      throw bad_input("the tensor is {}, and has no element at that index", format_shape(shape));
    element = element * sizes[axis] + (index < 0 ? index + sizes[axis] : index);
  }
  return element;
}

ElementPane::ElementPane(QWidget* values, std::function<void(int64_t element)> chosen, Jobs::Failed told)
    : chosen_(std::move(chosen)),
      told_(std::move(told)),
      list_(new QComboBox),
      index_(new QLineEdit),
      pages_(new QStackedWidget),
      model_(new TableModel({{"#", 4, true}, {"Index"}, {"Value", 13, true}}, this)),
      table_(make_table(model_, model_->columns())),
      list_jobs_(told_),
      search_jobs_(told_) {
  auto* column = make_column(this);
  QHBoxLayout* bar = add_bar(column);
  bar->addWidget(list_);
  list_->setObjectName("listed elements");
  list_->addItems({"All values", "Largest", "Smallest", "Largest |x|"});
  list_->setToolTip("The slice's values, or the whole tensor's hundred most extreme finite ones");
  bar->addWidget(index_, 1);
  index_->setObjectName("go to");
  index_->setPlaceholderText("Go to index");
  index_->setToolTip("An index for each axis, as in 0, 6, 41, or one flat index");
  column->addWidget(pages_, 1);
  pages_->addWidget(values);
  pages_->addWidget(table_);
  table_->setObjectName("extremes");
  table_->setRootIsDecorated(false);
  connect(list_, &QComboBox::currentIndexChanged, this, [this](int item) {
    pages_->setCurrentIndex(std::min(item, 1));
    load_extremes();
  });
  connect(index_, &QLineEdit::returnPressed, this, &ElementPane::take_index);
  connect(table_->selectionModel(), &QItemSelectionModel::currentRowChanged, this, [this](const QModelIndex& row) {
    if (row.isValid()) chosen_(listed_.at(row.row()).element);
  });
}

void ElementPane::set_slice(ShownSlice shown) {
  if (std::exchange(shown_, std::move(shown)).has_value_of(shown_)) return;
  search_jobs_.cancel();
  load_extremes();
}

void ElementPane::take_index() {
  if (!shown_.capture) return;
  try {
    chosen_(parse_element(index_->text(), shown_.value.shape));
  } catch (const Error& error) {
    told_(as_sentence(error.what()));
  }
}

void ElementPane::go_to(capture::Extreme extreme) {
  if (!shown_.capture) return;
  search_jobs_.start(
      [shown = shown_, extreme](const Progress& progress) {
        return find_extremes(shown.capture->reader, shown.value, extreme, 1, progress);
      },
      [this](const std::vector<capture::RankedElement>& found) {
        if (!found.empty()) chosen_(found.front().element);
      });
}

void ElementPane::load_extremes() {
  constexpr size_t kListed = 100;
  model_->set_rows({});
  if (!shown_.capture || list_->currentIndex() == 0) return list_jobs_.cancel();
  list_jobs_.start(
      [shown = shown_, extreme = static_cast<capture::Extreme>(list_->currentIndex() - 1)](const Progress& progress) {
        return find_extremes(shown.capture->reader, shown.value, extreme, kListed, progress);
      },
      [this](std::vector<capture::RankedElement> found) {
        listed_ = std::move(found);
        std::vector<Row> rows;
        for (const capture::RankedElement& one : listed_) {
          QStringList index;
          for (const int64_t at : unravel(one.element, shown_.value.shape)) index << QString::number(at);
          rows.push_back({{{.text = QString::number(rows.size() + 1), .muted = true},
                           {"[" + index.join(", ") + "]"},
                           {format_value(one.value), one.value}}});
        }
        model_->set_rows(std::move(rows));
      });
}

}  // namespace wg
