#include "capture/sources/import/origins.h"

namespace wg::capture {
namespace {

const Database& with_origin_table(const Database& database) {
  database.execute(
      "CREATE TABLE origin (link, id, time, process, scope, stack, inputs, correlation, name, lane, start, duration,"
      "  PRIMARY KEY (link, id, time)) WITHOUT ROWID");
  return database;
}

Origin origin_in(Statement& row) {
  const Event call{
      .name = row.text(8), .queue = row.integer(9), .start_ns = row.integer(10), .duration_ns = row.integer(11)};
  Origin origin{row.integer(4), row.integer(5), row.text(6), row.integer(7), call};
  row.reset();
  return origin;
}

}  // namespace

Origins::Origins(Staging& staging)
    : staging_(staging),
      latest_(with_origin_table(staging.database),
              "SELECT * FROM origin WHERE link = ? AND id = ? AND time <= ? ORDER BY time DESC LIMIT 1"),
      earliest_(staging.database, "SELECT * FROM origin WHERE link = ? AND id = ? ORDER BY time LIMIT 1") {}

void Origins::add(Link link, int64_t id, int64_t lane, int64_t time_ns, const Origin& origin) {
  if (id == 0) return;
  const int64_t process = staging_.lanes[lane].process_number;
  processes_.insert(process);
  // Of two at one time, the later is the inner. A process of -1 stands for several.
  staging_.database.write(
      "INSERT INTO origin VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
      "SET process = iif(process = excluded.process, process, -1), scope = excluded.scope, inputs = excluded.inputs",
      static_cast<int64_t>(link), id, time_ns, process, origin.scope, origin.stack, origin.inputs, origin.correlation,
      origin.call.name, origin.call.queue, origin.call.start_ns, origin.call.duration_ns);
}

std::optional<Origin> Origins::find(Link link, int64_t id, int64_t time_ns) {
  if (id == 0) return std::nullopt;
  if (latest_.with(static_cast<int64_t>(link), id, time_ns).step()) return origin_in(latest_);
  if (earliest_.with(static_cast<int64_t>(link), id).step()) return origin_in(earliest_);
  return std::nullopt;
}

int64_t Origins::forget_ids_of_several_processes() {
  if (processes_.size() < 2) return 0;
  Database& database = staging_.database;
  database.execute("CREATE TABLE shared_id (link, id)");
  database.write(
      "INSERT INTO shared_id SELECT link, id FROM origin WHERE link IN (?, ?) GROUP BY link, id "
      "HAVING min(process) != max(process) OR min(process) < 0",
      static_cast<int64_t>(Link::Correlation), static_cast<int64_t>(Link::ExternalId));
  database.execute("DELETE FROM origin WHERE (link, id) IN shared_id");
  Statement count = database.query("SELECT count(*) FROM shared_id");
  return count.step() ? count.integer(0) : 0;
}

// The operator around the kernel's call is the surest evidence. The others count only where that is missing.
Origin Origins::of_kernel(const StagedKernel& kernel) {
  const auto rank = [&](const Origin& origin) {
    return std::tuple(staging_.tree.is_operator(origin.scope), origin.scope != 0, origin.correlation != 0);
  };
  Origin best = find(Link::Correlation, kernel.correlation, kernel.start_ns).value_or(Origin());
  if (staging_.tree.is_operator(best.scope)) return best;
  for (const int64_t flow : staging_.flows_into(kernel)) {
    std::optional<Origin> start = find(link_of_flow(flow), flow, kernel.start_ns);
    if (start && rank(*start) > rank(best)) best = std::move(*start);
  }
  // Some versions of torch.profiler repeat the correlation here, where it would name an unrelated operator.
  const bool repeats_correlation = staging_.has_correlated_calls && kernel.external_id == kernel.correlation;
  if (staging_.tree.is_operator(best.scope) || repeats_correlation) return best;
  const std::optional<Origin> named = find(Link::ExternalId, kernel.external_id, kernel.start_ns);
  if (!named || (best.scope != 0 && !staging_.tree.is_operator(named->scope))) return best;
  best.scope = named->scope;
  best.inputs = named->inputs;
  if (best.stack == 0) best.stack = named->stack;
  return best;
}

}  // namespace wg::capture
