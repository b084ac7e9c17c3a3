#include "capture/store/writer.h"

#include <algorithm>
#include <optional>

#include "capture/store/catalog.h"
#include "capture/store/chunks.h"
#include "capture/store/fact_writer.h"
#include "capture/store/format.h"
#include "capture/store/memory_orders.h"
#include "capture/store/output_file.h"
#include "capture/store/reader.h"
#include "capture/store/row_batch.h"
#include "capture/store/shared_records.h"
#include "capture/store/tuning.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

struct PassRow {
  Pass pass;
  Id context = 0;
  int64_t call_lead_ns = 0;
  int64_t call_ns = 0;
};

struct EventRow {
  Id run = 0;
  Id type = 0;
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  int64_t bytes = 0;
  int64_t correlation = 0;
};

void bind_pass(Statement& insert, size_t row, const PassRow& stored) {
  const Pass& pass = stored.pass;
  insert.bind_row(row, pass.run, pass.id - pass.step, pass.launch, pass.queue, pass.start_ns, pass.duration_ns,
                  pass.disturbed, pass.correlation, stored.context, stored.call_lead_ns, stored.call_ns);
}

void bind_event(Statement& insert, size_t row, const EventRow& event) {
  insert.bind_row(row, event.run, event.type, event.start_ns, event.duration_ns, event.bytes, event.correlation);
}

void bind_label(Statement& insert, size_t row, const Label& label) {
  insert.bind_row(row, label.run, label.name, label.depth, label.start_ns, label.duration_ns, label.queue);
}

struct SnapshotRow {
  Id pass = 0;
  int64_t slot = 0;
  bool is_after = false;
  Id value = 0;
  Id launch = 0;
};

void bind_snapshot(Statement& insert, size_t row, const SnapshotRow& snapshot) {
  insert.bind_row(row, snapshot.pass, snapshot.slot, snapshot.is_after, snapshot.value, snapshot.launch);
}

}  // namespace

struct Writer::State {
  struct RunProgress {
    RunKind kind = RunKind::Timed;
    int64_t pass_count = 0;
    Id first_pass = 0;
    Id last_pass = 0;
    bool changed = false;
  };
  struct Stream {
    Id value = 0;
    int64_t size = 0;
    int64_t stored = 0;
    std::vector<std::byte> pending;
  };

  explicit State(std::unique_ptr<OutputFile> output) : own_file(std::move(output)) {
    passes.emplace(file.database(), "pass", "(NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", bind_pass);
    snapshots.emplace(file.database(), "snapshot", "(?, ?, ?, ?, ?)", bind_snapshot, "REPLACE");
    events.emplace(file.database(), "event", "(NULL, ?, ?, ?, ?, ?, ?)", bind_event);
    labels.emplace(file.database(), "label", "(NULL, ?, ?, ?, ?, ?, ?)", bind_label);
  }

  std::unique_ptr<OutputFile> own_file;
  OutputFile& file = *own_file;
  std::optional<RowBatch<PassRow>> passes;
  std::optional<RowBatch<SnapshotRow>> snapshots;
  Id last_launch = 0;  // Of the last pass.
  std::optional<RowBatch<EventRow>> events;
  std::optional<RowBatch<Label>> labels;
  Id last_pass = 0;
  std::vector<RunProgress> runs;
  std::vector<Id> changed_runs;
  std::vector<std::pair<Id, Id>> launch_defaults;  // Each launch's arguments and bindings.
  SharedRecords shared;
  Stream stream;
  ChunkWriter chunks;

  Database& open_database() { return file.database(); }

  void flush_rows() {
    Database& db = file.database();
    passes->flush();
    snapshots->flush();
    events->flush();
    labels->flush();
    for (const Id id : changed_runs) {
      RunProgress& run = runs[static_cast<size_t>(id - 1)];
      db.write("UPDATE run SET pass_count = ?, first_pass = ?, last_pass = ? WHERE id = ?", run.pass_count,
               run.first_pass, run.last_pass, id);
      run.changed = false;
    }
    changed_runs.clear();
  }

  // Commits fall between records, so that a reader never sees half of one.
  Database& next_record() {
    if (file.is_commit_due()) {
      flush_rows();
      file.commit(OutputFile::Next::MoreRecords);
    }
    return file.database();
  }

  void close(bool is_complete) {
    chunks.flush(file.database());
    flush_rows();
    passes.reset();
    snapshots.reset();
    events.reset();
    labels.reset();
    file.close(is_complete);
  }

  PassContext context_of(const Pass& pass) const {
    PassContext context{pass.scope, pass.stack, pass.arguments, pass.bindings};
    if (pass.arguments == 0 && pass.bindings == 0) return context;
    const auto& [arguments, bindings] = launch_defaults.at(static_cast<size_t>(pass.launch - 1));
    if (context.arguments == arguments) context.arguments = 0;
    if (context.bindings == bindings) context.bindings = 0;
    return context;
  }

