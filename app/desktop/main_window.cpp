#include "app/desktop/main_window.h"

#include <QDragEnterEvent>
#include <QFileDialog>
#include <QGuiApplication>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QStyle>

#include "app/desktop/search_box.h"
#include "app/desktop/workspace.h"
#include "capture/store/paths.h"
#include "views/code/code_bench.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/graph/model_view.h"
#include "views/live/live_bar.h"
#include "views/ranks/ranks_view.h"
#include "views/replay/replay_view.h"
#include "views/setup/setup_view.h"
#include "views/source/source_view.h"
#include "views/start/start_view.h"
#include "views/tiles/tiles_view.h"

namespace wg {
namespace {

constexpr int kMostRecentFiles = 10;
constexpr const char* kBusy = "A run is in progress. Stop it before setting up another.";
constexpr const char* kOpenable =
    "Models, captures, traces and kernels (*.onnx *.wgcap *.json *.json.gz *.comp *.glsl *.hlsl *.wgsl *.spv "
    "*.dxil *.cu *.cuh *.ptx *.cubin);;"
    "All files (*)";

// A replay is saved for its tensors. The last step is the edit's, which is compared with the original.
void show_replayed_values(Session& session) {
  const auto& steps = session.capture()->timing.steps;
  if (steps.empty()) return;
  if (!session.first_fault()) session.select({.launch = steps.back().launch});
  session.reveal("Tensor");
}

QString dropped_file(const QMimeData& data) {
  return data.urls().isEmpty() ? QString() : data.urls().constFirst().toLocalFile();
}

// Some file systems mark every file as executable.
bool is_program(const QFileInfo& file) {
  if (!file.isFile() || !file.isExecutable()) return false;
  QFile contents(file.filePath());
  const QByteArray start = contents.open(QFile::ReadOnly) ? contents.read(4) : QByteArray();
  return start.startsWith("#!") || start == "\177ELF";
}

QString describe(const capture::Reader& reader) {
  QStringList parts{QFileInfo(qs(reader.info("trace").empty() ? reader.path() : reader.info("trace"))).fileName()};
  // Summary has the device's full name.
  parts << qs(reader.info("host")) << qs(reader.info("device")).section(" (", 0, 0).remove("NVIDIA ");
  for (const char* key : {"api", "precision"}) parts << qs(reader.info(key));
  if (!reader.complete()) parts << "incomplete";
  parts.removeAll(QString());
  return parts.join("  ·  ");
}

}  // namespace

MainWindow::MainWindow(const Places& places)
    : pages_(new QStackedWidget),
      search_(new SearchBox(session_)),
      subject_(new ElidedLabel({}, "muted")),
      open_jobs_([this](const QString& message) { show_problem(message); }),
      import_(places.program, places.captures),
      program_(places.program),
      writing_(places.program) {
  start_ = new StartView(
      places.samples,
      {.choose_model = [this] { choose("Profile a model", "ONNX models (*.onnx)"); },
       .record_program = [this] { open_program({}); },
       .choose_capture =
           [this] { choose("Open a capture", "Captures and traces (*.wgcap *.json *.json.gz);;All files (*)"); },
       .open = [this](const QString& path) { open(path); },
       .open_sample =
           [this](const QString& path, const QStringList& flags) {
             set_up({path, flags});
           }});
  setup_ = new SetupView(places.program, places.captures,
                         {.state_changed = [this] { show_state(); },
                          .captured = [this](const QString& path) { open(path); },
                          .recording = [this](const QString& path) { live_->follow(path); }});
  model_ = new ModelView(places.program);
  for (QWidget* page : std::initializer_list<QWidget*>{start_, setup_, model_}) pages_->addWidget(page);
  make_workspace(QSettings().value("layout").toByteArray());
  session_.on_selection = [this] { show_state(); };
  session_.reveal = [this](const QString& title) {
    show_page(workspace_);
    workspace_->reveal(title);
  };
  session_.show_stack = [this](Id stack) {
    session_.reveal("Source");
    workspace_->source().show_stack(stack);
  };
  session_.rerun = [this](const QStringList& flags) { rerun(flags); };
  session_.emulate = [this] { emulate_kernels(); };

  auto* centre = new QWidget;
  auto* column = make_column(centre);
  column->addWidget(make_banner());
  const auto grown = [this](std::shared_ptr<const OpenCapture> capture, bool is_first) {
    session_.set_capture(std::move(capture));
    is_first ? show_page(workspace_) : show_state();
  };
  // A run of this window's own opens its capture when it has ended.
  const auto ended = [this](const QString& path) {
    if (!setup_->running()) open_capture(path);
  };
  column->addWidget(
      live_ = new LiveBar({.grown = grown,
                           .ended = ended,
                           .findings_wanted = [this] { session_.reveal("Summary"); },
                           .is_view = [this](const QWidget& widget) { return workspace_->isAncestorOf(&widget); }}));
  column->addWidget(pages_, 1);
  setCentralWidget(centre);
  make_menus();
  setAcceptDrops(true);
  setContextMenuPolicy(Qt::NoContextMenu);
  setWindowIcon(icon("warpglass"));

  if (!restoreGeometry(QSettings().value("geometry").toByteArray())) {
    const QSize wanted(1500, 920);
    const QSize size = wanted.boundedTo(screen()->availableSize());
    resize(size);
    // The frame's size is not known yet, and only the window manager can make room for it.
    if (size != wanted && QGuiApplication::platformName() != "offscreen") setWindowState(Qt::WindowMaximized);
  }
  start_->set_recent_files(recent_files());
  show_page(start_);
}

// The views refer to the session, so they go first.
MainWindow::~MainWindow() {
  workspace_->replay().on_state = [] {};
  delete centralWidget();
}

void MainWindow::make_workspace(const QByteArray& layout) {
  pages_->addWidget(workspace_ = new Workspace(session_, program_));
  workspace_->restore_layout(layout);
  workspace_->replay().on_state = [this] { show_state(); };
}

// Each view holds the capture that it last showed, so they are all made anew.
void MainWindow::close_capture() {
  live_->stop();
  open_jobs_.cancel();
  banner_->hide();
  pages_->setCurrentWidget(start_);
  const QByteArray layout = workspace_->layout_state();
  workspace_->replay().on_state = [] {};
  delete workspace_;
  session_.close_capture();
  make_workspace(layout);
  show_state();
}

QWidget* MainWindow::make_banner() {
  banner_ = new QWidget;
  QHBoxLayout* bar = add_bar(make_column(banner_));
  bar->setContentsMargins(12, 8, 12, 8);
  bar->addWidget(problem_ = make_label({}, "fault"), 1);
  bar->addWidget(make_link("Dismiss", [this] { banner_->hide(); }));
  problem_->setObjectName("problem");
  problem_->setWordWrap(true);
  problem_->setMinimumWidth(1);
  banner_->hide();
  return banner_;
}

void MainWindow::set_up(const Rerun& run) {
  if (run.program.isEmpty() ? open_model(run.model) : open_program(run.program)) setup_->set_arguments(run);
}

void MainWindow::rerun(const QStringList& flags) {
  const capture::Reader& reader = session_.capture()->reader;
  // The form knows the working folder, which the capture does not.
  if (setup_->add_flags_for(qs(reader.path()), flags)) return show_page(setup_);
  std::optional<Rerun> run = rerun_of(reader);
  if (!run && reader.info("model").empty())
    return show_problem("This capture does not say which program or model made it. Record or run that instead.");
  if (!run) {
    return show_problem("The model " + qs(reader.info("model")) + " was not found. Open it" +
                        (flags.isEmpty() ? " to run it again" : ", or run it again with " + shell_line(flags)));
  }
  run->arguments << flags;
  set_up(*run);
}

QStringList MainWindow::recent_files() { return QSettings().value("recent").toStringList(); }

void MainWindow::choose_file() { choose("Open", kOpenable); }

void MainWindow::choose(const QString& title, const QString& filter) {
  const QString path = QFileDialog::getOpenFileName(this, title, QFileInfo(recent_files().value(0)).path(), filter);
  if (!path.isEmpty()) open(path);
}

void MainWindow::open(const QString& path) {
  import_.stop();
  if (path.endsWith(".onnx", Qt::CaseInsensitive)) {
    open_model(path);
    return;
  }
  if (capture::is_kernel_file(path.toStdString())) return open_kernel_file(path);
  if (const QFileInfo file(path); is_program(file)) {
    open_program({file.absoluteFilePath()});
    return;
  }
  banner_->hide();
  if (QFileInfo(path).isDir()) return open_job(path);
  const std::string name = path.toStdString();
  capture::is_trace_name(name) && !capture::is_capture_file(name) ? open_trace(path) : open_capture(path);
}

void MainWindow::open_trace(const QString& path) {
  open_jobs_.cancel();
  import_.start(path, {.progress = [this](const QString& text) { subject_->setText(text); },
                       .finished =
                           [this](const QString& capture_path, const QString& problem) {
                             problem.isEmpty() ? show_state() : show_problem(problem);
                             if (!capture_path.isEmpty()) open_capture(capture_path);
                           }});
  if (import_.running()) show_state();
}

void MainWindow::open_capture(const QString& path) {
  live_->stop();
  subject_->setText("Opening " + QFileInfo(path).fileName() + "…");
  open_jobs_.start(
      [path](const Progress& progress) { return std::make_shared<const OpenCapture>(path.toStdString(), progress); },
      [this, path](std::shared_ptr<const OpenCapture> capture) {
        // Where a program failed before its first pass, its own output says more than the capture can.
        const bool log_says_more = setup_->failed_recording(path) && capture->timing.steps.empty();
        session_.set_capture(std::move(capture));
        remember(path);
        if (capture::has_writer(path.toStdString())) live_->follow(path);
        show_page(log_says_more && pages_->currentWidget() == setup_ ? static_cast<QWidget*>(setup_) : workspace_);
        if (!session_.capture()->reader.info("replay_of").empty()) show_replayed_values(session_);
        if (!session_.capture()->has_bindings && session_.capture()->has_operators) session_.reveal("Pass");
      });
}

void MainWindow::emulate_kernels() {
  show_news("Emulating the kernels, at up to a few seconds each…", "");
  open_jobs_.start(
      [before = session_.capture()](const Progress& progress) {
        return std::pair(before, std::make_shared<const OpenCapture>(before->reader.path(), progress, true));
      },
      [this](const auto& captures) {
        banner_->hide();
        // Ranks may have moved on to another.
        if (captures.first != session_.capture()) return;
        session_.set_capture(captures.second);
        session_.reveal("Faults");
      });
}

void MainWindow::open_job(const QString& folder) {
  live_->stop();
  subject_->setText("Opening " + folder + "…");
  workspace_->ranks().open_job(folder, open_jobs_, [this, folder] { remember(folder); });
}

void MainWindow::open_kernel_file(const QString& path) {
  banner_->hide();
  open_jobs_.start([path](const Progress&) { return read_kernel_file(path); },
                   [this, path](BenchKernel kernel) {
                     if (kernel_file_ == nullptr) pages_->addWidget(kernel_file_ = new CodeBench);
                     kernel_file_->setObjectName("Kernel file");
                     kernel_file_->setWindowTitle(QFileInfo(path).fileName());
                     kernel_file_->show_kernel(std::move(kernel));
                     remember(path);
                     show_page(kernel_file_);
                   });
}

bool MainWindow::open_model(const QString& path) {
  if (setup_->running() || !QFileInfo::exists(path)) {
    show_problem(setup_->running() ? kBusy : "There is no file " + path);
    return false;
  }
  banner_->hide();
  open_jobs_.cancel();
  show_page(setup_);
  setup_->set_model(path);
  model_->set_model(QFileInfo(path).absoluteFilePath());
  remember(path);
  show_state();
  return true;
}

bool MainWindow::open_program(const QStringList& program) {
  if (setup_->running()) {
    show_problem(kBusy);
    return false;
  }
  banner_->hide();
  open_jobs_.cancel();
  show_page(setup_);
  setup_->set_program(program);
  model_->set_model({});
  show_state();
  return true;
}

void MainWindow::remember(const QString& path) {
  QStringList paths = QStringList(QFileInfo(path).absoluteFilePath()) + recent_files();
  paths.removeDuplicates();
  QSettings().setValue("recent", paths.mid(0, kMostRecentFiles));
  start_->set_recent_files(recent_files());
}

void MainWindow::show_page(QWidget* page) {
  pages_->setCurrentWidget(page);
  show_state();
}

void MainWindow::show_tiles() {
  if (session_.capture()) return session_.reveal("Tiles");
  if (tiles_ == nullptr) pages_->addWidget(tiles_ = new TilesView(session_));
  show_page(tiles_);
}

void MainWindow::show_problem(const QString& message) { show_news(message, "fault"); }

void MainWindow::show_news(const QString& message, const char* look) {
  problem_->setProperty("look", look);
  problem_->style()->polish(problem_);
  problem_->setText(as_sentence(message));
  banner_->show();
  show_state();
}

void MainWindow::show_state() {
  for (const auto& refresh : refreshers_) refresh();
  workspace_->show_state();
  const auto& capture = session_.capture();
  subject_->setText(capture ? describe(capture->reader) : QString());
  setWindowTitle(capture ? QFileInfo(qs(capture->reader.path())).fileName() + " — Warpglass" : "Warpglass");
  if (pages_->currentWidget() != kernel_file_) return;
  subject_->setText(kernel_file_->windowTitle());
  setWindowTitle(kernel_file_->windowTitle() + " — Warpglass");
}

void MainWindow::closeEvent(QCloseEvent* /*event*/) {
  QSettings settings;
  settings.setValue("geometry", saveGeometry());
  settings.setValue("layout", workspace_->layout_state());
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (!dropped_file(*event->mimeData()).isEmpty()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) { open(dropped_file(*event->mimeData())); }

}  // namespace wg
