#include "capture/store/extract.h"

#include <fmt/format.h>

#include <set>

#include "capture/store/database.h"
#include "capture/store/format.h"
#include "capture/store/migrations/migrations.h"
#include "capture/store/paths.h"
#include "capture/store/saved_copy.h"
#include "capture/store/weight_folder.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// Which rows of a table are kept, and the columns that get other values. Words in braces stand for ids, or for lists of
// them. Columns that are named for a renumbered table are renumbered without being listed.
struct Rule {
  std::string table;
  std::string rows;  // Empty for none.
  std::map<std::string, std::string> columns;
};

const std::vector<Rule>& rules() {
  static const std::string values =
      "(SELECT value FROM snapshot WHERE pass = {pass} UNION SELECT local_reference FROM "
      "comparison WHERE pass = {pass} UNION SELECT accumulated_reference FROM comparison "
      "WHERE pass = {pass})";
  static const std::string faults = "(SELECT id FROM fault WHERE pass = {pass})";
  static const std::string of_pass = "pass = {pass}";
  static const std::string of_kernel = "kernel = {kernel}";
  static const std::vector<Rule> all{
      {"info",
       "key NOT IN ('format_version', 'unexamined_passes', 'exit_status', 'complete', 'part', 'first_iteration')"},
      {"command", "true"},
      {"notice", ""},
      {"loss", ""},
      {"process", "true"},
      {"device", "true"},
      {"queue", "true"},
      {"scope", "id IN ({scopes})"},
      {"stack", "id = {stack}"},
      {"frame", "id IN (SELECT frame FROM stack WHERE id = {stack})"},

      {"node", "id IN ({nodes})", {{"id", "{node_number:id}"}}},
      {"node_tensor", "node IN ({nodes})"},
      {"node_group", "id = {group}", {{"id", "1"}}},
      {"member", "node_group = {group}"},
      {"term", "node_group = {group}"},
      {"variant", ""},
      {"tensor", "id IN ({tensors})", {{"id", "{tensor_number:id}"}, {"first_step", "0"}, {"last_step", "0"}}},
      {"memory_order", "tensor IN ({tensors})"},
      {"quantisation",
       "tensor IN ({tensors})",
       {{"scales", "{tensor_number:scales}"}, {"zero_points", "{tensor_number:zero_points}"}}},
      {"buffer", "id IN ({buffers})"},
      {"buffer_address", "buffer IN ({buffers})"},
      {"buffer_place", ""},

      {"kernel", "id = {kernel}", {{"id", "1"}}},
      {"constant", of_kernel},
      {"property", of_kernel},
      {"code", of_kernel},
      {"source_file", of_kernel},
      {"stall", ""},
      {"listing", "id IN (SELECT listing FROM code WHERE kernel = {kernel})"},
      {"launch", "id = {launch}", {{"id", "1"}, {"arguments", "{arguments}"}, {"bindings", "{bindings}"}}},
      {"argument_list", "id = {arguments}"},
      {"argument", "list = {arguments}"},
      {"attribute", "list = {arguments}"},
      {"binding", "list = {bindings}"},

      {"run",
       "id = {run}",
       {{"id", "1"}, {"duration_ns", "{duration}"}, {"pass_count", "1"}, {"first_pass", "1"}, {"last_pass", "1"}}},
      {"pass", "id = {pass}", {{"id", "1"}, {"step_base", "1"}}},
      {"context", "id = (SELECT context FROM pass WHERE id = {pass})", {{"call", "0"}}},
      {"counter", of_pass},
      {"module_variable", of_pass},
      {"event", ""},
      {"event_type", ""},
      {"label", ""},
      {"iteration", ""},
      {"stated_iteration", ""},
      {"communicator", ""},
      {"collective", ""},
      {"allocation", ""},
      {"purpose", ""},
      {"refusal", ""},
      {"halt", ""},
      {"unfinished", ""},

      {"snapshot", of_pass},
      {"value", "id IN " + values},
      {"value_chunk", "value IN " + values},
      {"chunk", "id IN (SELECT chunk FROM value_chunk WHERE value IN " + values + ")"},
      {"value_run", "value IN " + values},
      {"value_rms", "value IN " + values},
      {"change", of_pass},
      {"changed_run", of_pass},
      {"inspected_pass", of_pass},
      {"inspected_slot", of_pass},
      {"slot_use", "id IN (SELECT slot_use FROM inspected_slot WHERE pass = {pass})"},
      {"transfer", ""},
      {"comparison", of_pass},
      {"fault", of_pass, {{"tensor", "tensor"}}},
      {"fix", "fault IN " + faults},
      {"operand", "fault IN " + faults}};
  return all;
}