  void store(ByteSpan bytes) {
    chunks.add(next_record(), stream.value, stream.stored, bytes, stream.stored + std::ssize(bytes) == stream.size);
    stream.stored += std::ssize(bytes);
  }
};

Writer::Writer(const std::string& path, bool force)
    : state_(std::make_unique<State>(std::make_unique<OutputFile>(
          path, force,
          schema_script() +
              "INSERT INTO info VALUES ('complete', '0'), ('source', ''), ('device', ''), ('command', '')"))) {}

Writer::~Writer() {
  try {
    if (is_usable() && state_->passes) state_->close(false);
  } catch (const std::exception&) {
    // The error that led here is the one to report, and earlier commits are safe.
  }
}

const std::string& Writer::current_path() const { return state_->file.path(); }

bool Writer::is_usable() const { return state_->file.is_usable(); }

Database& Writer::next_record() { return state_->next_record(); }

void Writer::set_info(std::string_view key, std::string_view value) {
  state_->next_record().write("INSERT OR REPLACE INTO info VALUES (?, ?)", key, value);
}

void Writer::add_notice(std::string_view text) {
  state_->next_record().write("INSERT INTO notice VALUES (NULL, ?)", text);
}

void Writer::add_loss(const Loss& loss) {
  state_->next_record().write(
      "INSERT INTO loss VALUES (NULL, ?, ?, ?) ON CONFLICT (kind, detail) DO UPDATE SET count = count + excluded.count",
      loss.kind, loss.count, loss.detail);
}

void Writer::set_command(std::string_view key, const std::vector<std::string>& words) {
  set_info(key, shell_line(words));
  state_->open_database().write("INSERT OR REPLACE INTO command VALUES (?, ?)", key, as_bytes(encode_words(words)));
}

Id Writer::add_process(const Process& process) {
  return state_->next_record().write("INSERT INTO process VALUES (NULL, ?, ?, ?, ?)", process.pid, process.host,
                                     process.rank.value_or(-1), process.command);
}

Id Writer::add_device(const ProcessDevice& device) {
  return state_->next_record().write("INSERT INTO device VALUES (NULL, ?, ?, ?, ?)", device.process, device.name,
                                     device.api, device.driver);
}

Id Writer::add_scope(const Scope& scope) { return state_->shared.add(state_->next_record(), scope); }

Id Writer::add_stack(const Stack& stack) { return state_->shared.add(state_->next_record(), stack); }

Id Writer::add_arguments(const Arguments& arguments) { return state_->shared.add(state_->next_record(), arguments); }

Id Writer::add_bindings(const std::vector<Binding>& bindings) {
  return state_->shared.add(state_->next_record(), bindings);
}

std::vector<Binding> Writer::bindings(Id list) const { return read_bindings(state_->open_database(), list); }

std::string Writer::argument_bytes(Id list) const {
  std::string bytes;
  for (Statement& row = state_->open_database().query_often("SELECT bytes FROM argument_list WHERE id = ?", list);
       row.step();)
    bytes = row.text(0);
  return bytes;
}

Id Writer::add_node(const Node& node) {
  Database& db = state_->next_record();
  const Id id = db.write("INSERT INTO node VALUES (NULL, ?, ?, ?, ?)", node.name, node.op, node.module, node.source);
  for (const bool is_output : {false, true}) {
    for (const std::string& name : is_output ? node.outputs : node.inputs) {
      db.write("INSERT INTO node_tensor VALUES (NULL, ?, ?, ?)", id, is_output, name);
    }
  }
  return id;
}

Id Writer::add_group(const Group& group) {
  Database& db = state_->next_record();
  const Id id = db.write("INSERT INTO node_group VALUES (NULL, ?, ?, ?, ?, ?)", group.name, group.kind, group.module,
                         group.flops, group.bytes);
  for (const Id node : group.nodes) db.write("INSERT INTO member VALUES (NULL, ?, ?)", id, node);
  return id;
}

Id Writer::add_kernel(const Kernel& kernel) {
  Database& db = state_->next_record();
  const Id id = db.write("INSERT INTO kernel VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", kernel.name, kernel.api,
                         kernel.workgroup.x, kernel.workgroup.y, kernel.workgroup.z, kernel.entry, kernel.short_name);
  for (const auto& [number, bytes] : kernel.constants)
    db.write("INSERT INTO constant VALUES (?, ?, ?)", id, int64_t{number}, as_bytes(bytes));
  for (const auto& [name, value] : kernel.properties)
    db.write("INSERT INTO property VALUES (NULL, ?, ?, ?)", id, name, value);
  return id;
}

