// `warpglass passes`: the passes of one run, or one pass with its bindings.
#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "app/cli/json_document.h"
#include "capture/analysis/findings.h"
#include "capture/analysis/scopes.h"
#include "capture/analysis/time/timeline.h"
#include "capture/analysis/time/timing.h"
#include "capture/analysis/values/changes.h"
#include "capture/code/listing.h"
#include "capture/store/memory_orders.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct PassesFlags {
  std::string path;
  std::optional<int64_t> run;
  std::optional<int64_t> pass;
  std::optional<int64_t> from;
  std::optional<int64_t> limit;
  std::vector<std::string> only;
};

// To the microsecond, however long the program has run.
std::string format_start(int64_t start_ns) { return fmt::format("{:.3f} ms", static_cast<double>(start_ns) / 1e6); }

Json pass_json(const Reader& reader, const Pass& pass) {
  const Launch& launch = reader.launch(pass.launch);
  return Json::object({{"id", pass.id},
                       {"run", pass.run},
                       {"step", pass.step},
                       {"queue", pass.queue},
                       {"name", launch.name},
                       {"group", reader.group(launch.group).name},
                       {"kernel", reader.kernel(launch.kernel).name},
                       {"grid", to_json(launch.grid)},
                       {"start_ns", pass.start_ns},
                       {"duration_ns", pass.duration_ns},
                       {"disturbed", pass.disturbed},
                       {"queue_name", queue_of(reader, pass.queue).name},
                       {"correlation", pass.correlation != 0 ? Json(pass.correlation) : Json()}});
}

struct Chosen {
  std::vector<Pass> passes;
  int64_t left_out = 0;  // Past the limit.
  Id next = 0;           // The first of those.
};

Chosen choose_passes(const Reader& reader, Id run, const PassesFlags& options, const Context& context) {
  constexpr int64_t kDefaultRows = 1000;
  constexpr int64_t kPassesPerReport = 16384;
  const int64_t limit = options.limit.value_or(context.json ? json_list_limit() : kDefaultRows);
  std::vector<bool> matches;
  for (const Launch& launch : reader.launches()) {
    matches.push_back(options.only.empty() || matches_any_glob(options.only, launch.name) ||
                      matches_any_glob(options.only, reader.kernel(launch.kernel).name) ||
                      matches_any_glob(options.only, reader.group(launch.group).name));
  }
  Chosen chosen;
  int64_t done = 0;
  reader.for_each_pass(run, [&](const Pass& pass) {
    if (done++ % kPassesPerReport == 0) context.progress("Reading passes", done, reader.run(run).pass_count);
    if (pass.id < options.from.value_or(0) || !matches[pass.launch - 1]) return;
    if (limit == 0 || std::ssize(chosen.passes) < limit) return chosen.passes.push_back(pass);
    if (chosen.left_out++ == 0) chosen.next = pass.id;
  });
  return chosen;
}

// A pass at a time, since the tree of a million would take gigabytes.
void print_passes_json(const Reader& reader, const Run& run, const Chosen& chosen) {
  const int64_t count = std::ssize(chosen.passes);
  const auto element = [&](int64_t index) { return pass_json(reader, chosen.passes[index]); };
  Json::object({{"run", run.id},
                {"kind", name_of(run.kind)},
                {"pass_count", run.pass_count},
                {"left_out", chosen.left_out},
                {"passes", Json::generated(count, count + chosen.left_out, element)}})
      .print();
}

void print_passes(const Reader& reader, const Run& run, const Chosen& chosen) {
  print_line(fmt::format("Run {} of {} ({}): {}", run.id, reader.runs().size(), name_of(run.kind),
                         counted(run.pass_count, "pass", "passes")));
  const bool lists_starts = !reader.queues().empty();
  Table table(lists_starts ? std::vector<std::string>{">Pass", ">Start", ">Time", ">Grid", "Queue", "Label", "Kernel"}
                           : std::vector<std::string>{">Pass", ">Step", ">Time", ">Grid", "Kernel", "Name"});
  for (const Pass& pass : chosen.passes) {
    const Launch& launch = reader.launch(pass.launch);
    const std::string time =
        pass.disturbed && pass.duration_ns > 0 ? "disturbed" : describe_time(pass.duration_ns, pass.disturbed);
    const Group& group = reader.group(launch.group);
    if (lists_starts) {
      table.add({std::to_string(pass.id), format_start(pass.start_ns), time, format_extent(launch.grid),
                 queue_of(reader, pass.queue).name, group.kind == "kernel" ? "-" : group.name, launch.name});
    } else {
      table.add({std::to_string(pass.id), std::to_string(pass.step), time, format_extent(launch.grid),
                 reader.kernel(launch.kernel).name, launch.name});
    }
  }
  table.print();
  if (chosen.left_out > 0)
    print_line(fmt::format("and {} more: --from {} goes on, and --limit 0 shows all", chosen.left_out, chosen.next));
}

