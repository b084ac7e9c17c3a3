// `warpglass passes`: the passes of one run, or one pass with its bindings.
#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "capture/analysis/timing.h"
#include "capture/code/listing.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct Options {
  std::string path;
  std::optional<int64_t> run;
  std::optional<int64_t> pass;
};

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
                       {"disturbed", pass.disturbed}});
}

void list_passes(const Reader& reader, Id run_id, bool json) {
  const Run& run = reader.run(run_id);
  if (json) {
    std::vector<Json> passes;
    reader.for_each_pass(run.id, [&](const Pass& pass) { passes.push_back(pass_json(reader, pass)); });
    Json::object({{"run", run.id}, {"kind", name_of(run.kind)}, {"passes", Json::array(passes)}}).print();
    return;
  }
  print_line(fmt::format("Run {} of {} ({}): {}", run.id, reader.runs().size(), name_of(run.kind),
                         counted(run.pass_count, "pass", "passes")));
  Table table({">Pass", ">Step", ">Time", ">Grid", "Kernel", "Name"});
  reader.for_each_pass(run.id, [&](const Pass& pass) {
    const Launch& launch = reader.launch(pass.launch);
    table.add({std::to_string(pass.id), std::to_string(pass.step),
               pass.disturbed ? "disturbed" : format_duration(static_cast<double>(pass.duration_ns)),
               format_extent(launch.grid), reader.kernel(launch.kernel).name, launch.name});
  });
  table.print();
}

std::string tensor_name(const Reader& reader, const Binding& binding) {
  return binding.tensor != 0 ? reader.tensor(binding.tensor).name : "";
}
std::string buffer_name(const Reader& reader, const Binding& binding) {
  return binding.buffer != 0 ? reader.buffer(binding.buffer).name : "";
}

void print_pass_json(const Reader& reader, const Pass& pass) {
  const std::vector<Snapshot> snapshots = reader.snapshots(pass.id);
  std::vector<Json> bindings;
  for (const Binding& binding : reader.launch(pass.launch).bindings) {
    std::vector<Json> own;
    for (const Snapshot& snapshot : snapshots) {
      if (snapshot.slot == binding.slot) own.push_back(to_json(snapshot));
    }
    bindings.push_back(Json::object({{"slot", binding.slot},
                                     {"role", binding.role},
                                     {"tensor", tensor_name(reader, binding)},
                                     {"buffer", buffer_name(reader, binding)},
                                     {"offset", binding.offset},
                                     {"size", binding.size},
                                     {"snapshots", Json::array(own)}}));
  }
  pass_json(reader, pass).with({{"bindings", Json::array(bindings)}}).print();
}

void print_pass(const Reader& reader, const Pass& pass) {
  const Launch& launch = reader.launch(pass.launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  Table facts({"", ""});
  facts.add({"Pass", fmt::format("{}, step {} of run {} ({})", pass.id, pass.step, pass.run,
                                 name_of(reader.run(pass.run).kind))});
  facts.add({"Group", reader.group(launch.group).name});
  for (const Id id : reader.group(launch.group).nodes) {
    const Node& node = reader.node(id);
    facts.add({"Node", fmt::format("{} ({}) {}", node.name, node.op, node.source)});
  }
  facts.add({"Kernel", kernel.name});
  facts.add({"Grid", fmt::format("{} workgroups of {}", format_extent(launch.grid), format_extent(kernel.workgroup))});
  if (!kernel.properties.empty()) facts.add({"Resources", join(describe_resources(kernel), ", ")});
  facts.add({"Time", format_duration(static_cast<double>(pass.duration_ns)) + (pass.disturbed ? " (disturbed)" : "")});
  facts.print();
  print_line();

  Table table({">Slot", "Role", "Buffer", ">Offset", ">Size", "Type", ">Min", ">Max", ">NaN", ">Inf", "Tensor"});
  for (const Binding& binding : launch.bindings) {
    std::vector<std::string> row{std::to_string(binding.slot), binding.role, buffer_name(reader, binding),
                                 std::to_string(binding.offset), format_bytes(binding.size)};
    if (const auto snapshot = reader.snapshot(pass.id, binding.slot, Moment::After)) {
      const Value& value = snapshot->value;
      row.insert(row.end(), {format_layout(value.dtype, value.shape), format_statistic(value.stats.min),
                             format_statistic(value.stats.max), std::to_string(value.stats.nan_count),
                             std::to_string(value.stats.inf_count)});
    } else {
      row.push_back(binding.tensor != 0
                        ? format_layout(reader.tensor(binding.tensor).dtype, reader.tensor(binding.tensor).shape)
                        : "-");
      row.insert(row.end(), 4, "-");
    }
    row.push_back(tensor_name(reader, binding));
    table.add(std::move(row));
  }
  table.print();
}

int show_passes(const Options& options, const Context& context) {
  if (options.pass && options.run) throw bad_input("give --pass or --run, not both");
  const Reader reader(options.path);
  if (options.pass) {
    (context.json ? print_pass_json : print_pass)(reader, reader.pass(*options.pass));
    return 0;
  }
  const Id run = options.run ? *options.run : analyse_timing(reader, context.progress).typical_run;
  if (run == 0 && !options.run) throw bad_input("{} holds no passes", options.path);
  list_passes(reader, run, context.json);
  return 0;
}

}  // namespace

void add_passes_command(Commands& commands) {
  const auto options = std::make_shared<Options>();
  Command& command = commands.add("passes", "List the passes of a run, or show one with its bindings");
  command.required("FILE", options->path, "The capture");
  command.option("--run", options->run, "The run to list (default: the timed run of median length)");
  command.option("--pass", options->pass, "The pass to show");
  command.action([options](const Context& context) { return show_passes(*options, context); });
}

}  // namespace wg::cli