void Writer::add_code(Id kernel, const Code& code) {
  Database& db = state_->next_record();
  const std::string hash = hash_of(as_bytes(code.content)) + (code.binary ? "b" : "t");
  const char* const sql = "INSERT OR IGNORE INTO listing VALUES (NULL, ?, ?)";
  code.binary ? db.write(sql, as_bytes(hash), as_bytes(code.content)) : db.write(sql, as_bytes(hash), code.content);
  db.write("INSERT OR REPLACE INTO code SELECT NULL, ?, ?, id FROM listing WHERE hash = ?", kernel, code.stage,
           as_bytes(hash));
}

Id Writer::add_buffer(const Buffer& buffer) {
  return state_->next_record().write("INSERT INTO buffer VALUES (NULL, ?, ?)", buffer.name, buffer.size);
}

Id Writer::add_tensor(const PlannedTensor& tensor) {
  return state_->next_record().write("INSERT INTO tensor VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tensor.name,
                                     tensor.kind, name_of(tensor.dtype), encode_tensor_shape(tensor.shape),
                                     tensor.buffer, tensor.offset, tensor.size, tensor.first_step, tensor.last_step);
}

void Writer::add_memory_order(Id tensor, const MemoryOrder& order) {
  state_->next_record().write("INSERT INTO memory_order VALUES (?, ?, ?, ?)", tensor, order.name, order.length,
                              order.inner);
}

void Writer::add_quantisation(const Quantisation& quantisation) {
  const auto& [codes, scales, zero_points, codes_shape, scales_shape, blocks] = quantisation;
  state_->next_record().write("INSERT OR IGNORE INTO quantisation VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", codes,
                              scales.tensor, scales.number, zero_points.tensor, zero_points.number,
                              encode_tensor_shape(codes_shape), encode_tensor_shape(scales_shape), blocks.axis,
                              blocks.size);
}

void Writer::add_definition(Id group, const std::vector<Term>& terms) {
  Database& db = state_->next_record();
  for (int64_t place = 0; place < std::ssize(terms); ++place) {
    const Term& term = terms[static_cast<size_t>(place)];
    db.write("INSERT INTO term VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", group, place, term.primitive,
             encode_shape(term.parameters), encode_shape(term.operands), name_of(term.dtype),
             encode_tensor_shape(term.shape), term.node, term.name, term.tensor, as_bytes(term.bytes));
  }
}

Id Writer::add_launch(const Launch& launch) {
  const Id id = state_->next_record().write("INSERT INTO launch VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", launch.group,
                                            launch.kernel, launch.name, launch.grid.x, launch.grid.y, launch.grid.z,
                                            launch.arguments, launch.bindings);
  state_->launch_defaults.emplace_back(launch.arguments, launch.bindings);
  return id;
}

Id Writer::add_run(RunKind kind, int64_t duration_ns) {
  const Id id =
      state_->next_record().write("INSERT INTO run (kind, duration_ns) VALUES (?, ?)", name_of(kind), duration_ns);
  state_->runs.push_back({.kind = kind});
  return id;
}

void Writer::set_run_duration(Id run, int64_t duration_ns) {
  state_->next_record().write("UPDATE run SET duration_ns = ? WHERE id = ?", duration_ns, run);
}

Id Writer::add_pass(const Pass& pass, const Event* call) {
  State::RunProgress& run = state_->runs.at(static_cast<size_t>(pass.run - 1));
  Database& db = state_->next_record();
  PassRow row{pass};
  PassContext context = state_->context_of(pass);
  if (call != nullptr) {
    context.call = state_->shared.add_type(db, *call);
    row.call_lead_ns = pass.start_ns - call->start_ns;
    row.call_ns = call->duration_ns;
  }
  row.context = state_->shared.add(db, context);
  row.pass.id = state_->last_pass + 1;
  row.pass.disturbed |= run.kind == RunKind::Values;
  state_->passes->add(row);
  state_->last_launch = pass.launch;
  run.last_pass = ++state_->last_pass;
  if (run.pass_count++ == 0) run.first_pass = run.last_pass;
  if (!std::exchange(run.changed, true)) state_->changed_runs.push_back(pass.run);
  return run.last_pass;
}

void Writer::add_label(const Label& label) {
  state_->next_record();
  state_->labels->add(label);
}

int64_t Writer::add_queue(const Queue& queue) {
  return state_->next_record().write("INSERT INTO queue SELECT coalesce(max(id) + 1, 0), ?, ?, ?, ? FROM queue",
                                     queue.name, queue.is_host, queue.process, queue.device);
}

void Writer::add_event(const Event& event) {
  const Id type = state_->shared.add_type(state_->next_record(), event);
  state_->events->add({event.run, type, event.start_ns, event.duration_ns, event.bytes, event.correlation});
}

