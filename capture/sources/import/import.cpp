#include "capture/sources/import/import.h"

#include <algorithm>

#include "capture/recorders/cuda/signature.h"
#include "capture/sources/import/staging.h"
#include "capture/store/writer.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr int64_t kRecordsPerReport = 16384;

// As in the toolkit's occupancy calculator. A trace gives the device's other limits, but not this.
int64_t blocks_per_multiprocessor(int64_t capability) {
  if (capability == 75 || (capability > 80 && capability < 89)) return 16;
  return capability == 89 || capability == 101 || capability == 110 || capability / 10 == 12 ? 24 : 32;
}

void write_device(Writer& writer, const Staging& staging) {
  const auto found = staging.devices.find(staging.device_in_use);
  if (found == staging.devices.end()) return;
  const TraceEvent& device = found->second;
  writer.set_info("device", device.argument({"name"}));
  const auto set = [&](std::string_view key, int64_t value) {
    if (value > 0) writer.set_info(key, std::to_string(value));
  };
  const auto number = [&](std::string_view name) { return whole_number(device.argument({name})) % (int64_t{1} << 40); };
  set("multiprocessors", number("numSms"));
  // The rest is for NVIDIA's way of filling a multiprocessor.
  if (number("warpSize") != 32) return;
  const int64_t capability = 10 * number("computeMajor") + number("computeMinor");
  set("threads_per_multiprocessor", number("maxThreadsPerMultiprocessor"));
  set("registers_per_multiprocessor", number("regsPerMultiprocessor"));
  set("shared_bytes_per_multiprocessor", number("sharedMemPerMultiprocessor"));
  set("blocks_per_multiprocessor", blocks_per_multiprocessor(capability));
  set("reserved_shared_bytes_per_block", capability >= 80 ? 1024 : 0);
}

Arguments arguments_of(std::string_view lines) {
  Arguments arguments;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find('\n'));
    arguments.values.emplace_back(line.substr(0, line.find('\t')), line.substr(line.find('\t') + 1));
    lines.remove_prefix(line.size() + 1);
  }
  return arguments;
}

class Importer {
 public:
  Importer(Staging& staging, Writer& writer, const Progress& progress)
      : staging_(staging), writer_(writer), progress_(progress), run_(writer.add_run(RunKind::Recorded, 0)) {
    for (const Staging::Lane& lane : staging.lanes) writer.add_queue(staging.queue_of(lane));
    staging.database.execute(
        "CREATE TABLE origin (link, id, operator, inputs, name, lane, start, duration, process, "
        "PRIMARY KEY (link, id)) WITHOUT ROWID");
  }

  // Thread by thread, in which each span lies inside those that are still open.
  void write_spans() {
    takes_leaves_ = staging_.kernels.empty();
    for (Statement row = staging_.database.query(
             "SELECT lane, start, duration, role, kind, name, correlation, external, bytes, inputs FROM span "
             "ORDER BY lane, start, duration DESC, rowid");
         row.step();) {
      report("Linking operators");
      const Label label{run_, row.text(5), 0, row.integer(1) - staging_.origin_ns, row.integer(2), row.integer(0)};
      lane_ = label.queue;
      while (!open_.empty() && !holds(open_.back().label, label)) close();
      if (row.integer(3) == Staging::kFlowStart) {
        if (!open_.empty()) add_origin(kByFlow, row.integer(6), &open_.back().label);
      } else if (row.integer(3) == Staging::kEvent) {
        writer_.add_event({run_, row.text(4), label.name, label.queue, label.start_ns, label.duration_ns,
                           row.integer(8), row.integer(6)});
        if (!staging_.lanes[label.queue].is_device) add_origin(kByCorrelation, row.integer(6));
      } else {
        open({label, row.text(9), row.integer(3) == Staging::kOperator});
        add_origin(kByExternalId, row.integer(7));
        add_origin(kByCorrelation, row.integer(6), &label);
      }
    }
    while (!open_.empty()) close();
    if (Statement row = staging_.database.query("SELECT count(*) FROM origin WHERE process IS NULL");
        row.step() && row.integer(0) > 0) {
      writer_.add_loss({"trace_links", row.integer(0),
                        "ids of the trace are used by several processes, so their kernels have no operator; import "
                        "each process's own trace"});
    }
    if (takes_leaves_ && !staging_.kernels.empty())
      writer_.add_notice("the trace has no GPU kernels, so its innermost spans stand as the passes");
  }

