#include "views/common/table.h"

#include <QHeaderView>
#include <QPainter>
#include <QScrollBar>
#include <QStyledItemDelegate>
#include <QTimer>
#include <QTreeView>
#include <algorithm>
#include <map>

#include "views/common/shortening.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

QVariant alignment_of(const Column& column) {
  return static_cast<int>(Qt::AlignVCenter | (column.numeric ? Qt::AlignRight : Qt::AlignLeft));
}

constexpr int kCellPadding = 8;
constexpr int kReadableName = 20;  // Letters.

bool holds_figure(const QModelIndex& cell) {
  return (cell.data(Qt::TextAlignmentRole).toInt() & Qt::AlignRight) != 0 || is_figure(cell.data().toString());
}

class FittingTable : public QTreeView {
 public:
  void set_columns(const std::vector<Column>& columns) {
    columns_ = columns;
    least_widths_.clear();
    name_widths_.clear();
    for (int i = 0; i < std::ssize(columns); ++i) header()->resizeSection(i, own_width(i));
    drop_spare_columns();
    share_width();
  }

  // For the delegate, which meets the rows that a look at the first ones has missed.
  void widen_soon(int column, int width) {
    QTimer::singleShot(0, this, [this, column, width] {
      widen(column, width);
      drop_spare_columns();
    });
  }

  void reset() override {
    QTreeView::reset();
    constexpr int kRowsToMeasure = 60;
    for (int row = 0; model() != nullptr && row < std::min(model()->rowCount(), kRowsToMeasure); ++row) {
      for (int column = 0; column < model()->columnCount(); ++column) {
        const QModelIndex cell = model()->index(row, column);
        const int width = fontMetrics().horizontalAdvance(cell.data().toString().left(kReadableName)) + kCellPadding;
        if (holds_figure(cell)) {
          widen(column, fontMetrics().horizontalAdvance(cell.data().toString()) + kCellPadding);
        } else {
          name_widths_[column] = std::max(name_widths_[column], width);
        }
      }
    }
    drop_spare_columns();
  }

  // The columns of no fixed width share what is left, but stay wide enough to be read.
  void share_width() {
    if (std::exchange(is_sharing_, true)) return;
    int left = viewport()->width();
    std::vector<int> flexible;
    for (int i = 0; i < std::min<int>(header()->count(), std::ssize(columns_)); ++i) {
      if (isColumnHidden(i)) continue;
      columns_[i].width == 0 ? flexible.push_back(i) : void(left -= columnWidth(i));
    }
    for (int others = static_cast<int>(flexible.size()); const int column : flexible) {
      setColumnWidth(column, std::max({left / others--, digits(7), least_widths_[column]}));
      left -= columnWidth(column);
    }
    is_sharing_ = false;
  }

 protected:
  void resizeEvent(QResizeEvent* event) override {
    QTreeView::resizeEvent(event);
    drop_spare_columns();
    share_width();
  }

 private:
  int digits(int count) const { return fontMetrics().horizontalAdvance(QString(count, '0')); }

  int own_width(int column) {
    const int title = fontMetrics().horizontalAdvance(columns_[column].title) + 11;
    return std::max({digits(columns_[column].width) + kCellPadding, title, least_widths_[column]});
  }

  void drop_spare_columns() {
    const auto wanted_width = [this](int column) {
      return std::max(own_width(column), columns_[column].width == 0 ? std::max(name_widths_[column], digits(7)) : 0);
    };
    std::vector<int> spares;
    int needed = 0;
    for (int i = 0; i < std::min<int>(header()->count(), std::ssize(columns_)); ++i) {
      needed += wanted_width(i);
      if (columns_[i].spare > 0) spares.push_back(i);
    }
    std::ranges::sort(spares, std::greater{}, [this](int column) { return columns_[column].spare; });
    // With room for a scroll bar, whose coming and going must change nothing.
    const int room = width() - style()->pixelMetric(QStyle::PM_ScrollBarExtent, nullptr, verticalScrollBar());
    for (const int column : spares) {
      const bool was_hidden = isColumnHidden(column);
      setColumnHidden(column, needed > room);
      if (needed > room) {
        needed -= wanted_width(column);
      } else if (was_hidden) {
        setColumnWidth(column, own_width(column));
      }
    }
  }

  void widen(int column, int width) {
    if (column >= header()->count()) return;
    least_widths_[column] = std::max(least_widths_[column], width);
    if (!isColumnHidden(column) && columnWidth(column) < width) setColumnWidth(column, width);
  }

  std::vector<Column> columns_;
  std::map<int, int> least_widths_;
  std::map<int, int> name_widths_;  // Of the start of each column's longest name.
  bool is_sharing_ = false;
};

class CellDelegate : public QStyledItemDelegate {
 public:
  explicit CellDelegate(FittingTable* table) : QStyledItemDelegate(table), table_(table) {}

