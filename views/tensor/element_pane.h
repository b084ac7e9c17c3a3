// The table of a slice's values with the ways to an element: by its index, or from a list of the extreme ones.
#pragma once

#include <QWidget>

#include "capture/analysis/values/profiles.h"
#include "views/tensor/value_model.h"

class QComboBox;
class QLineEdit;
class QStackedWidget;
class QTreeView;

namespace wg {

class TableModel;

// "3, 17" or "[3, 17]", or one flat index. Negative ones count from the end. Throws where the shape has no such
// element.
int64_t parse_element(const QString& text, const Shape& shape);

class ElementPane : public QWidget {
 public:
  ElementPane(QWidget* values, std::function<void(int64_t element)> chosen, Jobs::Failed told);

  void set_slice(ShownSlice shown);
  // To the first of the extreme elements.
  void go_to(capture::Extreme extreme);

 private:
  void load_extremes();
  void take_index();

  std::function<void(int64_t element)> chosen_;
  Jobs::Failed told_;
  QComboBox* list_;
  QLineEdit* index_;
  QStackedWidget* pages_;
  TableModel* model_;
  QTreeView* table_;
  ShownSlice shown_;
  std::vector<capture::RankedElement> listed_;
  Jobs list_jobs_, search_jobs_;
};

}  // namespace wg