std::string tensor_name(const Reader& reader, const Binding& binding) {
  return binding.tensor != 0 ? reader.tensor(binding.tensor).name : "";
}

std::optional<Event> call_of(const Reader& reader, const Pass& pass) {
  std::optional<Event> call;
  if (pass.correlation == 0) return call;
  reader.for_each_event(pass.run, [&](const Event& event) {
    if (!call && event.correlation == pass.correlation && queue_of(reader, event.queue).is_host) call = event;
  });
  return call;
}

Json call_json(const Reader& reader, const std::optional<Event>& call) {
  if (!call) return {};
  return Json::object({{"kind", call->kind},
                       {"name", call->name},
                       {"thread", queue_of(reader, call->queue).name},
                       {"start_ns", call->start_ns},
                       {"duration_ns", call->duration_ns}});
}

void print_pass_json(const Reader& reader, const Pass& pass) {
  const std::vector<Snapshot> snapshots = reader.snapshots(pass.id);
  std::map<Id, MemoryOrder> orders = read_memory_orders(reader);
  std::vector<Json> bindings;
  for (const Binding& binding : reader.bindings(pass)) {
    const std::string& order = orders[binding.tensor].name;
    std::vector<Json> own;
    for (auto snapshot = std::ranges::lower_bound(snapshots, binding.slot, {}, &Snapshot::slot);
         snapshot != snapshots.end() && snapshot->slot == binding.slot; ++snapshot)
      own.push_back(to_json(*snapshot));
    bindings.push_back(Json::object(
        {{"slot", binding.slot},
         {"role", binding.role},
         {"tensor", tensor_name(reader, binding)},
         {"memory_order", order.empty() ? Json() : Json(order)},
         {"buffer", buffer_name(reader, binding.buffer)},
         {"offset", binding.offset},
         {"size", binding.size},
         {"snapshots", Json::array(own)},
         {"place", describe(binding.location)},
         {"name", binding.name},
         {"changes", has_changes(snapshots, binding.slot) ? to_json(reader.changes(pass.id, binding.slot)) : Json()}}));
  }
  std::vector<Json> arguments;
  for (const auto& [name, value] : reader.arguments(pass).values)
    arguments.push_back(Json::object({{"name", name}, {"value", value}}));
  std::vector<Json> scopes;
  for (const Scope& scope : scopes_around(reader, pass))
    scopes.push_back(Json::object({{"kind", name_of(scope.kind)}, {"name", scope.name}, {"path", scope.path}}));
  std::vector<Json> stack;
  for (const Frame& frame : reader.stack(pass.stack))
    stack.push_back(Json::object({{"file", frame.file}, {"line", frame.line}, {"function", frame.function}}));
  pass_json(reader, pass)
      .with({{"scopes", Json::array(scopes)},
             {"stack", Json::array(stack)},
             {"bindings", Json::array(bindings)},
             {"arguments", Json::array(arguments)},
             {"call", call_json(reader, call_of(reader, pass))}})
      .print();
}

