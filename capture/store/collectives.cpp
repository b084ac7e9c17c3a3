#include "capture/store/collectives.h"

#include <algorithm>

#include "capture/store/catalog.h"

namespace wg::capture {

Id add_communicator(Database& database, const Communicator& communicator) {
  return database.write("INSERT INTO communicator VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", communicator.process,
                        communicator.name, communicator.size, communicator.rank,
                        static_cast<int64_t>(communicator.source), communicator.parent, communicator.peer);
}

Id add_collective(Database& database, const Collective& collective) {
  return database.write("INSERT INTO collective VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", collective.pass,
                        collective.communicator, collective.sequence, collective.function, collective.bytes,
                        collective.entered_ns, collective.stack);
}

void renumber_collective(Database& database, Id collective, const Collective& known) {
  database.write("UPDATE collective SET communicator = ?, sequence = ?, function = ? WHERE id = ?", known.communicator,
                 known.sequence, known.function, collective);
}

void set_collective_pass(Database& database, Id collective, Id pass) {
  database.write("UPDATE collective SET pass = ? WHERE id = ?", pass, collective);
}

void set_collective_launched(Database& database, Id collective) { set_collective_pass(database, collective, -1); }

void set_process_rank(Database& database, Id process, int64_t rank) {
  database.write("UPDATE process SET rank = ? WHERE id = ?", rank, process);
}

std::vector<Communicator> read_communicators(const Reader& reader) {
  constexpr int64_t kMostRanks = int64_t{1} << 24;
  const auto database = reader.connect();
  std::vector<Communicator> found;
  if (!database->has_table("communicator")) return found;
  for (Statement row =
           database->query("SELECT id, process, name, size, rank, source, parent, peer FROM communicator ORDER BY id");
       row.step();) {
    // A capture that is still being written may have gained processes.
    if (row.integer(1) > std::ssize(reader.processes())) break;
    if (row.integer(1) < 0 || row.integer(0) != std::ssize(found) + 1)
      throw bad_input("the capture is damaged: some of its records are missing");
    found.push_back({row.integer(0), row.integer(1), row.text(2), std::clamp<int64_t>(row.integer(3), 0, kMostRanks),
                     std::clamp<int64_t>(row.integer(4), -1, kMostRanks),
                     static_cast<SequenceSource>(std::clamp<int64_t>(row.integer(5), 0, 2)), row.text(6),
                     row.integer(7)});
  }
  return found;
}

void for_each_collective(const Reader& reader, int64_t communicator_count,
                         const std::function<void(const Collective&)>& visit) {
  if (communicator_count == 0) return;
  const auto database = reader.connect();
  for (Statement row = database->query("SELECT pass, communicator, sequence, function, bytes, entered_ns, stack "
                                       "FROM collective WHERE communicator BETWEEN 1 AND ? ORDER BY id",
                                       communicator_count);
       row.step();) {
    visit({std::max<Id>(row.integer(0), 0), row.integer(1), checked_amount(row.integer(2)), as_text(row.bytes(3)),
           checked_amount(row.integer(4)), checked_amount(row.integer(5)), row.integer(6), row.integer(0) != 0});
  }
}

void append_collectives(const std::string& path, const std::vector<Communicator>& communicators,
                        const std::vector<Collective>& collectives) {
  Database database(path, Database::Mode::Write);
  if (!database.has_table("communicator")) return;
  database.execute("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN");
  std::vector<Id> ids;
  ids.reserve(communicators.size());
  for (const Communicator& communicator : communicators) ids.push_back(add_communicator(database, communicator));
  for (Collective collective : collectives) {
    collective.communicator = by_id(ids, collective.communicator, "communicator");
    add_collective(database, collective);
  }
  database.execute("COMMIT");
}

void replace_sequences(const std::string& path, const std::map<Id, int64_t>& by_pass) {
  Database database(path, Database::Mode::Write);
  database.execute("PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON; BEGIN");
  std::vector<std::pair<Id, int64_t>> rows;
  for (Statement row = database.query("SELECT id, pass FROM collective"); row.step();) {
    if (const auto found = by_pass.find(row.integer(1)); found != by_pass.end())
      rows.emplace_back(row.integer(0), found->second);
  }
  for (const auto& [id, sequence] : rows)
    database.write("UPDATE collective SET sequence = ? WHERE id = ?", sequence, id);
  database.execute("COMMIT");
}

}  // namespace wg::capture
