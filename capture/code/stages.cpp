#include "capture/code/stages.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "capture/code/own_compilers.h"
#include "capture/code/stall_profile.h"
#include "capture/code/steps.h"
#include "capture/store/source_files.h"
#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"
#include "engine/ptx/module.h"

namespace wg::capture {
namespace {

enum class Vendor { None, Amd, Nvidia };

struct Form {
  std::string_view name;
  std::string_view title;
  Vendor vendor = Vendor::None;
};

constexpr auto kForms = std::to_array<Form>({{"glsl", "GLSL"},
                                             {"hlsl", "HLSL"},
                                             {"wgsl", "WGSL"},
                                             {"cuda", "CUDA"},
                                             {"source", "Source"},
                                             {"dxil", "DXIL"},
                                             {"dxil-ir", "DXIL IR"},
                                             {"spirv", "SPIR-V"},
                                             {"constants", "Constants"},
                                             {"reflection", "Reflection"},
                                             {"decompiled", "Decompiled"},
                                             {"nir", "NIR", Vendor::Amd},
                                             {"aco", "ACO IR", Vendor::Amd},
                                             {"amd", "AMD ISA", Vendor::Amd},
                                             {"ptx", "PTX", Vendor::Nvidia},
                                             {"cubin", "Cubin", Vendor::Nvidia},
                                             {"sass", "SASS", Vendor::Nvidia}});

Form form_of(std::string_view stage) {
  const auto* form = std::ranges::find(kForms, stage, &Form::name);
  return form != kForms.end() ? *form : Form{stage, stage};
}

// A setting that names no program counts, so that the step that needs it says what is wrong.
bool has_tool(std::string_view name) {
  try {
    return find_tool(name).has_value();
  } catch (const Error&) {
    return true;
  }
}

bool always(const CodeUnit& /*unit*/) { return true; }
// DXIL has no place for Vulkan's bindings.
bool suits_dxil(const CodeUnit& unit) {
  return !own::states_bindings(find_held(unit, "hlsl")->content) && has_tool("dxc") && has_tool("dxil-spirv");
}
bool lacks_ptxas(const CodeUnit& /*unit*/) { return !has_tool("ptxas"); }
// What SPIR-V embeds may be in another language, or lack its macros.
bool lacks_whole_source(const CodeUnit& unit) { return !has_source(unit) || find_held(unit, "source") != nullptr; }

struct Step {
  std::string_view from;
  std::string_view to;
  StageResult (*make)(const StepInput&);
  bool (*applies)(const CodeUnit&) = always;
};

// A stage is made by the first row that applies and whose input is held or made by an earlier row.
constexpr auto kSteps = std::to_array<Step>({{"hlsl", "dxil", hlsl_to_dxil, suits_dxil},
                                             {"dxil", "dxil-ir", dxil_to_text},
                                             {"dxil", "spirv", dxil_to_spirv},
                                             {"glsl", "spirv", shader_to_spirv},
                                             {"hlsl", "spirv", shader_to_spirv},
                                             {"wgsl", "spirv", wgsl_to_spirv},
                                             {"spirv", "reflection", spirv_to_reflection},
                                             {"spirv", "decompiled", spirv_to_glsl, lacks_whole_source},
                                             {"spirv", "nir", spirv_to_nir},
                                             {"spirv", "aco", spirv_to_aco},
                                             {"spirv", "amd", spirv_to_amd},
                                             {"hlsl", "dxil", hlsl_to_dxil},
                                             {"dxil", "dxil-ir", dxil_to_text},
                                             {"cuda", "ptx", cuda_to_ptx},
                                             {"cuda", "cubin", cuda_to_cubin, lacks_ptxas},
                                             {"ptx", "cubin", ptx_to_cubin},
                                             {"cubin", "sass", cubin_to_sass}});

std::vector<Step> steps_for(const CodeUnit& unit) {
  std::vector<Step> steps;
  const auto is_made = [&](std::string_view stage) { return std::ranges::count(steps, stage, &Step::to) > 0; };
  for (const Step& step : kSteps) {
    if (!is_made(step.to) && (find_held(unit, step.from) != nullptr || is_made(step.from)) && step.applies(unit))
      steps.push_back(step);
  }
  return steps;
}

struct Ending {
  std::string_view text;
  std::string_view stage;
  bool binary = false;
};

constexpr auto kEndings = std::to_array<Ending>({{".comp", "glsl"},
                                                 {".glsl", "glsl"},
                                                 {".hlsl", "hlsl"},
                                                 {".wgsl", "wgsl"},
                                                 {".spv", "spirv", true},
                                                 {".dxil", "dxil", true},
                                                 {".cu", "cuda"},
                                                 {".cuh", "cuda"},
                                                 {".ptx", "ptx"},
                                                 {".cubin", "cubin", true}});

const Ending* ending_of(std::string_view path) {
  const std::string name = lower_case(path);
  const auto* found = std::ranges::find_if(kEndings, [&](const Ending& ending) { return name.ends_with(ending.text); });
  return found != kEndings.end() ? found : nullptr;
}

std::string choose_target(const CodeUnit& unit, std::string_view stage, std::string_view asked) {
  const std::vector<StageTarget> targets = targets_of(unit, stage);
  const Vendor vendor = form_of(stage).vendor;
  std::string held = vendor == Vendor::Nvidia ? held_architecture(unit, stage) : "";
  const std::string usual = targets.empty() ? held : targets.front().name;
  if (asked.empty() || asked == usual) return usual == kHeldTarget ? held : usual;
  if (targets.empty()) {
    throw held.empty()
        ? bad_input("the stage {} takes no target", stage)
        : bad_input("the {} of {} is for {}, and there is nothing to compile it again from", stage, unit.name, held);
  }
  // Newer tools know more targets than are listed, so they judge any name of the right shape.
  const bool is_word = std::ranges::all_of(asked, [](unsigned char at) { return std::isalnum(at) != 0 || at == '_'; });
  if (is_word && asked.starts_with("sm_") == (vendor == Vendor::Nvidia)) return std::string(asked);
  std::vector<std::string> names(targets.size());
  std::ranges::transform(targets, names.begin(), &StageTarget::name);
  throw bad_input("the stage {} has no target '{}'; it has {}", stage, asked, join(names, ", "));
}

StageResult make_code(const CodeUnit& unit, const std::vector<Step>& steps, std::string_view stage,
                      const std::string& target, const Progress& progress) {
  const Code* held = find_held(unit, stage);
  const auto step = std::ranges::find(steps, stage, &Step::to);
  StageResult result;
  if (held != nullptr &&
      (step == steps.end() || form_of(stage).vendor != Vendor::Nvidia || target == held_architecture(unit, stage))) {
    result.code = *held;
  } else {
    StageResult from = make_code(unit, steps, step->from, target, progress);
    if (from.failed) return from;
    result = step->make({unit, from, target, progress});
    result.code.stage = stage;
    result.diagnostics.insert(result.diagnostics.begin(), from.diagnostics.begin(), from.diagnostics.end());
  }
  if (stage == "ptx" && !result.failed && !unit.kernel.empty()) {
    if (is_loose(unit) && !has_kernel(result.code.content, unit.kernel))
      throw bad_input("{} has no kernel '{}'; its PTX names each after .entry", unit.name, unit.kernel);
    result.code.content = ptx_of_kernel(result.code.content, unit.kernel);
  }
  return result;
}

}  // namespace

CodeUnit unit_of_kernel(const Reader& reader, Id kernel) {
  const Kernel& record = reader.kernel(kernel);
  CodeUnit unit{.name = record.name,
                .kernel = record.entry.empty() ? record.name : record.entry,
                .held = stages_of(reader, kernel),
                .constants = record.constants,
                .source_path = source_path(reader, kernel)};
  unit.stalls = read_stall_profile(reader, kernel, unit.held);
  return unit;
}

CodeUnit unit_of_file(const std::string& path, const PreprocessorFlags& flags) {
  const Ending* ending = ending_of(path);
  if (ending == nullptr)
    throw bad_input(
        "{} is no kernel file: those end in .comp, .glsl, .hlsl, .wgsl, .spv, .dxil, .cu, .cuh, .ptx or .cubin", path);
  std::string content(as_text(map_file(path).span));
  if (content.empty()) throw bad_input("{} is empty", path);
  const bool is_shader = ending->stage == "glsl" || ending->stage == "hlsl" || ending->stage == "wgsl";
  if (!flags.empty() && !is_shader && ending->stage != "cuda")
    throw bad_input("-D and -I are for GLSL, HLSL or CUDA source, and {} is compiled already", path);
  const std::string stage(is_shader ? shader_language(content, ending->stage) : ending->stage);
  const std::filesystem::path whole = std::filesystem::absolute(path);
  return {.name = whole.filename(),
          .folder = whole.parent_path(),
          .held = with_embedded_source({{stage, std::move(content), ending->binary}}),
          .flags = checked(flags)};
}

bool is_kernel_file(std::string_view path) { return ending_of(path) != nullptr; }

std::vector<Stage> stages_in(const CodeUnit& unit) {
  std::vector<Stage> stages;
  stages.reserve(unit.held.size());
  for (const Code& code : unit.held) stages.push_back({code.stage, std::string(form_of(code.stage).title), true});
  for (const Step& step : steps_for(unit)) {
    if (find_held(unit, step.to) == nullptr)
      stages.push_back({std::string(step.to), std::string(form_of(step.to).title)});
  }
  return stages;
}

std::vector<StageTarget> targets_of(const CodeUnit& unit, std::string_view stage) {
  switch (form_of(stage).vendor) {
    case Vendor::Amd: return find_held(unit, stage) == nullptr ? amd_targets() : std::vector<StageTarget>();
    case Vendor::Nvidia:
      if (find_held(unit, "cuda") != nullptr || (stage != "ptx" && find_held(unit, "ptx") != nullptr))
        return nvidia_targets(unit, stage);
      break;
    case Vendor::None: break;
  }
  return {};
}

StageResult make_stage(const CodeUnit& unit, std::string_view stage, std::string_view target,
                       const Progress& progress) {
  const std::vector<Stage> stages = stages_in(unit);
  if (std::ranges::count(stages, stage, &Stage::name) == 0) {
    std::vector<std::string> names(stages.size());
    std::ranges::transform(stages, names.begin(), &Stage::name);
    throw bad_input("the kernel {} has no stage '{}'; it has {}", unit.name, stage, join(names, ", "));
  }
  const std::string chosen = choose_target(unit, stage, target);
  StageResult result = make_code(unit, steps_for(unit), stage, chosen, progress);
  if (!result.failed && result.listing.text.empty()) result.listing = make_listing(result.code, unit.source_path);
  result.listing.stage = stage;
  result.target = chosen;
  return result;
}

}  // namespace wg::capture
