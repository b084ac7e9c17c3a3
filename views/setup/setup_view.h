// Run set-up: a model's inputs, the options of `warpglass run`, the same command line to copy, progress and the log.
#pragma once

#include <QWidget>
#include <functional>

#include "views/setup/rerun.h"

class QLabel;
class QLineEdit;
class QPlainTextEdit;
class QProgressBar;
class QPushButton;

namespace wg {

class OptionForm;

class SetupView : public QWidget {
 public:
  struct Events {
    std::function<void()> state_changed;
    std::function<void(const QString& path)> captured;
  };

  // `program` is the command-line program; new captures are proposed in `captures_folder`.
  SetupView(const QString& program, QString captures_folder, Events events);

  void set_model(const QString& path);
  // Fills in the form for the model that was just set. Nothing runs until the user says so.
  void set_arguments(const Rerun& run);
  const QString& model() const { return model_; }
  bool running() const { return run_.running(); }
  void run();
  void stop();

 private:
  QWidget* make_form();
  QLayout* make_console();
  QStringList arguments() const;
  void show_command();
  void show_devices(const Child::Result& result);
  void show_inputs(const Child::Result& result);
  void show_status(const QString& text, bool failed = false);
  void show_state();
  void propose_capture_path();
  void finish(const Child::Result& result, const QString& path);

  QString captures_folder_;
  Events events_;
  QString model_;
  QString proposed_path_;
  std::optional<Rerun> pending_;  // Until the model's inputs have their fields.
  bool devices_listed_ = false;
  Child run_, devices_, inputs_;

  QWidget* form_ = nullptr;
  QLabel* title_ = nullptr;
  QLabel* folder_ = nullptr;
  OptionForm* input_form_ = nullptr;
  OptionForm* option_form_ = nullptr;
  QLineEdit* capture_path_ = nullptr;
  QPlainTextEdit* command_ = nullptr;
  QPlainTextEdit* log_ = nullptr;
  QProgressBar* progress_ = nullptr;
  QLabel* status_ = nullptr;
  QPushButton* run_button_ = nullptr;
  QPushButton* stop_button_ = nullptr;
};

}  // namespace wg
