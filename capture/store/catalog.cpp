#include "capture/store/catalog.h"

#include "capture/store/format.h"

namespace wg::capture {
namespace {

// The row's first column is its id.
template <typename Record>
void append(std::vector<Record>& records, const Statement& row, Record record) {
  record.id = row.integer(0);
  if (record.id != std::ssize(records) + 1) throw bad_input("the capture is damaged: some of its records are missing");
  records.push_back(std::move(record));
}

template <typename Records>
Id optional_id(const Records& records, Id id, std::string_view what) {
  return id == 0 ? 0 : by_id(records, id, what).id;
}

Extent extent_at(const Statement& row, int column) {
  return {row.integer(column), row.integer(column + 1), row.integer(column + 2)};
}

void load_notes(const Database& db, Catalog& catalog) {
  for (Statement row = db.query("SELECT key, value FROM info"); row.step();)
    catalog.info.emplace_back(row.text(0), row.text(1));
  for (Statement row = db.query("SELECT text FROM notice ORDER BY id"); row.step();)
    catalog.notices.push_back(row.text(0));
  for (Statement row = db.query("SELECT kind, count, detail FROM loss ORDER BY id"); row.step();) {
    catalog.losses.push_back({row.text(0), row.integer(1), row.text(2)});
  }
}

void load_hardware(const Database& db, Catalog& catalog) {
  for (Statement row = db.query("SELECT id, pid, host, rank, command FROM process ORDER BY id"); row.step();) {
    append(catalog.processes, row, {.pid = row.integer(1), .host = row.text(2), .command = row.text(4)});
    if (row.integer(3) >= 0) catalog.processes.back().rank = row.integer(3);
  }
  for (Statement row = db.query("SELECT id, process, name, api, driver FROM device ORDER BY id"); row.step();) {
    append(catalog.devices, row,
           {.process = optional_id(catalog.processes, row.integer(1), "process"),
            .name = row.text(2),
            .api = row.text(3),
            .driver = row.text(4)});
  }
  for (Statement row = db.query("SELECT name, is_host, process, device FROM queue ORDER BY id"); row.step();) {
    catalog.queues.push_back({.name = row.text(0),
                              .is_host = row.integer(1) != 0,
                              .process = optional_id(catalog.processes, row.integer(2), "process"),
                              .device = optional_id(catalog.devices, row.integer(3), "device")});
  }
}

void load_graph(const Database& db, Catalog& catalog) {
  for (Statement row = db.query("SELECT id, name, op, module, source FROM node ORDER BY id"); row.step();) {
    append(catalog.nodes, row, {.name = row.text(1), .op = row.text(2), .module = row.text(3), .source = row.text(4)});
  }
  for (Statement row = db.query("SELECT node, is_output, name FROM node_tensor ORDER BY id"); row.step();) {
    Node& node = by_id(catalog.nodes, row.integer(0), "node");
    (row.integer(1) != 0 ? node.outputs : node.inputs).push_back(row.text(2));
  }
  for (Statement row = db.query("SELECT id, name, kind, module, flops, bytes FROM node_group ORDER BY id");
       row.step();) {
    append(catalog.groups, row,
           {.name = row.text(1),
            .kind = row.text(2),
            .module = row.text(3),
            .flops = row.integer(4),
            .bytes = row.integer(5)});
  }
  for (Statement row = db.query("SELECT node_group, node FROM member ORDER BY id"); row.step();) {
    by_id(catalog.groups, row.integer(0), "group").nodes.push_back(by_id(catalog.nodes, row.integer(1), "node").id);
  }
}

void load_memory(const Database& db, Catalog& catalog) {
  Statement last_buffer = db.query("SELECT max(id) FROM buffer");
  const Id buffer_count = last_buffer.step() ? last_buffer.integer(0) : 0;
  for (Statement row = db.query("SELECT id, name, kind, dtype, shape, buffer, start, size, first_step, last_step "
                                "FROM tensor ORDER BY id");
       row.step();) {
    append(catalog.tensors, row,
           {.name = row.text(1),
            .kind = row.text(2),
            .dtype = decode_dtype(row.text(3)),
            .shape = decode_shape(row.text(4)),
            .buffer = row.integer(5),
            .offset = checked_amount(row.integer(6)),
            .size = checked_amount(row.integer(7)),
            .first_step = row.integer(8),
            .last_step = row.integer(9)});
    if (row.integer(5) < 0 || row.integer(5) > buffer_count)
      throw bad_input("the capture has no buffer {}", row.integer(5));
  }
  for (Statement row =
           db.query("SELECT tensor, scales, scale, zero_points, zero_point, codes_shape, scales_shape, axis, "
                    "block FROM quantisation");
       row.step();) {
    const Id codes = by_id(catalog.tensors, row.integer(0), "tensor").id;
    catalog.quantisations[codes] = {
        .codes = codes,
        .scales = {optional_id(catalog.tensors, row.integer(1), "tensor"), row.real(2)},
        .zero_points = {optional_id(catalog.tensors, row.integer(3), "tensor"), row.real(4)},
        .codes_shape = decode_shape(row.text(5)),
        .scales_shape = decode_shape(row.text(6)),
        .blocks = {row.integer(7), row.integer(8)}};
  }
}

void load_launches(const Database& db, Catalog& catalog) {
  for (Statement row = db.query("SELECT id, name, api, x, y, z, entry, short_name FROM kernel ORDER BY id");
       row.step();) {
    append(catalog.kernels, row,
           {.name = row.text(1),
            .api = row.text(2),
            .workgroup = extent_at(row, 3),
            .entry = row.text(6),
            .short_name = row.text(7)});
  }
  for (Statement row = db.query("SELECT kernel, number, bytes FROM constant"); row.step();)
    by_id(catalog.kernels, row.integer(0), "kernel").constants[static_cast<uint32_t>(row.integer(1))] = row.text(2);
  for (Statement row = db.query("SELECT kernel, name, value FROM property ORDER BY id"); row.step();) {
    by_id(catalog.kernels, row.integer(0), "kernel").properties.emplace_back(row.text(1), row.integer(2));
  }
  for (Statement row =
           db.query("SELECT id, node_group, kernel, name, x, y, z, arguments, bindings FROM launch ORDER BY id");
       row.step();) {
    append(catalog.launches, row,
           {.group = by_id(catalog.groups, row.integer(1), "group").id,
            .kernel = by_id(catalog.kernels, row.integer(2), "kernel").id,
            .name = row.text(3),
            .grid = extent_at(row, 4),
            .arguments = row.integer(7),
            .bindings = row.integer(8)});
  }
}

// A planned tensor is bound alike by all the passes of a launch.
void load_tensor_uses(const Database& db, Catalog& catalog) {
  catalog.uses.resize(catalog.tensors.size());
  if (catalog.tensors.empty()) return;
  for (Statement row = db.query("SELECT b.tensor, l.id, b.slot, b.written FROM launch l CROSS JOIN binding b "
                                "ON b.list = l.bindings WHERE b.tensor != 0 ORDER BY l.id, b.slot");
       row.step();)
    by_id(catalog.uses, row.integer(0), "tensor").push_back({row.integer(1), row.integer(2), row.integer(3) != 0});
}

void load_runs(const Database& db, Catalog& catalog) {
  int64_t pass_bytes_left = db.file_bytes();
  for (Statement row = db.query("SELECT id, kind, duration_ns, pass_count, first_pass, last_pass FROM run ORDER BY id");
       row.step();) {
    append(catalog.runs, row,
           {.kind = decode_run_kind(row.text(1)),
            .duration_ns = checked_amount(row.integer(2)),
            .pass_count = checked_amount(row.integer(3))});
    catalog.pass_ranges.emplace_back(row.integer(4), row.integer(5));
    constexpr int64_t kLeastPassBytes = 8;
    const int64_t count = catalog.runs.back().pass_count;
    if (count < 0 || count > pass_bytes_left / kLeastPassBytes)
      throw bad_input("the capture is damaged: a run claims {} passes", count);
    pass_bytes_left -= count * kLeastPassBytes;
  }
}

}  // namespace

int64_t checked_amount(int64_t amount) {
  constexpr int64_t kLimit = int64_t{1} << 61;
  if (amount <= -kLimit || amount >= kLimit)
    throw bad_input("the capture is damaged: it holds the time or size {}", amount);
  return amount;
}

namespace {

std::vector<Binding> binding_list_in(auto& database, Id list) {
  std::vector<Binding> bindings;
  if (list == 0) return bindings;
  for (auto&& row =
           database.query_often("SELECT slot, role, buffer, start, size, tensor, written, name, at_kind, at_set, "
                                "at_number, at_element, at_offset FROM binding WHERE list = ? ORDER BY slot",
                                list);
       row.step();) {
    bindings.push_back({.slot = row.integer(0),
                        .role = row.text(1),
                        .buffer = row.integer(2),
                        .offset = checked_amount(row.integer(3)),
                        .size = checked_amount(row.integer(4)),
                        .tensor = row.integer(5),
                        .written = row.integer(6) != 0,
                        .location = {static_cast<Location::Kind>(row.integer(8)), row.integer(9), row.integer(10),
                                     row.integer(11), row.integer(12)},
                        .name = row.text(7)});
  }
  return bindings;
}

}  // namespace

std::vector<Binding> read_bindings(const Database& database, Id list) { return binding_list_in(database, list); }
std::vector<Binding> read_bindings(Database& database, Id list) { return binding_list_in(database, list); }

Catalog load_catalog(const Database& database) {
  Catalog catalog;
  // One transaction, as the capture may still be growing.
  database.execute("SAVEPOINT catalog");
  load_notes(database, catalog);
  load_hardware(database, catalog);
  load_graph(database, catalog);
  load_memory(database, catalog);
  load_launches(database, catalog);
  load_tensor_uses(database, catalog);
  load_runs(database, catalog);
  database.execute("RELEASE catalog");
  return catalog;
}

}  // namespace wg::capture
