// From format 1, in which each launch had its own arguments and bindings, and only groups said where a pass came from.
#include <algorithm>
#include <array>

#include "capture/store/catalog.h"
#include "capture/store/format.h"
#include "capture/store/migrations/format_1_text.h"
#include "capture/store/migrations/format_1_values.h"
#include "capture/store/migrations/migrations.h"
#include "capture/store/module_scopes.h"
#include "capture/store/shared_records.h"

namespace wg::capture {
namespace {

// The index is left behind, since it refers to the old launches.
constexpr std::array kUnchangedTables{"notice",       "loss",     "node",       "node_tensor", "node_group", "member",
                                      "term",         "property", "code",       "listing",     "buffer",     "tensor",
                                      "quantisation", "run",      "counter",    "label",       "value",      "change",
                                      "fault",        "operand",  "comparison", "chunk",       "value_chunk"};
// Early captures of format 1 lack these.
constexpr std::array kLateTables{"variant", "memory_order"};

class Migration {
 public:
  Migration(const Database& old, Database& fresh, const Progress& progress)
      : old_(old), fresh_(fresh), progress_(progress) {}

  void run() {
    copy("info", "SELECT key, value FROM info WHERE key != 'format_version'");
    copy("kernel", "SELECT id, name, api, x, y, z, '', '' FROM kernel");
    for (const std::string table : kUnchangedTables) copy(table, "SELECT * FROM " + table);
    for (const std::string table : kLateTables) {
      if (old_.has_table(table)) copy(table, "SELECT * FROM " + table);
    }
    convert_text();
    add_processes();
    add_group_scopes();
    add_launches();
    // The passes of a recorded run were named with the short form of their kernel's name.
    fresh_.execute(
        "UPDATE kernel SET short_name = l.name FROM (SELECT kernel, name FROM launch GROUP BY kernel) l "
        "WHERE l.kernel = kernel.id AND EXISTS (SELECT 1 FROM run WHERE kind = 'recorded')");
    add_passes();
    add_events();
    add_snapshots();
    format_1::derive_value_facts(fresh_, progress_);
  }

 private:
  // Where a launch of format 1 went.
  struct OldLaunch {
    Id launch = 0;
    Id context = 0;
  };

  void copy(const std::string& table, const std::string& select) { copy_rows(old_, select, fresh_, table, progress_); }

  void report() {
    constexpr int64_t kRowsPerReport = 16384;
    if (done_++ % kRowsPerReport == 0) progress_("Upgrading the format", 0, 0);
  }

  std::string info(std::string_view key) const {
    Statement row = old_.query("SELECT value FROM info WHERE key = ?", key);
    return row.step() ? row.text(0) : "";
  }

  void convert_text() {
    for (const std::string_view key : {"command", "program"}) {
      const std::string words = encode_words(format_1::words_of(info(key)));
      if (!words.empty()) fresh_.write("INSERT INTO command VALUES (?, ?)", key, as_bytes(words));
    }
    for (Statement row = old_.query("SELECT id, advice FROM fault"); row.step();) {
      for (const std::vector<std::string>& fix : format_1::fixes_of(row.text(1)))
        fresh_.write("INSERT INTO fix VALUES (NULL, ?, ?)", row.integer(0), as_bytes(encode_words(fix)));
    }
    for (Statement row = old_.query("SELECT id, name FROM kernel WHERE api = 'vulkan'"); row.step();)
      fresh_.write("UPDATE kernel SET entry = ? WHERE id = ?", format_1::entry_point_of(row.text(1)), row.integer(0));
    for (Statement row = old_.query(
             "SELECT kernel, content FROM code c JOIN listing l ON l.id = c.listing WHERE stage = 'constants'");
         row.step();) {
      for (const auto& [number, bytes] : format_1::constants_of(row.text(1)))
        fresh_.write("INSERT INTO constant VALUES (?, ?, ?)", row.integer(0), int64_t{number}, as_bytes(bytes));
    }
  }

  // Format 1 named all devices in one text, so each process gets one of that name.
  void add_processes() {
    const std::string host = info("host");
    const std::string device = info("device");
    const std::string api = info("api");
    const std::string driver = info("driver");
    std::string command = info("model").empty() ? info("program") : info("command");
    std::map<int64_t, Id> processes;
    const auto process_of = [&](int64_t number) {
      Id& id = processes[number];
      if (id != 0) return id;
      id = fresh_.write("INSERT INTO process VALUES (NULL, 0, ?, -1, ?)", host, std::exchange(command, {}));
      fresh_.write("INSERT INTO device VALUES (?1, ?1, ?2, ?3, ?4)", id, device, api, driver);
      return id;
    };
    process_of(1);
    for (Statement row = old_.query("SELECT id, name, is_host FROM queue"); row.step();) {
      const std::string name = row.text(1);
      const bool is_host = row.integer(2) != 0;
      const Id process = process_of(format_1::process_number_of(name));
      fresh_.write("INSERT INTO queue VALUES (?, ?, ?, ?, ?)", row.integer(0), name, is_host, process,
                   is_host ? 0 : process);
    }
  }

