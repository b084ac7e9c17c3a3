// The window: menus, the toolbar, and the three pages Start, Run set-up and the open capture.
#pragma once

#include <QMainWindow>

#include "app/desktop/trace_import.h"
#include "views/common/jobs.h"
#include "views/common/session.h"

class QLabel;
class QStackedWidget;

namespace wg {

class CodeBench;
class ModelView;
class LiveBar;
class SearchBox;
class SetupView;
class StartView;
class Workspace;
struct Rerun;

struct Places {
  QString program;  // `warpglass`
  QString samples;  // A folder, as is the next.
  QString captures;
};

class MainWindow : public QMainWindow {
 public:
  explicit MainWindow(const Places& places);
  ~MainWindow() override;

  // A model, a trace or a kernel file, by its ending, a program, by its permissions, or else a capture.
  void open(const QString& path);
  const Session& session() const { return session_; }

 protected:
  void closeEvent(QCloseEvent* event) override;
  void resizeEvent(QResizeEvent* event) override;
  void dragEnterEvent(QDragEnterEvent* event) override;
  void dropEvent(QDropEvent* event) override;

 private:
  void make_workspace(const QByteArray& layout);
  QWidget* make_banner();
  void make_menus();
  QAction* add_command(QMenu* menu, const QString& text, std::string_view icon_name, const QKeySequence& keys,
                       const std::function<void()>& act, const std::function<bool()>& is_available = {});
  void add_fault_commands(QMenu* menu, QToolBar* tools);
  void add_writing_commands(QMenu* menu);
  void add_view_commands(QMenu* menu);
  // Asks for a file's name, and has `warpglass` write it: the command, the capture, the flags, and -o with that name.
  void write_out(const QString& command, const QStringList& flags, const QString& ending, const QString& filter);
  void close_capture();
  void open_capture(const QString& path);
  void emulate_kernels();
  void open_job(const QString& folder);
  void open_trace(const QString& path);
  void open_kernel_file(const QString& path);
  bool open_model(const QString& path);
  bool open_program(const QStringList& program);
  void set_up(const Rerun& run);
  void rerun(const QStringList& flags);
  void choose_file();
  void choose(const QString& title, const QString& filter);
  void remember(const QString& path);
  void show_page(QWidget* page);
  void show_tiles();
  void show_problem(const QString& message);
  void show_news(const QString& message, const char* look);
  void show_state();
  static QStringList recent_files();

  Session session_;
  QStackedWidget* pages_;
  StartView* start_;
  SetupView* setup_;
  ModelView* model_;
  Workspace* workspace_ = nullptr;
  QWidget* tiles_ = nullptr;          // The Tiles view as a page, while no capture is open.
  CodeBench* kernel_file_ = nullptr;  // A page, once such a file has been opened.
  LiveBar* live_ = nullptr;
  SearchBox* search_;
  QLabel* subject_;
  QWidget* banner_ = nullptr;
  QLabel* problem_ = nullptr;
  std::vector<std::function<void()>> refreshers_;
  Jobs open_jobs_;
  TraceImport import_;
  QString program_;
  Child writing_;
};

}  // namespace wg
