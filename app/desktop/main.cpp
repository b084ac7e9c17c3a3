#include <QApplication>
#include <QCommandLineParser>
#include <QDir>
#include <QPalette>
#include <QSettings>
#include <QStandardPaths>
#include <clocale>

#include "app/desktop/main_window.h"
#include "views/common/theme.h"
#include "views/compare/compare_view.h"

int main(int argc, char** argv) {
  const QApplication application(argc, argv);
  // Qt has taken the user's locale, and Graphviz would write and read its numbers by it.
  std::setlocale(LC_NUMERIC, "C");
  QApplication::setOrganizationName("warpglass");
  QApplication::setApplicationName("warpglass-gui");
  QApplication::setDesktopFileName("warpglass");
  QApplication::setApplicationVersion(WG_VERSION);

  QCommandLineParser parser;
  parser.setApplicationDescription("The Warpglass window.");
  parser.addHelpOption();
  parser.addVersionOption();
  parser.addPositionalArgument("file", "A capture, a trace, a kernel file, a .onnx model, or a program to record.",
                               "[FILE]");
  parser.addOption({"compare", "A second capture, to compare with the first.", "capture"});
  parser.process(application);

  const bool desktop_is_dark = QApplication::palette().window().color().lightness() < 128;
  wg::apply_theme(QSettings().value("dark", desktop_is_dark).toBool());

  const QDir programs(QApplication::applicationDirPath());
  int status = 0;
  {
    wg::MainWindow window(
        {.program = programs.filePath("warpglass"),
         .samples = QDir::cleanPath(programs.filePath("../share/warpglass/samples")),
         .captures = QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/warpglass/captures"});
    window.show();
    if (!parser.positionalArguments().isEmpty()) window.open(parser.positionalArguments().constFirst());
    if (parser.isSet("compare")) {
      dynamic_cast<wg::CompareView&>(*window.findChild<QWidget*>("Compare")).compare_with(parser.value("compare"));
      window.session().reveal("Compare");
    }
    status = QApplication::exec();
  }
  // The window has cancelled its jobs, which still report to the application as they end.
  wg::Jobs::wait_for_all();
  return status;
}
