#include "capture/store/halts.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "capture/store/database.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr std::array<std::string_view, 4> kLaunchStates{"running", "unseen", "waiting", "queued"};
constexpr std::array<std::string_view, 4> kHaltCauses{"failure", "killed", "exit", "live"};

int64_t unix_time_ns() { return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count(); }

template <typename Enum>
Enum halt_word(const std::array<std::string_view, 4>& words, const std::string& word) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) throw bad_input("the capture has unfinished launches that are '{}'", word);
  return static_cast<Enum>(found - words.begin());
}

// So that no difference of them overflows.
int64_t halt_time(int64_t time_ns) { return std::clamp(time_ns, -(int64_t{1} << 61), int64_t{1} << 61); }

std::vector<UnfinishedLaunch> read_unfinished(const Reader& reader, const Database& database, Id halt) {
  std::vector<UnfinishedLaunch> launches;
  for (Statement row = database.query(
           "SELECT pass, queue, state, name, x, y, z, in_graph, correlation, scope, stack, arguments, launched_ns,"
           "  since_ns, behind FROM unfinished WHERE halt = ? ORDER BY place",
           halt);
       row.step();) {
    const UnfinishedLaunch& launch =
        launches.emplace_back(UnfinishedLaunch{.pass = row.integer(0),
                                               .queue = row.integer(1),
                                               .state = halt_word<UnfinishedLaunch::State>(kLaunchStates, row.text(2)),
                                               .name = row.text(3),
                                               .grid = {row.integer(4), row.integer(5), row.integer(6)},
                                               .is_in_graph = row.integer(7) != 0,
                                               .correlation = row.integer(8),
                                               .scope = row.integer(9),
                                               .stack = row.integer(10),
                                               .arguments = row.integer(11),
                                               .launched_ns = halt_time(row.integer(12)),
                                               .since_ns = halt_time(row.integer(13)),
                                               .behind = row.integer(14)});
    if (launch.queue < 0 || launch.queue >= std::ssize(reader.queues()))
      throw bad_input("the capture has an unfinished launch on an unknown queue");
    if (launch.pass != 0 && launch.state != UnfinishedLaunch::State::Queued) reader.pass(launch.pass);
  }
  return launches;
}

}  // namespace

std::string_view name_of(UnfinishedLaunch::State state) { return kLaunchStates.at(static_cast<size_t>(state)); }
std::string_view name_of(Halt::Cause cause) { return kHaltCauses.at(static_cast<size_t>(cause)); }

void write_halt(Database& database, const Halt& halt) {
  remove_halt(database, halt.id);
  const Halt::Failure& failure = halt.failure;
  database.write("INSERT INTO halt VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", halt.id, halt.process,
                 name_of(halt.cause), failure.kind, failure.error, failure.call, failure.device, failure.stack,
                 halt.seen_ns, unix_time_ns(), halt.count);
  for (int64_t place = 0; const UnfinishedLaunch& each : halt.launches) {
    database.write("INSERT INTO unfinished VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", halt.id,
                   place++, each.pass, each.queue, name_of(each.state), each.name, each.grid.x, each.grid.y,
                   each.grid.z, each.is_in_graph, each.correlation, each.scope, each.stack, each.arguments,
                   each.launched_ns, each.since_ns, each.behind);
  }
}

void prolong_halt(Database& database, Id halt, int64_t seen_ns) {
  database.write("UPDATE halt SET seen_ns = ?, written_ns = ? WHERE id = ?", seen_ns, unix_time_ns(), halt);
}

void remove_halt(Database& database, Id halt) {
  database.write("DELETE FROM halt WHERE id = ?", halt);
  database.write("DELETE FROM unfinished WHERE halt = ?", halt);
}

std::vector<Halt> read_halts(const Reader& reader) {
  const auto database = reader.connect();
  std::vector<Halt> halts;
  if (!database->has_table("halt")) return halts;
  for (Statement row = database->query("SELECT id, process, cause, kind, error, call, device, stack, seen_ns,"
                                       "  written_ns, count FROM halt ORDER BY id");
       row.step();) {
    const Halt& halt =
        halts.emplace_back(Halt{.id = row.integer(0),
                                .process = row.integer(1),
                                .cause = halt_word<Halt::Cause>(kHaltCauses, row.text(2)),
                                .failure = {row.text(3), row.text(4), row.text(5), row.integer(6), row.integer(7)},
                                .seen_ns = halt_time(row.integer(8)),
                                .written_ns = halt_time(row.integer(9)),
                                .count = row.integer(10),
                                .launches = read_unfinished(reader, *database, row.integer(0))});
    if (halt.process < 1 || halt.process > std::ssize(reader.processes()))
      throw bad_input("the capture has unfinished launches of an unknown process");
  }
  return halts;
}

}  // namespace wg::capture
