// The window's menus and toolbar.
#include <QApplication>
#include <QDockWidget>
#include <QFileDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QSettings>
#include <QToolBar>
#include <QToolButton>

#include "app/desktop/main_window.h"
#include "app/desktop/search_box.h"
#include "app/desktop/workspace.h"
#include "views/code/code_bench.h"
#include "views/common/theme.h"
#include "views/common/widgets.h"
#include "views/graph/model_view.h"
#include "views/replay/replay_view.h"
#include "views/setup/setup_view.h"
#include "views/start/start_view.h"

namespace wg {
namespace {

constexpr const char* kHasLabel = "has label";

void add_labelled(QToolBar* tools, QAction* action) {
  tools->addAction(action);
  tools->widgetForAction(action)->setProperty(kHasLabel, true);
  static_cast<QToolButton*>(tools->widgetForAction(action))->setToolButtonStyle(Qt::ToolButtonTextBesideIcon);
}

}  // namespace

QAction* MainWindow::add_command(QMenu* menu, const QString& text, std::string_view icon_name, const QKeySequence& keys,
                                 const std::function<void()>& act, const std::function<bool()>& is_available) {
  QAction* action = menu->addAction(text, keys, this, act);
  action->setObjectName(action->iconText());
  if (!icon_name.empty()) action->setIcon(icon(icon_name, icon_name == "run" ? &Theme::good : &Theme::text));
  if (!keys.isEmpty()) action->setToolTip(action->iconText() + "  (" + keys.toString(QKeySequence::NativeText) + ")");
  if (is_available) refreshers_.emplace_back([action, is_available] { action->setEnabled(is_available()); });
  return action;
}

// On a narrow screen, the toolbar keeps only the label of what leads to a fault.
void MainWindow::resizeEvent(QResizeEvent* event) {
  const bool has_room = width() >= 155 * fontMetrics().horizontalAdvance('0');
  for (QToolButton* button : findChild<QToolBar*>()->findChildren<QToolButton*>()) {
    if (button->property(kHasLabel).toBool() && button->defaultAction()->objectName() != "First fault")
      button->setToolButtonStyle(has_room ? Qt::ToolButtonTextBesideIcon : Qt::ToolButtonIconOnly);
  }
  QMainWindow::resizeEvent(event);
}

void MainWindow::make_menus() {
  const auto has_capture = [this] { return session_.capture() != nullptr; };
  const auto is_set_up = [this] { return setup_->has_subject(); };
  const auto exploring = [this] { return pages_->currentWidget() == workspace_; };
  QToolBar* tools = addToolBar("Tools");
  tools->setMovable(false);
  tools->setIconSize({16, 16});
  const auto add_page = [&](QAction* action, const std::function<QWidget*()>& page) {
    add_labelled(tools, action);
    action->setCheckable(true);
    action->setIconVisibleInMenu(false);
    refreshers_.emplace_back([this, action, page] { action->setChecked(pages_->currentWidget() == page()); });
  };
  QMenu* file = menuBar()->addMenu("&File");
  QMenu* run = menuBar()->addMenu("&Run");
  QMenu* go = menuBar()->addMenu("&Go");
  QMenu* view = menuBar()->addMenu("&View");
  QMenu* help = menuBar()->addMenu("&Help");

  add_command(file, "&Open…", "open", QKeySequence::Open, [this] { choose_file(); });
  add_command(file, "Open a &job's folder…", {}, {}, [this] {
    const QString folder = QFileDialog::getExistingDirectory(this, "Open a job's folder");
    if (!folder.isEmpty()) open(folder);
  });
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
  add_writing_commands(file);
  add_command(
      file, "&Close", {}, QKeySequence("Ctrl+W"), [this] { close_capture(); }, has_capture);
  file->addSeparator();
  add_command(file, "&Quit", {}, QKeySequence("Ctrl+Q"), [this] { close(); });

  add_page(add_command(view, "&Start", "home", {}, [this] { show_page(start_); }), [this] { return start_; });
  add_page(add_command(
               view, "Set-&up", "setup", QKeySequence("Ctrl+R"), [this] { show_page(setup_); }, is_set_up),
           [this] { return setup_; });
  QAction* model = add_command(view, "M&odel", "model", QKeySequence("Ctrl+M"), [this] { show_page(model_); });
  add_page(model, [this] { return model_; });
  refreshers_.emplace_back([this, model] { model->setVisible(model_->has_model()); });
  add_page(add_command(
               view, "&Capture", "capture", {}, [this] { show_page(workspace_); }, has_capture),
           [this] { return workspace_; });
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
  const auto replay = [this] { return &workspace_->replay(); };
  const auto start_run = [this, replay] {
    if (replay()->isVisible()) return replay()->run();
    show_page(setup_);
    setup_->run();
  };
  add_labelled(tools, add_command(run, "&Run", "run", Qt::Key_F5, start_run, [=, this] {
                 return replay()->isVisible() ? replay()->can_run() : is_set_up() && !setup_->running();
               }));
  add_labelled(tools, add_command(
                          run, "&Stop", "stop", QKeySequence("Shift+F5"),
                          [this, replay] {
                            if (import_.running()) return import_.stop();
                            if (writing_.running()) return writing_.stop();
                            replay()->running() ? replay()->stop() : setup_->stop();
                          },
                          [this, replay] {
                            return replay()->running() || setup_->running() || import_.running() || writing_.running();
                          }));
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
      go, "&Search", "search", QKeySequence::Find,
      [this] { model_->isVisible() ? model_->take_search_focus() : search_->take_focus(); },
      [=, this] { return exploring() || pages_->currentWidget() == model_; });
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