  void write_passes() {
    for (Kernel kernel : staging_.kernels) {
      kernel.short_name = kernel.api == "cuda" ? cuda_recorder::short_name_of(kernel.name) : kernel.name;
      writer_.add_kernel(kernel);
      short_names_.push_back(kernel.short_name);
    }
    int64_t step = 0;
    int64_t first_ns = 0;
    int64_t end_ns = 0;
    for (Statement row = staging_.database.query(
             "SELECT k.lane, k.start, k.duration, k.kernel, k.x, k.y, k.z, k.disturbed, "
             "  coalesce(nullif(k.operator, ''), e.operator, c.operator, ''), "
             "  coalesce(e.inputs, c.inputs, '') || k.figures, k.correlation, c.id, c.name, c.lane, c.start, "
             "c.duration "
             "FROM (SELECT * FROM kernel_run ORDER BY start, rowid LIMIT -1) k "
             "LEFT JOIN origin e ON e.link = ?1 AND e.id = k.external "
             "LEFT JOIN origin c ON c.link = iif(k.correlation, ?2, ?3) AND c.id = iif(k.correlation, k.correlation, "
             "  (SELECT flow FROM flow_end f WHERE f.lane = k.lane AND f.start BETWEEN k.start AND k.start + "
             "k.duration))",
             kByExternalId, kByCorrelation, kByFlow);
         row.step();) {
      report("Writing passes");
      const Pass pass{.run = run_,
                      .step = step++,
                      .launch = launch_of(row.integer(3), {row.integer(4), row.integer(5), row.integer(6)}, row.text(8),
                                          row.text(9)),
                      .queue = row.integer(0),
                      .start_ns = row.integer(1) - staging_.origin_ns,
                      .duration_ns = row.integer(2),
                      .disturbed = row.integer(7) != 0,
                      .correlation = row.integer(10) != 0 ? row.integer(10) : row.integer(11)};
      writer_.add_pass(pass);
      // A plain span that is linked to a kernel is thereby known to be its call.
      if (!row.bytes(12).empty() && std::exchange(last_call_, pass.correlation) != pass.correlation) {
        writer_.add_event(
            {run_, "launch", row.text(12), row.integer(13), row.integer(14), row.integer(15), 0, pass.correlation});
      }
      if (step == 1) first_ns = pass.start_ns;
      end_ns = std::max(end_ns, pass.start_ns + pass.duration_ns);
    }
    writer_.set_run_duration(run_, end_ns - first_ns);
  }

 private:
  // The ways in which a kernel names where it came from.
  static constexpr int64_t kByExternalId = 0;
  static constexpr int64_t kByCorrelation = 1;
  static constexpr int64_t kByFlow = 2;
  static constexpr size_t kDeepest = 1024;
  static constexpr size_t kMostGroupBytes = size_t{32} << 20;
  static constexpr size_t kMostLaunches = 1'000'000;

  struct Open {
    Label label;
    std::string inputs;
    bool is_operator = false;
    bool is_leaf = true;
  };

  // By its middle, since two clocks can let a call outlast its operator a little.
  static bool holds(const Label& outer, const Label& inner) {
    const int64_t end_ns = outer.start_ns + outer.duration_ns;
    return outer.queue == inner.queue &&
           (inner.duration_ns < 0 ? inner.start_ns <= end_ns : inner.start_ns + inner.duration_ns / 2 < end_ns);
  }

  void report(std::string_view stage) {
    if (done_++ % kRecordsPerReport == 0) progress_(stage, 0, 0);
  }

  void open(Open span) {
    if (open_.size() == kDeepest) close();
    span.is_leaf = span.is_operator && span.label.duration_ns > 0;
    if (!open_.empty() && span.is_leaf) open_.back().is_leaf = false;
    span.label.depth = std::ssize(open_);
    open_.push_back(std::move(span));
  }

  void close() {
    const Open span = std::move(open_.back());
    open_.pop_back();
    if (!takes_leaves_ || !span.is_leaf) return writer_.add_label(span.label);
    staging_.add_leaf(span.label.queue, span.label.start_ns + staging_.origin_ns, span.label.duration_ns,
                      span.label.name, open_.empty() ? "" : open_.back().label.name);
  }

