// Two stages of one kernel side by side, with linked lines, search, and a panel for statistics, mix, PTX needs and
// stalls.
#pragma once

#include <array>

#include "views/code/stage_details.h"

class QBoxLayout;
class QLabel;
class QLineEdit;
class QToolButton;

namespace wg {

struct BenchKernel {
  std::shared_ptr<const capture::CodeUnit> unit;
  std::vector<capture::Stage> stages;  // At least one.
  QString description;
  Statistics recorded;  // What the driver said of it when it ran.
  // A file is compiled on opening, and a capture's code only on request.
  bool is_file = false;
};

// Reads the file, so it belongs in a job.
BenchKernel read_kernel_file(const QString& path);

class CodeBench : public QWidget {
 public:
  CodeBench();

  // The stages that the user chose stay, where this kernel has them.
  void show_kernel(BenchKernel kernel);
  void reset();
  // Before the panel's buttons.
  void add_control(QWidget* control);

 protected:
  void resizeEvent(QResizeEvent* event) override;

 private:
  enum Panel { kStatistics, kMix, kNeeds, kStalls, kPanels };

  Panel open_panel() const;
  void arrange();
  void stage_changed();
  void fill_panel();
  void link_lines(size_t from);
  void find(bool stay);
  CodePane* ptx_pane() const;
  // The one whose lines the open panel's rows lead to. May be null.
  CodePane* pane_of_panel() const;

  BenchKernel kernel_;
  std::array<CodePane*, 2> panes_{};
  size_t active_side_ = 0;
  QBoxLayout* bar_;
  QLabel* description_;
  QLineEdit* search_;
  std::array<QToolButton*, kPanels> toggles_{};
  TableModel* details_;
  QTreeView* panel_;
};

}  // namespace wg
