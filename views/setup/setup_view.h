// Run set-up: a model or a program, the options of `warpglass run` or `record`, the same command line to copy, progress
// and the log.
#pragma once

#include <QWidget>
#include <functional>

#include "views/setup/rerun.h"

class QLabel;
class QLineEdit;
class QProgressBar;
class QPushButton;

namespace wg {

class OptionForm;
class ProgramForm;
class Terminal;

class SetupView : public QWidget {
 public:
  struct Events {
    std::function<void()> state_changed;
    std::function<void(const QString& path)> captured;
    // A recording on this machine has begun to write its capture.
    std::function<void(const QString& path)> recording = [](const QString& /*path*/) {};
  };

  // `program` is the command-line program; new captures are proposed in `captures_folder`.
  SetupView(const QString& program, QString captures_folder, Events events);

  void set_model(const QString& path);
  // Left empty, the program that was last set up stays.
  void set_program(const QStringList& program = {});
  // Fills in the form for the model or program that was just set. Nothing runs until the user says so.
  void set_arguments(const Rerun& run);
  // For another run of what wrote the capture, if that was the last run here and it is still set up.
  bool add_flags_for(const QString& capture_path, const QStringList& flags);
  // Whether the program that was last run here wrote that capture, and ended with an error.
  bool failed_recording(const QString& capture_path) const { return program_failed_ && capture_path == written_path_; }
  bool has_subject() const { return records_ || !model_.isEmpty(); }
  bool running() const { return run_.running(); }
  void run();
  void stop();

 private:
  QWidget* make_form();
  QLayout* make_console();
  void begin(bool records, const QString& title, const QString& detail);
  void add_options();
  void list_devices();
  QStringList host_arguments() const;
  QStringList variables() const;
  // Why it cannot be run as it stands, or nothing.
  QString problem() const;
  QStringList arguments(const QStringList& more = {}) const;
  void show_progress(const QString& stage, qint64 done, qint64 total);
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
  bool records_ = false;
  QString proposed_path_;
  QString written_path_;
  bool program_failed_ = false;
  bool has_told_of_recording_ = false;
  std::optional<Rerun> pending_;                   // Until the model's inputs have their fields.
  std::optional<QStringList> devices_listed_for_;  // The host's arguments.
  Child run_, devices_, inputs_;

  QWidget* form_ = nullptr;
  QLabel* title_ = nullptr;
  QLabel* folder_ = nullptr;
  ProgramForm* program_form_ = nullptr;
  OptionForm* host_form_ = nullptr;
  OptionForm* input_form_ = nullptr;
  OptionForm* option_form_ = nullptr;
  QLineEdit* variables_ = nullptr;
  QLineEdit* capture_path_ = nullptr;
  Terminal* command_ = nullptr;
  Terminal* log_ = nullptr;
  QProgressBar* progress_ = nullptr;
  QLabel* status_ = nullptr;
  QPushButton* run_button_ = nullptr;
  QPushButton* stop_button_ = nullptr;
  QPushButton* take_button_ = nullptr;
};

}  // namespace wg
