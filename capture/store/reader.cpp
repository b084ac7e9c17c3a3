#include "capture/store/reader.h"

#include <algorithm>
#include <future>
#include <mutex>
#include <numeric>

#include "capture/store/argument_lists.h"
#include "capture/store/catalog.h"
#include "capture/store/chunks.h"
#include "capture/store/event_rows.h"
#include "capture/store/format.h"
#include "capture/store/job_folder.h"
#include "capture/store/migrations/migrations.h"
#include "capture/store/pass_rows.h"
#include "capture/store/paths.h"
#include "capture/store/scanned_passes.h"
#include "capture/store/stack_reader.h"
#include "capture/store/vetting.h"

namespace wg::capture {
namespace {

// Returns its format version.
uint32_t prepare_capture(const std::string& path) {
  if (is_job_folder(path))
    throw bad_input("{} is a job's folder, and this needs one of its captures, such as {}", path,
                    list_job_captures(path).front());
  const std::optional<uint32_t> version = format_version_of(path);
  if (!version) {
    throw bad_input("{} is not a Warpglass capture{}", path,
                    is_trace_name(path) ? "; `warpglass import` makes one of a trace" : "");
  }
  if (*version > kFormatVersion) {
    throw bad_input("{} has the newer format version {}, and this Warpglass reads up to {}: update it", path, *version,
                    kFormatVersion);
  }
  return *version;
}

std::shared_ptr<const Database> open_capture(const std::string& path, uint32_t version, bool is_for_one_thread) {
  auto file = std::make_shared<const Database>(path, Database::Mode::Read, is_for_one_thread);
  vetted(*file);
  return version == kFormatVersion ? file : migrated_copy(*file, version);
}

std::optional<Binding> binding_at(std::vector<Binding> bindings, int64_t slot) {
  const auto found = std::ranges::find(bindings, slot, &Binding::slot);
  if (found == bindings.end()) return std::nullopt;
  return std::move(*found);
}

constexpr std::string_view kValueColumns =
    "v.id, v.dtype, v.shape, v.min, v.max, v.mean, v.nan_count, v.inf_count, v.zero_count, v.hash, v.has_bytes, "
    "v.is_guess";

Value value_from(const Statement& row) {
  return {.id = row.integer(0),
          .dtype = decode_dtype(row.text(1)),
          .shape = decode_shape(row.text(2)),
          .stats = {.min = row.real(3),
                    .max = row.real(4),
                    .mean = row.real(5),
                    .nan_count = checked_amount(row.integer(6)),
                    .inf_count = checked_amount(row.integer(7)),
                    .zero_count = row.integer(8),
                    .hash = static_cast<uint64_t>(row.integer(9))},
          .has_bytes = row.integer(10) != 0,
          .is_guess = row.integer(11) != 0};
}

Moment moment_from(int64_t code) { return code != 0 ? Moment::After : Moment::Before; }

template <typename... Args>
std::vector<Snapshot> select_snapshots(const Database& database, std::string_view clauses, const Args&... args) {
  const std::string sql = fmt::format(
      "SELECT {}, s.pass, s.slot, s.moment FROM snapshot s JOIN value v ON v.id = s.value {}", kValueColumns, clauses);
  std::vector<Snapshot> snapshots;
  for (Statement row = database.query(sql.c_str(), args...); row.step();)
    snapshots.push_back({row.integer(12), row.integer(13), moment_from(row.integer(14)), value_from(row)});
  return snapshots;
}

}  // namespace

struct Reader::State {
  State(const std::string& path, bool is_for_one_thread)
      : version(prepare_capture(path)),
        connection(open_capture(path, version, is_for_one_thread)),
        database(*connection),
        catalog(load_catalog(database)) {}

  uint32_t version;  // Of the file.
  std::shared_ptr<const Database> connection;
  const Database& database;
  Catalog catalog;
  StackReader stacks{database};
  Id scanned_run = 0;
  std::array<std::shared_ptr<const ScannedPasses>, 2> scanned_halves;

  void read_run(Id run, Id first, Id last, const ScannedPasses::Visit& visit) const {
    read_passes(database, catalog, first, last, [&](const Pass& pass) {
      if (pass.run == run) visit(pass);
    });
  }