  QSize sizeHint(const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    return {QStyledItemDelegate::sizeHint(option, index).width(), option.fontMetrics.height() + 6};
  }

  void paint(QPainter* painter, const QStyleOptionViewItem& option, const QModelIndex& index) const override {
    QStyleOptionViewItem plain = option;
    initStyleOption(&plain, index);
    plain.state &= ~QStyle::State_HasFocus;
    const QStyle* style = table_->style();
    const int margins = 2 * (style->pixelMetric(QStyle::PM_FocusFrameHMargin, nullptr, table_) + 1);
    const int room = style->subElementRect(QStyle::SE_ItemViewItemText, &plain, table_).width() - margins;
    const int text_width = option.fontMetrics.horizontalAdvance(plain.text);
    if (text_width > room) {
      if (holds_figure(index))
        table_->widen_soon(index.column(), table_->columnWidth(index.column()) + text_width - room + 2);
      plain.text = shortened(plain.text, option.fontMetrics, room, option.textElideMode);
    }
    plain.textElideMode = Qt::ElideNone;
    style->drawControl(QStyle::CE_ItemViewItem, &plain, painter, table_);
    const QVariant bar = index.data(TableModel::kBarRole);
    if (!bar.isValid()) return;
    QRectF area =
        option.rect.adjusted(8, 6, -std::max(option.fontMetrics.horizontalAdvance("100.0%"), text_width) - 6, -6);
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

 private:
  FittingTable* table_;
};

bool leads_to(const Row& row, Id launch) {
  return row.target.launch == launch || std::ranges::binary_search(row.launches, launch);
}

}  // namespace

void TableModel::set_columns(std::vector<Column> columns) {
  beginResetModel();
  root_ = {};
  link_rows();
  columns_ = std::move(columns);
  endResetModel();
}

void TableModel::set_rows(std::vector<Row> rows) {
  beginResetModel();
  root_.children = std::move(rows);
  link_rows();
  endResetModel();
}

void TableModel::link_rows() {
  links_.resize(1);
  for (size_t link = 0; link < links_.size(); ++link) {
    links_[link].first_child = links_.size();
    const Row* row = links_[link].row;
    for (const Row& child : row->children) links_.push_back({&child, link});
  }
}

QModelIndex TableModel::index_of(size_t link) const {
  if (link == 0) return {};
  return createIndex(static_cast<int>(link - links_[links_[link].parent].first_child), 0, quintptr{link});
}

const Row& TableModel::row_at(const QModelIndex& index) const { return *links_[index.internalId()].row; }

QModelIndex TableModel::find_launch(Id launch) const {
  for (int row = 0; row < rowCount(); ++row) {
    const auto& children = root_.children[row].children;
    for (int child = 0; child < std::ssize(children); ++child) {
      if (leads_to(children[child], launch)) return index(child, 0, index(row, 0));
    }
    if (leads_to(root_.children[row], launch)) return index(row, 0);
  }
  return {};
}

QModelIndex TableModel::find_pass(Id pass) const {
  const std::vector<Row>& rows = root_.children;
  const auto found = std::ranges::find(rows, pass, [](const Row& row) { return row.target.pass; });
  return found == rows.end() ? QModelIndex() : index(static_cast<int>(found - rows.begin()), 0);
}

QModelIndex TableModel::index(int row, int column, const QModelIndex& parent) const {
  if (!hasIndex(row, column, parent)) return {};
  return createIndex(row, column, quintptr{links_[parent.internalId()].first_child + row});
}

QModelIndex TableModel::parent(const QModelIndex& index) const { return index_of(links_[index.internalId()].parent); }

int TableModel::rowCount(const QModelIndex& parent) const {
  return parent.column() > 0 ? 0 : static_cast<int>(row_at(parent).children.size());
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
  auto* table = new FittingTable;
  table->setModel(model);
  table->setItemDelegate(new CellDelegate(table));
  table->setUniformRowHeights(true);
  table->setRootIsDecorated(false);
  table->setAlternatingRowColors(true);
  table->setAllColumnsShowFocus(true);
  table->setTextElideMode(Qt::ElideMiddle);
  table->setIconSize({13, 13});
  table->setIndentation(12);
  table->setMinimumHeight(3 * table->fontMetrics().height());
  QHeaderView* header = table->header();
  header->setStretchLastSection(false);
  header->setMinimumSectionSize(24);
  table->setHorizontalScrollMode(QAbstractItemView::ScrollPerPixel);
  table->set_columns(columns);
  QObject::connect(header, &QHeaderView::sectionResized, table, [table] { table->share_width(); });
  make_copyable(table);
  return table;
}

void change_columns(QTreeView* table, TableModel* model, const std::vector<Column>& columns) {
  if (columns == model->columns()) return;
  model->set_columns(columns);
  for (int i = 0; i < std::ssize(columns); ++i) table->showColumn(i);
  static_cast<FittingTable*>(table)->set_columns(columns);
}

}  // namespace wg
