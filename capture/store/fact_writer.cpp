#include "capture/store/fact_writer.h"

#include "capture/store/database.h"
#include "capture/store/format.h"

namespace wg::capture {
namespace {

template <typename... Numbers>
void append(std::string& key, const Numbers&... numbers) {
  (key.append(reinterpret_cast<const char*>(&numbers), sizeof numbers), ...);
}

// `sql` is a literal that inserts one row, and ends with its values in brackets.
template <typename Row>
void insert_all(Database& database, const char* sql, std::vector<Row>& rows) {
  constexpr size_t kAtOnce = 32;
  std::span<const Row> rest = rows;
  if (rest.size() >= 4 * kAtOnce) {
    std::string many = sql;
    const std::string more = "," + many.substr(many.rfind('('));
    for (size_t row = 1; row < kAtOnce; ++row) many += more;
    for (Statement insert(database, many.c_str()); rest.size() >= kAtOnce; rest = rest.subspan(kAtOnce)) {
      insert.reset();
      for (size_t row = 0; row < kAtOnce; ++row)
        std::apply([&](const auto&... columns) { insert.bind_row(row, columns...); }, rest[row]);
      insert.step();
    }
  }
  for (const Row& row : rest) std::apply([&](const auto&... columns) { database.write(sql, columns...); }, row);
  rows.clear();
}

Id last_value(const Database& database) {
  Statement row = database.query("SELECT max(id) FROM value");
  return row.step() ? row.integer(0) : 0;
}

}  // namespace

Id FactWriter::add_contents(Database& database, const Contents& contents) {
  FactWriter writer;
  const Id id = writer.queue_contents(database, contents);
  writer.flush(database);
  return id;
}

Id FactWriter::queue_contents(Database& database, const Contents& contents) {
  const Value& value = contents.value;
  const TensorStats& stats = value.stats;
  const Id id = 1 + (values_.empty() ? last_value(database) : std::get<0>(values_.back()));
  values_.emplace_back(id, name_of(value.dtype), encode_tensor_shape(value.shape),
                       encode_shape(strides_of(value.shape)), stats.min, stats.max, stats.mean, stats.nan_count,
                       stats.inf_count, stats.zero_count, static_cast<int64_t>(stats.hash), value.size() == 0,
                       value.is_guess);
  value_rms_.emplace_back(id, contents.rms);
  add_runs(database, id, contents.runs);
  return id;
}

void FactWriter::queue_snapshots(const PassFacts& facts) {
  for (const SlotFacts& slot : facts.slots) {
    if (slot.before) snapshots_.emplace_back(facts.pass, slot.binding.slot, false, slot.before->value.id);
    if (slot.after) snapshots_.emplace_back(facts.pass, slot.binding.slot, true, slot.after->value.id);
  }
}

bool FactWriter::is_flush_due() const {
  constexpr size_t kMostRows = 8192;
  return values_.size() + inspected_passes_.size() + inspected_slots_.size() >= kMostRows;
}

// With OR FAIL and OR REPLACE, SQLite keeps no journal of a statement.
void FactWriter::flush(Database& database) {
  insert_all(database, "INSERT OR FAIL INTO value VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values_);
  insert_all(database, "INSERT OR FAIL INTO value_rms VALUES (?, ?)", value_rms_);
  insert_all(database, "INSERT OR REPLACE INTO snapshot VALUES (?, ?, ?, ?, NULL)", snapshots_);
  insert_all(database, "INSERT OR REPLACE INTO inspected_pass VALUES (?, ?)", inspected_passes_);
  insert_all(database, "INSERT OR REPLACE INTO inspected_slot VALUES (?, ?, ?, ?, ?, ?)", inspected_slots_);
}

void FactWriter::add_transfer(Database& database, const Transfer& transfer) {
  database.write("INSERT INTO transfer VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", transfer.after_pass, transfer.is_fill,
                 transfer.to_buffer, transfer.to_offset, transfer.from_buffer, transfer.from_offset, transfer.size);
}

void FactWriter::add_runs(Database& database, Id value, const std::vector<SpecialRun>& runs) {
  for (const SpecialRun& run : runs) {
    database.write("INSERT OR REPLACE INTO value_run VALUES (?, ?, ?, ?, ?, ?, ?)", value,
                   static_cast<int64_t>(run.kind), run.offset, run.size, run.count, name_of(run.dtype), run.is_located);
  }
}

Id FactWriter::use_of(Database& database, const SlotFacts& slot) {
  // The written range can be new with each pass.
  constexpr size_t kMostRemembered = 4096;
  if (uses_.size() > kMostRemembered) uses_.clear();
  const CodeUse& use = slot.use;
  static const TensorView kNoView;
  const TensorView& view = slot.view ? *slot.view : kNoView;
  key_.clear();
  append(key_, use.reads, use.writes, use.has_traced_stores, use.stores_nan, use.stores_inf, use.stores_negative_inf,
         use.only_copies, use.written_begin, use.written_end, slot.is_typed, slot.is_guess, slot.is_extent_guess,
         slot.knows_rewrites, slot.is_compared, slot.is_fresh, slot.is_scratch, slot.is_shared, slot.view.has_value(),
         view.dtype, view.type_source, view.extent_source, view.shape.size());
  for (size_t axis = 0; axis < view.shape.size(); ++axis) append(key_, view.shape[axis], view.strides[axis]);
  key_ += slot.unread;
  Id& id = uses_[key_];
  if (id != 0) return id;
  return id = database.write(
             "INSERT INTO slot_use VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
             static_cast<int64_t>(use.reads), static_cast<int64_t>(use.writes), use.has_traced_stores, use.stores_nan,
             use.stores_inf, use.stores_negative_inf, use.only_copies, use.written_begin, use.written_end,
             slot.is_typed, slot.is_guess, slot.is_extent_guess, slot.knows_rewrites, slot.unread, slot.is_compared,
             slot.is_fresh, slot.is_scratch, slot.is_shared, slot.view ? name_of(view.dtype) : std::string_view(""),
             encode_tensor_shape(view.shape), encode_shape(view.strides), static_cast<int64_t>(view.type_source),
             static_cast<int64_t>(view.extent_source));
}

void FactWriter::add_inspection(Database& database, const PassFacts& facts) {
  queue_inspection(database, facts);
  flush(database);
}

void FactWriter::queue_inspection(Database& database, const PassFacts& facts) {
  inspected_passes_.emplace_back(facts.pass, facts.unseen);
  for (const SlotFacts& slot : facts.slots) {
    inspected_slots_.emplace_back(facts.pass, slot.binding.slot, use_of(database, slot), slot.magnitudes.sampled,
                                  slot.magnitudes.tiny, slot.magnitudes.huge);
    for (const SpecialRun& run : slot.changed_runs) {
      database.write("INSERT OR REPLACE INTO changed_run VALUES (?, ?, ?, ?, ?, ?, ?, ?)", facts.pass,
                     slot.binding.slot, static_cast<int64_t>(run.kind), run.offset, run.size, run.count,
                     name_of(run.dtype), run.is_located);
    }
  }
}

void insert_fault(Database& database, const Fault& fault) {
  const Id id =
      database.write("INSERT INTO fault VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", fault.kind,
                     static_cast<int64_t>(fault.severity), fault.pass, fault.slot, fault.moment == Moment::After,
                     fault.element.value_or(-1), fault.node, fault.tensor,
                     fault.index ? encode_tensor_shape(*fault.index) : "", fault.count, fault.detail, fault.advice);
  for (const Fault::Operand& operand : fault.operands)
    database.write("INSERT INTO operand VALUES (NULL, ?, ?, ?)", id, operand.name, operand.value);
  for (const std::vector<std::string>& fix : fault.fixes)
    database.write("INSERT INTO fix VALUES (NULL, ?, ?)", id, as_bytes(encode_words(fix)));
}

}  // namespace wg::capture
