// `warpglass import`: another profiler's trace becomes a capture.
#include "capture/sources/import/import.h"

#include "app/cli/command.h"
#include "app/cli/jobs.h"
#include "app/cli/json_document.h"
#include "capture/sources/import/memory_snapshot.h"

namespace wg::cli {

void add_import_command(Commands& commands) {
  const auto options = std::make_shared<capture::TraceOptions>();
  Command& command = commands.add("import", "Make a capture of another profiler's trace, such as torch.profiler's");
  command.required("TRACE", options->trace_path, "The trace, or a folder with one of each rank");
  command.required("-o,--output", options->capture_path,
                   "The capture to write, a .wgcap file; or for a folder, a folder");
  command.flag("--force", options->force, "Replace the capture if it exists");
  command.action([options](const Context& context) {
    if (is_folder(options->trace_path))
      return import_job(options->trace_path, options->capture_path, options->force, context);
    options->command = context.command;
    capture::import_trace(*options, context.progress, [&](const std::string& path) { index_if_long(path, context); });
    const bool is_snapshot = capture::may_be_memory_snapshot(options->trace_path);
    if (is_snapshot && context.json) describe_json("memory", json_list_limit());
    (is_snapshot ? print_memory : print_report)(options->capture_path, context);
    return 0;
  });
}

}  // namespace wg::cli