  std::mutex spare_mutex;
  std::shared_ptr<const Database> spare;  // What connect() gave last.

  // The lists that were read lately, by id.
  std::mutex bindings_mutex;
  std::unordered_map<Id, std::vector<Binding>> binding_lists;
  size_t cached_bindings = 0;
};

Reader::Reader(const std::string& path) : state_(std::make_unique<State>(path, false)) {}
Reader::Reader(const std::string& path, Unshared /*tag*/) : state_(std::make_unique<State>(path, true)) {}
Reader::~Reader() = default;

const std::string& Reader::path() const { return state_->database.path(); }
const std::vector<std::pair<std::string, std::string>>& Reader::info() const { return state_->catalog.info; }
const std::vector<std::string>& Reader::notices() const { return state_->catalog.notices; }
const std::vector<Loss>& Reader::losses() const { return state_->catalog.losses; }
const std::vector<Process>& Reader::processes() const { return state_->catalog.processes; }
const std::vector<ProcessDevice>& Reader::devices() const { return state_->catalog.devices; }
const std::vector<Node>& Reader::nodes() const { return state_->catalog.nodes; }
const std::vector<Group>& Reader::groups() const { return state_->catalog.groups; }
const std::vector<Kernel>& Reader::kernels() const { return state_->catalog.kernels; }
const std::vector<PlannedTensor>& Reader::tensors() const { return state_->catalog.tensors; }
const std::vector<Launch>& Reader::launches() const { return state_->catalog.launches; }
const std::vector<Run>& Reader::runs() const { return state_->catalog.runs; }

const std::vector<Queue>& Reader::queues() const { return state_->catalog.queues; }

const Node& Reader::node(Id id) const { return by_id(nodes(), id, "node"); }
const Group& Reader::group(Id id) const { return by_id(groups(), id, "group"); }
const Kernel& Reader::kernel(Id id) const { return by_id(kernels(), id, "kernel"); }
const PlannedTensor& Reader::tensor(Id id) const { return by_id(tensors(), id, "tensor"); }
const Launch& Reader::launch(Id id) const { return by_id(launches(), id, "launch"); }
const Run& Reader::run(Id id) const { return by_id(runs(), id, "run"); }
const std::vector<TensorUse>& Reader::uses(Id tensor) const { return by_id(state_->catalog.uses, tensor, "tensor"); }

std::string Reader::info(std::string_view key) const {
  for (const auto& [name, value] : info()) {
    if (name == key) return value;
  }
  return {};
}

const PlannedTensor* Reader::find_tensor(std::string_view name) const {
  const auto found = std::ranges::find(tensors(), name, &PlannedTensor::name);
  return found == tensors().end() ? nullptr : &*found;
}

const Quantisation* Reader::quantisation(Id tensor) const {
  const auto found = state_->catalog.quantisations.find(tensor);
  return found == state_->catalog.quantisations.end() ? nullptr : &found->second;
}

Pass Reader::pass(Id id) const {
  const std::vector<Pass> found = passes(id, id);
  if (found.empty()) throw bad_input("the capture has no pass {}; `warpglass passes` lists them", id);
  return found.front();
}

std::vector<Pass> Reader::passes(Id first, Id last) const {
  std::vector<Pass> found;
  read_passes(state_->database, state_->catalog, first, last, [&](const Pass& pass) { found.push_back(pass); });
  return found;
}

int64_t Reader::timed_record_count() const {
  Statement row = state_->database.query(
      "SELECT total(id) FROM (SELECT max(id) AS id FROM pass UNION ALL SELECT max(id) FROM event UNION ALL "
      "SELECT max(id) FROM label)");
  return row.step() ? row.integer(0) : 0;
}

void Reader::share_passes(Reader& one, Reader& other, Id run, const std::function<void()>& on_block) {
  constexpr Id kPassesPerBlock = 16384;
  const auto keep = [&](const Reader& reader, Id first, Id last) {
    return std::make_shared<const ScannedPasses>([&](const ScannedPasses::Visit& take) {
      reader.state_->read_run(run, first, last, [&](const Pass& pass) {
        if (&reader == &one && pass.id % kPassesPerBlock == 0) on_block();
        take(pass);
      });
    });
  };
  const auto [first, last] = by_id(one.state_->catalog.pass_ranges, run, "run");
  const Id middle = std::midpoint(first, last);
  auto later = std::async(std::launch::async, keep, std::cref(other), middle + 1, last);
  const std::array halves{keep(one, first, middle), later.get()};
  if (!halves[0]->is_whole() || !halves[1]->is_whole()) return;
  for (Reader* reader : {&one, &other})
    std::tie(reader->state_->scanned_run, reader->state_->scanned_halves) = std::tie(run, halves);
}

void Reader::for_each_pass(Id run, const std::function<void(const Pass&)>& visit) const {
  const auto [first, last] = by_id(state_->catalog.pass_ranges, run, "run");
  if (run != state_->scanned_run) return state_->read_run(run, first, last, visit);
  for (const auto& half : state_->scanned_halves) half->scan(visit);
}

void Reader::for_each_label(Id run, const std::function<void(const Label&)>& visit) const {
  for (Statement row = state_->database.query(
           "SELECT name, depth, start_ns, duration_ns, queue FROM label WHERE run = ? ORDER BY id", run);
       row.step();) {
    visit({.run = run,
           .name = row.text(0),
           .depth = checked_amount(row.integer(1)),
           .start_ns = checked_amount(row.integer(2)),
           .duration_ns = checked_amount(row.integer(3)),
           .queue = row.integer(4)});
  }
}

void Reader::for_each_event(Id run, const std::function<void(const Event&)>& visit) const {
  const auto [first, last] = by_id(state_->catalog.pass_ranges, run, "run");
  read_events(state_->database, run, first, last, visit);
}

Scope Reader::scope(Id id) const {
  Statement row = state_->database.query("SELECT parent, kind, name, path, forward, node FROM scope WHERE id = ?", id);
  if (!row.step()) throw bad_input("the capture has no scope {}", id);
  if (row.integer(0) < 0 || row.integer(0) >= id)
    throw bad_input("the capture is damaged: its scope {} lies inside a later one", id);
  return {.id = id,
          .parent = row.integer(0),
          .kind = decode_scope_kind(row.text(1)),
          .name = row.text(2),
          .path = row.text(3),
          .forward = row.integer(4),
          .node = row.integer(5) == 0 ? 0 : node(row.integer(5)).id};
}

bool Reader::has_scopes(ScopeKind kind) const {
  return state_->database.query("SELECT 1 FROM scope WHERE kind = ?", name_of(kind)).step();
}

Stack Reader::stack(Id id) const { return state_->stacks.read(id); }

Arguments Reader::arguments(const Pass& pass) const { return read_arguments(state_->database, pass.arguments); }

std::vector<Binding> Reader::binding_list(Id list) const {
  constexpr size_t kMostCachedBindings = 32768;
  const std::scoped_lock lock(state_->bindings_mutex);
  if (const auto found = state_->binding_lists.find(list); found != state_->binding_lists.end()) return found->second;
  std::vector<Binding> found = read_bindings(state_->database, list);
  for (const Binding& binding : found) {
    if (binding.tensor != 0) by_id(tensors(), binding.tensor, "tensor");
  }
  if (state_->cached_bindings > kMostCachedBindings) {
    state_->binding_lists.clear();
    state_->cached_bindings = 0;
  }
  state_->cached_bindings += found.size() + 1;
  return state_->binding_lists[list] = std::move(found);
}

std::vector<Binding> Reader::bindings(const Pass& pass) const { return binding_list(pass.bindings); }
std::vector<Binding> Reader::bindings(const Launch& launch) const { return binding_list(launch.bindings); }

std::optional<Binding> Reader::binding(const Pass& pass, int64_t slot) const {
  return binding_at(bindings(pass), slot);
}

std::optional<Binding> Reader::binding(const Launch& launch, int64_t slot) const {
  return binding_at(bindings(launch), slot);
}

Buffer Reader::buffer(Id id) const {
  Statement row = state_->database.query("SELECT name, size FROM buffer WHERE id = ?", id);
  if (!row.step()) throw bad_input("the capture has no buffer {}", id);
  return {id, row.text(0), checked_amount(row.integer(1))};
}

bool Reader::has_buffers() const { return state_->database.query("SELECT 1 FROM buffer").step(); }

void Reader::for_each_buffer(const std::function<void(const Buffer&)>& visit) const {
  for (Statement row = state_->database.query("SELECT id, name, size FROM buffer ORDER BY id"); row.step();)
    visit({row.integer(0), row.text(1), checked_amount(row.integer(2))});
}

std::vector<std::string> Reader::command(std::string_view key) const {
  Statement row = state_->database.query("SELECT words FROM command WHERE key = ?", key);
  return decode_words(row.step() ? row.text(0) : "");
}

std::shared_ptr<const Database> Reader::connect() const {
  // A temporary copy has no name to open it by.
  if (state_->version != kFormatVersion) return state_->connection;
  // Each new connection parses the schema, so one that nobody holds is used again.
  const std::scoped_lock lock(state_->spare_mutex);
  if (state_->spare.use_count() != 1) state_->spare = std::make_shared<const Database>(path(), Database::Mode::Read);
  return state_->spare;
}

std::vector<ByteRange> Reader::changes(Id pass, int64_t slot) const {
  std::vector<ByteRange> ranges;
  for (Statement row = state_->database.query(
           "SELECT start, size FROM change WHERE pass = ? AND slot = ? ORDER BY start", pass, slot);
       row.step();)
    ranges.push_back({checked_amount(row.integer(0)), checked_amount(row.integer(1))});
  return ranges;
}

std::vector<Code> Reader::code(Id kernel) const {
  std::vector<Code> stages;
  for (Statement row = state_->database.query(
           "SELECT stage, content, typeof(content) = 'blob' FROM code c JOIN listing l ON l.id = c.listing "
           "WHERE kernel = ? ORDER BY c.id",
           kernel);
       row.step();) {
    stages.push_back({row.text(0), row.text(1), row.integer(2) != 0});
  }
  return stages;
}

std::vector<Term> Reader::definition(Id group) const {
  constexpr size_t kMostNumbers = 65536;
  std::vector<Term> terms;
  for (Statement row =
           state_->database.query("SELECT primitive, parameters, operands, dtype, shape, node, name, tensor, "
                                  "bytes FROM term WHERE node_group = ? ORDER BY place",
                                  group);
       row.step();) {
    terms.push_back({.primitive = row.text(0),
                     .parameters = decode_integers(row.text(1), kMostNumbers),
                     .operands = decode_integers(row.text(2), kMostNumbers),
                     .dtype = decode_dtype(row.text(3)),
                     .shape = decode_shape(row.text(4)),
                     .node = row.integer(5) == 0 ? 0 : node(row.integer(5)).id,
                     .name = row.text(6),
                     .tensor = row.integer(7) == 0 ? 0 : tensor(row.integer(7)).id,
                     .bytes = row.text(8)});
  }
  return terms;
}

std::vector<Snapshot> Reader::snapshots(Id pass) const {
  const Pass asked = this->pass(pass);
  std::vector<Snapshot> own = select_snapshots(state_->database, "WHERE s.pass = ? ORDER BY s.slot, s.moment", pass);
  if (!own.empty() || std::ranges::count(runs(), RunKind::Values, &Run::kind) == 0) return own;
  return select_snapshots(
      state_->database,
      "WHERE s.pass = (SELECT p.id FROM snapshot t CROSS JOIN pass p ON p.id = t.pass JOIN run r ON r.id = p.run "
      "WHERE t.launch = ? AND p.id - p.step_base = ? AND r.kind = 'values') ORDER BY s.slot, s.moment",
      asked.launch, asked.step);
}

std::optional<Snapshot> Reader::snapshot(Id pass, int64_t slot, Moment moment) const {
  const std::optional<Binding> bound = binding(this->pass(pass), slot);
  const bool only_read = bound && !bound->written;
  std::optional<Snapshot> found;
  for (const Snapshot& candidate : snapshots(pass)) {
    if (candidate.slot != slot) continue;
    if (candidate.moment == moment) return candidate;
    if (only_read) found = candidate;
  }
  return found;
}

std::optional<Snapshot> Reader::tensor_snapshot(Id tensor) const {
  std::vector<TensorUse> candidates = uses(tensor);
  const auto readers = std::stable_partition(candidates.begin(), candidates.end(), std::mem_fn(&TensorUse::written));
  std::reverse(candidates.begin(), readers);
  for (const TensorUse& use : candidates) {
    const std::vector<Snapshot> found = select_snapshots(
        state_->database, "WHERE s.launch = ? AND s.slot = ? AND (s.moment OR NOT ?) ORDER BY s.pass, s.moment LIMIT 1",
        use.launch, use.slot, use.written);
    if (!found.empty()) return found.front();
  }
  return std::nullopt;
}

Value Reader::value(Id id) const {
  Statement row = state_->database.query(fmt::format("SELECT {} FROM value v WHERE id = ?", kValueColumns).c_str(), id);
  if (!row.step()) throw bad_input("the capture has no value {}", id);
  return value_from(row);
}

std::vector<Fault> Reader::faults() const {
  std::multimap<Id, Fault::Operand> operands;
  for (Statement row = state_->database.query("SELECT fault, name, value FROM operand ORDER BY id"); row.step();)
    operands.insert({row.integer(0), {row.text(1), row.real(2)}});
  std::multimap<Id, std::vector<std::string>> fixes;
  for (Statement row = state_->database.query("SELECT fault, words FROM fix ORDER BY id"); row.step();)
    fixes.emplace(row.integer(0), decode_words(row.text(1)));
  std::vector<Fault> faults;
  for (Statement row =
           state_->database.query("SELECT id, kind, severity, pass, slot, moment, element, node, tensor, place, count, "
                                  "detail, advice FROM fault ORDER BY pass, moment, id");
       row.step();) {
    Fault fault{.id = row.integer(0),
                .kind = row.text(1),
                .severity = static_cast<Severity>(std::clamp<int64_t>(row.integer(2), 0, 2)),
                .pass = row.integer(3),
                .slot = row.integer(4),
                .moment = moment_from(row.integer(5)),
                .node = row.integer(7) == 0 ? 0 : node(row.integer(7)).id,
                .tensor = row.text(8),
                .count = row.integer(10),
                .detail = row.text(11),
                .advice = row.text(12)};
    if (row.integer(6) >= 0) fault.element = row.integer(6);
    if (!row.text(9).empty()) fault.index = decode_shape(row.text(9));
    for (auto [operand, end] = operands.equal_range(fault.id); operand != end; ++operand)
      fault.operands.push_back(operand->second);
    for (auto [fix, end] = fixes.equal_range(fault.id); fix != end; ++fix) fault.fixes.push_back(fix->second);
    faults.push_back(std::move(fault));
  }
  return faults;
}

std::vector<Comparison> Reader::comparisons() const {
  std::vector<Comparison> comparisons;
  for (Statement row = state_->database.query("SELECT pass, slot, local_error, accumulated_error, local_reference, "
                                              "accumulated_reference FROM comparison ORDER BY pass, slot");
       row.step();) {
    comparisons.push_back({row.integer(0), row.integer(1), row.real(2), row.real(3), row.integer(4), row.integer(5)});
  }
  return comparisons;
}

bool Reader::has_snapshots() const { return state_->database.query("SELECT 1 FROM snapshot").step(); }

void Reader::read_bytes(const Value& value, int64_t offset, std::span<std::byte> out) const {
  if (value.source) return (*value.source)(offset, out);
  if (!value.has_bytes)
    throw bad_input("only the statistics of this tensor were kept; run again with --buffers all, or a larger --budget");
  // The caller's type and shape may be another reading of the bytes.
  Statement row = state_->database.query("SELECT dtype, shape FROM value WHERE id = ?", value.id);
  const int64_t size =
      row.step() ? size_in_bytes(decode_dtype(row.text(0)), element_count(decode_shape(row.text(1)))) : 0;
  if (offset < 0 || offset > size - std::ssize(out)) {
    throw bad_input("cannot read {} bytes at offset {} of a tensor of {}", out.size(), offset, size);
  }
  read_chunks(state_->database, value.id, size, offset, out);
}

}  // namespace wg::capture
