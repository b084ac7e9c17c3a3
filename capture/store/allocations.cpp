#include "capture/store/allocations.h"

#include <algorithm>

#include "capture/store/database.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr int64_t kMostMemoryQuantity = int64_t{1} << 61;

MemoryLevel memory_level(int64_t stored) { return stored == 0 ? MemoryLevel::Driver : MemoryLevel::Framework; }

int64_t memory_quantity(int64_t stored, int64_t least = 0, int64_t most = kMostMemoryQuantity) {
  if (stored < least || stored >= most)
    throw bad_input("the capture holds an allocation of an impossible size or time");
  return stored;
}

constexpr const char* kSelectAllocations =
    "SELECT id, device, level, pooled, buffer, address, size, start_ns, coalesce(end_ns, -1), scope, stack, purpose "
    "FROM allocation WHERE ";

Allocation allocation_in(const Statement& row) {
  constexpr int64_t kMostBytes = int64_t{1} << 44;
  const int64_t start_ns = memory_quantity(row.integer(7));
  const int64_t end_ns = row.integer(8);
  return {row.integer(0),
          row.integer(1),
          memory_level(row.integer(2)),
          row.integer(3) != 0,
          row.integer(4),
          memory_quantity(row.integer(5)),
          memory_quantity(row.integer(6), 0, kMostBytes),
          start_ns,
          end_ns == -1 ? Allocation::kNeverFreed : memory_quantity(end_ns, start_ns),
          row.integer(9),
          row.integer(10),
          row.integer(11)};
}

}  // namespace

void add_refusal(Database& database, const Refusal& refusal) {
  database.write("INSERT INTO refusal VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", refusal.device,
                 static_cast<int64_t>(refusal.level), std::clamp<int64_t>(refusal.size, 0, kMostMemoryQuantity - 1),
                 refusal.time_ns, refusal.scope, refusal.stack, refusal.pool_allocated, refusal.pool_reserved,
                 refusal.device_free, refusal.device_total, refusal.graph_bytes);
}

int64_t count_allocations(const Reader& reader) {
  const auto database = reader.connect();
  if (!database->has_table("allocation")) return 0;
  Statement last = database->query("SELECT max(id) FROM allocation");
  return last.step() ? std::max<int64_t>(last.integer(0), 0) : 0;
}

void for_each_allocation(const Reader& reader, const std::function<bool(const Allocation&)>& visit, Id first) {
  const auto database = reader.connect();
  if (!database->has_table("allocation")) return;
  Statement row = database->query((std::string(kSelectAllocations) + "id >= ? ORDER BY id").c_str(), first);
  while (row.step() && visit(allocation_in(row))) continue;
}

std::vector<Allocation> allocations_live_at(const Reader& reader, Id device, int64_t time_ns) {
  const auto database = reader.connect();
  std::vector<Allocation> live;
  if (!database->has_table("allocation")) return live;
  const std::string sql =
      std::string(kSelectAllocations) + "(end_ns IS NULL OR end_ns > ?1) AND start_ns <= ?1 AND device = ?2";
  for (Statement row = database->query(sql.c_str(), time_ns, device); row.step();) live.push_back(allocation_in(row));
  return live;
}

bool has_purposes_of_kind(const Reader& reader, std::string_view kind) {
  const auto database = reader.connect();
  return database->has_table("purpose") && database->query("SELECT 1 FROM purpose WHERE kind = ?", kind).step();
}

Purpose read_purpose(const Reader& reader, Id id) {
  if (id == 0) return {};
  const auto database = reader.connect();
  Statement row = database->query("SELECT kind, module, library FROM purpose WHERE id = ?", id);
  return row.step() ? Purpose{row.text(0), row.text(1), row.text(2)} : Purpose();
}

std::vector<Refusal> read_refusals(const Reader& reader) {
  const auto database = reader.connect();
  std::vector<Refusal> refusals;
  if (!database->has_table("refusal")) return refusals;
  for (Statement row = database->query("SELECT * FROM refusal ORDER BY id DESC LIMIT 4096"); row.step();) {
    // The first captures of this format lack the last column.
    const auto number = [&](int column) { return column < row.column_count() ? row.integer(column) : 0; };
    const auto amount = [&](int column) { return memory_quantity(number(column), Refusal::kUnknown); };
    refusals.push_back({number(1), memory_level(number(2)), memory_quantity(number(3)), memory_quantity(number(4)),
                        number(5), number(6), amount(7), amount(8), amount(9), amount(10),
                        memory_quantity(number(11))});
  }
  std::ranges::reverse(refusals);
  return refusals;
}

int64_t call_time_ns(const Reader& reader, Id pass) {
  const auto database = reader.connect();
  Statement row = database->query("SELECT start_ns - coalesce(call_lead_ns, 0) FROM pass WHERE id = ?", pass);
  return row.step() ? std::clamp<int64_t>(row.integer(0), 0, kMostMemoryQuantity) : 0;
}

}  // namespace wg::capture
