// `warpglass rename`: the user's own name for a kernel.
#include <fmt/core.h>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/naming.h"
#include "capture/store/upgrade.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {

void add_rename_command(Commands& commands) {
  struct Options {
    std::string path;
    std::string name;
    std::string new_name;
  };
  const auto options = std::make_shared<Options>();
  Command& command = commands.add("rename", "Give a kernel of a recording or a trace another name");
  command.required("FILE", options->path, "The capture, which is changed");
  command.required("KERNEL", options->name, "The kernel's name, as report shows it");
  command.required("NAME", options->new_name, "Its new name");
  command.action([options](const Context& context) {
    if (capture::has_older_format(options->path))
      throw bad_input("{} has an older format; run `warpglass upgrade` on it first", options->path);
    const auto count = static_cast<int64_t>(capture::rename_kernel(options->path, options->name, options->new_name));
    context.json ? Json::object({{"renamed", count}}).print()
                 : print_line(fmt::format("Renamed {} to {}", counted(count, "kernel", "kernels"), options->new_name));
    return 0;
  });
}

}  // namespace wg::cli