void Writer::add_tuning(const TunedGroup& tuning) {
  Database& database = state_->next_record();
  for (size_t place = 0; place < tuning.variants.size(); ++place) {
    const TunedVariant& variant = tuning.variants[place];
    database.write("INSERT INTO variant VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", tuning.group,
                   static_cast<int64_t>(place), variant.name, variant.outcome, variant.duration_ns, variant.noise_ns,
                   variant.reason, place == tuning.winner, tuning.is_cached, tuning.tuned_group);
  }
}

void Writer::add_counter(Id pass, std::string_view name, double value) {
  state_->next_record().write("INSERT OR REPLACE INTO counter VALUES (?, ?, ?)", pass, name, value);
}

void Writer::add_change(Id pass, int64_t slot, const ByteRange& range) {
  state_->next_record().write("INSERT INTO change VALUES (?, ?, ?, ?)", pass, slot, range.offset, range.size);
}

Id Writer::add_value(const Value& value) {
  const TensorStats& stats = value.stats;
  return state_->next_record().write("INSERT INTO value VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                                     name_of(value.dtype), encode_tensor_shape(value.shape),
                                     encode_shape(strides_of(value.shape)), stats.min, stats.max, stats.mean,
                                     stats.nan_count, stats.inf_count, stats.zero_count,
                                     static_cast<int64_t>(stats.hash), value.size() == 0, value.is_guess);
}

void Writer::append_bytes(Id value, ByteSpan piece) {
  State::Stream& stream = state_->stream;
  if (stream.value != value) {
    Statement row = state_->open_database().query("SELECT dtype, shape FROM value WHERE id = ?", value);
    if (!row.step()) throw std::logic_error("bytes for an unknown value");
    stream = {.value = value,
              .size = size_in_bytes(decode_dtype(row.text(0)), element_count(decode_shape(row.text(1))))};
  }
  if (stream.stored + std::ssize(stream.pending) + std::ssize(piece) > stream.size) {
    throw std::logic_error("more bytes than the value's shape holds");
  }
  while (!piece.empty()) {
    const auto chunk_size = static_cast<size_t>(std::min(Reader::kChunkSize, stream.size - stream.stored));
    const ByteSpan part = piece.first(std::min(piece.size(), chunk_size - stream.pending.size()));
    piece = piece.subspan(part.size());
    if (part.size() == chunk_size) {
      state_->store(part);
      continue;
    }
    stream.pending.insert(stream.pending.end(), part.begin(), part.end());
    if (stream.pending.size() == chunk_size) {
      state_->store(stream.pending);
      stream.pending.clear();
    }
  }
}

Id Writer::add_value(const Tensor& tensor, bool keep_bytes) {
  const Id id = add_value(Value{.dtype = tensor.dtype, .shape = tensor.shape, .stats = compute_stats(tensor)});
  if (keep_bytes) append_bytes(id, tensor.bytes.span);
  return id;
}

void Writer::add_snapshot(Id pass, int64_t slot, Moment moment, Id value) {
  Database& db = state_->next_record();
  if (pass == state_->last_pass)
    return state_->snapshots->add({pass, slot, moment == Moment::After, value, state_->last_launch});
  state_->passes->flush();
  state_->snapshots->flush();
  db.write("INSERT OR REPLACE INTO snapshot SELECT id, ?, ?, ?, launch FROM pass WHERE id = ?", slot,
           moment == Moment::After, value, pass);
}

void Writer::add_fault(const Fault& fault) { insert_fault(state_->next_record(), fault); }

void Writer::add_comparison(const Comparison& comparison) {
  state_->next_record().write("INSERT OR REPLACE INTO comparison VALUES (?, ?, ?, ?, ?, ?)", comparison.pass,
                              comparison.slot, comparison.local_error, comparison.accumulated_error,
                              comparison.local_reference, comparison.accumulated_reference);
}

void Writer::commit() {
  state_->chunks.flush(state_->file.database());
  state_->flush_rows();
  state_->file.commit(OutputFile::Next::Pause);
}

void Writer::restart() {
  commit();
  state_->file.clear();
  state_ = std::make_unique<State>(std::move(state_->own_file));
}

bool Writer::is_being_read() const { return state_->file.is_being_read(); }

void Writer::expect_bulk_data() { state_->file.expect_bulk_data(); }

void Writer::finish(bool complete) {
  state_->chunks.flush(state_->file.database());
  set_info("complete", complete ? "1" : "0");
  // A program that failed, if only for a mistyped argument, leaves a capture that is whole but no replacement.
  const bool has_failed =
      state_->file.database().query("SELECT 1 FROM info WHERE key = 'exit_status' AND value <> '0'").step();
  state_->close(complete && !has_failed);
}

}  // namespace wg::capture