void print_facts(const Reader& reader, const Pass& pass) {
  const Launch& launch = reader.launch(pass.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  Table facts({"", ""});
  facts.add({"Pass", fmt::format("{}, step {} of run {} ({})", pass.id, pass.step, pass.run,
                                 name_of(reader.run(pass.run).kind))});
  facts.add({"Group", reader.group(launch.group).name});
  if (pass.scope != 0) facts.add({"Scope", describe_scopes(scopes_around(reader, pass))});
  for (const Frame& frame : reader.stack(pass.stack)) facts.add({"Frame", describe(frame)});
  for (const Id id : reader.group(launch.group).nodes) {
    const Node& node = reader.node(id);
    facts.add({"Node", fmt::format("{} ({}) {}", node.name, node.op, node.source)});
  }
  constexpr size_t kLongestSignature = 240;
  facts.add({"Kernel", short_kernel_name(reader, launch)});
  if (kernel.name != short_kernel_name(reader, launch)) {
    facts.add({"Signature", kernel.name.substr(0, kLongestSignature) +
                                (kernel.name.size() > kLongestSignature ? "… (--json has it whole)" : "")});
  }
  if (kernel.workgroup != kNoExtent || launch.grid != kNoExtent)
    facts.add(
        {"Grid", fmt::format("{} workgroups of {}", format_extent(launch.grid), format_extent(kernel.workgroup))});
  if (!kernel.properties.empty()) facts.add({"Resources", join(describe_resources(kernel), ", ")});
  facts.add({"Time", describe_time(pass.duration_ns, pass.disturbed)});
  if (!reader.queues().empty())
    facts.add({"Start", fmt::format("{} on {}", format_start(pass.start_ns), queue_of(reader, pass.queue).name)});
  if (const auto call = call_of(reader, pass)) {
    facts.add({"Call", fmt::format("{} at {} on {}", call->name, format_start(call->start_ns),
                                   queue_of(reader, call->queue).name)});
  }
  for (const auto& [name, value] : reader.arguments(pass).values)
    facts.add({"Argument", fmt::format("{} = {}", name, value)});
  for (const auto& [name, value] : reader.arguments(pass).attributes)
    facts.add({"Attribute", fmt::format("{} = {}", name, value)});
  facts.print();
}

// The type and the statistics, as the pass left them.
std::vector<std::string> value_cells(const Reader& reader, const Binding& binding, const Snapshot* snapshot) {
  if (snapshot != nullptr) {
    const TensorStats& stats = snapshot->value.stats;
    return {format_layout(snapshot->value), format_statistic(stats.min), format_statistic(stats.max),
            std::to_string(stats.nan_count), std::to_string(stats.inf_count)};
  }
  std::vector<std::string> cells(5, "-");
  if (binding.tensor != 0)
    cells[0] = format_layout(reader.tensor(binding.tensor).dtype, reader.tensor(binding.tensor).shape);
  return cells;
}

void print_pass(const Reader& reader, const Pass& pass) {
  print_facts(reader, pass);
  const std::vector<Binding> bindings = reader.bindings(pass);
  if (bindings.empty()) {
    if (reader.tensors().empty()) print_note(why_no_bindings(reader, pass.launch));
    return;
  }
  const std::vector<Snapshot> snapshots = reader.snapshots(pass.id);
  const bool names_tensors = std::ranges::any_of(bindings, &Binding::tensor);
  const bool shows_values = names_tensors || !snapshots.empty();
  const bool shows_changes = shows_values && !names_tensors;
  const auto append = [](std::vector<std::string>& row, const std::vector<std::string>& cells) {
    row.insert(row.end(), cells.begin(), cells.end());
  };
  std::vector<std::string> headings{">Slot", "Role", "Buffer", ">Offset", ">Size"};
  if (shows_values) append(headings, {"Type", ">Min", ">Max", ">NaN", ">Inf"});
  if (shows_changes) append(headings, {"Changed"});
  names_tensors ? append(headings, {"Tensor"}) : append(headings, {"Place", "Name"});
  Table table(headings);
  std::map<Id, MemoryOrder> orders = read_memory_orders(reader);
  for (const Binding& binding : bindings) {
    std::vector<std::string> row{std::to_string(binding.slot), binding.role, buffer_name(reader, binding.buffer),
                                 std::to_string(binding.offset), format_bytes(binding.size)};
    if (shows_values) append(row, value_cells(reader, binding, latest_snapshot(snapshots, binding.slot)));
    if (shows_changes)
      row.push_back(has_changes(snapshots, binding.slot) ? describe_changes(reader.changes(pass.id, binding.slot))
                                                         : "-");
    names_tensors ? append(row, {tensor_name(reader, binding)})
                  : append(row, {describe(binding.location), binding.name});
    if (const std::string& order = orders[binding.tensor].name; !order.empty()) row.back() += " (" + order + ")";
    table.add(std::move(row));
  }
  print_line();
  table.print();
}

int show_passes(const PassesFlags& options, const Context& context) {
  if (options.pass && options.run) throw bad_input("give --pass or --run, not both");
  if (options.pass && (options.from || options.limit || !options.only.empty()))
    throw bad_input("--from, --limit and --only choose from a list, so they do not go with --pass");
  if (options.limit.value_or(0) < 0) throw bad_input("--limit takes a number of passes, or 0 for all");
  const Reader reader(options.path);
  if (options.pass) {
    (context.json ? print_pass_json : print_pass)(reader, reader.pass(*options.pass));
    return 0;
  }
  const Id run = options.run ? *options.run : typical_run(reader);
  if (run == 0 && !options.run) throw bad_input("{} holds no passes. {}", options.path, why_no_passes(reader));
  (context.json ? print_passes_json : print_passes)(reader, reader.run(run),
                                                    choose_passes(reader, run, options, context));
  return 0;
}

}  // namespace

void add_passes_command(Commands& commands) {
  const auto options = std::make_shared<PassesFlags>();
  Command& command = commands.add("passes", "List the passes of a run, or show one with its bindings");
  command.required("FILE", options->path, "The capture");
  command.option("--run", options->run, "The run to list (default: the timed run of median length)");
  command.option("--pass", options->pass, "The pass to show");
  command.option("--from", options->from, "List from this pass on");
  command.option("--limit", options->limit, "The most passes to list; 0 for all (default 1000)");
  command.option("--only", options->only, "List only the passes whose kernel or group matches this glob");
  command.action([options](const Context& context) { return show_passes(*options, context); });
}

}  // namespace wg::cli
