#include "views/source/source_text.h"

#include <QDir>

#include "capture/store/source_files.h"
#include "views/common/widgets.h"

namespace wg {
namespace {

std::optional<SourceText> read_source_file(const QString& path) {
  const QFileInfo found(path);
  QFile file(path);
  if (!found.isFile() || found.size() == 0 || found.size() > capture::kLongestSourceText || !file.open(QFile::ReadOnly))
    return std::nullopt;
  const QByteArray bytes = file.read(capture::kLongestSourceText);
  if (bytes.contains('\0')) return std::nullopt;
  return SourceText{SourceText::Origin::Machine, found.absoluteFilePath(), QString::fromUtf8(bytes)};
}

}  // namespace

SourceText find_source_text(const capture::Reader& reader, const std::string& file, QStringList folders) {
  constexpr qsizetype kMostParts = 32;
  if (const std::optional<std::string> kept = capture::source_text(reader, file))
    return {SourceText::Origin::Capture, {}, qs(*kept)};
  if (file.starts_with('/')) {
    if (std::optional<SourceText> found = read_source_file(qs(file))) return std::move(*found);
  }
  folders << QFileInfo(qs(reader.path())).path() << QDir::currentPath();
  if (const std::string trace = reader.info("trace"); !trace.empty()) folders << QFileInfo(qs(trace)).path();
  const QStringList parts = qs(file).split('/', Qt::SkipEmptyParts);
  for (qsizetype first = std::max<qsizetype>(parts.size() - kMostParts, 0); first < parts.size(); ++first) {
    for (const QString& folder : folders) {
      if (std::optional<SourceText> found = read_source_file(QDir(folder).filePath(parts.mid(first).join('/'))))
        return std::move(*found);
    }
  }
  return {};
}

}  // namespace wg
