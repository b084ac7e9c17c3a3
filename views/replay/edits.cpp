#include "views/replay/edits.h"

#include <QCryptographicHash>
#include <QDir>
#include <QStandardPaths>

#include "engine/base/error.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

// The source inside a program's SPIR-V lacks its includes and its macros, so it may not compile to the same code.
bool is_whole_source(const capture::Code& code) {
  return code.stage == "glsl" || code.stage == "hlsl" || code.stage == "cuda";
}

}  // namespace

bool can_edit(const capture::CodeUnit& unit) {
  return std::ranges::any_of(unit.held,
                             [](const capture::Code& code) { return is_whole_source(code) || code.stage == "spirv"; });
}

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
  Edit edit;
  for (const capture::Code& code : unit.held) {
    if (is_whole_source(code)) edit = {qs(code.stage), qs(code.content)};
  }
  if (const auto spirv = std::ranges::find(unit.held, "spirv", &capture::Code::stage);
      edit.stage.isEmpty() && spirv != unit.held.end()) {
    const capture::StageResult result =
        capture::make_stage({.name = unit.name, .kernel = unit.kernel, .held = {*spirv}}, "decompiled", {}, progress);
    if (result.failed) throw bad_input("the kernel's SPIR-V cannot be decompiled: {}", result.listing.text);
    edit = {.stage = "glsl", .original = qs(result.code.content), .is_decompiled = true};
  }
  const QByteArray hash = QCryptographicHash::hash(edit.original.toUtf8(), QCryptographicHash::Sha256).toHex().left(16);
  const QString ending = edit.stage == "glsl" ? "comp" : (edit.stage == "cuda" ? "cu" : "hlsl");
  edit.path =
      QStandardPaths::writableLocation(QStandardPaths::GenericDataLocation) + "/warpglass/edits/" + hash + "." + ending;
  edit.text = QFile::exists(edit.path) ? qs(as_text(map_file(edit.path.toStdString()).span)) : edit.original;
  return edit;
}

}  // namespace wg
