#include "views/common/table.h"

#include <QHeaderView>
#include <QPainter>
#include <QStyledItemDelegate>
#include <QTreeView>
#include <algorithm>

#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

QVariant alignment_of(const Column& column) {
  return static_cast<int>(Qt::AlignVCenter | (column.numeric ? Qt::AlignRight : Qt::AlignLeft));
}

class CellDelegate : public QStyledItemDelegate {
 public:
  using QStyledItemDelegate::QStyledItemDelegate;

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    return {QStyledItemDelegate::sizeHint(option, index).width(), option.fontMetrics.height() + 6};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyleOptionViewItem plain = option;
    plain.state &= ~QStyle::State_HasFocus;
    QStyledItemDelegate::paint(painter, plain, index);
    const QVariant bar = index.data(TableModel::kBarRole);
    if (!bar.isValid()) return;
    QRectF area = option.rect.adjusted(8, 6, -option.fontMetrics.horizontalAdvance("100.0%") - 6, -6);
    area.setWidth(std::max(1.0, area.width() * bar.toDouble()));
    painter->fillRect(area, theme().accent);
  }

 protected:
  void initStyleOption(QStyleOptionViewItem* option, const QModelIndex& index) const override {
    QStyledItemDelegate::initStyleOption(option, index);
    if (index.data(Qt::DecorationRole).typeId() != QMetaType::QColor) return;
    option->decorationSize = {8, 8};
    // Without a picture for the selected state, the style would tint the swatch.
    option->icon.addPixmap(option->icon.pixmap(8), QIcon::Selected);
  }
};

void size_columns(QTreeView* table, const std::vector<Column>& columns) {
  QHeaderView* header = table->header();
  for (int i = 0; i < std::ssize(columns); ++i) {
    header->setSectionResizeMode(i, columns[i].width == 0 ? QHeaderView::Stretch : QHeaderView::Interactive);
    if (columns[i].width > 0)
      header->resizeSection(i, table->fontMetrics().horizontalAdvance(QString(columns[i].width, '0')) + 8);
  }
}

bool leads_to(const Row& row, Id launch) {
  return row.target.launch == launch || std::ranges::binary_search(row.launches, launch);
}

}  // namespace

void TableModel::set_columns(std::vector<Column> columns) {
  beginResetModel();
  rows_.clear();
  columns_ = std::move(columns);
  endResetModel();
}

void TableModel::set_rows(std::vector<Row> rows) {
  beginResetModel();
  rows_ = std::move(rows);
  endResetModel();
}

// An index's internal id is its parent's row plus one, and 0 at the top level.
const Row& TableModel::row_at(const QModelIndex& index) const {
  return (index.internalId() == 0 ? rows_ : rows_[index.internalId() - 1].children)[index.row()];
}

QModelIndex TableModel::find_launch(Id launch) const {
  for (int row = 0; row < std::ssize(rows_); ++row) {
    const auto& children = rows_[row].children;
    for (int child = 0; child < std::ssize(children); ++child) {
      if (leads_to(children[child], launch)) return index(child, 0, index(row, 0));
    }
    if (leads_to(rows_[row], launch)) return index(row, 0);
  }
  return {};
}

QModelIndex TableModel::find_pass(Id pass) const {
  const auto found = std::ranges::find(rows_, pass, [](const Row& row) { return row.target.pass; });
  return found == rows_.end() ? QModelIndex() : index(static_cast<int>(found - rows_.begin()), 0);
}

QModelIndex TableModel::index(int row, int column, const QModelIndex& parent) const {
  if (!hasIndex(row, column, parent)) return {};
  return createIndex(row, column, static_cast<quintptr>(parent.isValid() ? parent.row() + 1 : 0));
}

QModelIndex TableModel::parent(const QModelIndex& index) const {
  if (!index.isValid() || index.internalId() == 0) return {};
  return createIndex(static_cast<int>(index.internalId() - 1), 0, quintptr{0});
}

int TableModel::rowCount(const QModelIndex& parent) const {
  if (parent.column() > 0) return 0;
  return static_cast<int>(parent.isValid() ? row_at(parent).children.size() : rows_.size());
}

int TableModel::columnCount(const QModelIndex& /*parent*/) const { return static_cast<int>(columns_.size()); }

QVariant TableModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid() || index.column() >= std::ssize(row_at(index).cells)) return {};
  const Cell& cell = row_at(index).cells[index.column()];
  const Column& column = columns_[index.column()];
  switch (role) {
    case Qt::DisplayRole: return cell.text;
    case Qt::ToolTipRole: return plain_tooltip(cell.tooltip.isEmpty() ? cell.text : cell.tooltip);
    case Qt::TextAlignmentRole: return alignment_of(column);
    case Qt::ForegroundRole:
      if (cell.alarming) return theme().fault;
      return cell.muted ? theme().muted : QVariant();
    case Qt::DecorationRole:
      if (cell.alarming && !column.numeric) return icon("warning", &Theme::fault);
      if (cell.warning) return icon("warning", &Theme::warning);
      return cell.swatch.isValid() ? cell.swatch : QVariant();
    case kSortRole: return column.numeric ? QVariant(cell.number.value_or(0)) : cell.text;
    case kBarRole: return cell.bar ? *cell.bar : QVariant();
    default: return {};
  }
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= columnCount()) return {};
  if (role == Qt::TextAlignmentRole) return alignment_of(columns_[section]);
  return role == Qt::DisplayRole ? columns_[section].title : QVariant();
}

QTreeView* make_table(QAbstractItemModel* model, const std::vector<Column>& columns) {
  auto* table = new QTreeView;
  table->setModel(model);
  table->setItemDelegate(new CellDelegate(table));
  table->setUniformRowHeights(true);
  table->setRootIsDecorated(false);
  table->setAlternatingRowColors(true);
  table->setAllColumnsShowFocus(true);
  // A model's names share their beginnings.
  table->setTextElideMode(Qt::ElideLeft);
  table->setIconSize({13, 13});
  table->setIndentation(14);
  QHeaderView* header = table->header();
  header->setStretchLastSection(false);
  header->setMinimumSectionSize(24);
  size_columns(table, columns);
  make_copyable(table);
  return table;
}

void change_columns(QTreeView* table, TableModel* model, const std::vector<Column>& columns) {
  if (columns == model->columns()) return;
  model->set_columns(columns);
  for (int i = 0; i < std::ssize(columns); ++i) table->showColumn(i);
  size_columns(table, columns);
}

}  // namespace wg
