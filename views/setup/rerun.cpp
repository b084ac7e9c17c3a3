#include "views/setup/rerun.h"

#include <QRegularExpression>

#include "views/common/widgets.h"

namespace wg {

std::optional<Rerun> rerun_of(const capture::Reader& reader) {
  for (const QDir& folder : {QDir::current(), QFileInfo(qs(reader.path())).absoluteDir()}) {
    const QFileInfo model(folder, qs(reader.info("model")));
    if (model.isFile()) return Rerun{model.absoluteFilePath(), shell_words(qs(reader.info("command"))), folder};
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
