#include "views/setup/setup_view.h"

#include <QApplication>
#include <QClipboard>
#include <QComboBox>
#include <QDateTime>
#include <QDir>
#include <QFileInfo>
#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>
#include <QLineEdit>
#include <QProgressBar>
#include <QRegularExpression>
#include <QScrollArea>
#include <QStyle>

#include "capture/store/writer.h"
#include "engine/base/text.h"
#include "views/common/widgets.h"
#include "views/setup/options.h"
#include "views/setup/program_form.h"
#include "views/setup/terminal.h"

namespace wg {
namespace {

constexpr int kProgressSteps = 1000;

// Status 1 of a model's run is a failed check, whose capture is the very thing to look at.
QString describe_run(const Child::Result& result) {
  if (result.status == Child::kInterrupted) return "Stopped.";
  if (result.status == 1) return "Finished, with faults.";
  return result.status == 0 ? "Finished." : QString();
}

// `record` exits as its program did.
QString describe_recording(const Child::Result& result) {
  if (result.was_stopped) return "Stopped.";
  if (result.status == Child::kCrashed) return "The recorder crashed; what it had written was kept.";
  return result.status == 0 ? "Finished." : QString("Ended with status %1.").arg(result.status);
}

}  // namespace

SetupView::SetupView(const QString& program, QString captures_folder, Events events)
    : captures_folder_(std::move(captures_folder)),
      events_(std::move(events)),
      run_(program),
      devices_(program),
      inputs_(program) {
  auto* column = make_column(this, 2);
  column->setContentsMargins(20, 12, 20, 14);
  column->addWidget(title_ = new ElidedLabel({}, "title"));
  column->addWidget(folder_ = new ElidedLabel({}, "muted"));
  column->addSpacing(10);
  auto* panes = new QHBoxLayout;
  panes->setSpacing(12);
  panes->addWidget(make_form(), 4);
  panes->addLayout(make_console(), 5);
  column->addLayout(panes, 1);
}

QWidget* SetupView::make_form() {
  form_ = new QWidget;
  auto* column = make_column(form_, 12);
  column->setContentsMargins(0, 0, 12, 0);
  column->addWidget(program_form_ = new ProgramForm([this] {
                      if (capture_path_->text() == proposed_path_) propose_capture_path();
                      show_command();
                    }));
  column->addWidget(input_form_ = new OptionForm([this] { show_command(); }));
  auto* environment = new OptionForm([this] { show_command(); });
  environment->add_heading("Environment");
  variables_ = static_cast<QLineEdit*>(
      environment->add({"environment", "Variables", Option::Kind::Text, "NAME=VALUE, with spaces between several",
                        "Variables to set, besides those that this window has. Quotes work as in a shell."}));
  column->addWidget(environment);
  column->addWidget(option_form_ = new OptionForm([this] { show_command(); }));
  column->addWidget(host_form_ = new OptionForm([this] {
                      program_form_->set_remote(!host_arguments().isEmpty());
                      show_command();
                    }));
  const OptionSection machine = host_options();
  host_form_->add_heading(machine.title);
  for (const Option& option : machine.options)
    connect(static_cast<QLineEdit*>(host_form_->add(option)), &QLineEdit::editingFinished, this,
            &SetupView::list_devices);
  column->addStretch();
  add_options();
  auto* scroll = new QScrollArea;
  scroll->setWidgetResizable(true);
  scroll->setWidget(form_);
  return scroll;
}

QLayout* SetupView::make_console() {
  auto* column = make_column(nullptr, 6);
  auto* heading = new QHBoxLayout;
  heading->addWidget(make_label("Command line", "heading"), 1);
  heading->addWidget(make_link("Copy", [this] { QApplication::clipboard()->setText(command_->toPlainText()); }));
  column->addLayout(heading);
  column->addWidget(command_ = new Terminal("command"));
  command_->setFixedHeight(command_->fontMetrics().lineSpacing() * 4 + 20);

  auto* controls = new QHBoxLayout;
  controls->setContentsMargins(0, 6, 0, 0);
  controls->addWidget(run_button_ = new QPushButton("Run"));
  controls->addWidget(stop_button_ = new QPushButton("Stop"));
  controls->addWidget(take_button_ = new QPushButton("Record the next iterations"));
  controls->addSpacing(6);
  controls->addWidget(status_ = new ElidedLabel, 1);
  run_button_->setObjectName("run");
  run_button_->setProperty("look", "primary");
  stop_button_->setObjectName("stop");
  stop_button_->setEnabled(false);
  take_button_->setObjectName("take");
  take_button_->hide();
  status_->setObjectName("status");
  connect(take_button_, &QPushButton::clicked, this, [this] { run_.take_iterations(); });
  connect(run_button_, &QPushButton::clicked, this, &SetupView::run);
  connect(stop_button_, &QPushButton::clicked, this, &SetupView::stop);
  column->addLayout(controls);

  column->addWidget(progress_ = new QProgressBar);
  progress_->setTextVisible(false);
  column->addSpacing(4);
  column->addWidget(make_label("Log", "heading"));
  column->addWidget(log_ = new Terminal("log"), 1);
  return column;
}

void SetupView::add_options() {
  option_form_->clear();
  option_form_->add_heading("Capture");
  capture_path_ = static_cast<QLineEdit*>(
      option_form_->add({"-o", "Save as", Option::Kind::Text, "a .wgcap file", "The capture to write."}));
  option_form_->add(
      {"--force", "Replace the capture if it exists", Option::Kind::Switch, {}, "Otherwise each run gets a new file."});
  for (const OptionSection& section : records_ ? record_options() : run_options()) {
    option_form_->add_heading(section.title);
    for (const Option& option : section.options) option_form_->add(option);
  }
  devices_listed_for_.reset();
}

QStringList SetupView::host_arguments() const {
  QStringList words = host_form_->arguments();
  for (QString& word : words) word = word.trimmed();
  return words.value(0) == "--host" && !words[1].isEmpty() ? words : QStringList();
}

QStringList SetupView::variables() const { return shell_words(variables_->text()); }

QString SetupView::problem() const {
  if (records_ && !program_form_->problem().isEmpty()) return program_form_->problem();
  bool is_closed = true;
  const QRegularExpression setting("^[A-Za-z_][A-Za-z0-9_]*=");
  for (const QString& word : shell_words(variables_->text(), &is_closed)) {
    if (!setting.match(word).hasMatch()) return "The environment takes NAME=VALUE, not " + word;
  }
  if (!is_closed) return "A quote is never closed.";
  if (records_ || variables().isEmpty() || host_arguments().isEmpty()) return {};
  return "On another machine, only a program takes variables.";
}

void SetupView::list_devices() {
  if (records_ || model_.isEmpty() || std::exchange(devices_listed_for_, host_arguments()) == host_arguments()) return;
  devices_.start(QStringList{"devices", "--json"} + host_arguments(),
                 {[this](const Child::Result& result) { show_devices(result); }});
}

void SetupView::begin(bool records, const QString& title, const QString& detail) {
  input_form_->clear();
  if (std::exchange(records_, records) != records) add_options();
  program_form_->setVisible(records);
  input_form_->setVisible(!records);
  title_->setText(title);
  folder_->setText(detail);
  run_button_->setText("Run");
  log_->reset();
  log_->setPlaceholderText(records ? "The program's output appears here."
                                   : "Notices, errors and the report appear here.");
  progress_->reset();
  show_status({});
  pending_.reset();
  written_path_.clear();
  propose_capture_path();
  show_command();
  show_state();
}

void SetupView::set_model(const QString& path) {
  const QFileInfo file(path);
  model_ = file.absoluteFilePath();
  begin(false, file.fileName(), file.absolutePath());
  show_status("Reading the model's inputs…");
  inputs_.start({"inputs", model_, "--json"}, {[this](const Child::Result& result) { show_inputs(result); }});
  list_devices();
  run_button_->setFocus();
}

void SetupView::set_program(const QStringList& program) {
  if (!records_ || !program.isEmpty())
    begin(true, "Record a program", "It runs unmodified, and the Vulkan and CUDA work of all its processes is kept.");
  if (!program.isEmpty()) program_form_->set_program(program);
  program_form_->setFocus();
}

void SetupView::set_arguments(const Rerun& run) {
  option_form_->set_arguments(run.arguments, run.folder);
  if (records_) return program_form_->set_folder(host_arguments().isEmpty() ? run.folder.absolutePath() : QString());
  pending_ = run;
  show_state();
}

bool SetupView::add_flags_for(const QString& capture_path, const QStringList& flags) {
  if (!records_ || running() || capture_path != written_path_) return false;
  option_form_->set_arguments(option_form_->arguments() + flags, program_form_->folder());
  return true;
}

void SetupView::propose_capture_path() {
  const QStringList words = records_ ? program_form_->words() : QStringList(model_);
  // A script says more than its interpreter.
  const auto script = std::ranges::find_if(words, [](const QString& word) { return word.endsWith(".py"); });
  const QFileInfo file(script != words.end() ? *script : words.value(0));
  QString stem = file.completeBaseName();
  // Exporters call every model model.onnx, and leave its name to the folder.
  if (!records_ && stem == "model") stem = file.dir().dirName();
  if (stem.isEmpty()) stem = "capture";
  const QDir folder(captures_folder_);
  proposed_path_ = folder.filePath(stem + ".wgcap");
  for (int n = 2; QFileInfo::exists(proposed_path_); ++n) {
    proposed_path_ = folder.filePath(stem + "-" + QString::number(n) + ".wgcap");
  }
  capture_path_->setText(proposed_path_);
}

void SetupView::show_devices(const Child::Result& result) {
  auto* box = option_form_->findChild<QComboBox*>("--device");
  if (box == nullptr) return;
  if (result.status != 0 && !running()) log_->write_line(result.messages);
  // Another machine's devices go, but for the one that is chosen.
  box->setItemText(0, "The best one present");
  for (int item = box->count() - 1; item > 0; --item)
    item == box->currentIndex() ? box->setItemText(item, box->itemData(item).toString()) : box->removeItem(item);
  const QJsonObject answer = QJsonDocument::fromJson(result.output).object();
  const QJsonArray devices = answer["devices"].toArray();
  if (!devices.isEmpty()) box->setItemText(0, "Best: " + devices[0].toObject().value("name").toString());
  for (const auto& entry : devices) {
    const QJsonObject device = entry.toObject();
    const QString id = device["id"].toString();
    // A run that was set up again may have named it already.
    if (box->findData(id) < 0) box->addItem(id, id);
    box->setItemText(box->findData(id), id + "  " + device["name"].toString());
  }
  for (const auto& entry : answer["unavailable"].toArray()) {
    const QJsonObject api = entry.toObject();
    log_->write_line(api["api"].toString() + " is unavailable" +
                     (host_arguments().isEmpty() ? "" : " on " + host_arguments()[1]) + ": " +
                     api["reason"].toString());
  }
}

void SetupView::show_inputs(const Child::Result& result) {
  if (records_) return;
  const std::optional<Rerun> pending = std::exchange(pending_, {});
  show_state();
  if (result.status != 0) {
    log_->write_line(result.messages);
    if (!running()) show_status(result.messages.section('\n', 0, 0), true);
    return;
  }
  if (status_->text().startsWith("Reading")) show_status({});
  QStringList symbols;
  QString size = "1";
  const QJsonArray inputs = QJsonDocument::fromJson(result.output).object().value("inputs").toArray();
  if (!inputs.isEmpty()) input_form_->add_heading("Inputs");
  for (const auto& entry : inputs) {
    const QJsonObject input = entry.toObject();
    const QStringList dims = input["dims"].toVariant().toStringList();
    for (const QString& dim : dims) {
      bool is_number = false;
      dim.toLongLong(&is_number);
      if (!is_number && !dim.isEmpty() && dim != "?") symbols << dim;
    }
    const QString name = input["name"].toString();
    const QString type = input["dtype"].toString() + " " + (dims.isEmpty() ? "scalar" : dims.join(" × "));
    auto* file = static_cast<QLineEdit*>(input_form_->add({"--input",
                                                           name,
                                                           Option::Kind::File,
                                                           type + ", random",
                                                           "A .npy or .pb file of " + type + ".",
                                                           {},
                                                           name + "="}));
    if (!input["file"].isString() || pending) continue;
    file->setText(input["file"].toString());
    size = "as in the inputs";
    if (!running()) show_status("Inputs were found beside the model.");
  }
  symbols.removeDuplicates();
  if (!symbols.isEmpty()) input_form_->add_heading("Dimensions");
  for (const QString& symbol : symbols) {
    input_form_->add({"--dim", symbol, Option::Kind::Number, size, "The size of this dimension.", {}, symbol + "="});
  }
  if (!pending) return;
  input_form_->set_arguments(pending->arguments, pending->folder);
  run_button_->setFocus();
}

QStringList SetupView::arguments(const QStringList& more) const {
  if (records_) {
    // Here, `warpglass` itself gets the variables, so that it can add to those that it needs too.
    const bool sets_on_host = !host_arguments().isEmpty() && !variables().isEmpty();
    return QStringList("record") + host_arguments() + program_form_->remote_arguments() + option_form_->arguments() +
           more + QStringList("--") + (sets_on_host ? QStringList("env") + variables() : QStringList()) +
           program_form_->words();
  }
  return QStringList{"run", model_} + host_arguments() + option_form_->arguments() + input_form_->arguments() + more;
}

void SetupView::show_command() {
  const bool moves = records_ && program_form_->folder() != QDir::current();
  QString line = moves ? "cd " + shell_line({program_form_->folder().path()}) + " && " : QString();
  for (const QString& variable : host_arguments().isEmpty() ? variables() : QStringList())
    line += shell_line({variable.section('=', 0, 0)}) + "=" + shell_line({variable.section('=', 1)}) + " ";
  command_->setPlainText(line + "warpglass " + shell_line(arguments()));
}

void SetupView::show_status(const QString& text, bool failed) {
  status_->setText(text);
  status_->setProperty("look", failed ? "fault" : "muted");
  status_->style()->polish(status_);
}

void SetupView::show_state() {
  form_->setEnabled(!running());
  run_button_->setEnabled(!running() && !pending_);
  stop_button_->setEnabled(running());
  if (!running()) take_button_->hide();
  events_.state_changed();
}

void SetupView::run() {
  if (running() || pending_ || !has_subject()) return;
  if (!problem().isEmpty()) return show_status(problem(), true);
  if (capture_path_->text() == proposed_path_) {
    QDir().mkpath(captures_folder_);
    if (!option_form_->arguments().contains("--force")) propose_capture_path();
  }
  log_->reset();
  progress_->setRange(0, 0);
  show_status("Starting…");
  const QString path = records_ ? program_form_->folder().filePath(capture_path_->text()) : capture_path_->text();
  // A run that is stopped while it replaces a capture leaves its own beside the old one.
  const QString partial = qs(capture::partial_path(path.toStdString()));
  const auto written = [](const QString& file) {
    return QFileInfo(file).isFile() ? QFileInfo(file).lastModified() : QDateTime();
  };
  const Child::Handlers handlers{
      .finished =
          [this, path, partial, written, path_time = written(path),
           partial_time = written(partial)](const Child::Result& result) {
            if (written(path) != path_time) return finish(result, path);
            finish(result, written(partial) != partial_time ? partial : QString());
          },
      .progress =
          [this, path, partial](const QString& stage, qint64 done, qint64 total) {
            show_progress(stage, done, total);
            if (!records_ || has_told_of_recording_ || !host_arguments().isEmpty()) return;
            for (const QString& file : {partial, path}) {
              if (capture::has_writer(file.toStdString()) && !std::exchange(has_told_of_recording_, true))
                events_.recording(file);
            }
          },
      .text = [this](const QString& text) { log_->write(text); }};
  has_told_of_recording_ = false;
  run_.set_variables(host_arguments().isEmpty() ? variables() : QStringList());
  const QStringList words = arguments({"--progress", "lines"});
  records_ ? run_.start_recording(words, program_form_->folder().path(), handlers) : run_.start(words, handlers);
  show_state();
}

void SetupView::show_progress(const QString& stage, qint64 done, qint64 total) {
  progress_->setRange(0, total > 0 ? kProgressSteps : 0);
  if (total > 0) progress_->setValue(qRound(kProgressSteps * double(done) / double(total)));
  if (status_->text().startsWith("Stopping")) return;
  // Before its first report, the signal would end the recorder.
  take_button_->setVisible(records_ && host_arguments().isEmpty() && option_form_->arguments().contains("--on-signal"));
  if (stage == "Recording") return show_status(stage + ": " + qs(counted(done, "pass", "passes")));
  const char* unit = stage.startsWith("Sending") || stage.startsWith("Fetching") ? " MiB" : "";
  show_status(total > 1 ? QString("%1: %2 of %3").arg(stage, QString::number(done), QString::number(total)) + unit
                        : stage);
}

void SetupView::stop() {
  if (!running()) return;
  show_status("Stopping… Press Stop again to kill it.");
  run_.stop();
}

// `path` is empty where the run wrote no capture.
void SetupView::finish(const Child::Result& result, const QString& path) {
  log_->write(QString::fromUtf8(result.output));
  log_->flush();
  progress_->setRange(0, kProgressSteps);
  progress_->setValue(result.status == 0 ? kProgressSteps : 0);
  run_button_->setText("Run again");
  QString ending = describe_run(result);
  if (records_) ending = path.isEmpty() && !result.was_stopped ? QString() : describe_recording(result);
  program_failed_ = records_ && result.status != 0 && !result.was_stopped;
  show_status(ending.isEmpty() ? "The run failed; the log says why." : ending, ending.isEmpty() || program_failed_);
  written_path_ = path;
  show_state();
  if (!ending.isEmpty() && !path.isEmpty()) events_.captured(path);
}

}  // namespace wg
