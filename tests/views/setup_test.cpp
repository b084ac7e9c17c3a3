#include <gmock/gmock.h>

#include <QDir>
#include <QProcess>
#include <QRegularExpression>

#include "tests/views/support.h"
#include "views/setup/child.h"
#include "views/setup/options.h"
#include "views/setup/terminal.h"

namespace wg {
namespace {

using SetUpParts = WindowTest;

TEST_F(SetUpParts, TheFormHasEveryOptionOfRecord) {
  QProcess help;
  help.start(WG_PROGRAM, {"record", "--help"});
  ASSERT_TRUE(help.waitForFinished());
  QStringList offered{"--help",     "--json",  "--json-file", "--json-limit",
                      "--progress", "--force", "--quiet",     "--host-folder"};
  std::vector<OptionSection> sections = record_options();
  sections.push_back(host_options());
  for (const OptionSection& section : sections) {
    for (const Option& option : section.options) offered << option.flag;
  }
  const QString text = help.readAllStandardOutput();
  QStringList listed;
  for (const auto& match : QRegularExpression(R"(\n {1,10}(?:-h, *)?(--[a-z-]+))").globalMatch(text))
    listed << match.captured(1);
  listed.sort();
  offered.sort();
  EXPECT_EQ(listed.join(' ').toStdString(), offered.join(' ').toStdString());
}

TEST_F(SetUpParts, ArgumentsSplitAsInAShellAndAreNeverExpanded) {
  EXPECT_EQ(shell_words(R"(a\ b "c \"d\"" '$HOME *' '')"), (QStringList{"a b", "c \"d\"", "$HOME *", ""}));
  bool is_closed = true;
  shell_words("it's", &is_closed);
  EXPECT_FALSE(is_closed);
}

TEST_F(SetUpParts, TheLogShowsOutputAsATerminalWould) {
  Terminal log("log");
  log.write("\x1b[31mred\x1b[0m\r\n10%");
  log.flush();
  log.write("\r20%\r<b>done</b>\n");
  log.flush();
  EXPECT_EQ(log.toPlainText().toStdString(), "red\n<b>done</b>\n");
  log.write(QString("flood\n").repeated(1'000'000) + "last");
  log.flush();
  EXPECT_LE(log.blockCount(), 10'000);
  EXPECT_TRUE(log.toPlainText().endsWith("flood\nlast"));
}

}  // namespace
}  // namespace wg