// The records that the pass refers to. Nodes and tensors are numbered anew, since their ids may have no gaps.
class Kept {
 public:
  Kept(const Reader& reader, const Pass& pass) {
    const Launch& launch = reader.launch(pass.launch);
    std::set<Id> scopes;
    std::set<Id> buffers;
    add_scope(reader, pass.scope, scopes);
    for (const Id node : reader.group(launch.group).nodes) nodes_.insert(node);
    for (const Term& term : reader.definition(launch.group)) {
      nodes_.insert(term.node);
      tensors_.insert(term.tensor);
    }
    for (const Fault& fault : reader.faults()) nodes_.insert(fault.pass == pass.id ? fault.node : 0);
    for (const Binding& binding : reader.bindings(pass)) {
      buffers.insert(binding.buffer);
      tensors_.insert(binding.tensor);
    }
    nodes_.erase(0);
    tensors_.erase(0);
    for (const Id tensor : tensors_) buffers.insert(reader.tensor(tensor).buffer);

    for (const auto& [name, id] : std::map<std::string, int64_t>{{"pass", pass.id},
                                                                 {"run", pass.run},
                                                                 {"launch", launch.id},
                                                                 {"kernel", launch.kernel},
                                                                 {"group", launch.group},
                                                                 {"stack", pass.stack},
                                                                 {"arguments", pass.arguments},
                                                                 {"bindings", pass.bindings},
                                                                 {"duration", pass.duration_ns}})
      words_[name] = std::to_string(id);
    for (const auto& [name, ids] : std::map<std::string, std::set<Id>>{
             {"scopes", scopes}, {"buffers", buffers}, {"nodes", nodes_}, {"tensors", tensors_}})
      words_[name] = fmt::to_string(fmt::join(ids, ", "));
  }

  // The SELECT that gives the table's new rows.
  std::string select(const Rule& rule, const Database& fresh) const {
    std::vector<std::string> columns;
    for (Statement row = fresh.query("SELECT name FROM pragma_table_info(?)", rule.table); row.step();) {
      const std::string name = row.text(0);
      const auto given = rule.columns.find(name);
      columns.push_back(given != rule.columns.end() ? fill_in(given->second) : usual_value(name));
    }
    return fmt::format("SELECT {} FROM {} WHERE {}", fmt::join(columns, ", "), rule.table, fill_in(rule.rows));
  }

 private:
  void add_scope(const Reader& reader, Id id, std::set<Id>& scopes) {
    for (std::vector<Id> waiting{id}; !waiting.empty();) {
      id = waiting.back();
      waiting.pop_back();
      if (id == 0 || !scopes.insert(id).second) continue;
      const Scope scope = reader.scope(id);
      nodes_.insert(scope.node);
      waiting.insert(waiting.end(), {scope.parent, scope.forward});
    }
  }

  static std::string renumbered(std::string_view column, const std::set<Id>& ids) {
    std::string sql = fmt::format("CASE {} WHEN 0 THEN 0", column);
    for (Id number = 1; const Id id : ids) sql += fmt::format(" WHEN {} THEN {}", id, number++);
    return sql + " ELSE 0 END";
  }

  std::string usual_value(const std::string& column) const {
    static const std::set<std::string> singles{"pass", "run", "launch", "kernel", "node_group"};
    if (singles.contains(column)) return "1";
    if (column == "node" || column == "tensor") return renumbered(column, column == "node" ? nodes_ : tensors_);
    return fmt::format("\"{}\"", column);
  }

  std::string fill_in(std::string sql) const {
    for (size_t start = 0; (start = sql.find('{')) != std::string::npos;) {
      const std::string word = sql.substr(start + 1, sql.find('}') - start - 1);
      const size_t colon = word.find(':');
      const std::string text = colon == std::string::npos
                                   ? words_.at(word)
                                   : renumbered(word.substr(colon + 1), word.starts_with("node") ? nodes_ : tensors_);
      sql.replace(start, word.size() + 2, text);
    }
    return sql;
  }

  std::set<Id> nodes_;
  std::set<Id> tensors_;
  std::map<std::string, std::string> words_;
};

}  // namespace

void extract_pass(const Reader& reader, Id pass, const std::string& output, bool force, const Progress& progress) {
  const std::vector<Snapshot> snapshots = reader.snapshots(pass);
  const Kept kept(reader, reader.pass(snapshots.empty() ? pass : snapshots.front().pass));
  check_output_path(output, force);

  const std::shared_ptr<const Database> source = reader.connect();
  Database fresh(output, Database::Mode::Copy);
  fresh.execute(schema_script());
  for (const Rule& rule : rules()) {
    progress("Extracting the pass", 0, 0);
    if (!rule.rows.empty()) copy_rows(*source, kept.select(rule, fresh), fresh, rule.table, no_progress);
  }
  take_in_weights(fresh, source->path());
  fresh.execute("INSERT INTO info VALUES ('complete', '1')");
  fresh.write("INSERT INTO notice VALUES (NULL, ?)",
              fmt::format("this is pass {} of a longer capture, which holds the passes around it", pass));
  save_copy(fresh, output, force);
}

std::vector<std::string> tables_known_to_extract() {
  std::vector<std::string> tables;
  for (const Rule& rule : rules()) tables.push_back(rule.table);
  return tables;
}

}  // namespace wg::capture
