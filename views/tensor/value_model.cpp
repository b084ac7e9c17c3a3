#include "views/tensor/value_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

// How far a window reaches to each side of the cell that was asked for: more than any screen shows.
constexpr int64_t kRowReach = 256;
constexpr int64_t kColumnReach = 128;

bool holds(const capture::Region& region, int64_t row, int64_t column) {
  return row >= region.row && row < region.row + region.rows && column >= region.column &&
         column < region.column + region.columns;
}

}  // namespace

Shape ShownSlice::coordinates(int64_t row, int64_t column) const {
  if (slice.wrap > 0) return {row * slice.wrap + column};
  Shape index = slice.index;
  if (slice.row_axis >= 0) index[slice.row_axis] = row;
  if (slice.column_axis >= 0) index[slice.column_axis] = column;
  return index;
}

int64_t ShownSlice::element_at(int64_t row, int64_t column) const {
  const Shape at = coordinates(row, column);
  return std::inner_product(at.begin(), at.end(), strides_of(value.shape).begin(), int64_t{0});
}

bool ShownSlice::is_changed(int64_t element) const {
  if (!changed) return false;
  const auto range = std::ranges::upper_bound(*changed, element, {}, &capture::ElementRange::end);
  return range != changed->end() && range->first <= element;
}

bool ShownSlice::has_value_of(const ShownSlice& other) const {
  return capture == other.capture && value.id == other.value.id && value.dtype == other.value.dtype &&
         value.shape == other.value.shape && value.source == other.value.source;
}

ValueModel::ValueModel(QObject* parent, Jobs::Failed failed) : QAbstractTableModel(parent), jobs_(std::move(failed)) {
  load_soon_.setSingleShot(true);
  connect(&load_soon_, &QTimer::timeout, this, &ValueModel::load_wanted);
}

void ValueModel::set_slice(ShownSlice shown) {
  const bool same_size = shown.rows() == shown_.rows() && shown.columns() == shown_.columns();
  shown_ = std::move(shown);
  jobs_.cancel();
  load_soon_.stop();
  loaded_ = requested_ = {0, 0, 0, 0};
  // Keeping the rows keeps the user's place while a slider moves or passes are stepped through.
  if (!same_size) return turn_to(0, 0);
  if (rowCount() > 0 && columnCount() > 0) emit dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
}

void ValueModel::turn_to(int64_t row, int64_t column) {
  beginResetModel();
  page_.row = row / kPageSize * kPageSize;
  page_.column = column / kPageSize * kPageSize;
  page_.rows = std::min(kPageSize, shown_.rows() - page_.row);
  page_.columns = std::min(kPageSize, shown_.columns() - page_.column);
  endResetModel();
}

QModelIndex ValueModel::reach(int64_t row, int64_t column) {
  if (!holds({0, 0, shown_.rows(), shown_.columns()}, row, column) || !shown_.has_cell(row, column)) return {};
  if (!holds(page_, row, column)) turn_to(row, column);
  return index(static_cast<int>(row - page_.row), static_cast<int>(column - page_.column));
}

void ValueModel::load_wanted() {
  const auto [row, column] = wanted_;
  requested_.row = std::max<int64_t>(0, row - kRowReach);
  requested_.column = std::max<int64_t>(0, column - kColumnReach);
  requested_.rows = std::min(2 * kRowReach, shown_.rows() - requested_.row);
  requested_.columns = std::min(2 * kColumnReach, shown_.columns() - requested_.column);
  jobs_.start(
      [shown = shown_, region = requested_](const Progress& progress) {
        return capture::read_region(shown.capture->reader, shown.value, shown.slice, region, progress);
      },
      [this](Tensor window) {
        window_ = std::move(window);
        loaded_ = requested_;
        emit dataChanged(index(0, 0), index(rowCount() - 1, columnCount() - 1));
      });
}

int ValueModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(page_.rows);
}

int ValueModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(page_.columns);
}

QVariant ValueModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  if (role == Qt::TextAlignmentRole) return static_cast<int>(Qt::AlignRight | Qt::AlignVCenter);
  if (role != Qt::DisplayRole && role != Qt::ForegroundRole && role != Qt::BackgroundRole) return {};
  const int64_t row = row_of(index);
  const int64_t column = column_of(index);
  if (!shown_.has_cell(row, column)) return {};
  if (role == Qt::BackgroundRole)
    return shown_.is_changed(shown_.element_at(row, column)) ? blend(theme().base, theme().warning, 0.18) : QVariant();
  if (!holds(loaded_, row, column)) {
    if (!holds(requested_, row, column) && !load_soon_.isActive()) {
      wanted_ = {row, column};
      load_soon_.start();
    }
    return {};
  }
  const int64_t element = (row - loaded_.row) * loaded_.columns + column - loaded_.column;
  if (role == Qt::DisplayRole) return qs(capture::format_element(window_, element));
  const double value = window_.real(element);
  if (!std::isfinite(value)) return theme().fault;
  return value == 0 ? theme().muted : QVariant();
}

QVariant ValueModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (role == Qt::TextAlignmentRole) return static_cast<int>(Qt::AlignRight | Qt::AlignVCenter);
  if (role != Qt::DisplayRole) return {};
  if (orientation == Qt::Vertical)
    return QString::number((page_.row + section) * std::max<int64_t>(shown_.slice.wrap, 1));
  return (shown_.slice.wrap > 0 ? "+" : "") + QString::number(page_.column + section);
}

}  // namespace wg
