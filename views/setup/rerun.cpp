#include "views/setup/rerun.h"

#include <array>

#include "views/common/widgets.h"

namespace wg {

QStringList to_list(const std::vector<std::string>& words) {
  QStringList list;
  for (const std::string& word : words) list << qs(word);
  return list;
}

std::optional<Rerun> rerun_of(const capture::Reader& reader) {
  const QStringList command = to_list(reader.command("command"));
  const QStringList program = to_list(reader.command("program"));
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

}  // namespace wg
