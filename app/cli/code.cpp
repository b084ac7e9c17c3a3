// `warpglass code`: a pass's kernel or a kernel file, at one compiler stage.
#include <algorithm>
#include <filesystem>

#include "app/cli/code_notes.h"
#include "app/cli/command.h"
#include "app/cli/describe.h"
#include "capture/analysis/time/totals.h"
#include "capture/code/editing.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"

namespace wg::cli {
namespace {

using namespace capture;

struct CodeFlags {
  std::string path;
  std::optional<int64_t> pass;
  std::string kernel;
  std::string stage;
  std::string target;
  std::string side;
  std::string output;
  PreprocessorFlags flags;
  bool raw = false;
  bool list = false;
  bool mix = false;
  bool needs = false;
};

struct Subject {
  CodeUnit unit;
  Kernel kernel;  // Of a file, only a name and an API.
};

Subject open_file(const CodeFlags& options) {
  if (options.pass) throw bad_input("--pass is for a capture, and {} is a kernel file", options.path);
  Subject subject{unit_of_file(options.path, options.flags)};
  subject.unit.kernel = options.kernel;
  subject.kernel.name = options.kernel.empty() ? subject.unit.name : options.kernel;
  subject.kernel.api = stages_in(subject.unit).back().name == "sass" ? "cuda" : "vulkan";
  return subject;
}

Subject open_pass(const CodeFlags& options) {
  const Reader reader(options.path);
  if (!options.kernel.empty())
    throw bad_input("--kernel is for a kernel file; in a capture, --pass chooses the kernel");
  if (!options.flags.empty()) throw bad_input("-D and -I are for a kernel file, and {} is a capture", options.path);
  if (!options.pass)
    throw bad_input("--pass ID is needed; `warpglass passes {}` lists them", shell_quoted(options.path));
  const Launch& launch = reader.launch(reader.pass(*options.pass).launch);
  Subject subject{unit_of_kernel(reader, launch.kernel), reader.kernel(launch.kernel)};
  subject.unit.name = short_kernel_name(reader, launch);
  if (subject.unit.held.empty()) {
    throw bad_input("the capture holds no code for the kernel {}{}", subject.unit.name,
                    subject.kernel.api == "cuda" ? "; `warpglass record --code` keeps a CUDA program's" : "");
  }
  return subject;
}

std::vector<std::string> stage_names(const CodeUnit& unit, std::optional<bool> held = std::nullopt) {
  std::vector<std::string> names;
  for (const Stage& stage : stages_in(unit)) {
    if (stage.is_held == held.value_or(stage.is_held)) names.push_back(stage.name);
  }
  return names;
}

bool saves_as(const CodeFlags& options, std::string_view ending) {
  return lower_case(options.output).ends_with(ending);
}

std::string choose_stage(const CodeFlags& options, const CodeUnit& unit, const Progress& progress) {
  const std::string_view implied = !options.side.empty() ? "cuda" : options.needs ? "ptx" : "";
  if (!options.side.empty() && options.needs)
    throw bad_input("--side is for CUDA source and --needs for PTX; give one");
  if (!implied.empty() && !options.stage.empty() && options.stage != implied)
    throw bad_input("{} is for the stage {}", options.needs ? "--needs" : "--side", implied);
  if (!implied.empty()) return std::string(implied);
  if (!options.stage.empty()) return options.stage;
  if (saves_as(options, ".spv")) return "spirv";
  if (saves_as(options, ".ptx")) return "ptx";
  if (saves_as(options, ".cubin")) return "cubin";
  if (const auto editable = stage_for_file(unit, options.target.empty() ? options.output : "", progress)) {
    if (!editable->why.empty()) print_note(fmt::format("{} is decompiled, since {}", options.output, editable->why));
    return editable->stage;
  }
  // With a target, the machine code is meant; with --mix, the first stage that has instructions.
  for (const Stage& stage : stages_in(unit)) {
    const bool is_machine_code = stage.name == "amd" || stage.name == "sass";
    const bool is_counted = options.mix && options.target.empty() && (stage.name == "spirv" || stage.name == "ptx");
    if (is_counted || (is_machine_code && (options.mix || !options.target.empty()))) return stage.name;
  }
  // Samples can be shown beside the source, or else beside the instructions.
  if (unit.stalls && unit.source_path.empty() && options.output.empty() && find_tool("nvdisasm")) return "sass";
  return unit.held.front().stage;
}

void list_stages(const CodeUnit& unit, const Context& context) {
  Table table({"stage", "", "", "targets"});
  std::vector<Json> stages;
  for (const Stage& stage : stages_in(unit)) {
    std::vector<std::string> targets;
    for (const StageTarget& target : targets_of(unit, stage.name)) targets.push_back(target.name);
    table.add({stage.name, stage.title, stage.is_held ? "held" : "made on request", join(targets, " ")});
    stages.push_back(Json::object(
        {{"name", stage.name}, {"title", stage.title}, {"held", stage.is_held}, {"targets", Json::array(targets)}}));
  }
  context.json ? Json::object({{"stages", Json::array(stages)}}).print() : table.print();
}

Json json_of(const Subject& subject, const StageResult& result) {
  const Kernel& kernel = subject.kernel;
  std::vector<std::pair<std::string, Json>> mix;
  for (const auto& [name, count] : result.listing.instruction_mix) mix.emplace_back(name, count);
  std::vector<Json> diagnostics;
  for (const Diagnostic& at : result.diagnostics) {
    diagnostics.push_back(Json::object({{"stage", at.stage},
                                        {"line", at.line > 0 ? Json(at.line) : Json()},
                                        {"severity", at.is_error ? "error" : "warning"},
                                        {"message", at.message}}));
  }
  return Json::object({{"kernel", kernel.name},
                       {"api", kernel.api},
                       {"workgroup", kernel.id != 0 ? to_json(kernel.workgroup) : Json()},
                       {"properties", Json::object({kernel.properties.begin(), kernel.properties.end()})},
                       {"stages", Json::array(stage_names(subject.unit, true))},
                       {"derived_stages", Json::array(stage_names(subject.unit, false))},
                       {"stage", result.listing.stage},
                       {"target", result.target.empty() ? Json() : Json(result.target)},
                       {"tool", result.tool.empty() ? Json() : Json(result.tool)},
                       {"failed", result.failed},
                       {"diagnostics", Json::array(diagnostics)},
                       {"statistics", Json::object({result.statistics.begin(), result.statistics.end()})},
                       {"text", result.listing.text},
                       {"source_lines", Json::array(result.listing.source_lines)},
                       {"ptx_lines", Json::array(result.ptx_lines)},
                       {"instruction_mix", Json::object(mix)}});
}

// As compilers write them, so that an editor can go to the line.
void print_diagnostics(const CodeFlags& options, const Subject& subject, const StageResult& result) {
  for (const Diagnostic& at : result.diagnostics) {
    const bool is_in_file = subject.kernel.id == 0 && at.stage == subject.unit.held.back().stage;
    print_note(fmt::format("{}{}: {}: {}", is_in_file ? options.path : at.stage,
                           at.line > 0 ? fmt::format(":{}", at.line) : "", at.is_error ? "error" : "warning",
                           at.message));
  }
}

// On standard error, so that the code's lines keep their numbers.
void print_summary(const CodeFlags& options, const Subject& subject, const StageResult& result) {
  const std::string& name = subject.unit.name;
  if (!result.statistics.empty()) {
    print_note(fmt::format("{} for {}, by {}: {}", name, result.target, result.tool,
                           join(describe_resources({.properties = result.statistics}), ", ")));
  } else if (result.tool.empty() && !subject.kernel.properties.empty()) {
    print_note(name + ": " + join(describe_resources(subject.kernel), ", "));
  }
  const std::string& stage = result.listing.stage;
  const bool is_chosen = !options.stage.empty() || !options.target.empty() || options.needs;
  if (!is_chosen && !is_source_stage(stage))
    print_note(fmt::format("this is its {}; --stage takes {}", stage, join(stage_names(subject.unit), ", ")));
}

void print_mix(const Listing& listing) {
  if (listing.instruction_mix.empty()) throw bad_input("the stage {} has no instructions to count", listing.stage);
  int64_t total = 0;
  for (const InstructionCount& at : listing.instruction_mix) total += at.count;
  Table table({"instruction", ">count", ">share"});
  for (const auto& [name, count] : listing.instruction_mix) {
    table.add({name, std::to_string(count),
               fmt::format("{:.1f}%", 100 * static_cast<double>(count) / static_cast<double>(total))});
  }
  table.print();
}

int show_code(const CodeFlags& options, const Context& context) {
  if (options.raw && options.output.empty()) throw bad_input("--raw needs -o FILE");
  if (options.mix && !options.output.empty()) throw bad_input("-o saves code; redirect the output to save --mix");
  if (std::error_code absent; std::filesystem::equivalent(options.output, options.path, absent))
    throw bad_input("{} is the {} itself; choose another name for -o", options.output,
                    is_kernel_file(options.path) ? "kernel file" : "capture");
  const Subject subject = is_kernel_file(options.path) ? open_file(options) : open_pass(options);
  if (options.list) {
    list_stages(subject.unit, context);
    return 0;
  }
  const StageResult result = make_stage(subject.unit, choose_stage(options, subject.unit, context.progress),
                                        options.side.empty() ? options.target : "", context.progress);
  const Listing& listing = result.listing;
  if (!context.json) print_diagnostics(options, subject, result);
  if (result.failed) {
    if (context.json) json_of(subject, result).print();
    return 1;
  }

  CodeNotes notes;
  if (!options.side.empty())
    notes = note_side(subject.unit, listing.text, options.side, options.target, context.progress);
  if (listing.stage == "ptx") notes = note_ptx_needs(listing.text, options.needs);
  if (subject.unit.stalls) add_stalls(notes, *subject.unit.stalls, result, options.output.empty());
  const std::string& text = notes.text.empty() ? listing.text : notes.text;
  const bool is_raw = options.raw || listing.opaque || saves_as(options, ".spv");
  if (!options.output.empty()) write_file(options.output, as_bytes(is_raw ? result.code.content : text));
  if (context.json) {
    json_of(subject, result).with(notes.json).print();
  } else if (options.output.empty()) {
    print_summary(options, subject, result);
    for (const std::string& remark : notes.remarks) print_note(remark);
    options.mix ? print_mix(listing) : print_lines(text);
  }
  return 0;
}

}  // namespace

void add_code_command(Commands& commands) {
  const auto options = std::make_shared<CodeFlags>();
  Command& command = commands.add("code", "Show a kernel at any compiler stage");
  command.required("FILE", options->path,
                   "A capture, or a .comp, .glsl, .hlsl, .wgsl, .spv, .dxil, .cu, .cuh, .ptx or .cubin file");
  command.option("--pass", options->pass, "A pass of any run of the capture");
  command.option("--kernel", options->kernel, "One kernel or entry point of a kernel file");
  command.option("-D,--define", options->flags.defines, "NAME or NAME=VALUE: a macro for a source file");
  command.option("-I,--include", options->flags.include_folders, "A further folder in which #include looks");
  command.option("--stage", options->stage,
                 "Such as spirv, reflection, decompiled, nir, aco, amd, ptx or sass (default: the first, or with "
                 "--target the machine code)");
  command.option("--target", options->target, "The GPU to compile for, such as navi21 or sm_90");
  command.flag("--list", options->list, "List the stages and their targets");
  command.flag("--mix", options->mix, "Count the instructions instead of showing them");
  command.flag("--needs", options->needs, "Show the version and GPU that each PTX instruction needs");
  command.choice("--side", options->side, {"host", "device", "cpp"},
                 "Mark the lines of CUDA source that this compiler pass leaves out");
  command.option("-o,--output", options->output, "Write the code to a file, in the language that its name ends in");
  command.flag("--raw", options->raw, "With -o, write SPIR-V as a binary, as for a name that ends in .spv");
  command.action([options](const Context& context) { return show_code(*options, context); });
}

}  // namespace wg::cli
