// Every fault, crash, warning and spread, earliest first, beside what is known of the chosen one and what to try.
#pragma once

#include "views/common/table.h"

class QLabel;
class QVBoxLayout;

namespace wg {

namespace capture {
class PassSites;
}  // namespace capture

class ContentOrReason;

class FaultsView : public View {
 public:
  explicit FaultsView(Session& session);

 protected:
  void capture_changed() override;
  void range_changed() override;
  void selection_changed() override;

 private:
  void show_no_fault();
  void choose(const QModelIndex& index);
  void show_details(const ListedFault& listed);
  void add_actions(const ListedFault& listed);
  bool could_check() const;

  TableModel* model_;
  QTreeView* table_;
  QLabel* counts_ = nullptr;
  QWidget* check_ = nullptr;
  QWidget* emulate_ = nullptr;
  QVBoxLayout* details_ = nullptr;
  ContentOrReason* body_ = nullptr;
  std::shared_ptr<capture::PassSites> sites_;
  bool following_ = false;
};

}  // namespace wg
