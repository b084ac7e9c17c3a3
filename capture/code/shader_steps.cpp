// GLSL, HLSL and DXIL to SPIR-V, and SPIR-V to what can be read from it.
#include "capture/code/directives.h"
#include "capture/code/own_compilers.h"
#include "capture/code/shader_interface.h"
#include "capture/code/steps.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/base/utf8.h"
#include "engine/spirv/khr_matrices.h"

namespace wg::capture {
namespace {

using namespace scan;

constexpr const char* kHlsl = "kernel.hlsl";
constexpr const char* kDxil = "kernel.dxil";

std::string require_dxc() {
  return require_tool("dxc", "it comes with the Vulkan SDK, and from github.com/microsoft/DirectXShaderCompiler");
}

// The function after the first [numthreads(...)], unless the user names one.
std::string hlsl_entry_point(const CodeUnit& unit, std::string_view source) {
  if (is_loose(unit) && !unit.kernel.empty()) return unit.kernel;
  for (std::string_view rest = after(source, "numthreads"); !(rest = after(rest, "void")).empty();) {
    const std::string_view name = trimmed(rest.substr(0, rest.find('(')));
    if (std::ranges::all_of(name, [](unsigned char at) { return std::isalnum(at) != 0 || at == '_'; }))
      return std::string(name);
  }
  return "main";
}

std::optional<std::string> find_glslang(std::string_view source, bool is_hlsl) {
  // Only shaderc includes files without the extension, and looks for those that are named in angle brackets.
  const bool may_include = is_hlsl || contains(source, "GL_GOOGLE_include_directive");
  for (const Directive& directive : find_directives(split_lines(source))) {
    if (directive.name == "include" && (!may_include || directive.rest.starts_with('<'))) return std::nullopt;
  }
  const std::optional<std::string> path = find_tool("glslang");
  return path ? path : find_tool("glslangValidator");
}

std::vector<std::string> glslang_arguments(const CodeUnit& unit, std::string_view source, bool is_hlsl,
                                           const std::string& entry) {
  // For Vulkan 1.2, glslang's HLSL buffers are not valid SPIR-V.
  std::vector<std::string> arguments{"-V", "-g",        "-S",           "comp",
                                     "-o", own::kSpirv, "--target-env", is_hlsl ? "vulkan1.1" : "vulkan1.2"};
  if (is_hlsl) arguments.insert(arguments.end(), {"-D", "-e", entry, "--auto-map-bindings", "--hlsl-iomap"});
  if (is_hlsl && !own::states_bindings(source)) {
    arguments.insert(arguments.end(),
                     {"--shift-texture-binding", std::to_string(own::kTextureShift), "--shift-UAV-binding",
                      std::to_string(own::kUavShift), "--shift-sampler-binding", std::to_string(own::kSamplerShift)});
  }
  return with_preprocessor_flags(std::move(arguments), unit);
}

// Invalid SPIR-V is still worth reading.
StageResult validated(StageResult result, const Progress& progress) {
  if (result.failed) return result;
  if (const std::optional<std::string> fault = validate_spirv(result.code.content, progress))
    result.diagnostics.push_back({.stage = "spirv", .is_error = false, .message = *fault});
  return result;
}

}  // namespace

std::string_view shader_language(std::string_view source, std::string_view by_ending) {
  // A compute shader in GLSL must state its version.
  if (std::ranges::count(find_directives(split_lines(source)), "version", &Directive::name) > 0) return "glsl";
  if (contains(source, "@compute")) return "wgsl";
  const std::string text = lower_case(source);
  for (const char* word : {"numthreads", "sv_dispatchthreadid", "sv_group", "structuredbuffer", "byteaddressbuffer"}) {
    if (contains(text, word)) return "hlsl";
  }
  return by_ending;
}

std::string entry_point_of(const CodeUnit& unit, std::string_view spirv) {
  const std::vector<std::string> entries = interface_of(spirv).entry_points;
  const std::string& name = unit.kernel;
  if (std::ranges::count(entries, name) > 0) return name;
  if (entries.empty()) return "";
  if (is_loose(unit) && !name.empty() && find_held(unit, "hlsl") == nullptr)
    throw bad_input("{} has no entry point '{}'; it has {}", unit.name, name, join(entries, ", "));
  return entries.front();
}

std::optional<std::string> validate_spirv(std::string_view spirv, const Progress& progress) {
  const Scratch scratch;
  scratch.write(own::kSpirv, spirv);
  const std::optional<std::string> tool = find_tool("spirv-val");
  const ToolOutput output =
      tool ? run_tool({{*tool, "--target-env", "vulkan1.3", "--scalar-block-layout", own::kSpirv}, scratch.folder()},
                      progress)
           : run_own_compiler(scratch, {.command = {"validate"}, .title = "the SPIR-V validator"}, progress);
  if (output.status == 0) return std::nullopt;
  const std::string log = output.out + output.err;
  std::string_view fault = trimmed(log);
  // Its "line" counts instructions, which is not a line of any listing.
  if (fault.starts_with("error: ")) fault = after(fault, ": ");
  if (fault.starts_with("line ")) fault = after(fault, ": ");
  return fmt::format("the SPIR-V is invalid, or newer than {}: {}", tool.value_or("the built-in validator"), fault);
}

StageResult shader_to_spirv(const StepInput& input) {
  const Code& source = input.from.code;
  const bool is_hlsl = source.stage == "hlsl";
  const std::string file = is_hlsl ? kHlsl : "kernel.comp";
  const std::string entry = is_hlsl ? hlsl_entry_point(input.unit, source.content) : "main";
  const Scratch scratch;
  scratch.write(file, source.content);
  const std::optional<std::string> glslang = find_glslang(source.content, is_hlsl);
  ToolOutput output;
  if (glslang) {
    ToolCall call{glslang_arguments(input.unit, source.content, is_hlsl, entry), scratch.folder()};
    call.command.insert(call.command.begin(), *glslang);
    call.command.push_back(file);
    output = run_tool(call, input.progress);
  } else {
    output = run_own_compiler(
        scratch, {.command = with_preprocessor_flags({"shaderc", file, entry}, input.unit), .title = "shaderc"},
        input.progress);
  }
  StageResult result = collect(input, scratch, {glslang.value_or("shaderc"), file, own::kSpirv, true}, output);
  // glslang only warns of this, and does so after a syntax error too.
  const auto is_error_at_line = [](const Diagnostic& at) { return at.is_error && at.line > 0; };
  if (contains(output.out, "Entry point not found") && std::ranges::none_of(result.diagnostics, is_error_at_line))
    return failure(source.stage, fmt::format("there is no function '{}' to be the entry point", entry));
  result = validated(std::move(result), input.progress);
  result.code.content = spirv::with_khr_matrices(result.code.content);
  return result;
}

StageResult hlsl_to_dxil(const StepInput& input) {
  const std::string dxc = require_dxc();
  const std::string& source = input.from.code.content;
  const Scratch scratch;
  scratch.write(kHlsl, source);
  ToolCall call{{dxc, "-T", "cs_6_6", "-E", hlsl_entry_point(input.unit, source), "-Zi", "-Qembed_debug", "-Fo", kDxil},
                scratch.folder()};
  call.command = with_preprocessor_flags(std::move(call.command), input.unit);
  call.command.emplace_back(kHlsl);
  return collect(input, scratch, {dxc, kHlsl, kDxil, true}, run_tool(call, input.progress));
}

StageResult dxil_to_text(const StepInput& input) {
  const std::string dxc = require_dxc();
  const Scratch scratch;
  scratch.write(kDxil, input.from.code.content);
  return collect(input, scratch, {dxc, kDxil, "kernel.ll"},
                 run_tool({{dxc, "-dumpbin", "-Fc", "kernel.ll", kDxil}, scratch.folder()}, input.progress));
}

StageResult dxil_to_spirv(const StepInput& input) {
  const std::string tool = require_tool("dxil-spirv", "build it from github.com/HansKristian-Work/dxil-spirv");
  const Scratch scratch;
  scratch.write(kDxil, input.from.code.content);
  const ToolOutput output = run_tool({{tool, kDxil, "--output", own::kSpirv}, scratch.folder()}, input.progress);
  return validated(collect(input, scratch, {tool, kDxil, own::kSpirv, true}, output), input.progress);
}

StageResult spirv_to_reflection(const StepInput& input) {
  const std::string& spirv = input.from.code.content;
  const std::optional<std::string> fault = validate_spirv(spirv, input.progress);
  const std::string entry = entry_point_of(input.unit, spirv);
  if (entry.empty()) return failure("spirv", fault.value_or("the SPIR-V has no compute entry point"));
  const std::string interface = describe_interface(spirv, entry, input.unit.constants);
  StageResult result{.code = {.content = fmt::format("Validation   {}\n{}", fault.value_or("passed"), interface)}};
  // SPIR-V that was just compiled comes with this warning.
  if (fault && find_held(input.unit, "spirv") != nullptr)
    result.diagnostics.push_back({.stage = "spirv", .is_error = false, .message = *fault});
  return result;
}

StageResult spirv_to_glsl(const StepInput& input) {
  const std::string tool = require_tool("spirv-cross", "it is in the package spirv-cross, and in the Vulkan SDK");
  const std::string& spirv = input.from.code.content;
  const std::string entry = entry_point_of(input.unit, spirv);
  if (entry.empty()) return spirv_to_reflection(input);  // Which says why.
  const Scratch scratch;
  scratch.write(own::kSpirv, spirv);
  const ToolOutput output = run_tool({{tool, own::kSpirv, "--vulkan-semantics", "--no-es", "--version", "460",
                                       "--entry", entry, "--stage", "comp", "--output", "kernel.comp"},
                                      scratch.folder()},
                                     input.progress);
  return collect(input, scratch, {tool, own::kSpirv, "kernel.comp"}, output);
}

}  // namespace wg::capture