  add_view_commands(view);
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

void MainWindow::add_view_commands(QMenu* menu) {
  const auto has_capture = [this] { return session_.capture() != nullptr; };
  const auto exploring = [this] { return pages_->currentWidget() == workspace_; };
  const QMap<QString, QString> keys{{"Summary", "1"}, {"Graph", "2"},    {"Tensor", "3"},   {"Code", "4"},
                                    {"Memory", "5"},  {"Roofline", "6"}, {"Faults", "7"},   {"Errors", "8"},
                                    {"Compare", "9"}, {"Tiles", "0"},    {"Replay", "E"},   {"Debug", "D"},
                                    {"Source", "U"},  {"Ranks", "K"},    {"Timeline", "T"}, {"Flame graph", "G"}};
  menu->addSeparator();
  for (const QString& title : workspace_->tab_titles() + QStringList{"Timeline", "Flame graph"}) {
    const QKeySequence shortcut(keys.contains(title) ? "Ctrl+" + keys[title] : QString());
    if (title == "Tiles") {
      add_command(menu, title, {}, shortcut, [this] { show_tiles(); });
    } else if (title == "Graph") {
      add_command(
          menu, title, {}, shortcut,
          [=, this] { exploring() || !model_->has_model() ? session_.reveal(title) : show_page(model_); },
          [=, this] { return has_capture() || model_->has_model(); });
    } else {
      add_command(
          menu, title, {}, shortcut, [this, title] { session_.reveal(title); }, has_capture);
    }
  }
  menu->addSeparator();
  QMenu* docks = menu->addMenu("Docks");
  connect(menu, &QMenu::aboutToShow, this, [this, docks, exploring] {
    docks->clear();
    for (const QDockWidget* dock : workspace_->docks()) docks->addAction(dock->toggleViewAction());
    docks->setEnabled(exploring());
  });
  add_command(
      menu, "&Maximise the view", {}, Qt::Key_F11, [this] { workspace_->toggle_maximised(); }, exploring);
  add_command(
      menu, "Reset &layout", {}, {}, [this] { workspace_->reset_layout(); }, exploring);
}

void MainWindow::add_fault_commands(QMenu* menu, QToolBar* tools) {
  const auto add = [&](const QString& text, std::string_view icon_name, const char* keys,
                       const std::function<std::optional<size_t>()>& find) {
    const auto go_there = [this, find] {
      if (const auto fault = find()) session_.show_fault(*fault);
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

}  // namespace wg
