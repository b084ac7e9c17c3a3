// `warpglass code`: the code of a pass's kernel, at one stage.
#include <algorithm>

#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "capture/analysis/totals.h"
#include "capture/code/listing.h"
#include "capture/store/reader.h"
#include "engine/base/error.h"
#include "engine/base/text.h"

namespace wg::cli {
namespace {

using namespace capture;

struct Options {
  std::string path;
  std::optional<int64_t> pass;
  std::string stage;
  std::string output;
  bool raw = false;
};

void print_json(const Kernel& kernel, const std::vector<std::string>& stages, const Listing& listing) {
  std::vector<std::pair<std::string, Json>> mix;
  for (const auto& [name, count] : listing.instruction_mix) mix.emplace_back(name, count);
  Json::object({{"kernel", kernel.name},
                {"api", kernel.api},
                {"workgroup", to_json(kernel.workgroup)},
                {"properties", Json::object({kernel.properties.begin(), kernel.properties.end()})},
                {"stages", Json::array(stages)},
                {"stage", listing.stage},
                {"text", listing.text},
                {"source_lines", Json::array(listing.source_lines)},
                {"instruction_mix", Json::object(mix)}})
      .print();
}

int show_code(const Options& options, const Context& context) {
  if (options.raw && options.output.empty()) throw bad_input("--raw needs -o FILE");
  const Reader reader(options.path);
  if (!options.pass)
    throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(options.path));
  const Launch& launch = reader.launch(reader.pass(*options.pass).launch);
  const Kernel& kernel = reader.kernel(launch.kernel);
  const std::string& name = short_kernel_name(reader, launch);
  const std::vector<Code> codes = stages_of(reader, kernel.id);
  if (codes.empty()) {
    throw bad_input("the capture holds no code for the kernel {}{}", name,
                    kernel.api == "cuda" ? "; `warpglass record --code` keeps a CUDA program's" : "");
  }
  std::vector<std::string> stages;
  for (const Code& code : codes) stages.push_back(code.stage);
  const auto code = options.stage.empty() ? codes.begin() : std::ranges::find(codes, options.stage, &Code::stage);
  if (code == codes.end())
    throw bad_input("the kernel {} has no stage '{}'; it has {}", name, options.stage, join(stages, ", "));

  const Listing listing = make_listing(*code);
  if (!options.output.empty()) {
    require_other_file(options.output, options.path);
    write_file(options.output, as_bytes(options.raw || listing.opaque ? code->content : listing.text));
  }
  if (context.json) {
    print_json(kernel, stages, listing);
  } else if (options.output.empty()) {
    // On standard error, so that the code's lines keep their numbers.
    if (!kernel.properties.empty()) print_note(name + ": " + join(describe_resources(kernel), ", "));
    if (options.stage.empty() && !is_source_stage(listing.stage) && stages.size() > 1)
      print_note(fmt::format("this is its {}; --stage takes {}", listing.stage, join(stages, ", ")));
    print_lines(listing.text);
  }
  return 0;
}

}  // namespace

void add_code_command(Commands& commands) {
  const auto options = std::make_shared<Options>();
  Command& command = commands.add("code", "Show the code of a pass's kernel");
  command.required("FILE", options->path, "The capture");
  command.option("--pass", options->pass, "A pass of any run");
  command.option("--stage", options->stage,
                 "glsl, spirv, constants, cuda, ptx, cubin, or one of the driver's (default: the first)");
  command.option("-o,--output", options->output, "Write the code to a file");
  command.flag("--raw", options->raw, "With -o, write SPIR-V as it is, without disassembling it");
  command.action([options](const Context& context) { return show_code(*options, context); });
}

}  // namespace wg::cli
