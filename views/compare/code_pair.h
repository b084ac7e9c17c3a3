// The code of one match in both captures, side by side or as a diff.
#pragma once

#include "views/common/jobs.h"
#include "views/compare/compare_rows.h"

class QComboBox;
class QLabel;
class QToolButton;

namespace wg {

class CodeEditor;
class ContentOrReason;

class CodePair : public QWidget {
 public:
  CodePair();

  // Alignment::kNone shows no code. `launch` is of the open capture, and 0 leaves the choice of kernel open.
  void show_match(const std::shared_ptr<const Compared>& compared, size_t match, Id launch);

 protected:
  void changeEvent(QEvent* event) override;

 private:
  struct Texts {
    QStringList stages;  // Those of both sides.
    capture::Both<QString> stage;
    capture::Both<QString> text;
    capture::LineDiff lines;
    QString verdict;
  };

  static Texts read(const Compared& compared, const capture::Both<Id>& kernels, const QString& stage,
                    const Progress& progress);
  void load();
  void show_texts();
  void follow(size_t leader);
  void colour_lines();

  std::shared_ptr<const Compared> compared_;
  size_t match_ = capture::Alignment::kNone;
  Id launch_ = 0;
  Texts texts_;
  bool following_ = false;
  capture::Both<QComboBox*> kernels_{};
  capture::Both<CodeEditor*> editors_{};
  CodeEditor* unified_;
  QComboBox* stage_;
  QToolButton* as_diff_;
  QLabel* verdict_;
  ContentOrReason* body_;
  Jobs jobs_;
};

}  // namespace wg
