#include "app/desktop/trace_import.h"

#include <QCryptographicHash>
#include <QDateTime>
#include <QDir>

namespace wg {

void TraceImport::start(const QString& trace_path, const Events& events) {
  const QFileInfo trace(trace_path);
  const QString identity =
      QString("%1 %2 ").arg(trace.size()).arg(trace.lastModified().toMSecsSinceEpoch()) + trace.absoluteFilePath();
  const QString stem =
      QDir(folder_).filePath(trace.baseName().left(60) + "-" +
                             QCryptographicHash::hash(identity.toUtf8(), QCryptographicHash::Sha256).toHex().left(8));
  const QString whole = stem + ".wgcap";
  if (QFileInfo::exists(whole)) return events.finished(whole, {});

  // Only an import that has succeeded gets the name that is looked for.
  const QString partial = stem + ".partial.wgcap";
  QDir().mkpath(folder_);
  QFile::remove(partial);
  child_.start({"import", trace.absoluteFilePath(), "-o", partial, "--progress", "lines"},
               {.finished =
                    [=](const Child::Result& result) {
                      if (result.status == 0)
                        return events.finished(QFile::rename(partial, whole) ? whole : partial, {});
                      if (result.was_stopped) QFile::remove(partial);
                      QString problem = result.was_stopped ? QString() : result.messages;
                      events.finished(QFileInfo::exists(partial) ? partial : QString(), problem.remove("warpglass: "));
                    },
                .progress =
                    [events, name = trace.fileName()](const QString& stage, qint64 done, qint64 total) {
                      events.progress(name + ": " + stage.toLower() +
                                      (total > 1 ? QString(", %1%").arg(100 * done / total) : "…"));
                    }});
}

}  // namespace wg
