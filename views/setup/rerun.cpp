#include "views/setup/rerun.h"

#include <QRegularExpression>
#include <array>

#include "views/common/widgets.h"

namespace wg {

std::optional<Rerun> rerun_of(const capture::Reader& reader) {
  const QStringList command = shell_words(qs(reader.info("command")));
  const QStringList program = shell_words(qs(reader.info("program")));
  const std::array folders{QDir::current(), QFileInfo(qs(reader.path())).absoluteDir()};
  if (!program.isEmpty()) {
    const bool is_beside = program[0].contains('/') && !folders[0].exists(program[0]) && folders[1].exists(program[0]);
    return Rerun{{}, command.mid(0, command.indexOf("--")), folders[is_beside ? 1 : 0], program};
  }
  for (const QDir& folder : folders) {
    const QFileInfo model(folder, qs(reader.info("model")));
    if (model.isFile()) return Rerun{model.absoluteFilePath(), command, folder};
  }
  return std::nullopt;
}

std::vector<QStringList> cures_in(const QString& advice) {
  constexpr size_t kMostCures = 2;
  // A glob is one word of the shell's, less the punctuation of the sentence around it.
  static const QRegularExpression flag(R"((--keep-fp32 |--no-fuse=)('[^']*'|\\.|[^\s`'\\])+?(?=[.,;:]?(\s|`|$)))");
  std::vector<QStringList> cures;
  for (const QRegularExpressionMatch& match : flag.globalMatch(advice)) {
    if (cures.size() < kMostCures) cures.push_back(shell_words(match.captured()));
  }
  return cures;
}

}  // namespace wg
