// The model of Ascend tile loads: a plan for the selected matmul or a typed shape, in an editor that checks any calls.
#pragma once

#include "capture/code/tiles/matmuls.h"
#include "capture/code/tiles/plan.h"
#include "capture/code/tiles/review.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QBoxLayout;
class QComboBox;
class QLabel;
class QLineEdit;
class QListWidget;
class QSpinBox;

namespace wg {

class CodeEditor;
class ContentOrReason;
class FractalMap;

// It needs no capture, and starts on a small example.
class TilesView : public View {
 public:
  explicit TilesView(Session& session);

 protected:
  void capture_changed() override { group_ = 0; }
  void selection_changed() override;

 private:
  QWidget* make_content();
  void add_controls(QBoxLayout* column);
  void show_matmuls(std::vector<tiles::Matmul> matmuls);
  void explain_absence(const QString& reason);
  void choose_matmul(int index);
  void replan();
  void write_plan();
  void review_text();
  void show_review(std::shared_ptr<const tiles::Review> review);
  void follow_cursor();
  void go_to_line(int line);
  DType dtype() const;

  Jobs matmul_jobs_;
  Jobs review_jobs_;
  Id group_ = 0;
  std::vector<tiles::Matmul> matmuls_;
  std::optional<tiles::Plan> plan_;
  std::shared_ptr<const tiles::Review> review_;
  QString text_;            // What the editor held when it was last reviewed.
  bool is_edited_ = false;  // The user's own calls stay until they ask for the plan again.

  QComboBox* matmul_;
  QLineEdit* shape_;
  QComboBox* type_;
  QComboBox* layout_;
  QLineEdit* block_shape_;
  QSpinBox* block_;
  QWidget* back_ = nullptr;
  QLabel* totals_;
  QLabel* complaint_;
  QLabel* status_;
  CodeEditor* editor_;
  QListWidget* problems_;
  FractalMap* map_;
  ContentOrReason* body_ = nullptr;
};

}  // namespace wg