  // A group is named after one of its nodes, or after its innermost label.
  void add_group_scopes() {
    const auto add = [&](const Scope& scope) { return shared_.add(fresh_, scope); };
    for (Statement row = fresh_.query("SELECT g.id, n.id, n.op, n.module, n.source FROM member m "
                                      "JOIN node_group g ON g.id = m.node_group JOIN node n ON n.id = m.node "
                                      "ORDER BY n.name != g.name, m.id");
         row.step();) {
      const auto [context, is_new] = group_contexts_.try_emplace(row.integer(0));
      if (!is_new) continue;
      context->second.scope = add_node_scopes({.id = row.integer(1), .op = row.text(2), .module = row.text(3)}, add);
      context->second.stack = shared_.add(fresh_, format_1::stack_of(row.text(4)));
    }
    for (Statement row = old_.query("SELECT id, name FROM node_group WHERE kind = 'label'"); row.step();) {
      const auto [context, is_new] = group_contexts_.try_emplace(row.integer(0));
      if (is_new) context->second.scope = add({.kind = ScopeKind::Range, .name = row.text(1)});
    }
  }

  Arguments arguments_of(Id launch, std::string bytes) {
    Arguments arguments{std::move(bytes)};
    for (Statement& row = select_arguments_.with(launch); row.step();)
      arguments.values.emplace_back(row.text(0), row.text(1));
    return arguments;
  }

  std::vector<Binding> bindings_of(Id launch) {
    std::vector<Binding> bindings;
    for (Statement& row = select_bindings_.with(launch); row.step();) {
      bindings.push_back({.slot = row.integer(0),
                          .role = row.text(1),
                          .buffer = row.integer(2),
                          .offset = row.integer(3),
                          .size = row.integer(4),
                          .tensor = row.integer(5),
                          .written = row.integer(6) != 0,
                          .location = format_1::location_of(row.text(7)),
                          .name = row.text(8)});
    }
    return bindings;
  }

  // Launches that differ only in their arguments and ranges become one. Those of planned tensors are a run's steps.
  void add_launches() {
    std::map<std::pair<std::array<int64_t, 8>, std::string>, Launch> merged;
    for (Statement row =
             old_.query("SELECT id, node_group, kernel, name, x, y, z, argument_bytes FROM launch ORDER BY id");
         row.step();) {
      report();
      const Id old_id = row.integer(0);
      if (old_id != std::ssize(launches_) + 1)
        throw bad_input("the capture is damaged: some of its records are missing");
      const std::vector<Binding> bindings = bindings_of(old_id);
      const Launch own{.group = row.integer(1),
                       .kernel = row.integer(2),
                       .name = row.text(3),
                       .grid = {row.integer(4), row.integer(5), row.integer(6)},
                       .arguments = shared_.add(fresh_, arguments_of(old_id, row.text(7))),
                       .bindings = shared_.add(fresh_, bindings)};
      const bool is_step = std::ranges::any_of(bindings, &Binding::tensor);
      const std::array<int64_t, 8> key{own.group,  own.kernel,           own.grid.x,         own.grid.y,
                                       own.grid.z, std::ssize(bindings), own.arguments != 0, is_step ? old_id : 0};
      Launch& launch = merged.try_emplace({key, own.name}, own).first->second;
      if (launch.id == 0) {
        launch.id = fresh_.write("INSERT INTO launch VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", own.group, own.kernel,
                                 own.name, own.grid.x, own.grid.y, own.grid.z, own.arguments, own.bindings);
      }
      PassContext context = group_contexts_[own.group];
      if (own.arguments != launch.arguments) context.arguments = own.arguments;
      if (own.bindings != launch.bindings) context.bindings = own.bindings;
      launches_.push_back({launch.id, shared_.add(fresh_, context)});
    }
  }

  void add_passes() {
    for (Statement row = old_.query(
             "SELECT id, run, id - step, launch, queue, start_ns, duration_ns, disturbed, correlation FROM pass");
         row.step();) {
      report();
      const OldLaunch& moved = by_id(launches_, row.integer(3), "launch");
      fresh_.write("INSERT OR FAIL INTO pass VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)", row.integer(0),
                   row.integer(1), row.integer(2), moved.launch, row.integer(4), row.integer(5), row.integer(6),
                   row.integer(7), row.integer(8), moved.context);
    }
  }

  void add_events() {
    for (Statement row =
             old_.query("SELECT id, run, kind, name, queue, start_ns, duration_ns, bytes, correlation FROM event");
         row.step();) {
      report();
      const Id type = shared_.add_type(fresh_, {.kind = row.text(2), .name = row.text(3), .queue = row.integer(4)});
      fresh_.write("INSERT OR FAIL INTO event VALUES (?, ?, ?, ?, ?, ?, ?)", row.integer(0), row.integer(1), type,
                   row.integer(5), row.integer(6), row.integer(7), row.integer(8));
    }
  }

  void add_snapshots() {
    for (Statement row = old_.query("SELECT pass, slot, moment, value, launch FROM snapshot"); row.step();) {
      report();
      fresh_.write("INSERT OR FAIL INTO snapshot VALUES (?, ?, ?, ?, ?)", row.integer(0), row.integer(1),
                   row.integer(2), row.integer(3), by_id(launches_, row.integer(4), "launch").launch);
    }
  }

  const Database& old_;
  Database& fresh_;
  const Progress& progress_;
  Statement select_arguments_{old_, "SELECT name, value FROM argument WHERE launch = ? ORDER BY position"};
  Statement select_bindings_{old_,
                             "SELECT slot, role, buffer, start, size, tensor, written, place, name FROM binding "
                             "WHERE launch = ? ORDER BY slot"};
  SharedRecords shared_;
  std::map<Id, PassContext> group_contexts_;
  std::vector<OldLaunch> launches_;
  int64_t done_ = 0;
};

}  // namespace

void migrate_to_format_2(const Database& old, Database& fresh, const Progress& progress) {
  Migration(old, fresh, progress).run();
}

}  // namespace wg::capture
