// `warpglass export`: a capture's times for Perfetto or a spreadsheet.
#include "capture/export/export.h"

#include <sys/stat.h>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/findings.h"
#include "capture/store/paths.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct ExportFlags {
  std::string path;
  std::string format;
  std::string output;
  std::optional<int64_t> run;
  bool force = false;
};

int export_capture(const ExportFlags& options, const Context& context) {
  if (options.format.empty()) throw bad_input("--to is needed: perfetto or csv");
  const Reader reader(options.path);
  if (is_capture_file(options.output))
    throw bad_input("{} is a capture, so it is never replaced; choose another name for -o", options.output);
  if (struct stat status{}; !options.force && options.output != "-" && stat(options.output.c_str(), &status) == 0 &&
                            S_ISREG(status.st_mode) && status.st_size > 0)
    throw bad_input("{} already exists; use --force to replace it", options.output);
  const bool is_csv = options.format == "csv";
  const Id run = options.run ? reader.run(*options.run).id : (is_csv ? 0 : typical_run(reader));
  if (run == 0 && !is_csv) throw bad_input("{} holds no passes. {}", options.path, why_no_passes(reader));
  if (run != 0 && reader.run(run).kind == RunKind::Uninstrumented)
    throw bad_input("run {} is uninstrumented, so it has no passes; the view `runs` lists the others", run);
  const int64_t passes = (is_csv ? export_csv : export_trace)(reader, run, options.output, context.progress);
  if (options.output == "-") return 0;
  if (context.json) {
    Json::object({{"output", options.output}, {"pass_count", passes}, {"run", run != 0 ? Json(run) : Json()}}).print();
  } else {
    print_line(fmt::format("Wrote {} to {}{}", counted(passes, "pass", "passes"), options.output,
                           is_csv ? "" : "; open it in ui.perfetto.dev"));
  }
  return 0;
}

}  // namespace

void add_export_command(Commands& commands) {
  const auto options = std::make_shared<ExportFlags>();
  Command& command = commands.add("export", "Write a capture's times as a trace for Perfetto, or as CSV");
  command.required("FILE", options->path, "The capture");
  command.choice("--to", options->format, {"perfetto", "csv"}, "The format");
  command.required("-o,--output", options->output,
                   "The file to write, gzipped if it ends in .gz; - for standard output");
  command.option("--run", options->run, "The run to write (default: the typical one for Perfetto, and all in CSV)");
  command.flag("--force", options->force, "Replace the file if it exists");
  command.action([options](const Context& context) { return export_capture(*options, context); });
}

}  // namespace wg::cli
