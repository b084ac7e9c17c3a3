// `warpglass import`: another profiler's trace becomes a capture.
#include "capture/sources/import/import.h"

#include "app/cli/command.h"
#include "capture/sources/import/memory_snapshot.h"

namespace wg::cli {

void add_import_command(Commands& commands) {
  const auto options = std::make_shared<capture::TraceOptions>();
  Command& command = commands.add("import", "Make a capture of a torch.profiler or other Chrome-format trace");
  command.required("TRACE", options->trace_path, "The .json or .json.gz file");
  command.required("-o,--output", options->capture_path, "The capture to write, a .wgcap file");
  command.flag("--force", options->force, "Replace the capture if it exists");
  command.action([options](const Context& context) {
    options->command = context.command;
    capture::import_trace(*options, context.progress, [&](const std::string& path) { index_if_long(path, context); });
    (capture::may_be_memory_snapshot(options->trace_path) ? print_memory : print_report)(options->capture_path,
                                                                                         context);
    return 0;
  });
}

}  // namespace wg::cli
