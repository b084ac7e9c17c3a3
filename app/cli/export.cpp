// `warpglass export`: a capture's times for Perfetto or a spreadsheet, or its views for DuckDB and Spark.
#include "capture/export/export.h"

#include <sys/stat.h>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "capture/analysis/findings.h"
#include "capture/export/parquet.h"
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

int export_views(const ExportFlags& options, const Context& context) {
  if (options.run) throw bad_input("Parquet holds all runs, so --run does not go with it");
  if (options.output == "-") throw bad_input("Parquet is written into a folder, so -o cannot be -");
  const ParquetExport written = export_parquet(options.path, options.output, options.force, context.progress);
  if (context.json) {
    Json::object({{"output", options.output},
                  {"pass_count", written.pass_count},
                  {"run", Json()},
                  {"rank_count", written.rank_count}})
        .print();
  } else {
    print_line(fmt::format("Wrote {} of {} to {}; its folder sql has queries for DuckDB and Spark",
                           counted(written.pass_count, "pass", "passes"), counted(written.rank_count, "rank", "ranks"),
                           options.output));
  }
  for (const std::string& failure : written.failures) print_note(failure + "; it is left out");
  return written.failures.empty() ? 0 : static_cast<int>(Cause::BadInput);
}

int export_capture(const ExportFlags& options, const Context& context) {
  if (options.format.empty()) throw bad_input("--to is needed: perfetto, csv or parquet");
  if (options.format == "parquet") return export_views(options, context);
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
  Command& command = commands.add("export", "Write a capture's times for Perfetto or as CSV, or its views as Parquet");
  command.required("FILE", options->path, "The capture, or for Parquet also a job's folder");
  command.choice("--to", options->format, {"perfetto", "csv", "parquet"}, "The format");
  command.required("-o,--output", options->output,
                   "The file to write, gzipped if it ends in .gz; - for standard output. For Parquet, a folder");
  command.option("--run", options->run, "The run to write (default: the typical one for Perfetto, and all in CSV)");
  command.flag("--force", options->force, "Replace the file, or the earlier export, if it exists");
  command.action([options](const Context& context) { return export_capture(*options, context); });
}

}  // namespace wg::cli
