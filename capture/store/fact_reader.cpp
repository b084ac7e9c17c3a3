#include "capture/store/fact_reader.h"

#include <unordered_map>

#include "capture/store/catalog.h"
#include "capture/store/format.h"

namespace wg::capture {
namespace {

constexpr size_t kMostRemembered = 4096;
// Far more than a recording stores for one value or slot. The rules take time in the square of this.
constexpr size_t kMostRuns = 1024;
constexpr int64_t kFar = int64_t{1} << 48;

Access access_from(int64_t code) { return static_cast<Access>(std::clamp<int64_t>(code, 0, 2)); }

// The row holds kind, start, size, count, dtype and is_located.
std::vector<SpecialRun> runs_from(Statement& row) {
  std::vector<SpecialRun> runs;
  while (row.step() && runs.size() < kMostRuns) {
    const SpecialRun run{.kind = static_cast<Special>(std::clamp<int64_t>(row.integer(0), 0, kSpecialCount - 1)),
                         .dtype = decode_dtype(as_text(row.bytes(4))),
                         .offset = checked_amount(row.integer(1)),
                         .size = checked_amount(row.integer(2)),
                         .count = checked_amount(row.integer(3)),
                         .is_located = row.integer(5) != 0};
    if (!is_float(run.dtype) || run.offset < 0 || run.count < 1 || run.count > run.size || run.end() > kFar)
      throw bad_input("the capture holds a malformed run of NaNs or infinities");
    runs.push_back(run);
  }
  return runs;
}

// The row starts with the columns of slot_use from `reads` to `written_end`.
CodeUse use_from(const Statement& row) {
  return {.reads = access_from(row.integer(0)),
          .writes = access_from(row.integer(1)),
          .has_traced_stores = row.integer(2) != 0,
          .stores_nan = row.integer(3) != 0,
          .stores_inf = row.integer(4) != 0,
          .stores_negative_inf = row.integer(5) != 0,
          .only_copies = row.integer(6) != 0,
          .written_begin = checked_amount(row.integer(7)),
          .written_end = checked_amount(row.integer(8))};
}

Certainty certainty_from(int64_t code) { return static_cast<Certainty>(std::clamp<int64_t>(code, 0, 2)); }

// From `column` on, the row holds dtype, shape, strides, type_source and extent_source.
std::optional<TensorView> view_from(const Statement& row, int column) {
  if (row.bytes(column).empty()) return std::nullopt;
  TensorView view{.dtype = decode_dtype(as_text(row.bytes(column))),
                  .shape = decode_shape(as_text(row.bytes(column + 1))),
                  .type_source = certainty_from(row.integer(column + 3)),
                  .extent_source = certainty_from(row.integer(column + 4))};
  view.strides = decode_integers(as_text(row.bytes(column + 2)), view.shape.size());
  bool is_sound = view.strides.size() == view.shape.size();
  for (size_t axis = 0; is_sound && axis < view.shape.size(); ++axis)
    is_sound = view.strides[axis] >= 0 && view.strides[axis] <= kFar / std::max<int64_t>(view.shape[axis], 1);
  if (!is_sound) throw bad_input("the capture holds a tensor view with malformed strides");
  return view;
}

int64_t count_of(const Database& database, const char* sql) {
  Statement row = database.query(sql);
  return row.step() ? row.integer(0) : 0;
}

}  // namespace

struct FactReader::State {
  explicit State(const Reader& from) : reader(from), database(from.connect()) {}

  std::shared_ptr<const Contents> contents_of(Id value) {
    if (contents.size() > kMostRemembered) contents.clear();
    std::shared_ptr<const Contents>& known = contents[value];
    if (known) return known;
    const double rms = value_rms.with(value).step() ? value_rms.real(0) : NAN;
    known = std::make_shared<const Contents>(Contents{reader.value(value), runs_from(value_runs.with(value)), rms});
    return known;
  }

