// The open capture beside another, pass by pass: time, values and code.
#pragma once

#include "views/common/jobs.h"
#include "views/compare/compare_rows.h"

class QButtonGroup;
class QComboBox;
class QLabel;
class QLineEdit;
class QStackedWidget;
class QTreeView;
class QVBoxLayout;

namespace wg {

class CodePair;
class ContentOrReason;
class SortedRows;
class TimelinePair;
class ValuePair;

class CompareView : public View {
 public:
  explicit CompareView(Session& shared);

  // The open capture is the baseline, A, until the user swaps the sides. The other stays when a new one is opened.
  void compare_with(const QString& path);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  enum Page { kPasses, kValues, kCode };

  struct Table {
    TableModel* model = nullptr;
    SortedRows* sorted = nullptr;
    QTreeView* view = nullptr;
  };

  void make_bar(QVBoxLayout* column);
  Table add_table(const std::vector<Column>& columns, const QString& name, void (CompareView::*chosen)(size_t row));
  QWidget* make_values_page();
  void take_tolerance();
  const ChangeRows& listed_values() const;
  void list_values();
  void filter_rows();
  void show_compared();
  void show_page();
  void choose_match(size_t row);
  void choose_value(size_t row);
  void mark(const Table& table, std::optional<size_t> row);

  QString other_path_;
  size_t own_side_ = capture::kA;
  std::shared_ptr<const Compared> compared_;
  std::optional<RowsInRange> in_range_;
  std::optional<double> tolerance_;
  size_t match_ = capture::Alignment::kNone;
  bool marking_ = false;

  QLabel* subject_ = nullptr;
  QWidget* controls_ = nullptr;
  QButtonGroup* page_buttons_ = nullptr;
  QLabel* summary_ = nullptr;
  QStackedWidget* pages_;
  Table matches_;
  Table values_;
  TimelinePair* timelines_ = nullptr;
  QComboBox* order_ = nullptr;
  QLineEdit* tolerance_box_ = nullptr;
  ValuePair* pair_ = nullptr;
  ContentOrReason* values_body_ = nullptr;
  CodePair* code_;
  ContentOrReason* body_ = nullptr;
  Jobs jobs_, range_jobs_;
};

}  // namespace wg