  // With a `call`, that span made the link, and the operator is one around it if there is any.
  void add_origin(int64_t link, int64_t id, const Label* call = nullptr) {
    if (id == 0 || takes_leaves_) return;
    auto inner = std::find_if(open_.rbegin() + (call != nullptr && open_.size() > 1 ? 1 : 0), open_.rend(),
                              std::mem_fn(&Open::is_operator));
    const Open none;
    const Open& around = inner == open_.rend() ? none : *inner;
    const Label& made = call != nullptr ? *call : none.label;
    // Each process counts for itself, and a kernel does not say which one launched it.
    staging_.database.write(
        "INSERT INTO origin VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
        "SET operator = '', inputs = '', name = '', process = NULL WHERE process != excluded.process",
        link, id, around.label.name, around.inputs, made.name, made.queue, made.start_ns, made.duration_ns,
        staging_.lanes[lane_].process);
  }

  Id group_of(const std::string& name, bool is_operator) {
    Id& id = groups_[{name, is_operator}];
    if (id != 0) return id;
    group_bytes_ += 2 * sizeof(Group) + name.size();
    if (group_bytes_ > kMostGroupBytes) throw bad_input("the distinct names of the trace's operators take over 32 MiB");
    Group group{.name = name, .kind = is_operator ? "label" : "kernel"};
    if (is_operator) group.nodes.push_back(writer_.add_node({.name = name, .op = name}));
    return id = writer_.add_group(group);
  }

  Id launch_of(int64_t kernel, const Extent& grid, const std::string& operator_name, const std::string& arguments) {
    const std::string& name = short_names_[kernel];
    const Id group = group_of(operator_name.empty() ? name : operator_name, !operator_name.empty());
    Id& id = launches_[std::hash<std::string>()(
        fmt::format("{} {} {} {} {} {}", kernel, group, grid.x, grid.y, grid.z, arguments))];
    if (launches_.size() > kMostLaunches) throw bad_input("the trace has over {} distinct launches", kMostLaunches);
    if (id == 0)
      id = writer_.add_launch({0, group, kernel + 1, name, grid, writer_.add_arguments(arguments_of(arguments))});
    return id;
  }

  Staging& staging_;
  Writer& writer_;
  const Progress& progress_;
  Id run_;
  int64_t done_ = 0;
  int64_t lane_ = 0;
  size_t group_bytes_ = 0;
  bool takes_leaves_ = false;
  std::vector<Open> open_;
  int64_t last_call_ = 0;
  std::vector<std::string> short_names_;
  std::map<std::pair<std::string, bool>, Id> groups_;
  std::unordered_map<size_t, Id> launches_;
};

}  // namespace

void import_trace(const TraceOptions& options, const Progress& progress,
                  const std::function<void(const std::string& path)>& written) {
  if (is_capture_file(options.trace_path)) throw bad_input("{} is a capture already", options.trace_path);
  check_output_path(options.capture_path, options.force);
  Staging staging;
  const std::optional<std::string> fault = read_trace(
      options.trace_path, [&](const TraceEvent& event) { staging.add(event); }, progress);
  staging.finish();
  if (staging.origin_ns == INT64_MAX) {
    throw bad_input("{} holds no span of time, which is an event with \"ph\" X, or B and E{}", options.trace_path,
                    fault ? "; " + *fault : "");
  }

  std::optional<Writer> open_writer;
  Writer& writer = open_writer.emplace(options.capture_path, options.force);
  writer.set_info("source", "trace");
  writer.set_info("trace", options.trace_path);
  writer.set_info("command", options.command);
  if (!staging.kernels.empty()) writer.set_info("api", staging.kernels.front().api);
  write_device(writer, staging);
  for (const auto& [what, count] : staging.losses) writer.add_loss({what.first, count, what.second});
  if (fault) writer.add_loss({"trace", 1, "the rest of the trace is missing, since " + *fault});
  const Progress writing = naming_capture(progress, writer.current_path());
  Importer importer(staging, writer, writing);
  importer.write_spans();
  importer.write_passes();
  // An incomplete capture never takes an older one's place.
  const std::string path = fault ? writer.current_path() : options.capture_path;
  fault ? open_writer.reset() : writer.finish();
  if (written) written(path);
  if (fault) {
    throw bad_input("{} cannot be read to its end, since {}; what comes before is in {}, marked incomplete",
                    options.trace_path, *fault, path);
  }
}

}  // namespace wg::capture
