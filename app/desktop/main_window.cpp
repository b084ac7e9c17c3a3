#include "app/desktop/main_window.h"

#include <QApplication>
#include <QDragEnterEvent>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QToolBar>
#include <QToolButton>

#include "app/desktop/search_box.h"
#include "app/desktop/workspace.h"
#include "views/code/code_bench.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/replay/replay_view.h"
#include "views/setup/setup_view.h"
#include "views/start/start_view.h"
#include "views/tiles/tiles_view.h"

namespace wg {
namespace {

constexpr int kMostRecentFiles = 10;
constexpr const char* kBusy = "A run is in progress. Stop it before setting up another.";
constexpr const char* kOpenable =
    "Models, captures and kernels (*.onnx *.wgcap *.comp *.glsl *.hlsl *.spv *.dxil *.cu *.cuh *.ptx *.cubin);;"
    "All files (*)";

// A replay is saved for its tensors. The last step is the edit's, which is compared with the original.
void show_replayed_values(Session& session) {
  const auto& steps = session.capture()->timing.steps;
  if (steps.empty()) return;
  if (!session.first_fault()) session.select({.launch = steps.back().launch});
  session.reveal("Tensor");
}

QStringList recent_files() { return QSettings().value("recent").toStringList(); }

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

void add_labelled(QToolBar* tools, QAction* action) {
  tools->addAction(action);
  static_cast<QToolButton*>(tools->widgetForAction(action))->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
}

QString describe(const capture::Reader& reader) {
  QStringList parts{QFileInfo(qs(reader.path())).fileName()};
  for (const char* key : {"device", "api", "precision"}) parts << qs(reader.info(key));
  if (!reader.complete()) parts << "incomplete";
  parts.removeAll(QString());
  return parts.join("  ·  ");
}

}  // namespace

MainWindow::MainWindow(const Places& places)
    : pages_(new QStackedWidget),
      search_(new SearchBox(session_)),
      subject_(new ElidedLabel({}, "muted")),
      open_jobs_([this](const QString& message) { show_problem(message); }) {
  start_ = new StartView(places.samples,
                         {.choose_model = [this] { choose("Profile a model", "ONNX models (*.onnx)"); },
                          .record_program = [this] { open_program({}); },
                          .choose_capture = [this] { choose("Open a capture", "Captures (*.wgcap);;All files (*)"); },
                          .open = [this](const QString& path) { open(path); },
                          .open_sample =
                              [this](const QString& path, const QStringList& flags) {
                                set_up({path, flags});
                              }});
  setup_ = new SetupView(
      places.program, places.captures,
      {.state_changed = [this] { show_state(); }, .captured = [this](const QString& path) { open(path); }});
  workspace_ = new Workspace(session_, places.program);
  for (QWidget* page : std::initializer_list<QWidget*>{start_, setup_, workspace_}) pages_->addWidget(page);
  session_.on_selection = [this] { show_state(); };
  session_.reveal = [this](const QString& title) {
    show_page(workspace_);
    workspace_->reveal(title);
  };
  session_.rerun = [this](const QStringList& flags) { rerun(flags); };

  auto* centre = new QWidget;
  auto* column = make_column(centre);
  column->addWidget(make_banner());
  column->addWidget(pages_, 1);
  setCentralWidget(centre);
  make_menus();
  workspace_->replay().on_state = [this] { show_state(); };
  setAcceptDrops(true);
  setContextMenuPolicy(Qt::NoContextMenu);
  setWindowIcon(icon("warpglass"));

  const QSettings settings;
  if (!restoreGeometry(settings.value("geometry").toByteArray()))
    resize(QSize(1500, 920).boundedTo(screen()->availableSize()));
  workspace_->restore_layout(settings.value("layout").toByteArray());
  start_->set_recent_files(recent_files());
  show_page(start_);
}

// The views refer to the session, so they go first.
MainWindow::~MainWindow() {
  workspace_->replay().on_state = [] {};
  delete centralWidget();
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

QAction* MainWindow::add_command(QMenu* menu, const QString& text, std::string_view icon_name, const QKeySequence& keys,
                                 const std::function<void()>& act, const std::function<bool()>& is_available) {
  QAction* action = menu->addAction(text, keys, this, act);
  action->setObjectName(action->iconText());
  if (!icon_name.empty()) action->setIcon(icon(icon_name, icon_name == "run" ? &Theme::good : &Theme::text));
  if (!keys.isEmpty()) action->setToolTip(action->iconText() + "  (" + keys.toString(QKeySequence::NativeText) + ")");
  if (is_available) refreshers_.emplace_back([action, is_available] { action->setEnabled(is_available()); });
  return action;
}

void MainWindow::make_menus() {
  const auto has_capture = [this] { return session_.capture() != nullptr; };
  const auto is_set_up = [this] { return setup_->has_subject(); };
  const auto exploring = [this] { return pages_->currentWidget() == workspace_; };
  QToolBar* tools = addToolBar("Tools");
  tools->setMovable(false);
  tools->setIconSize({16, 16});
  const auto add_page = [&](QAction* action, QWidget* page) {
    add_labelled(tools, action);
    action->setCheckable(true);
    action->setIconVisibleInMenu(false);
    refreshers_.emplace_back([this, action, page] { action->setChecked(pages_->currentWidget() == page); });
  };
  QMenu* file = menuBar()->addMenu("&File");
  QMenu* run = menuBar()->addMenu("&Run");
  QMenu* go = menuBar()->addMenu("&Go");
  QMenu* view = menuBar()->addMenu("&View");
  QMenu* help = menuBar()->addMenu("&Help");

  add_command(file, "&Open…", "open", QKeySequence::Open, [this] { choose("Open", kOpenable); });
  QMenu* recent = file->addMenu("Open &recent");
  connect(file, &QMenu::aboutToShow, this, [this, recent] {
    recent->clear();
    for (const QString& path : recent_files())
      recent->addAction(without_mnemonic(path), this, [this, path] { open(path); });
    recent->setEnabled(!recent->isEmpty());
  });
  QAction* record = add_command(
      file, "Record a &program…", "record", QKeySequence("Ctrl+Shift+R"), [this] { open_program({}); },
      [this] { return !setup_->running(); });
  record->setObjectName("record action");
  file->addSeparator();
  add_command(file, "&Quit", {}, QKeySequence("Ctrl+Q"), [this] { close(); });

  add_page(add_command(view, "&Start", "home", {}, [this] { show_page(start_); }), start_);
  add_page(add_command(
               view, "Set-&up", "setup", QKeySequence("Ctrl+R"), [this] { show_page(setup_); }, is_set_up),
           setup_);
  add_page(add_command(
               view, "&Capture", "capture", {}, [this] { show_page(workspace_); }, has_capture),
           workspace_);
  QAction* kernel_file = add_command(view, "&Kernel file", "code", {}, [this] { show_page(kernel_file_); });
  add_labelled(tools, kernel_file);
  kernel_file->setCheckable(true);
  kernel_file->setIconVisibleInMenu(false);
  refreshers_.emplace_back([this, kernel_file] {
    kernel_file->setVisible(kernel_file_ != nullptr);
    kernel_file->setChecked(pages_->currentWidget() == kernel_file_);
  });
  tools->addSeparator();
  // While the Replay view is on screen, it is what runs.
  ReplayView* replay = &workspace_->replay();
  const auto start_run = [this, replay] {
    if (replay->isVisible()) return replay->run();
    show_page(setup_);
    setup_->run();
  };
  add_labelled(tools, add_command(run, "&Run", "run", Qt::Key_F5, start_run, [=, this] {
                 return replay->isVisible() ? replay->can_run() : is_set_up() && !setup_->running();
               }));
  add_labelled(tools, add_command(
                          run, "&Stop", "stop", QKeySequence("Shift+F5"),
                          [this, replay] { replay->running() ? replay->stop() : setup_->stop(); },
                          [this, replay] { return replay->running() || setup_->running(); }));
  run->addSeparator();
  run->addAction(record);
  add_command(
      run, "Set up this capture's run &again", {}, {}, [this] { rerun({}); },
      [=, this] { return has_capture() && !setup_->running(); });

  const auto add_move = [&](const QString& text, std::string_view icon_name, const char* keys,
                            void (Session::*travel)(int), bool (Session::*can_travel)(int) const, int distance) {
    tools->addAction(add_command(
        go, text, icon_name, QKeySequence(keys), [=, this] { (session_.*travel)(distance); },
        [=, this] { return exploring() && (session_.*can_travel)(distance); }));
  };
  tools->addSeparator();
  add_move("&Back", "back", "Alt+Left", &Session::retrace, &Session::can_retrace, -1);
  add_move("&Forward", "forward", "Alt+Right", &Session::retrace, &Session::can_retrace, 1);
  tools->addSeparator();
  add_move("&Previous pass", "previous", "Shift+F10", &Session::step, &Session::can_step, -1);
  add_move("&Next pass", "next", "F10", &Session::step, &Session::can_step, 1);
  for (const int direction : {-1, 1}) {
    add_command(
        go, direction < 0 ? "Previous pass of this kernel" : "Next pass of this &kernel", {},
        QKeySequence(direction < 0 ? "Ctrl+Shift+F10" : "Ctrl+F10"),
        [this, direction] { session_.step_within_kernel(direction); },
        [=, this] { return exploring() && session_.can_step(direction); });
  }
  add_command(
      go, "&Writer of this tensor", "writer", QKeySequence("Alt+Up"),
      [this] {
        if (const auto writer = session_.writer()) session_.select(*writer);
      },
      [=, this] { return exploring() && session_.writer(); });
  add_fault_commands(go, tools);
  go->addSeparator();
  add_command(
      go, "&Search", "search", QKeySequence::Find, [this] { search_->take_focus(); }, exploring);
  tools->addSeparator();
  QAction* search = tools->addWidget(search_);
  refreshers_.emplace_back([search, exploring] { search->setEnabled(exploring()); });
  subject_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
  subject_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  auto* rest = new QWidget;
  rest->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
  make_column(rest)->addWidget(subject_);
  rest->setContentsMargins(12, 0, 6, 0);
  tools->addWidget(rest);

  view->addSeparator();
  int number = 0;
  for (const QString& title : workspace_->tab_titles()) {
    const QKeySequence keys(title == "Replay" ? "Ctrl+E" : QString("Ctrl+%1").arg(++number % 10));
    if (title == "Tiles") {
      add_command(view, title, {}, keys, [this] { show_tiles(); });
    } else {
      add_command(
          view, title, {}, keys, [this, title] { session_.reveal(title); }, has_capture);
    }
  }
  view->addSeparator();
  view->addActions(workspace_->dock_actions());
  refreshers_.emplace_back([this, exploring] {
    for (QAction* action : workspace_->dock_actions()) action->setEnabled(exploring());
  });
  add_command(
      view, "Reset &layout", {}, {}, [this] { workspace_->reset_layout(); }, exploring);
  view->addSeparator();
  QAction* dark = add_command(view, "&Dark theme", {}, QKeySequence("Ctrl+Shift+D"), [] {
    apply_theme(!theme().dark);
    QSettings().setValue("dark", theme().dark);
  });
  dark->setCheckable(true);
  dark->setChecked(theme().dark);

  add_command(help, "&About Warpglass", {}, {}, [this] {
    QMessageBox::about(
        this, "About Warpglass",
        "Warpglass " + QApplication::applicationVersion() +
            "\nA profiler and debugger for work on a GPU.\n\nFree software under the GNU GPL, version 3 or later.");
  });
}

void MainWindow::add_fault_commands(QMenu* menu, QToolBar* tools) {
  const auto add = [&](const QString& text, std::string_view icon_name, const char* keys,
                       const std::function<std::optional<size_t>()>& find) {
    const auto go_there = [this, find] {
      if (const auto fault = find()) session_.show_element(session_.capture()->faults[*fault].place);
    };
    return add_command(menu, text, icon_name, QKeySequence(keys), go_there, [find] { return find().has_value(); });
  };
  menu->addSeparator();
  tools->addSeparator();
  QAction* first = add("F&irst fault", {}, "Ctrl+F8", [this] { return session_.first_fault(); });
  first->setIcon(icon("warning", &Theme::fault));
  add_labelled(tools, first);
  tools->addAction(add("P&revious fault", "up", "Shift+F8", [this] { return session_.adjacent_fault(-1); }));
  tools->addAction(add("N&ext fault", "down", "F8", [this] { return session_.adjacent_fault(1); }));
}

void MainWindow::set_up(const Rerun& run) {
  if (run.program.isEmpty() ? open_model(run.model) : open_program(run.program)) setup_->set_arguments(run);
}

void MainWindow::rerun(const QStringList& flags) {
  const capture::Reader& reader = session_.capture()->reader;
  // The form knows the working folder, which the capture does not.
  if (setup_->add_flags_for(qs(reader.path()), flags)) return show_page(setup_);
  std::optional<Rerun> run = rerun_of(reader);
  if (!run && reader.info("model").empty()) return show_problem("This capture names no model and no program.");
  if (!run) {
    return show_problem("The model " + qs(reader.info("model")) + " was not found. Open it" +
                        (flags.isEmpty() ? " to run it again" : ", or run it again with " + shell_line(flags)));
  }
  run->arguments << flags;
  set_up(*run);
}

void MainWindow::choose(const QString& title, const QString& filter) {
  const QString path = QFileDialog::getOpenFileName(this, title, QFileInfo(recent_files().value(0)).path(), filter);
  if (!path.isEmpty()) open(path);
}

void MainWindow::open(const QString& path) {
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
  subject_->setText("Opening " + QFileInfo(path).fileName() + "…");
  open_jobs_.start(
      [path](const Progress& progress) { return std::make_shared<const OpenCapture>(path.toStdString(), progress); },
      [this, path](std::shared_ptr<const OpenCapture> capture) {
        // Where a program failed before its first pass, its own output says more than the capture can.
        const bool log_says_more = setup_->failed_recording(path) && capture->timing.steps.empty();
        session_.set_capture(std::move(capture));
        remember(path);
        show_page(log_says_more && pages_->currentWidget() == setup_ ? static_cast<QWidget*>(setup_) : workspace_);
        if (!session_.capture()->reader.info("replay_of").empty()) show_replayed_values(session_);
      });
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

void MainWindow::show_problem(const QString& message) {
  problem_->setText(as_sentence(message));
  banner_->show();
  show_state();
}

void MainWindow::show_state() {
  for (const auto& refresh : refreshers_) refresh();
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
