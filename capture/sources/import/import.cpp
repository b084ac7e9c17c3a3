#include "capture/sources/import/import.h"

#include <algorithm>

#include "capture/recorders/cuda/signature.h"
#include "capture/sources/import/event_fields.h"
#include "capture/sources/import/file_kinds.h"
#include "capture/sources/import/memory_snapshot.h"
#include "capture/sources/import/nesting.h"
#include "capture/sources/import/relay.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

// Gives each staged kernel its launch, scope and stack.
class PassWriter {
 public:
  PassWriter(Staging& staging, Origins& origins, Writer& writer, Id run)
      : staging_(staging), origins_(origins), writer_(writer), run_(run), kernels_(staging.kernels.size()) {}

  void write(const Progress& progress) {
    constexpr int64_t kPassesPerReport = 16384;
    int64_t step = 0;
    int64_t first_ns = 0;
    int64_t end_ns = 0;
    staging_.for_each_kernel([&](const StagedKernel& kernel) {
      if (step % kPassesPerReport == 0) progress("Writing passes", 0, 0);
      const Pass pass = write_pass(kernel, step++);
      if (step == 1) first_ns = pass.start_ns;
      end_ns = std::max(end_ns, pass.start_ns + pass.duration_ns);
    });
    writer_.set_run_duration(run_, end_ns - first_ns);
  }

 private:
  struct WrittenKernel {
    Id id = 0;
    std::string short_name;
  };

  Pass write_pass(const StagedKernel& kernel, int64_t step) {
    CallTree& tree = staging_.tree;
    Origin origin = origins_.of_kernel(kernel);
    const CallTree::Node scope = kernel.scope != 0 ? kernel.scope : origin.scope;
    const Id arguments = arguments_of(origin.inputs + kernel.figures);
    const Pass pass{.run = run_,
                    .step = step,
                    .launch = launch_of(kernel, kernel.group.empty() ? tree.label_of(scope) : kernel.group, arguments),
                    .queue = kernel.lane,
                    .start_ns = kernel.start_ns - staging_.origin_ns,
                    .duration_ns = kernel.duration_ns,
                    .disturbed = kernel.disturbed,
                    .correlation = kernel.correlation != 0 ? kernel.correlation : origin.correlation,
                    .scope = tree.write_scope(writer_, scope),
                    .stack = tree.write_stack(writer_, kernel.stack != 0 ? kernel.stack : origin.stack),
                    .arguments = arguments};
    writer_.add_pass(pass);
    // A plain span that is linked to a kernel is thereby known to be its call.
    if (!origin.call.name.empty() && std::exchange(last_call_, pass.correlation) != pass.correlation) {
      origin.call.run = run_;
      origin.call.kind = "launch";
      origin.call.correlation = pass.correlation;
      writer_.add_event(origin.call);
    }
    return pass;
  }

  Id arguments_of(const std::string& packed) {
    constexpr size_t kMostRemembered = 65536;
    if (packed.empty()) return 0;
    if (arguments_.size() == kMostRemembered) arguments_.clear();
    Id& id = arguments_[std::hash<std::string>()(packed)];
    if (id == 0) id = writer_.add_arguments({.values = unpack_values(packed)});
    return id;
  }

  const WrittenKernel& kernel_at(int64_t number) {
    WrittenKernel& written = kernels_[number];
    if (written.id != 0) return written;
    Kernel& kernel = staging_.kernels[number];
    kernel.short_name =
        kernel.api == "cuda" || kernel.api == "hip" ? cuda_recorder::short_name_of(kernel.name) : kernel.name;
    written = {writer_.add_kernel(kernel), kernel.short_name};
    return written;
  }

  Id group_of(const std::string& name, bool is_label) {
    constexpr size_t kMostGroupBytes = size_t{32} << 20;
    Id& id = groups_[{name, is_label}];
    if (id != 0) return id;
    group_bytes_ += 2 * sizeof(Group) + name.size();
    if (group_bytes_ > kMostGroupBytes) throw bad_input("the distinct names of the trace's operators take over 32 MiB");
    Group group{.name = name, .kind = is_label ? "label" : "kernel"};
    if (is_label) group.nodes.push_back(writer_.add_node({.name = name, .op = name}));
    return id = writer_.add_group(group);
  }