  void read_snapshots(Id pass, SlotFacts& slot) {
    for (Statement& row = snapshots.with(pass, slot.binding.slot); row.step();)
      (row.integer(0) != 0 ? slot.after : slot.before) = contents_of(row.integer(1));
    if (!slot.is_compared) return;
    if (!slot.before) slot.after = nullptr;
    // Format 1 kept no second snapshot of a CUDA binding that did not change.
    if (!slot.after && slot.use.writes == Access::Maybe && slot.unread.empty()) slot.after = slot.before;
    if (!slot.after) return;
    for (Statement& row = changes.with(pass, slot.binding.slot); row.step();)
      slot.changes.push_back({checked_amount(row.integer(0)), checked_amount(row.integer(1))});
    slot.changed_runs = runs_from(changed_runs.with(pass, slot.binding.slot));
  }

  PassFacts facts_of(Id id, std::string unseen) {
    const Pass pass = reader.pass(id);
    const Launch& launch = reader.launch(pass.launch);
    PassFacts facts{.pass = id, .kernel = launch.kernel, .unseen = std::move(unseen)};
    facts.set_launch_size(launch.grid, reader.kernel(launch.kernel).workgroup);
    if (Statement& row = argument_bytes.with(pass.arguments); row.step()) facts.argument_bytes = as_text(row.bytes(0));

    const std::vector<Binding> bindings = reader.bindings(pass);
    for (Statement& row = slots.with(id); row.step();) {
      const auto binding = std::ranges::find(bindings, row.integer(9), &Binding::slot);
      if (binding == bindings.end()) continue;
      facts.slots.push_back({.binding = *binding,
                             .use = use_from(row),
                             .is_typed = row.integer(10) != 0,
                             .is_guess = row.integer(11) != 0,
                             .is_extent_guess = row.integer(12) != 0,
                             .knows_rewrites = row.integer(13) != 0,
                             .unread = std::string(as_text(row.bytes(14))),
                             .magnitudes = {row.integer(15), row.integer(16), row.integer(17)},
                             .is_compared = row.integer(18) != 0,
                             .view = view_from(row, 22),
                             .is_fresh = row.integer(19) != 0,
                             .is_scratch = row.integer(20) != 0,
                             .is_shared = row.integer(21) != 0});
      read_snapshots(id, facts.slots.back());
    }
    return facts;
  }

  const Reader& reader;
  std::shared_ptr<const Database> database;
  std::unordered_map<Id, std::shared_ptr<const Contents>> contents;

