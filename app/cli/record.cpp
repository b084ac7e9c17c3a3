// warpglass record: records a program's work on the GPU into a capture.
#include "capture/sources/program/record.h"
#include "capture/analysis/stoppages.h"

#include <unistd.h>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/part_flags.h"
#include "app/cli/remote/host.h"
#include "app/cli/value_flags.h"
#include "capture/analysis/naming.h"
#include "capture/sources/program/job_output.h"
#include "capture/store/paths.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

struct RecordFlags {
  capture::ProgramOptions options;
  ValueFlags values;
  PartFlags part;
  std::string passes;
  std::string stop_on;
  bool is_quiet = false;
  remote::HostFlags host;
};

// Standard output is the program's own.
void summarise(const std::string& path, const std::string& to_report) {
  const capture::Reader reader(path);
  for (const capture::Stoppage& stoppage : capture::find_stoppages(reader)) {
    if (stoppage.severity != capture::Severity::Fault) continue;
    const std::string source = stoppage.fronts.empty() ? "" : stoppage.fronts.front().site.source;
    print_note(stoppage.title + (source.empty() ? "" : "; it was launched at " + source));
  }
  for (const std::string& notice : reader.notices()) print_note(notice);
  for (const capture::Loss& loss : reader.losses())
    print_note(fmt::format("not captured, {} ({}): {}", loss.kind, loss.count, loss.detail));
  print_note(fmt::format("recorded {} of {} in {}; see `warpglass report {}`",
                         counted(reader.run(1).pass_count, "pass", "passes"),
                         counted(std::ssize(reader.kernels()), "kernel", "kernels"), path, shell_quoted(to_report)));
}

int record(const RecordFlags& flags, const Context& context) {
  capture::ProgramOptions options = flags.options;
  if (context.program.empty())
    throw bad_input("a program is needed after --, as in: warpglass record -o out.wgcap -- ./program ARG");
  options.program = context.program;
  options.command = context.command;
  options.values = flags.values.options();
  options.values.stops_on_fault = flags.stop_on == "fault";
  if (options.values.stops_on_fault && options.values.keep == capture::Keep::None)
    options.values.keep = capture::Keep::Stats;
  std::tie(options.first_pass, options.last_pass) = parse_first_and_last("--passes", flags.passes, "pass");
  options.part = flags.part.options();
  if (options.part.last_ns && options.values.stops_on_fault)
    throw bad_input("--stop-on cannot be used with --last, which could leave the first fault out");
  if (options.values.keep == capture::Keep::None && !options.counters &&
      !(options.values.only.empty() && flags.passes.empty()))
    throw bad_input(
        "--only and --passes choose which passes get snapshots, so they need --buffers stats, --buffers all or "
        "--counters");
  if (options.sample && options.counters)
    throw bad_input("--sample and --counters need the same hardware; record once with each");
  if (!flags.host.is_remote())
    options.capture_path = capture::prepare_job_output(options.capture_path, options.program, options.force);
  if (const std::string partial = capture::partial_path(options.capture_path);
      options.force && capture::is_capture_file(options.capture_path) && capture::is_capture_file(partial))
    print_note(fmt::format("--force also replaces {}, which an earlier run left", partial));
  remote::Outcome outcome;
  if (flags.host.is_remote()) {
    outcome =
        flags.host.run({.command = "record", .capture_path = options.capture_path, .force = options.force}, context);
  } else {
    // A line of progress would tear the program's own on a terminal.
    const capture::RecordedProgram recorded =
        capture::record_program(options, isatty(STDERR_FILENO) != 0 ? no_progress : context.progress,
                                [](const std::string& text) { print_note(text); });
    outcome = {recorded.status, recorded.capture_path};
    recorded.is_hurried ? capture::name_kernels_for_callers(outcome.capture_path)
                        : index_if_long(outcome.capture_path, context);
  }
  if (!outcome.capture_path.empty() && outcome.capture_path != options.capture_path) {
    print_note(fmt::format("{}, so {} stays as it was; the new capture is {}, until the next --force",
                           outcome.status != 0 ? "the program failed" : "the recording is incomplete",
                           options.capture_path, outcome.capture_path));
  }
  if (!flags.is_quiet && !outcome.capture_path.empty())
    context.json ? print_report(outcome.capture_path, context)
                 : summarise(outcome.capture_path, options.capture_path != flags.options.capture_path
                                                       ? flags.options.capture_path
                                                       : outcome.capture_path);
  return outcome.status;
}

}  // namespace

void add_record_command(Commands& commands) {
  const auto flags = std::make_shared<RecordFlags>();
  Command& command =
      commands.add("record", "Record any program's GPU work: record -o FILE [OPTIONS] -- PROGRAM ARG...");
  const FlagTable table(command, capture::record_flags());
  command.required("-o,--output", flags->options.capture_path,
                   "The capture to write, a .wgcap file; or a job's folder, ending in /");
  command.flag("--force", flags->options.force, "Replace the capture if it exists");
  flags->part.add_to(table);
  flags->values.add_to(table);
  table.bind("--passes", flags->passes);
  table.bind("--stop-on", flags->stop_on);
  table.bind("--no-source", flags->options.omits_source);
  table.bind("--code", flags->options.code);
  table.bind("--counters", flags->options.counters);
  table.bind("--sample", flags->options.sample);
  table.bind("--memory", flags->options.memory);
  command.flag("--quiet", flags->is_quiet, "Print no summary");
  flags->host.add_to(command, true);
  command.action([flags](const Context& context) { return record(*flags, context); });
}

}  // namespace wg::cli
