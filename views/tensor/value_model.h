// The elements of a slice as a table, read a window at a time in the background.
#pragma once

#include <QAbstractTableModel>
#include <QTimer>

#include "capture/analysis/values/slices.h"
#include "capture/analysis/values/values.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

namespace wg {

// Two axes of a stored value, and the capture that holds it.
struct ShownSlice {
  std::shared_ptr<const OpenCapture> capture;
  capture::Value value;
  capture::Slice slice;
  // The elements that the pass changed, where they are to stand out from the rest.
  std::shared_ptr<const std::vector<capture::ElementRange>> changed;

  int64_t rows() const { return capture ? capture::row_count(value.shape, slice) : 0; }
  int64_t columns() const { return capture ? capture::column_count(value.shape, slice) : 0; }
  // The coordinates in the whole value.
  Shape coordinates(int64_t row, int64_t column) const;
  // The flat index. In the short last row of a wrapped value, it can be past the end.
  int64_t element_at(int64_t row, int64_t column) const;
  bool has_cell(int64_t row, int64_t column) const { return element_at(row, column) < element_count(value.shape); }
  bool is_changed(int64_t element) const;
  // Whether both are slices of the same elements.
  bool has_value_of(const ShownSlice& other) const;
};

class ValueModel : public QAbstractTableModel {
 public:
  // Qt's headers keep a record for each row and column, so a longer axis is shown a page at a time.
  static constexpr int64_t kPageSize = 100'000;

  ValueModel(QObject* parent, Jobs::Failed failed);

  void set_slice(ShownSlice shown);
  // Turns to the element's page.
  QModelIndex reach(int64_t row, int64_t column);
  int64_t row_of(const QModelIndex& index) const { return page_.row + index.row(); }
  int64_t column_of(const QModelIndex& index) const { return page_.column + index.column(); }

  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  // A cell that is not loaded is empty until dataChanged() follows.
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  void turn_to(int64_t row, int64_t column);
  void load_wanted();

  ShownSlice shown_;
  capture::Region page_{0, 0, 0, 0};
  capture::Region loaded_{0, 0, 0, 0};
  capture::Region requested_{0, 0, 0, 0};
  Tensor window_;
  mutable std::pair<int64_t, int64_t> wanted_;
  mutable QTimer load_soon_;
  Jobs jobs_;
};

}  // namespace wg
