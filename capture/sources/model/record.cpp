#include "capture/sources/model/record.h"

#include <algorithm>
#include <chrono>

#include "capture/sources/model/ceilings.h"
#include "capture/sources/model/loading.h"
#include "capture/sources/model/tuning.h"
#include "capture/sources/model/values.h"
#include "capture/store/own_process.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::capture {
namespace {

using namespace std::chrono_literals;

bool is_software(const DeviceInfo& device) { return device.kind == "software" || device.api == "cpu"; }

// A software device takes seconds to compile and run such a model, and the reference a fraction of that.
bool is_slow_in_software(const Graph& graph) {
  constexpr double kMostProducts = 2e8;
  constexpr int64_t kMostWeights = 4'000'000;
  double products = 0;
  int64_t weights = 0;
  for (const wg::Value& value : graph.values) {
    if (value.is<Constant>()) weights += value.count();
    if (value.is<MatMul>() || value.is<Conv>())
      products += static_cast<double>(value.count()) * static_cast<double>(matmul_sizes(graph, value).k);
  }
  return products > kMostProducts || weights > kMostWeights;
}

// A GPU's clocks take a while to rise. Under Vulkan they fall further once the device has idled for some seconds.
std::chrono::milliseconds warm_up_time(const DeviceInfo& device, std::chrono::steady_clock::duration loading_time) {
  if (is_software(device)) return 0ms;
  return device.api == "vulkan" && loading_time > 5s ? 2000ms : 100ms;
}

// Returns a warm run's latency. The first run pays for lazy compilation.
int64_t warm_up(Runner& runner, const DeviceInfo& device, std::chrono::milliseconds time, const Progress& progress) {
  progress("Warming up", 0, 1);
  int64_t latency_ns = runner.run(false).duration_ns;
  if (device.api == "cpu") return latency_ns;
  const auto end = std::chrono::steady_clock::now() + time;
  do {
    progress("Warming up", 0, 1);
    latency_ns = runner.run(false).duration_ns;
  } while (std::chrono::steady_clock::now() < end);
  return latency_ns;
}

// About five seconds of each kind of run, at most.
int64_t default_runs(int64_t latency_ns) {
  return std::clamp<int64_t>(5'000'000'000 / std::max<int64_t>(latency_ns, 1), 1, 20);
}

std::string precision_of(const Program& program, const DeviceInfo& device) {
  const auto stores = [&](DType dtype) {
    return std::ranges::any_of(program.tensors, [&](const ProgramTensor& tensor) {
      return tensor.kind == TensorKind::Activation && tensor.stored.dtype == dtype;
    });
  };
  if (stores(DType::F16)) return "fp16";
  if (stores(DType::BF16)) return "bf16";
  if (std::ranges::any_of(program.passes, [](const ProgramPass& pass) { return takes_tf32(pass.source); }))
    return "tf32";
  return device.api == "cpu" ? "fp64" : "fp32";
}

FirstFault first_fault_of(const Program& program, ModelFindings findings) {
  sort_findings(findings);
  const std::vector<wg::Node>& nodes = program.plan.graph.nodes;
  for (const GroupFault& finding : findings.list) {
    if (finding.fault.severity != Severity::Fault) continue;
    FirstFault first{finding.fault.kind, finding.fault.node == 0 ? "" : nodes[finding.fault.node - 1].name};
    for (const NodeId node : program.plan.groups[finding.group].nodes) first.group.push_back(nodes[node].name);
    return first;
  }
  return {};
}

void write_heading(Writer& writer, const RecordOptions& options, const DeviceInfo& device, const Model& model) {
  writer.set_info("source", "model");
  writer.set_info("model", options.model_path);
  writer.set_command("command", options.command);
  write_own_process(writer, shell_line(options.command),
                    {.name = device.name, .api = device.api, .driver = device.driver});
  // Where some are given, a notice names each of the others.
  if (!model.inputs.empty() && options.import.input_files.empty() && options.import.input_folder.empty())
    writer.set_info("input_seed", std::to_string(options.import.seed));
  for (const std::string& notice : model.notices) writer.add_notice(notice);
  write_nodes(writer, model.graph);
}

// A kernel that fails costs only its own counters, unless the first three all do.
void record_counters(Writer& writer, Runner& runner, const std::vector<Id>& passes, const ValueOptions& options,
                     const Progress& progress) {
  constexpr int kMostFailures = 3;
  const Program& program = runner.program();
  int failures = 0;
  bool any_counted = false;
  for (int step = 0; step < std::ssize(passes) && (any_counted || failures < kMostFailures); ++step) {
    progress("Reading counters", step, std::ssize(passes));
    try {
      if (is_chosen(program, program.passes[step], options.only)) {
        for (const auto& [name, value] : runner.count_step(step)) writer.add_counter(passes[step], name, value);
        any_counted = true;
        continue;
      }
    } catch (const Error& error) {
      writer.add_loss({"counters", 1, error.what()});
      ++failures;
    }
    runner.run_steps(step, step + 1);
  }
}

}  // namespace

Recorded record_model(const RecordOptions& options, const Progress& progress,
                      const std::function<void(const std::string&)>& notice) {
  if (options.check && options.values.keep == Keep::None)
    throw bad_input("--check needs --buffers stats or --buffers all");
  const bool is_timed = options.runs != 0;
  if (!is_timed && options.counters) throw bad_input("--counters needs a timed run, so it does not go with --runs 0");
  check_output_path(options.capture_path, options.force);
  DeviceInfo device = choose_device(options.device);
  if (options.counters && device.api != "cuda") throw bad_input("--counters needs --device cuda");
  progress("Reading the model", 0, 1);
  LoadOptions loading{options.model_path, options.import, options.plan, options.tuning, options.edit};
  // A check of the reference against itself would find nothing.
  const bool may_use_reference = options.device.empty() && device.kind == "software" && !options.check && !options.edit;
  Model model = import_for(may_use_reference ? choose_device("cpu") : device, loading, progress);
  if (may_use_reference && is_slow_in_software(model.graph)) {
    model.notices.push_back(fmt::format(
        "there is no GPU, so the reference runs this model; --device {} runs its kernels in software, more slowly",
        device.id));
    device = choose_device("cpu");
  }
  require_matches(model.graph, "--no-fuse", options.plan.no_fuse);
  require_matches(model.graph, "--keep-fp32", options.plan.keep_fp32);
  if (notice) std::ranges::for_each(model.notices, notice);

  const auto loading_start = std::chrono::steady_clock::now();
  std::unique_ptr<Runner> runner;
  try {
    loading.plan.guards = options.check;
    runner = load_model(model, device, loading, progress);
  } catch (const Error& error) {
    if (error.cause() != Cause::Interrupted) throw;
    Writer stopped(options.capture_path, options.force);
    write_heading(stopped, options, device, model);
    throw Error(Cause::Interrupted, interruption_words(stopped.current_path()));
  }
  Writer writer(options.capture_path, options.force);
  const Progress writing = naming_capture(progress, writer.current_path());
  write_heading(writer, options, device, model);
  const size_t output_count = model.output_count;
  const std::vector<NodeId> token_starts = model.token_starts;
  if (!options.check) model = {};
  writer.set_info("precision", precision_of(runner->program(), device));
  if (options.plan.weights) writer.set_info("weights", name_of(options.plan.weights->dtype));
  RunWriter runs(writer, runner->program(), device, token_starts);
  write_tunings(writer, runner->program());
  const auto tell = [&](const std::string& text) {
    writer.add_notice(text);
    if (notice) notice(text);
  };
  if (options.plan.allows_tf32 && precision_of(runner->program(), device) != "tf32")
    tell("--precision tf32 changes nothing here: it is for matmuls of fp32 tensors on a Hopper GPU, through CUDA");
  std::ranges::for_each(tuning_notices(runner->program()), tell);
  writer.commit();

  const auto warming = warm_up_time(device, std::chrono::steady_clock::now() - loading_start);
  // The uninstrumented runs come first, so that no profiling library is even loaded during them.
  const int64_t count = !is_timed || (device.api == "cpu" && (options.runs || options.device.empty()))
                            ? options.runs.value_or(1)
                            : options.runs.value_or(default_runs(warm_up(*runner, device, warming, writing)));
  std::vector<Id> last_passes;
  for (const RunKind kind : {RunKind::Uninstrumented, RunKind::Timed}) {
    // Its first run pays for setting the instrumentation up.
    if (kind == RunKind::Timed && is_timed && !is_software(device)) runner->run(true);
    for (int64_t run = 0; run < count; ++run) {
      writing("Timing", kind == RunKind::Uninstrumented ? run : count + run, 2 * count);
      last_passes = runs.add(kind, runner->run(kind == RunKind::Timed));
    }
  }
  if (!is_timed && options.needs_outputs) runner->run(false);
  std::ranges::for_each(runner->notices(), tell);
  writer.commit();
  Recorded recorded;
  if (is_timed || options.needs_outputs) {
    recorded.outputs = runner->outputs();
    recorded.outputs.resize(output_count);
  }
  ModelFindings findings;
  const bool examines = options.values.keep != Keep::None;
  bool is_examined = false;
  try {
    if (examines)
      record_values(writer, runs, *runner, options, options.check ? &model : nullptr, findings, writing, tell);
    if (options.counters) record_counters(writer, *runner, last_passes, options.values, writing);
    const Program program = runner->program();
    runner.reset();
    is_examined = examines && check_each_node(writer, program, device, findings, writing);
    if (options.first_fault != nullptr) *options.first_fault = first_fault_of(program, findings);
  } catch (...) {
    // After a failed write there is nothing to add to, and trying would hide the cause.
    if (writer.is_usable()) write_findings(writer, findings);
    throw;
  }
  write_findings(writer, findings);
  if (is_examined) writer.set_info("examined", options.check ? "reference" : "values");
  if (is_examined) writer.set_info("examined_inside_groups", "1");
  recorded.is_faulty = findings.first_faulty_group().has_value();
  if (std::ranges::any_of(findings.list,
                          [](const GroupFault& finding) { return finding.fault.kind == "out_of_range"; }))
    tell("an index is out of range, so the model's outputs are not valid; `warpglass check` names the node");
  if (is_timed) write_ceilings(writer, device, writing);
  writer.finish();
  return recorded;
}

}  // namespace wg::capture