  Id launch_of(const StagedKernel& run, std::string_view label, Id arguments) {
    constexpr size_t kMostLaunches = 1'000'000;
    const WrittenKernel& kernel = kernel_at(run.kernel);
    const Id group = group_of(label.empty() ? kernel.short_name : std::string(label), !label.empty());
    // A pass with no arguments would show those of its launch.
    Id& id = launches_[{kernel.id, group, run.grid.x, run.grid.y, run.grid.z, arguments != 0 ? 1 : 0}];
    if (launches_.size() > kMostLaunches) throw bad_input("the trace has over {} distinct launches", kMostLaunches);
    if (id == 0) id = writer_.add_launch({0, group, kernel.id, kernel.short_name, run.grid, arguments});
    return id;
  }

  Staging& staging_;
  Origins& origins_;
  Writer& writer_;
  Id run_;
  size_t group_bytes_ = 0;
  int64_t last_call_ = 0;
  std::vector<WrittenKernel> kernels_;
  std::map<std::pair<std::string, bool>, Id> groups_;
  std::map<std::array<int64_t, 6>, Id> launches_;
  std::unordered_map<size_t, Id> arguments_;  // By the hash of their packed form.
};

// One thread reads while another stages.
std::optional<std::string> stage_trace(const std::string& path, Staging& staging, const Progress& progress) {
  Relay<TraceEvent> events([&](TraceEvent& event) {
    staging.add(event);
    event.clear();
  });
  std::optional<std::string> fault = read_any_trace(
      path, [&](TraceEvent& event) { std::swap(events.next(bytes_of(event)), event); }, progress);
  events.finish();
  return fault;
}

void write_run(Staging& staging, Writer& writer, const Progress& progress) {
  Leaves leaves = Leaves::None;
  if (staging.kernels.empty()) leaves = staging.lanes.find_devices_by_name() ? Leaves::OnDevices : Leaves::All;
  const std::string api = staging.kernels.empty() ? "" : staging.kernels.front().api;
  if (!api.empty()) writer.set_info("api", api);
  const Id run = writer.add_run(RunKind::Recorded, 0);
  staging.lanes.write(writer, api);

  Origins origins(staging);
  nest_spans(staging, leaves, origins, writer, run, progress);
  if (const int64_t count = origins.finish(); count > 0) {
    writer.add_loss({"trace_links", count,
                     "ids of the trace are used by several processes, so their kernels have no operator; import each "
                     "process's own trace"});
  }
  if (leaves == Leaves::All && !staging.kernels.empty())
    writer.add_notice("the trace has no GPU kernels, so its innermost spans stand as the passes");
  if (staging.tree.refusals() > 0) {
    writer.add_loss({"scopes", staging.tree.refusals(),
                     "spans of the trace are too deep or too varied to be kept as scopes or frames, so their kernels "
                     "count towards what is around them"});
  }
  PassWriter(staging, origins, writer, run).write(progress);
}

}  // namespace

void import_trace(const TraceOptions& options, const Progress& progress,
                  const std::function<void(const std::string& path)>& written) {
  if (is_capture_file(options.trace_path)) throw bad_input("{} is a capture already", options.trace_path);
  if (may_be_memory_snapshot(options.trace_path)) {
    import_memory_snapshot(options, progress);
    if (written) written(options.capture_path);
    return;
  }
  check_output_path(options.capture_path, options.force);
  Staging staging;
  const std::optional<std::string> fault = stage_trace(options.trace_path, staging, progress);
  staging.finish();
  if (staging.origin_ns == INT64_MAX) {
    if (fault) throw bad_input("{} holds no span of time that can be read, since {}", options.trace_path, *fault);
    throw bad_input("{} holds no span of time: no kernel, call or range", options.trace_path);
  }

  std::optional<Writer> open_writer;
  Writer& writer = open_writer.emplace(options.capture_path, options.force);
  writer.set_info("source", "trace");
  writer.set_info("trace", options.trace_path);
  writer.set_command("command", options.command);
  for (const auto& [what, count] : staging.losses) writer.add_loss({what.first, count, what.second});
  if (fault) writer.add_loss({"trace", 1, "the rest of the trace is missing, since " + *fault});
  write_run(staging, writer, naming_capture(progress, writer.current_path()));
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
