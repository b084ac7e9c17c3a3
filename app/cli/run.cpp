// warpglass run: profiles an ONNX model into a capture.
#include <filesystem>

#include "app/cli/command.h"
#include "app/cli/input_flags.h"
#include "app/cli/output.h"
#include "app/cli/plan_flags.h"
#include "app/cli/remote/host.h"
#include "app/cli/saved_tensors.h"
#include "app/cli/value_flags.h"
#include "capture/sources/model/record.h"
#include "engine/base/error.h"
#include "engine/onnx/weight_files.h"
#include "engine/tensor/npy.h"

namespace wg::cli {
namespace {

constexpr int64_t kMostRuns = 1'000'000;

struct RunFlags {
  capture::RecordOptions options;
  InputFlags inputs;
  PlanFlags plan;
  ValueFlags values;
  std::string outputs;
  std::string tensors;
  bool is_quiet = false;
  remote::HostFlags host;
};

capture::RecordOptions options_from(const RunFlags& flags) {
  capture::RecordOptions options = flags.options;
  options.import = flags.inputs.options();
  options.plan = flags.plan.options();
  options.tuning = flags.plan.tuning(options.runs == 0 ? TuneOptions::Mode::Off : TuneOptions::Mode::OnGpus);
  if (options.runs && (*options.runs < 0 || *options.runs > kMostRuns))
    throw bad_input("--runs takes 0 to {}, not {}", kMostRuns, *options.runs);
  options.values = flags.values.options();
  options.needs_outputs = !flags.outputs.empty();
  if (options.runs == 0 && options.values.keep == capture::Keep::None && !options.needs_outputs)
    throw bad_input("--runs 0 with --buffers none and no --outputs would keep nothing");
  return options;
}

remote::Job remote_job(const capture::RecordOptions& options, const std::string& outputs) {
  namespace fs = std::filesystem;
  const std::string model = "model/" + fs::path(options.model_path).filename().string();
  remote::Job job{"run", {{options.model_path, model}}, {{"", model}}, options.capture_path, options.force, outputs};
  const auto add_file = [&](const std::string& path, const std::string& folder, const std::string& name) {
    const std::string inside = fs::path(folder + name).lexically_normal();
    if (!inside.starts_with(folder)) throw bad_input("{} cannot be sent, since '{}' leaves its folder", path, name);
    job.files.emplace_back(path, inside);
  };
  for (const auto& [location, path] : weight_files_of(options.model_path)) add_file(path, "model/", location);
  for (const auto& [name, path] : options.import.input_files) {
    add_file(path, fmt::format("input_{}/", job.files.size()), fs::path(path).filename());
    job.paths.emplace_back("--input=" + name + "=", job.files.back().second);
  }
  const std::string& folder = options.import.input_folder;
  if (folder.empty()) return job;
  for (const auto& [name, path] : input_files_in(folder, options.model_path))
    add_file(path, "inputs/", fs::path(path).lexically_relative(folder));
  job.paths.emplace_back("--inputs=", "inputs");
  return job;
}

int run(const RunFlags& flags, const Context& context) {
  capture::RecordOptions options = options_from(flags);
  options.command = context.command;
  if (!flags.tensors.empty() && options.values.keep != capture::Keep::All)
    throw bad_input("--tensors needs --buffers all");
  const OutputFiles output_files(flags.outputs);
  const auto finish = [&](const std::string& capture_path) {
    output_files.name_after(options.model_path, options.import);
    if (!flags.tensors.empty()) save_tensors(capture::Reader(capture_path), {}, flags.tensors, context.progress);
    if (!flags.is_quiet) print_report(capture_path, context);
  };
  if (flags.host.is_remote()) {
    // Only the capture itself comes back.
    Context whole = context;
    if (!options.is_self_contained) whole.given.emplace_back("--self-contained", "true");
    const remote::Outcome outcome = flags.host.run(remote_job(options, output_files.folder()), whole);
    if (outcome.status <= 1) finish(outcome.capture_path);
    return outcome.status;
  }
  const auto [outputs, is_faulty] =
      capture::record_model(options, context.progress, [](const std::string& text) { print_note(text); });
  for (size_t i = 0; !flags.outputs.empty() && i < outputs.size(); ++i)
    write_npy(fmt::format("{}/output_{}.npy", output_files.folder(), i), outputs[i]);
  index_if_long(options.capture_path, context);
  finish(options.capture_path);
  return options.check && is_faulty ? 1 : 0;
}

}  // namespace

void add_run_command(Commands& commands) {
  const auto flags = std::make_shared<RunFlags>();
  capture::RecordOptions& options = flags->options;
  Command& command = commands.add("run", "Profile an ONNX model into a capture, and print its report");
  const FlagTable table(command, capture::run_flags());
  command.required("MODEL", options.model_path, "The .onnx file");
  command.required("-o,--output", options.capture_path, "The capture to write, a .wgcap file");
  command.flag("--force", options.force, "Replace the capture if it exists");
  table.bind("--device", options.device);
  flags->inputs.add_to(command);
  flags->inputs.add_extent_to(command);
  table.bind("--runs", options.runs);
  flags->plan.add_to(command);
  flags->values.add_to(table);
  table.bind("--check", options.check);
  table.bind("--counters", options.counters);
  table.bind("--outputs", flags->outputs);
  command.option("--tensors", flags->tensors, "Also write every tensor that is kept into this .npz, under its name");
  table.bind("--self-contained", options.is_self_contained);
  command.flag("--quiet", flags->is_quiet, "Print no report");
  flags->host.add_to(command);
  command.action([flags](const Context& context) { return run(*flags, context); });
}

}  // namespace wg::cli
