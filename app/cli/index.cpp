// `warpglass index`, and the indexing that follows the commands which write captures.
#include "capture/analysis/index.h"

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/naming.h"
#include "capture/analysis/ranks/inferred_collectives.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/store/upgrade.h"
#include "capture/store/vetting.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {

void index_if_long(const std::string& path, const Context& context) {
  capture::note_own_capture(path);
  try {
    capture::name_kernels_for_callers(path);
    capture::write_inferred_collectives(path, context.progress);
    const bool is_long = capture::wants_index(capture::Reader(path));
    is_long ? capture::write_index(path, context.progress) : capture::write_iterations(path, context.progress);
  } catch (const Error& error) {
    if (error.cause() == Cause::Interrupted) throw;
    print_note(fmt::format(
        "{}. The capture is whole, but opens slowly and has no iterations in SQL until `warpglass index {}`",
        error.what(), shell_quoted(path)));
  }
}

void add_index_command(Commands& commands) {
  const auto path = std::make_shared<std::string>();
  Command& command =
      commands.add("index", "Make a long capture open quickly; one of an older format is upgraded first");
  command.required("FILE", *path, "The capture");
  command.action([path](const Context& context) {
    if (capture::has_older_format(*path)) {
      print_note(*path + " is upgraded to the newest format first, which earlier releases cannot open");
      capture::upgrade_capture(*path, *path, false, context.progress);
    }
    capture::write_index(*path, context.progress);
    capture::write_inferred_collectives(*path, context.progress);
    capture::cache_faults(*path, context.progress);
    context.json ? Json::object({{"indexed", *path}}).print() : print_line("Indexed " + *path);
    return 0;
  });
}

}  // namespace wg::cli
