// Two stages of the selected pass's kernel side by side, with linked lines, its resources and its instruction mix.
#pragma once

#include <array>

#include "capture/code/listing.h"
#include "views/common/jobs.h"
#include "views/common/table.h"

class QComboBox;
class QLabel;
class QLineEdit;
class QToolButton;

namespace wg {

class CodeEditor;
class ContentOrReason;

class CodeView : public View {
 public:
  explicit CodeView(Session& session);

 protected:
  void capture_changed() override;
  void selection_changed() override;

 private:
  struct Pane {
    QComboBox* stage = nullptr;
    QWidget* save = nullptr;
    CodeEditor* editor = nullptr;
  };

  void show_listings(std::vector<capture::Listing> listings);
  void show_stage(size_t side);
  void link_lines(size_t from);
  void save(size_t side);
  void show_note(const QString& text);
  void find(bool stay);

  std::array<Pane, 2> panes_;
  size_t active_side_ = 0;
  QLineEdit* search_;
  QLabel* resources_;
  TableModel* mix_;
  TableModel* statistics_;
  QToolButton* shows_statistics_;
  ContentOrReason* body_;
  std::vector<capture::Listing> listings_;
  Id kernel_ = 0;
  Jobs jobs_, save_jobs_;
};

}  // namespace wg
