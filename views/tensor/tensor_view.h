// The values at the selected slot: heat map, histogram and table, in any of their forms.
#pragma once

#include <map>

#include "views/tensor/forms.h"
#include "views/tensor/value_model.h"

class QComboBox;
class QHBoxLayout;
class QLabel;
class QLineEdit;
class QToolButton;

namespace wg {

class ChangesBar;
class ContentOrReason;
class ElementPane;
class HistoryPane;
class PlotPane;
class SlicePicker;
class ValueTable;

class TensorView : public View {
 public:
  explicit TensorView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;
  void resizeEvent(QResizeEvent* event) override;

 private:
  void make_controls(QHBoxLayout* bar);
  QWidget* make_fault_bar();
  QWidget* make_content();
  Form form() const;
  void offer_forms();
  QString& layout_for(const Selection& selection);
  void take_layout();
  void load_value();
  void offer_to_record();
  void show_absence(bool capture_has_values);
  void show_value(const capture::Value& value);
  void show_nothing(const QString& reason, const QString& advice);
  void offer_members(const std::vector<capture::BufferMember>& members);
  void show_statistics(const TensorStats& stats);
  void show_history();
  void fit_axes_bar();
  void show_slice();
  void show_cell(int64_t row, int64_t column);
  void show_element(int64_t element);
  std::optional<int64_t> current_element() const;
  bool is_in_step() const;
  void follow_element();
  void share_element();
  void show_readout();
  void go_to_non_finite();
  void copy_cells();
  void save();
  ShownSlice shown_slice() const;

  QComboBox* slot_ = nullptr;
  QComboBox* moment_ = nullptr;
  QComboBox* form_ = nullptr;
  QComboBox* member_ = nullptr;
  QToolButton* over_iterations_ = nullptr;
  QLineEdit* layout_ = nullptr;
  QWidget* writer_ = nullptr;
  QWidget* save_ = nullptr;
  QWidget* fault_bar_ = nullptr;
  QWidget* axes_bar_ = nullptr;
  QLabel* headline_ = nullptr;
  QLabel* type_ = nullptr;
  QLabel* form_note_ = nullptr;
  ChangesBar* changes_ = nullptr;
  SlicePicker* picker_ = nullptr;
  PlotPane* plots_ = nullptr;
  ElementPane* elements_ = nullptr;
  HistoryPane* history_ = nullptr;
  ValueModel* model_ = nullptr;
  ValueTable* table_ = nullptr;
  QLabel* statistics_ = nullptr;
  QHBoxLayout* extremes_ = nullptr;
  QHBoxLayout* faults_ = nullptr;
  QLabel* readout_ = nullptr;
  QWidget* trace_ = nullptr;
  QWidget* origin_ = nullptr;
  QWidget* debug_ = nullptr;
  ContentOrReason* body_ = nullptr;
  std::optional<capture::Value> value_;
  Selection followed_;
  // What the user has said that a recorded kernel's slot holds, for all of that kernel's passes.
  std::map<std::pair<Id, int64_t>, QString> layouts_;
  Form chosen_form_ = Form::Values;
  bool has_only_statistics_ = false;
  bool is_loading_ = false;      // Then value_ is the one from before.
  bool shows_elements_ = false;  // Whether a cell is an element of the slot, and no other reading of it.
  Jobs value_jobs_, search_jobs_, export_jobs_;
};

}  // namespace wg
