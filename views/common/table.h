// A table of ready-made rows, to any depth, and the look that all tables share.
#pragma once

#include <QAbstractItemModel>
#include <optional>
#include <vector>

#include "views/common/session.h"

class QTreeView;

namespace wg {

struct Cell {
  QString text;
  std::optional<double> number;  // Sorts in the text's place.
  QString tooltip;               // Plain text; left empty, the text itself.
  bool muted = false;
  bool alarming = false;
  bool warning = false;
  QColor swatch;
  std::optional<double> bar;  // From 0 to 1.
};

struct Row {
  std::vector<Cell> cells;
  Selection target;
  std::vector<Row> children;
  std::vector<Id> launches;  // In order, where it stands for more than its target.
};

struct Column {
  QString title;
  int width = 0;  // In digits; 0 takes what is left.
  bool numeric = false;
  int spare = 0;  // Above 0, it gives way to the names in a narrow table, the highest first.

  bool operator==(const Column&) const = default;
};

class TableModel : public QAbstractItemModel {
 public:
  enum Role { kSortRole = Qt::UserRole, kBarRole };

  TableModel(std::vector<Column> columns, QObject* parent) : QAbstractItemModel(parent), columns_(std::move(columns)) {}

  // Drops the rows.
  void set_columns(std::vector<Column> columns);
  void set_rows(std::vector<Row> rows);
  const std::vector<Column>& columns() const { return columns_; }
  const Row& row_at(const QModelIndex& index) const;
  // The innermost row that leads to the launch.
  QModelIndex find_launch(Id launch) const;
  // The first outer row that leads to the very pass.
  QModelIndex find_pass(Id pass) const;

  QModelIndex index(int row, int column, const QModelIndex& parent = {}) const override;
  QModelIndex parent(const QModelIndex& index) const override;
  int rowCount(const QModelIndex& parent = {}) const override;
  int columnCount(const QModelIndex& parent = {}) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

 private:
  // An index's internal id is a place among these. The first stands for the root, and a row's children lie together.
  struct Link {
    const Row* row = nullptr;
    size_t parent = 0;
    size_t first_child = 0;
  };
  void link_rows();
  QModelIndex index_of(size_t link) const;

  std::vector<Column> columns_;
  Row root_;
  std::vector<Link> links_{{&root_, 0, 1}};
};

// `model` is a TableModel with these columns, or a proxy of one. A column widens rather than cut a number or its title.
QTreeView* make_table(QAbstractItemModel* model, const std::vector<Column>& columns);
// Gives the model of such a table other columns, unless it has them already.
void change_columns(QTreeView* table, TableModel* model, const std::vector<Column>& columns);

}  // namespace wg
