// A table of numbers that shows only whole columns, since a number that is cut off reads as another.
#pragma once

#include <QHeaderView>
#include <QScrollBar>
#include <QTableView>
#include <algorithm>

namespace wg {

class ValueTable : public QTableView {
 public:
  ValueTable() { setHorizontalScrollMode(ScrollPerItem); }

  void set_least_column_width(int width) {
    least_width_ = std::max(width, 1);
    fit_columns();
    updateGeometries();
  }

 protected:
  void resizeEvent(QResizeEvent* event) override {
    fit_columns();
    QTableView::resizeEvent(event);
  }

  // The offset is in pixels, and so is stale once the columns have another width.
  void updateGeometries() override {
    QTableView::updateGeometries();
    horizontalHeader()->setOffsetToSectionPosition(horizontalScrollBar()->value());
  }

 private:
  // What is left over is narrower than the blank start of the next column.
  void fit_columns() {
    const int room = viewport()->width();
    const int width = std::max(least_width_, room / std::max(room / least_width_, 1));
    if (width != horizontalHeader()->defaultSectionSize()) horizontalHeader()->setDefaultSectionSize(width);
  }

  int least_width_ = 80;
};

}  // namespace wg
