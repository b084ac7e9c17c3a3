// `warpglass extract`: writes one pass as a small capture, to attach to a bug report.
#include "capture/store/extract.h"

#include <algorithm>
#include <filesystem>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

struct ExtractFlags {
  std::string path;
  std::optional<int64_t> pass;
  std::string output;
  bool force = false;
};

// Without these, nobody could replay or debug the pass.
void require_code_and_inputs(const capture::Reader& reader, const capture::Pass& pass) {
  if (reader.code(reader.launch(pass.launch).kernel).empty())
    throw bad_input("the code of pass {} was not kept; record again with --code", pass.id);
  const auto has_bytes = [](const capture::Snapshot& snapshot) { return snapshot.value.has_bytes; };
  if (!reader.bindings(pass).empty() && std::ranges::none_of(reader.snapshots(pass.id), has_bytes))
    throw bad_input("the inputs of pass {} were not kept; make the capture again with --buffers all", pass.id);
}

int extract(const ExtractFlags& options, const Context& context) {
  const capture::Reader reader(options.path);
  if (!options.pass)
    throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(options.path));
  require_other_file(options.output, options.path);
  require_code_and_inputs(reader, reader.pass(*options.pass));
  capture::extract_pass(reader, *options.pass, options.output, options.force, context.progress);
  const auto size = static_cast<int64_t>(std::filesystem::file_size(options.output));
  if (context.json) {
    Json::object({{"capture", options.output}, {"pass", 1}, {"size", size}}).print();
  } else {
    print_line(fmt::format("{} ({}) holds it as pass 1", options.output, format_bytes(size)));
  }
  return 0;
}

}  // namespace

void add_extract_command(Commands& commands) {
  const auto options = std::make_shared<ExtractFlags>();
  Command& command = commands.add("extract", "Write one pass, with its code and inputs, as a small capture");
  command.required("FILE", options->path, "The capture");
  command.option("--pass", options->pass, "A pass whose code and inputs were kept");
  command.required("-o,--output", options->output, "The capture to write");
  command.flag("--force", options->force, "Replace that capture if it exists");
  command.action([options](const Context& context) { return extract(*options, context); });
}

}  // namespace wg::cli
