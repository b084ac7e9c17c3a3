// Groups and their passes: sorted, filtered or rolled up, and the spread of the selected pass's times.
#pragma once

#include "capture/analysis/time/roll_up.h"
#include "views/common/jobs.h"
#include "views/common/table.h"

class QComboBox;
class QLabel;
class QLineEdit;
class QPushButton;
class QSortFilterProxyModel;

namespace wg {

class ContentOrReason;
class SpreadPlot;
struct ShownTree;

struct GroupsQuery {
  std::optional<capture::RollUpBy> roll_up;  // By kernel or by kind.
  QString text;                              // Matches names, kinds, modules and nodes.
  std::optional<TimeRange> range;
  // With no steps: a row to a pass, for some passes on either side of this one.
  std::optional<Id> around_pass;
};

std::vector<Column> group_columns();
std::vector<Row> group_rows(const OpenCapture& capture, const GroupsQuery& query);

// With no steps, rows are sums over any number of passes. Under a label are its kernels, and under a kernel its grids.
std::vector<Column> summed_columns(const OpenCapture& capture, const GroupsQuery& query);
std::vector<Row> summed_rows(const OpenCapture& capture, const GroupsQuery& query);

// A row's children are its node's, in their order, as far as they are listed.
std::vector<Column> tree_columns(const ShownTree& shown);
std::vector<Row> tree_rows(const OpenCapture& capture, const ShownTree& shown);

class GroupsView : public View {
 public:
  explicit GroupsView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void load_rows();
  void show_rows(const std::vector<Column>& columns, std::vector<Row> rows);
  void open_slowest_branch();
  QModelIndex selected_row();
  void follow_selection();
  void show_step();
  void show_pass();
  void show_spread();
  void hide_columns();

  TableModel* model_;
  QSortFilterProxyModel* sorted_;
  QTreeView* table_;
  ContentOrReason* body_;
  QLineEdit* filter_;
  QComboBox* roll_up_;
  QPushButton* clear_range_;
  QLabel* extent_;
  QLabel* name_;
  QLabel* figures_;
  SpreadPlot* spread_;
  std::shared_ptr<const ShownTree> tree_;  // While the rows are a tree's.
  bool following_ = false;
  bool lists_passes_ = false;
  Id sampled_kernel_ = 0;
  Jobs row_jobs_, sample_jobs_;
};

}  // namespace wg
