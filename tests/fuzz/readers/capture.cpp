#include <sqlite3.h>

#include <algorithm>
#include <map>

#include "capture/analysis/diff/diff.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/index.h"
#include "capture/analysis/memory/buffer_use.h"
#include "capture/analysis/memory/dataflow.h"
#include "capture/analysis/memory/neighbours.h"
#include "capture/analysis/search.h"
#include "capture/analysis/time/bottlenecks.h"
#include "capture/analysis/time/roll_up.h"
#include "capture/analysis/time/roofline.h"
#include "capture/analysis/values/changes.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/analysis/values/faults.h"
#include "capture/analysis/values/trace.h"
#include "capture/code/listing.h"
#include "capture/export/export.h"
#include "capture/store/chunks.h"
#include "capture/store/memory_orders.h"
#include "capture/store/tuning.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "tests/capture/analysis/recording_example.h"
#include "tests/capture/store/example.h"
#include "tests/fuzz/readers/readers.h"
#include "tests/support/made_up_matmuls.h"
#include "tests/support/sql.h"

namespace wg::fuzz {
namespace {

using namespace capture;

// One pass makes y = sqrt(x + 2) of codes that stand for x, under a tuned kernel.
void write_defined(const std::string& path) {
  Writer writer(path);
  const Id node = writer.add_node({.name = "root", .op = "Sqrt", .inputs = {"x"}, .outputs = {"y"}});
  const Id group = writer.add_group({.name = "root", .kind = "elementwise", .flops = 8, .bytes = 24, .nodes = {node}});
  const Id x = writer.add_tensor({.name = "x", .dtype = DType::I8, .shape = {2, 2}, .size = 4});
  const Id scales = writer.add_tensor({.name = "scales", .shape = {2, 1}, .size = 8});
  const Id y = writer.add_tensor({.name = "y", .shape = {2, 2}, .size = 16});
  writer.add_quantisation({x, {scales}, {}, {2, 2}, {2, 1}, {1, 2}});
  writer.add_memory_order(y, {"channels last", 2, 2});
  writer.add_tuning({.group = group, .variants = {{.name = "plain", .duration_ns = 5}}});
  const Shape shape{2, 2};
  const std::string twos(as_text(tensor_from_reals(DType::F32, shape, {2, 2, 2, 2}).bytes.span));
  writer.add_definition(group, {{.primitive = "input", .dtype = DType::I8, .shape = shape, .name = "x", .tensor = x},
                                {"cast", {}, {0}, DType::F32, shape, node},
                                {.primitive = "constant", .shape = shape, .bytes = twos},
                                {"add", {}, {1, 2}, DType::F32, shape, node},
                                {"view", {0, 1, 2}, {3}, DType::F32, shape, node},
                                {"sqrt", {}, {4}, DType::F32, shape, node, "y", y}});
  const Id launch =
      writer.add_launch({.group = group,
                         .kernel = writer.add_kernel({.name = "k"}),
                         .bindings = writer.add_bindings(
                             {{0, "input", 0, 0, 4, x}, {1, "scales", 0, 0, 8, scales}, {2, "output", 0, 0, 16, y}})});
  const Id pass = writer.add_pass({.run = writer.add_run(RunKind::Values, 9), .launch = launch, .duration_ns = 9});
  const Id root = writer.add_value(tensor_from_reals(DType::F32, shape, {2, 3, 1, 0}));
  writer.add_snapshot(pass, 0, Moment::Before,
                      writer.add_value(tensor_from_integers(DType::I8, shape, {2, -1, 7, -2})));
  writer.add_snapshot(pass, 1, Moment::Before, writer.add_value(tensor_from_reals(DType::F32, {2, 1}, {1, 1})));
  writer.add_snapshot(pass, 2, Moment::After, root);
  writer.add_comparison({pass, 2, 0, 0, root, root});
  writer.finish();
}

void write_indexed(const std::string& path) {
  write_recording_example(path);
  write_index(path);
}

// By name, the paths of the captures to start from.
const std::map<std::string, std::string, std::less<>>& sound_captures() {
  static const auto paths = [] {
    using Write = void (*)(const std::string&);
    std::map<std::string, std::string, std::less<>> made;
    for (const auto& [name, write] : std::initializer_list<std::pair<std::string, Write>>{
             {"model", write_example},
             {"recording", write_recording_example},
             {"indexed", write_indexed},
             {"counted", write_counted_capture},
             {"defined", write_defined},
             {"products", [](const std::string& path) { write_matmuls_capture(path); }}})
      write(made[name] = scratch_path(name + ".wgcap"));
    return made;
  }();
  return paths;
}

void set_byte(std::string& bytes, std::string_view line) {
  const auto offset = static_cast<unsigned>(scan::next_number(line));
  if (!bytes.empty()) bytes[offset % bytes.size()] = static_cast<char>(scan::next_number(line));
}

// An edit that SQLite refuses is left out.
void edit(sqlite3* database, std::string_view table, std::string_view line) {
  const auto run = [&](const std::string& text, const std::function<void(sqlite3_stmt*)>& bind) {
    sqlite3_stmt* statement = nullptr;
    std::string first_cell;
    if (sqlite3_prepare_v2(database, text.c_str(), -1, &statement, nullptr) != SQLITE_OK) return first_cell;
    bind(statement);
    if (sqlite3_step(statement) == SQLITE_ROW && sqlite3_column_bytes(statement, 0) > 0)
      first_cell.assign(static_cast<const char*>(sqlite3_column_blob(statement, 0)),
                        sqlite3_column_bytes(statement, 0));
    sqlite3_finalize(statement);
    return first_cell;
  };
  if (table == "index") {
    std::string content = run("SELECT content FROM index_row", [](sqlite3_stmt* /*statement*/) {});
    set_byte(content, line);
    const std::string hash = hash_of(as_bytes(content));
    run("UPDATE index_row SET hash = ?, content = ?", [&](sqlite3_stmt* statement) {
      sqlite3_bind_blob64(statement, 1, hash.data(), hash.size(), SQLITE_STATIC);
      sqlite3_bind_blob64(statement, 2, content.data(), content.size(), SQLITE_STATIC);
    });
    return;
  }
  const std::string_view column = scan::next_word(line);
  const int row = scan::next_number(line);
  const std::string where = row == 0 ? "" : fmt::format(" WHERE rowid = {}", row);
  const std::string_view value = scan::trimmed(line);
  run(column == "-" ? fmt::format("DELETE FROM [{}]{}", table, where)
                    : fmt::format("UPDATE OR IGNORE [{}] SET [{}] = ?{}", table, column, where),
      [&](sqlite3_stmt* statement) {
        // The column's type turns digits into a number.
        sqlite3_bind_text64(statement, 1, value.data(), value.size(), SQLITE_STATIC, SQLITE_UTF8);
      });
}

std::string edited(const std::string& sound_path, std::string_view edits) {
  std::string bytes(as_text(map_file(sound_path).span));
  std::vector<std::string_view> lines;
  while (!edits.empty()) {
    std::string_view line = lines.emplace_back(scan::next_line(edits));
    if (scan::next_word(line) == "byte") set_byte(bytes, line);
  }
  std::string path = scratch_file("edited.wgcap", bytes);
  sqlite3* database = nullptr;
  sqlite3_open(path.c_str(), &database);
  sqlite3_exec(database, "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; BEGIN", nullptr, nullptr, nullptr);
  for (std::string_view line : lines) {
    const std::string_view table = scan::next_word(line);
    edit(database, table, line);
  }
  sqlite3_exec(database, "COMMIT", nullptr, nullptr, nullptr);
  sqlite3_close(database);
  return path;
}

// One refusal must not hide what the other commands do with the same capture.
void attempt(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

void look_at(const Reader& reader, const Value& value) {
  attempt([&] { heat_map(reader, value, default_slice(value.shape), 4, 4); });
  attempt([&] { histogram(reader, value, 8); });
  attempt([&] { find_non_finite(reader, value); });
  attempt([&] { read_region(reader, value, default_slice(value.shape), {0, 0, 2, 2}); });
  attempt([&] { read_tensor(reader, value); });
}

void look_at(const Reader& reader, const Pass& pass) {
  for (const Snapshot& snapshot : reader.snapshots(pass.id)) {
    look_at(reader, snapshot.value);
    changed_elements(reader.changes(pass.id, snapshot.slot), snapshot.value);
    attempt([&] { look_at(reader, change_of(reader, pass.id, snapshot.slot, "")); });
    if (const Quantisation* codes = quantisation_at(reader, pass.launch, snapshot.slot))
      attempt([&] { look_at(reader, decoded(reader, snapshot.value, *codes)); });
  }
}

void look_at(const Reader& reader, const Timeline& timeline) {
  const Viewport all{static_cast<double>(timeline.start_ns()), static_cast<double>(timeline.end_ns()), 500};
  for (size_t lane = 0; lane < timeline.lanes().size(); ++lane) {
    for (const TimelineBlock& block : timeline.blocks(all, lane)) {
      timeline.call_of(block.longest);
      for (const Binding& binding : reader.bindings(reader.pass(block.longest.id))) {
        last_writer(reader, timeline, {block.longest, binding});
        next_reader(reader, timeline, {block.longest, binding});
      }
    }
    timeline.events(all, lane);
    for (int depth = 0; depth < timeline.lanes()[lane].label_depths; ++depth) timeline.labels(all, lane, depth);
  }
  timeline.totals_between(all.start_ns, all.end_ns);
}

}  // namespace

void read_capture(std::string_view edits) {
  const auto sound = sound_captures().find(scan::next_line(edits));
  if (sound == sound_captures().end()) throw bad_input("no such capture to start from");
  const Reader reader(edited(sound->second, edits));
  attempt([&] {
    for (const Fault& fault : list_faults(reader).faults) headline(reader, fault);
  });
  attempt([&] { search_names(reader, "a", 10); });
  attempt([&] { list_buffer_use(reader); });
  attempt([&] { read_tunings(reader); });
  attempt([&] { read_memory_orders(reader); });
  for (const PlannedTensor& tensor : reader.tensors()) attempt([&] { trace_element(reader, tensor.id, 1); });
  for (const Kernel& kernel : reader.kernels()) {
    describe_resources(kernel);
    attempt([&] {
      for (const Code& code : stages_of(reader, kernel.id)) make_listing(code);
    });
  }
  for (const Run& run : reader.runs())
    attempt([&] { reader.for_each_pass(run.id, [&](const Pass& pass) { look_at(reader, pass); }); });
  attempt([&] { export_csv(reader, 0, scratch_path("exported.csv")); });

  const Timing timing = analyse_timing(reader);
  attempt([&] { list_findings(reader, timing); });
  attempt([&] { analyse_roofline(reader, timing); });
  attempt([&] { list_bottlenecks(reader, timing); });
  attempt([&] { find_dataflow(reader, timing); });
  roll_up(reader, timing, RollUpBy::Module);
  bundle_launches(reader, timing.by_launch, BundleBy::Kernel, 5);
  attempt([&] {
    const Reader original(sound->second);
    const Readers both{&original, &reader};
    summarise(both, diff_captures(both));
  });
  if (timing.typical_run == 0) return;
  look_at(reader, Timeline(reader, timing.typical_run));
  export_trace(reader, timing.typical_run, scratch_path("exported.json"));
}

// For each column that holds anything, an edit that sets it to what it is.
std::vector<std::string> capture_seeds() {
  std::vector<std::string> seeds{"indexed\nindex 0 0\n", "model\nbyte 16383 0\n"};
  for (const auto& [name, path] : sound_captures()) {
    const std::string columns =
        sql(path,
            "SELECT t.name || ' ' || c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'");
    for (std::string_view rest = columns; !rest.empty();) {
      std::string_view line = scan::next_line(rest);
      const std::string_view table = scan::next_word(line);
      const std::string value = sql(path, fmt::format("SELECT [{}] FROM [{}] LIMIT 1", line.substr(1), table));
      if (!value.empty()) seeds.push_back(fmt::format("{}\n{}{} 0 {}", name, table, line, value));
    }
  }
  return seeds;
}

}  // namespace wg::fuzz
