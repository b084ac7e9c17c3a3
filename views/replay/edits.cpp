#include "views/replay/edits.h"

#include <QCryptographicHash>
#include <QDir>
#include <QStandardPaths>

#include "capture/code/editing.h"
#include "engine/base/error.h"
#include "views/common/widgets.h"

namespace wg {
void Edit::save(bool even_unchanged) const {
  if (stage.isEmpty()) return;
  if (text == original && !even_unchanged) {
    QFile::remove(path);
    return;
  }
  QDir().mkpath(QFileInfo(path).path());
  write_file(path.toStdString(), as_bytes(text.toStdString()));
}

Edit load_edit(const capture::Reader& reader, capture::Id kernel, const Progress& progress) {
  const capture::CodeUnit unit = capture::unit_of_kernel(reader, kernel);
  const std::optional<capture::EditableStage> editable = capture::editable_stage(unit, progress);
  if (!editable) return {};
  const capture::StageResult result = capture::make_stage(unit, editable->stage, {}, progress);
  if (result.failed) throw bad_input("the kernel's SPIR-V cannot be decompiled: {}", result.listing.text);
  Edit edit{.stage = qs(editable->language),
            .original = qs(result.code.content),
            .is_decompiled = editable->stage == "decompiled"};
  const QByteArray hash = QCryptographicHash::hash(edit.original.toUtf8(), QCryptographicHash::Sha256).toHex().left(16);
  const QString ending = edit.stage == "glsl" ? "comp" : (edit.stage == "cuda" ? "cu" : edit.stage);
  edit.path =
      QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/warpglass/edits/" + hash + "." + ending;
  edit.text = QFile::exists(edit.path) ? qs(as_text(map_file(edit.path.toStdString()).span)) : edit.original;
  return edit;
}

}  // namespace wg
