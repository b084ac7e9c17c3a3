// One stage of a kernel: its choosers, the job that makes it, its text, and a line of remarks under it.
#pragma once

#include <QElapsedTimer>
#include <QTimer>
#include <QWidget>

#include "capture/code/stages.h"
#include "capture/code/stall_profile.h"
#include "engine/ptx/versions.h"
#include "views/common/jobs.h"

class QComboBox;
class QLabel;

namespace wg {

class CodeEditor;
class ContentOrReason;

struct MadeStage {
  QString title;  // "SASS · sm_90"
  QString text;   // As shown, line for line.
  capture::StageResult result;
  PtxNeeds needs;                           // Of PTX.
  std::map<int, capture::StallSum> stalls;  // By line.
};

class CodePane : public QWidget {
 public:
  // `side` is "left" or "right", and ends the names of its parts.
  explicit CodePane(const QString& side);

  // Unless `make` is set, a stage that a compiler has to make is only offered.
  void set_unit(std::shared_ptr<const capture::CodeUnit> unit, const std::vector<capture::Stage>& stages,
                const std::string& stage, bool make);
  // Stops its work and forgets the user's choices.
  void reset();

  // The stage that the user picked; empty until then.
  const std::string& chosen_stage() const { return chosen_stage_; }
  // Null while there is nothing to show.
  const MadeStage* made() const { return made_.get(); }
  CodeEditor& editor() const { return *editor_; }

  std::function<void()> on_made = [] {};
  std::function<void()> on_line = [] {};

 private:
  struct Activity;

  std::string stage() const;
  void list_targets();
  void start();
  void show_progress();
  void offer(const QString& reason, const QString& button, const QString& advice = {});
  void set_made(std::shared_ptr<const MadeStage> made);
  void show_made();
  void evaluate_pass();
  void show_remark();
  void save();

  QComboBox* stage_;
  QComboBox* target_;
  QComboBox* pass_;
  QWidget* save_;
  CodeEditor* editor_;
  ContentOrReason* body_;
  QLabel* remark_;
  std::shared_ptr<const capture::CodeUnit> unit_;
  std::shared_ptr<const MadeStage> made_;
  std::string chosen_stage_;
  QString chosen_target_;
  QString pass_remark_;
  std::shared_ptr<Activity> activity_;
  QTimer ticks_;
  QElapsedTimer clock_;
  Jobs jobs_, pass_jobs_, save_jobs_;
};

}  // namespace wg
