#include "capture/store/public_views.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "capture/store/format.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

struct ViewDefinitions {
  std::vector<PublicView> views;
  std::map<std::string, std::string> queries;  // By name.
};

// "a.b" for each "nullif(a.b, 0)", since SQLite knows the type only of a plain column.
std::string without_nullif(std::string query) {
  constexpr std::string_view kCall = "nullif(";
  for (size_t at = 0; (at = query.find(kCall, at)) != std::string::npos; ++at) {
    const size_t start = at + kCall.size();
    const size_t comma = query.find_first_of(",(", start);
    if (query[comma] == ',') query.replace(at, query.find(')', comma) + 1 - at, query.substr(start, comma - start));
  }
  return query;
}

Statement::Type type_of_column(std::string_view name, std::string_view declared) {
  using Type = Statement::Type;
  if (declared == "INTEGER" || declared == "INT") return Type::Integer;
  if (declared == "REAL" || name == "scale" || name == "zero_point") return Type::Real;
  if (name == "content") return Type::Bytes;
  // These are words that a CASE gives for a number.
  constexpr std::array kWords{"kind", "level", "moment", "role", "severity", "state"};
  const bool is_word = name.ends_with("_source") || std::ranges::find(kWords, name) != kWords.end();
  return declared == "TEXT" || is_word ? Type::Text : Type::Integer;
}

ViewDefinitions define_views() {
  const Database empty;
  empty.execute(schema_script());
  ViewDefinitions all;
  for (Statement row = empty.query("SELECT name, sql FROM sqlite_master WHERE type = 'view'"); row.step();) {
    const std::string sql = row.text(1);
    all.views.push_back({row.text(0)});
    all.queries[row.text(0)] = sql.substr(sql.find(" AS") + 3);
  }
  for (PublicView& view : all.views) {
    empty.execute(fmt::format("CREATE VIEW typed_{} AS {}", view.name, without_nullif(all.queries[view.name])));
    const std::string typed = "typed_" + view.name;
    for (Statement row = empty.query("SELECT name, type FROM pragma_table_info(?)", typed); row.step();)
      view.columns.push_back({row.text(0), type_of_column(row.text(0), row.text(1))});
  }
  return all;
}

const ViewDefinitions& view_definitions() {
  static const ViewDefinitions all = define_views();
  return all;
}

std::string condition_for(const PublicView& view, const RankShare& share) {
  const auto is_in = [](std::string_view id, const std::vector<Id>& ids) {
    return fmt::format("coalesce({}, 0) IN ({})", id, fmt::join(ids, ","));
  };
  const auto has = [&](std::string_view name) {
    return std::ranges::find(view.columns, name, &PublicView::Column::name) != view.columns.end();
  };
  if (view.name == "processes") return is_in("id", share.processes);
  if (view.name == "devices") return is_in("id", share.devices);
  if (view.name == "queues") return is_in("id", share.queues);
  if (has("queue")) return is_in("queue", share.queues);
  std::string without_pass = "1";
  if (has("process_id")) without_pass = is_in("process_id", share.processes);
  if (has("device_id")) without_pass = is_in("device_id", share.devices);
  if (!has("pass_id")) return without_pass;
  return fmt::format("iif(pass_id IS NULL, {}, {})", without_pass,
                     is_in("(SELECT queue FROM main.pass WHERE id = pass_id)", share.queues));
}

}  // namespace

const std::vector<PublicView>& public_views() { return view_definitions().views; }

void PublicViewReader::for_each_row(const PublicView& view, const RankShare* share,
                                    const std::function<void(const Statement&)>& visit) const {
  // Arguments and bindings are stored once, and have a row for each pass.
  constexpr size_t kMostRowsPerStoredRow = 1024;
  const std::string sql = fmt::format("SELECT * FROM ({}) WHERE {}", view_definitions().queries.at(view.name),
                                      share != nullptr ? condition_for(view, *share) : "1");
  std::optional<Statement> row;
  try {
    row.emplace(*database_, sql.c_str());
  } catch (const Error& error) {
    // A capture may be older than the tables of a view.
    if (error.cause() == Cause::BadInput) return;
    throw;
  }
  row->allow_repeats(kMostRowsPerStoredRow);
  while (row->step()) visit(*row);
}

}  // namespace wg::capture
