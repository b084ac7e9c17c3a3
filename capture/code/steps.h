// The steps from one stage to the next, which the table in stages.cpp chains, and what they share.
#pragma once

#include "capture/code/stages.h"
#include "capture/code/tool.h"

namespace wg::capture {

struct StepInput {
  const CodeUnit& unit;
  const StageResult& from;
  const std::string& target;
  const Progress& progress;
};

// Each fills in the result's code, and its listing only where `make_listing` cannot.
StageResult shader_to_spirv(const StepInput& input);
StageResult wgsl_to_spirv(const StepInput& input);
StageResult hlsl_to_dxil(const StepInput& input);
StageResult dxil_to_text(const StepInput& input);
StageResult dxil_to_spirv(const StepInput& input);
StageResult spirv_to_reflection(const StepInput& input);
StageResult spirv_to_glsl(const StepInput& input);
StageResult spirv_to_nir(const StepInput& input);
StageResult spirv_to_aco(const StepInput& input);
StageResult spirv_to_amd(const StepInput& input);
StageResult cuda_to_ptx(const StepInput& input);
StageResult cuda_to_cubin(const StepInput& input);
StageResult ptx_to_cubin(const StepInput& input);
StageResult cubin_to_sass(const StepInput& input);

std::vector<StageTarget> amd_targets();
// Stands for held code that does not say what it was compiled for.
constexpr std::string_view kHeldTarget = "held";
std::vector<StageTarget> nvidia_targets(const CodeUnit& unit, std::string_view stage);
// What the unit's PTX or cubin was compiled for. Empty if it holds neither, or if that does not say.
std::string held_architecture(const CodeUnit& unit, std::string_view stage);

// Null where the unit does not hold it.
const Code* find_held(const CodeUnit& unit, std::string_view stage);
bool has_source(const CodeUnit& unit);
inline bool is_loose(const CodeUnit& unit) { return !unit.folder.empty(); }

// The command, followed by the unit's -I and -D flags.
std::vector<std::string> with_preprocessor_flags(std::vector<std::string> command, const CodeUnit& unit);

// "glsl", "hlsl" or "wgsl". Projects give ".comp" to any of them, so the text decides where it can.
std::string_view shader_language(std::string_view source, std::string_view by_ending);

// The name of the compute entry point that the unit means. Empty where the module has none.
std::string entry_point_of(const CodeUnit& unit, std::string_view spirv);
// What the validator finds wrong. Nothing for a valid module.
std::optional<std::string> validate_spirv(std::string_view spirv, const Progress& progress);

bool can_compile_wgsl(const Progress& progress);

// The path of the program `warpglass`.
std::string warpglass_program();
// Runs one of the compilers in capture/compilers, as a child in the scratch folder. Its status is 0, or 1 for code
// that does not compile; any other failure throws.
ToolOutput run_own_compiler(const Scratch& scratch, ToolCall call, const Progress& progress);

// The errors and warnings in a compiler's log. Those in `file` get their line.
std::vector<Diagnostic> parse_diagnostics(std::string_view log, std::string_view file, const std::string& stage);

struct Compilation {
  std::string tool;
  std::string input_file;
  std::string output_file;
  bool binary = false;
};
// The result of a compiler that has run on the step's input in the scratch folder.
StageResult collect(const StepInput& input, const Scratch& scratch, const Compilation& compilation,
                    const ToolOutput& output);
StageResult failure(const std::string& stage, const std::string& message);

}  // namespace wg::capture