  Statement inspected{*database, "SELECT unseen FROM inspected_pass WHERE pass = ?"};
  Statement value_rms{*database, "SELECT rms FROM value_rms WHERE value = ?"};
  Statement slots{*database,
                  "SELECT reads, writes, has_traced_stores, stores_nan, stores_inf, stores_negative_inf, only_copies, "
                  "written_begin, written_end, slot, is_typed, is_guess, is_extent_guess, knows_rewrites, unread, "
                  "sampled, tiny, huge, is_compared, is_fresh, is_scratch, is_shared, "
                  "dtype, shape, strides, type_source, extent_source "
                  "FROM inspected_slot s JOIN slot_use u ON u.id = s.slot_use WHERE pass = ? ORDER BY slot"};
  Statement argument_bytes{*database, "SELECT bytes FROM argument_list WHERE id = ?"};
  Statement snapshots{*database, "SELECT moment, value FROM snapshot WHERE pass = ? AND slot = ?"};
  Statement changes{*database, "SELECT start, size FROM change WHERE pass = ? AND slot = ? ORDER BY start"};
  Statement value_runs{
      *database,
      "SELECT kind, start, size, count, dtype, is_located FROM value_run WHERE value = ? ORDER BY kind, start"};
  Statement changed_runs{*database,
                         "SELECT kind, start, size, count, dtype, is_located FROM changed_run "
                         "WHERE pass = ? AND slot = ? ORDER BY kind, start"};
};

FactReader::FactReader(const Reader& reader) : state_(std::make_unique<State>(reader)) {}
FactReader::~FactReader() = default;

int64_t FactReader::inspected_count() const {
  return count_of(*state_->database, "SELECT count(*) FROM inspected_pass");
}

int64_t FactReader::unsearched_count() const {
  return count_of(*state_->database,
                  "SELECT count(*) FROM inspected_pass i WHERE unseen != '' OR EXISTS ("
                  "SELECT 1 FROM inspected_slot s JOIN slot_use u ON u.id = s.slot_use "
                  "WHERE s.pass = i.pass AND writes AND (NOT is_typed OR unread != ''))");
}

bool FactReader::is_inspected(Id pass) { return state_->inspected.with(pass).step(); }

std::vector<Unsearched> FactReader::unsearched() const {
  // Grouped here, since SQLite would sort every row first.
  std::map<std::tuple<Id, int64_t, std::string>, Unsearched> groups;
  for (Statement row = state_->database->query(
           "SELECT p.id, p.launch, -1, unseen FROM inspected_pass i CROSS JOIN pass p ON p.id = i.pass "
           "WHERE unseen != '' UNION ALL "
           "SELECT p.id, p.launch, slot, unread FROM inspected_slot s CROSS JOIN slot_use u ON u.id = s.slot_use "
           "CROSS JOIN pass p ON p.id = s.pass WHERE writes AND (NOT is_typed OR unread != '')");
       row.step();) {
    // A capture that is still growing may have launches that the reader has not seen.
    if (row.integer(1) > std::ssize(state_->reader.launches())) continue;
    const int64_t slot = row.integer(2);
    const std::string reason(as_text(row.bytes(3)));
    Unsearched& group = groups[{state_->reader.launch(row.integer(1)).kernel, slot, reason}];
    if (group.pass_count == 0) group = {row.integer(0), 0, slot < 0 ? std::nullopt : std::optional(slot), reason};
    ++group.pass_count;
  }
  std::vector<Unsearched> all;
  all.reserve(groups.size());
  for (auto& entry : groups) all.push_back(std::move(entry.second));
  std::ranges::stable_sort(all, {}, &Unsearched::first_pass);
  return all;
}

void FactReader::for_each_pass_with_specials(const std::function<void(const PassFacts&)>& visit) {
  if (!state_->database->query("SELECT 1 FROM value_run").step()) return;
  for (Statement row = state_->database->query(
           "SELECT i.pass, unseen FROM inspected_pass i CROSS JOIN pass p ON p.id = i.pass WHERE p.launch <= ? "
           "AND EXISTS (SELECT 1 FROM snapshot s CROSS JOIN value_run r ON r.value = s.value WHERE s.pass = i.pass) "
           "ORDER BY i.pass",
           std::ssize(state_->reader.launches()));
       row.step();)
    visit(state_->facts_of(row.integer(0), std::string(as_text(row.bytes(1)))));
}

void FactReader::for_each_pass(Id first, Id last, const std::function<void(const PassFacts&)>& visit) {
  for (Statement row =
           state_->database->query("SELECT i.pass, unseen FROM inspected_pass i CROSS JOIN pass p ON p.id = i.pass "
                                   "WHERE i.pass BETWEEN ? AND ? AND p.launch <= ? ORDER BY i.pass",
                                   first, last, std::ssize(state_->reader.launches()));
       row.step();)
    visit(state_->facts_of(row.integer(0), row.text(1)));
}

std::vector<Transfer> FactReader::transfers(Id first, Id last) const {
  std::vector<Transfer> found;
  for (Statement row = state_->database->query(
           "SELECT after_pass, is_fill, to_buffer, to_start, from_buffer, from_start, size FROM transfer "
           "WHERE after_pass BETWEEN ? AND ? ORDER BY id",
           first, last);
       row.step();) {
    found.push_back({row.integer(0), row.integer(1) != 0, row.integer(2), checked_amount(row.integer(3)),
                     row.integer(4), checked_amount(row.integer(5)), checked_amount(row.integer(6))});
  }
  return found;
}

std::optional<PassFacts> FactReader::facts(Id pass) {
  if (!is_inspected(pass)) return std::nullopt;
  return state_->facts_of(pass, state_->inspected.text(0));
}

std::optional<CodeUse> FactReader::code_use(Id pass, int64_t slot) {
  for (Statement& row = state_->slots.with(pass); row.step();) {
    if (row.integer(9) == slot) return use_from(row);
  }
  return std::nullopt;
}

}  // namespace wg::capture
