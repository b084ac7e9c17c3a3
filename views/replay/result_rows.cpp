#include "views/replay/result_rows.h"

#include <QJsonArray>
#include <QJsonDocument>
#include <QJsonObject>

#include "views/common/widgets.h"

namespace wg {
namespace {

void add_fault(std::vector<Row>& rows, const QJsonValue& fault, bool is_fault) {
  QStringList index;
  for (const QJsonValue side : fault["index"].toArray()) index << QString::number(side.toInteger());
  const QString place = (index.isEmpty() ? "In " : "From [" + index.join(", ") + "] of ") + fault["tensor"].toString();
  rows.push_back(
      {{{.text = fault["kind"].toString(), .alarming = is_fault, .warning = !is_fault}, {fault["detail"].toString()}}});
  rows.push_back({{{}, {.text = place + ". " + fault["advice"].toString(), .muted = true}}});
}

}  // namespace

Row problem_row(const QString& message) { return {{{.text = "failed", .alarming = true}, {as_sentence(message)}}}; }

std::vector<Row> result_rows(const Child::Result& result) {
  if (result.was_stopped) return {{{{.text = "stopped", .muted = true}, {"The replay was stopped."}}}};
  const QJsonObject json = QJsonDocument::fromJson(result.output).object();
  if (json.isEmpty() || json["schema"] == "warpglass.error") {
    QString message = result.messages.trimmed().section('\n', -1);
    if (result.status == Child::kCrashed) message = "the replay crashed, in the kernel or in the driver";
    return {problem_row(message.remove("warpglass: "))};
  }
  std::vector<Row> rows;
  for (const QJsonValue one : json["diagnostics"].toArray()) {
    const int line = one["line"].toInt();
    const bool is_error = one["severity"] == "error";
    rows.push_back({{{.text = line > 0 ? QString("line %1").arg(line) : one["severity"].toString(),
                      .number = line,
                      .alarming = is_error,
                      .warning = !is_error},
                     {one["message"].toString()}}});
  }
  for (const QJsonValue fault : json["faults"].toArray()) add_fault(rows, fault, true);
  // The first sentence is on time, since the window always gives a source.
  const char* kind = "time";
  for (const QJsonValue sentence : json["summary"].toArray())
    rows.push_back({{{std::exchange(kind, "values")}, {sentence.toString()}}});
  for (const QJsonValue one : json["differences"].toArray()) add_fault(rows, one, false);
  for (const QJsonValue fault : json["warnings"].toArray()) add_fault(rows, fault, false);
  for (const QJsonValue notice : json["notices"].toArray())
    rows.push_back({{{.text = "note", .muted = true}, {as_sentence(notice.toString())}}});
  for (const QString& line : json["edited"].toObject()["printed"].toString().split('\n', Qt::SkipEmptyParts))
    rows.push_back({{{.text = "printed", .muted = true}, {line}}});
  return rows;
}

}  // namespace wg
