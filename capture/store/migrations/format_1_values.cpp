#include "capture/store/migrations/format_1_values.h"

#include <set>

#include "capture/store/catalog.h"
#include "capture/store/fact_writer.h"
#include "capture/store/format.h"
#include "capture/store/migrations/format_1_kernels.h"
#include "capture/store/migrations/format_1_runs.h"
#include "capture/store/migrations/format_1_text.h"

namespace wg::capture::format_1 {
namespace {

// A slot's snapshots, whose runs are yet to be found.
struct OldSlot {
  SlotFacts facts;
  std::optional<Value> before;
  std::optional<Value> after;
  FloatLayout layout;
  bool is_retyped = false;  // Its floats are not of the type in which its statistics were taken.
};

class FactDeriver {
 public:
  explicit FactDeriver(Database& database) : database_(database), code_(database), finder_(database) {}

  // The row holds the pass's id, kernel, grid, workgroup, API, list of bindings and argument bytes.
  void add_pass(const Statement& row) {
    PassFacts pass{
        .pass = row.integer(0), .kernel = row.integer(1), .argument_bytes = std::string(as_text(row.bytes(10)))};
    const Extent grid{row.integer(2), row.integer(3), row.integer(4)};
    pass.set_launch_size(grid, {row.integer(5), row.integer(6), row.integer(7)});
    const std::vector<Binding> bindings = read_bindings(database_, row.integer(9));
    std::vector<OldSlot> slots;
    slots.reserve(bindings.size());
    for (const Binding& binding : bindings) slots.push_back(read_slot(pass.pass, binding));

    if (as_text(row.bytes(8)) == "cuda") {
      doubt_roles(pass, slots);
    } else {
      const PassCode code = code_.of(pass.kernel, grid, pass.argument_bytes, bindings);
      if (code.loads_addresses) pass.unseen = "it uses an address that lies in memory, which was not followed";
      for (OldSlot& slot : slots) {
        if (const auto found = code.slots.find(slot.facts.binding.slot); found != code.slots.end())
          apply_code(found->second, slot);
      }
    }
    for (OldSlot& slot : slots) {
      if (slot.facts.use.reads != Access::No || slot.facts.may_be_written()) find_runs(pass.pass, slot);
      pass.slots.push_back(std::move(slot.facts));
    }
    writer_.add_inspection(database_, pass);
  }

 private:
  OldSlot read_slot(Id pass, const Binding& binding) {
    OldSlot slot{.facts = {.binding = binding,
                           .use = {.reads = binding.role == "output" ? Access::No : Access::Yes,
                                   .writes = binding.written ? Access::Yes : Access::No}}};
    for (Statement& row = snapshots_.with(pass, binding.slot); row.step();) {
      (row.integer(0) != 0 ? slot.after : slot.before) = Value{
          .id = row.integer(1),
          .dtype = decode_dtype(as_text(row.bytes(2))),
          .shape = decode_shape(as_text(row.bytes(3))),
          .stats = {row.real(4), row.real(5), NAN, checked_amount(row.integer(6)), checked_amount(row.integer(7))},
          .has_bytes = row.integer(8) != 0,
          .is_guess = row.integer(9) != 0};
    }
    for (Statement& row = changes_.with(pass, binding.slot); row.step();)
      slot.facts.changes.push_back(
          {std::max<int64_t>(checked_amount(row.integer(0)), 0), checked_amount(row.integer(1))});
    if (!slot.before) {
      slot.after.reset();
      if (binding.size > 0) slot.facts.unread = "it has no snapshot";
      slot.facts.is_typed = true;
      return slot;
    }
    const Value& value = *slot.before;
    if (binding.size - value.size() >= size_in_bytes(value.dtype, 1) && value.size() >= kLeastCutBytes)
      slot.facts.unread = "only its start was read, since it is so large";
    // Bytes of no known type were kept as guessed words.
    slot.facts.is_typed = !value.is_guess || (value.dtype != DType::U32 && value.dtype != DType::U8);
    slot.facts.is_guess = value.is_guess;
    slot.layout = FloatLayout(value.dtype);
    return slot;
  }

  // On CUDA a binding was called an input where no byte changed, and so were the outputs of a steady loop.
  static void doubt_roles(const PassFacts& pass, std::vector<OldSlot>& slots) {
    double changed = 0;
    for (const OldSlot& slot : slots) {
      for (const ByteRange& range : slot.facts.changes) changed += static_cast<double>(range.size);
    }
    const bool shows_no_output = changed < static_cast<double>(pass.invocations);
    for (OldSlot& slot : slots) {
      slot.facts.is_extent_guess = true;
      slot.facts.use.reads = Access::Maybe;
      if (slot.after || !slot.before || !shows_no_output) continue;
      slot.facts.use.writes = Access::Maybe;
      slot.after = slot.before;
    }
  }

