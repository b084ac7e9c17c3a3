// `warpglass upgrade`: rewrites a capture of an older format in the newest.
#include "capture/store/upgrade.h"

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/values/fault_list.h"
#include "capture/store/reader.h"

namespace wg::cli {
namespace {

struct UpgradeFlags {
  std::string path;
  std::string output;
  bool force = false;
  bool is_dry_run = false;
};

int upgrade(const UpgradeFlags& options, const Context& context) {
  const std::string& output = options.output.empty() ? options.path : options.output;
  const bool is_older = capture::has_older_format(options.path);
  if (!options.is_dry_run && (is_older || !options.output.empty())) {
    capture::upgrade_capture(options.path, output, options.force, context.progress);
    capture::cache_faults(output);
    if (is_older) index_if_long(output, context);
  }
  const std::string version = capture::Reader(options.is_dry_run ? options.path : output).info("format_version");
  if (context.json) {
    Json::object({{"capture", output}, {"format_version", version}, {"upgraded", is_older}}).print();
  } else {
    print_line(output +
               (is_older ? (options.is_dry_run ? " would get format " : " now has format ") : " already has format ") +
               version);
  }
  return 0;
}

}  // namespace

void add_upgrade_command(Commands& commands) {
  const auto options = std::make_shared<UpgradeFlags>();
  Command& command = commands.add("upgrade", "Rewrite a capture of an older format in the newest");
  command.required("FILE", options->path, "The capture");
  command.option("-o,--output", options->output, "Write a copy here, and leave the capture as it is");
  command.flag("--force", options->force, "Replace the capture at --output");
  command.flag("--dry-run", options->is_dry_run, "Only say whether the capture is of an older format");
  command.action([options](const Context& context) { return upgrade(*options, context); });
}

}  // namespace wg::cli
