// Save as and Export, which `warpglass` does for the window.
#include <QDir>
#include <QFileDialog>
#include <QMenu>

#include "app/desktop/main_window.h"
#include "views/common/widgets.h"

namespace wg {

void MainWindow::add_writing_commands(QMenu* menu) {
  const auto can_write = [this] { return session_.capture() != nullptr && !writing_.running(); };
  add_command(
      menu, "&Save as…", "save", QKeySequence("Ctrl+Shift+S"),
      [this] {
        write_out("upgrade", {"--force", "-o"}, ".wgcap", "Captures (*.wgcap)");
      },
      can_write);
  QMenu* exports = menu->addMenu("&Export");
  refreshers_.emplace_back([exports, can_write] { exports->setEnabled(can_write()); });
  add_command(exports, "The &report as a web page…", {}, {},
              [this] { write_out("report", {"--html"}, ".html", "Web pages (*.html)"); });
  add_command(exports, "A &trace for Perfetto…", {}, {}, [this] {
    write_out("export", {"--to", "perfetto", "--force", "-o"}, ".json.gz", "Traces (*.json.gz *.json)");
  });
  add_command(exports, "The passes as &CSV…", {}, {}, [this] {
    write_out("export", {"--to", "csv", "--force", "-o"}, ".csv", "Tables (*.csv)");
  });
}

void MainWindow::write_out(const QString& command, const QStringList& flags, const QString& ending,
                           const QString& filter) {
  const QFileInfo capture(qs(session_.capture()->reader.path()));
  const QString path = QFileDialog::getSaveFileName(
      this, "Save as", QDir::current().filePath(capture.completeBaseName() + ending), filter);
  if (path.isEmpty()) return;
  if (QFileInfo(path) == capture) return show_news("That is the open capture itself, which has no changes to save", "");
  // The dialog has asked before a file is replaced.
  writing_.start(QStringList{command, capture.absoluteFilePath()} + flags + QStringList(path),
                 {.finished = [this, path](const Child::Result& result) {
                   if (result.was_stopped) return show_news("Stopped before " + path + " was written", "");
                   if (result.status != 0)
                     return show_problem(QString(result.messages).remove("warpglass: ").trimmed());
                   if (path.endsWith(".wgcap")) remember(path);
                   show_news("Wrote " + path, "");
                 }});
  show_news("Writing " + path + "…", "");
}

}  // namespace wg