  static void apply_code(const SlotCode& code, OldSlot& slot) {
    SlotFacts& facts = slot.facts;
    facts.use = code.use;
    // Another binding of the same memory made them.
    if (code.use.writes == Access::No) facts.changes.clear();
    // Format 1 did not keep the first workgroup's id.
    if (!facts.changes.empty() && (facts.changes[0].offset < code.use.written_begin ||
                                   facts.changes.back().offset + facts.changes.back().size > code.use.written_end)) {
      facts.use.written_begin = 0;
      facts.use.written_end = -1;
    }
    const std::optional<DType> dtype = parse_dtype(code.dtype);
    // An image has the type of its format.
    const bool is_image = slot.before && slot.before->shape.size() > 1;
    if (!slot.before || is_image || (!dtype && code.members.empty())) return;
    facts.is_typed = true;
    facts.is_guess = code.is_guess;
    slot.layout = dtype ? FloatLayout(*dtype) : FloatLayout(code.members);
    slot.is_retyped = dtype != slot.before->dtype;
  }

  static bool needs_search(const OldSlot& slot, const Value& value) {
    if (slot.is_retyped) return slot.layout.widest() > 0;
    const TensorStats& stats = value.stats;
    return slot.layout.may_hold_specials(
        {.min = stats.min, .max = stats.max, .nan_count = stats.nan_count, .inf_count = stats.inf_count});
  }

  void find_runs(Id pass, OldSlot& slot) {
    SlotFacts& facts = slot.facts;
    if (slot.before) add_runs(slot, *slot.before, {});
    if (!slot.after || facts.use.writes == Access::No || !needs_search(slot, *slot.after)) return;
    if (slot.after->has_bytes) {
      facts.changed_runs =
          finder_.search(*slot.after, slot.layout, facts.changes, facts.is_guess ? &facts.magnitudes : nullptr);
    } else if (!slot.is_retyped) {
      facts.changed_runs = finder_.written_by_faults(pass, facts, *slot.after);
    }
    add_runs(slot, *slot.after, facts.changed_runs);
  }

  void add_runs(OldSlot& slot, const Value& value, const std::vector<SpecialRun>& written) {
    if (!needs_search(slot, value)) return;
    if (slot.is_retyped && !value.has_bytes) {
      slot.facts.unread = "its statistics were taken in another type than that of its values: record it again";
      return;
    }
    if (!searched_values_.insert(value.id).second) return;
    FactWriter::add_runs(database_, value.id,
                         value.has_bytes ? finder_.search(value, slot.layout, {{0, value.size()}}, nullptr)
                                         : finder_.from_statistics(value, written));
  }

  // A smaller value that falls short of its binding is an image without its padding.
  static constexpr int64_t kLeastCutBytes = int64_t{1} << 20;

  Database& database_;
  KernelCode code_;
  RunFinder finder_;
  FactWriter writer_;
  Statement snapshots_{database_,
                       "SELECT moment, v.id, dtype, shape, min, max, nan_count, inf_count, has_bytes, is_guess "
                       "FROM snapshot s JOIN value v ON v.id = s.value WHERE pass = ? AND slot = ?"};
  Statement changes_{database_, "SELECT start, size FROM change WHERE pass = ? AND slot = ? ORDER BY start"};
  std::set<Id> searched_values_;
};

// Whether the passes with no snapshots are just those that the user left out.
bool has_only_chosen_passes(const Database& database) {
  Statement command = database.query("SELECT value FROM info WHERE key = 'command'");
  bool has_choice = false;
  for (const std::string& word : words_of(command.step() ? command.text(0) : "")) {
    if (word == "--") break;
    has_choice |= word.starts_with("--only") || word.starts_with("--passes");
  }
  return has_choice &&
         !database.query("SELECT 1 FROM loss WHERE kind = 'unread' OR detail LIKE 'Chosen passes%'").step();
}

}  // namespace

void derive_value_facts(Database& database, const Progress& progress) {
  if (!database.query("SELECT 1 FROM info WHERE key = 'source' AND value = 'program'").step() ||
      !database.query("SELECT 1 FROM snapshot").step())
    return;
  const std::string_view choice = has_only_chosen_passes(database) ? "chosen" : "all";
  database.write("INSERT OR REPLACE INTO info VALUES ('snapshots', ?)", choice);

  FactDeriver deriver(database);
  for (Statement row = database.query(
           "SELECT p.id, k.id, l.x, l.y, l.z, k.x, k.y, k.z, k.api, coalesce(nullif(c.bindings, 0), l.bindings), "
           "a.bytes "
           "FROM (SELECT DISTINCT pass FROM snapshot) s CROSS JOIN pass p ON p.id = s.pass "
           "JOIN launch l ON l.id = p.launch JOIN kernel k ON k.id = l.kernel LEFT JOIN context c ON c.id = p.context "
           "LEFT JOIN argument_list a ON a.id = coalesce(nullif(c.arguments, 0), l.arguments) ORDER BY s.pass");
       row.step();) {
    progress("Upgrading the format", 0, 0);
    deriver.add_pass(row);
  }
}

}  // namespace wg::capture::format_1
