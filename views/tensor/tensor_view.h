// The values at the selected slot: heat map, histogram and table, before or after the pass.
#pragma once

#include "views/tensor/value_model.h"

class QComboBox;
class QHBoxLayout;
class QLabel;
class QLineEdit;
class QTableView;

namespace wg {

class ContentOrReason;
class SlicePicker;
class TensorPlots;

class TensorView : public View {
 public:
  explicit TensorView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  void make_controls(QHBoxLayout* bar);
  QWidget* make_content();
  void offer_forms();
  void load_value();
  void show_value(const capture::Value& value);
  void show_nothing(const QString& reason, const QString& advice);
  void show_slice();
  void show_cell(int64_t row, int64_t column);
  void show_readout();
  void go_to_non_finite();
  void copy_cells();
  void save();
  ShownSlice shown_slice() const;

  QComboBox* slot_ = nullptr;
  QComboBox* moment_ = nullptr;
  QComboBox* form_ = nullptr;
  QLineEdit* layout_ = nullptr;
  QWidget* save_ = nullptr;
  QLabel* type_ = nullptr;
  QLabel* blocks_ = nullptr;
  SlicePicker* picker_ = nullptr;
  TensorPlots* plots_ = nullptr;
  ValueModel* model_ = nullptr;
  QTableView* table_ = nullptr;
  QLabel* statistics_ = nullptr;
  QHBoxLayout* faults_ = nullptr;
  QLabel* readout_ = nullptr;
  ContentOrReason* body_ = nullptr;
  std::optional<capture::Value> value_;
  Jobs value_jobs_, search_jobs_, export_jobs_;
};

}  // namespace wg
