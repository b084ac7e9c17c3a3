// CUDA to PTX to cubin to SASS.
#include <array>
#include <utility>

#include "capture/code/own_compilers.h"
#include "capture/code/steps.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"
#include "engine/base/text.h"
#include "engine/cubin/cubin.h"
#include "engine/ptx/module.h"

namespace wg::capture {
namespace {

using namespace scan;

struct Architecture {
  int number;
  std::string_view title;
};

constexpr int kDefaultArchitecture = 90;
constexpr auto kArchitectures = std::to_array<Architecture>({{75, "T4 and RTX 20 (Turing)"},
                                                             {80, "A100 (Ampere)"},
                                                             {86, "A10 and RTX 30 (Ampere)"},
                                                             {89, "L4 and RTX 40 (Ada)"},
                                                             {90, "H100 and H200 (Hopper)"},
                                                             {100, "B200 (Blackwell)"},
                                                             {120, "RTX 50 (Blackwell)"}});

int number_of(std::string_view architecture) { return number_after(architecture, "sm_"); }

// The first word after it, as a part of `ptx`. Empty where the directive is missing.
std::string_view directive_in(std::string_view ptx, std::string_view directive) {
  while (!ptx.empty()) {
    std::string_view line = next_line(ptx);
    if (next_word(line) == directive) return next_word(line);
  }
  return "";
}

std::string ptx_target(const CodeUnit& unit) {
  const Code* ptx = find_held(unit, "ptx");
  const std::string_view name = ptx != nullptr ? directive_in(ptx->content, ".target") : "";
  return number_of(name) > 0 ? std::string(name.substr(0, name.find(','))) : "";
}

std::string default_architecture(const CodeUnit& unit) {
  std::string held = held_architecture(unit, "sass");
  if (!held.empty()) return held;
  // Today's ptxas has dropped the oldest targets, and still takes their PTX.
  held = ptx_target(unit);
  return number_of(held) >= kArchitectures.front().number ? held : fmt::format("sm_{}", kDefaultArchitecture);
}

StageResult compile_with_nvrtc(const StepInput& input, const char* output_file) {
  const Scratch scratch;
  scratch.write(own::kCuda, input.from.code.content);
  const ToolOutput output = run_own_compiler(
      scratch, {.command = with_preprocessor_flags({"nvrtc", input.target}, input.unit), .title = "NVRTC"},
      input.progress);
  const bool binary = std::string_view(output_file) == own::kCubin;
  return collect(input, scratch, {"NVRTC", own::kCuda, output_file, binary}, output);
}

// nvcc hands its arguments to a shell and splits them at commas. So folders are links, and macros are in a header.
std::vector<std::string> nvcc_preprocessor_flags(const CodeUnit& unit, const Scratch& scratch) {
  scratch.link("source", unit.folder);
  std::vector<std::string> flags{"-Isource"};
  for (const std::string& folder : unit.flags.include_folders) {
    const std::string link = fmt::format("include{}", flags.size());
    scratch.link(link, folder);
    flags.push_back("-I" + link);
  }
  if (unit.flags.defines.empty()) return flags;
  std::string header;
  for (const std::string& define : unit.flags.defines)
    header += fmt::format("#define {} {}\n", define.substr(0, define.find('=')), after(define, "="));
  scratch.write("command_line.h", header);
  // Unlike --pre-include, this is read before cuda_runtime.h.
  flags.emplace_back("--compiler-options=-imacros,command_line.h");
  return flags;
}

// Nothing where the whole module is meant.
std::optional<CubinKernel> choose_kernel(const CodeUnit& unit, const std::vector<CubinKernel>& kernels) {
  std::vector<std::string> symbols;
  for (const CubinKernel& kernel : kernels) {
    if (is_named(kernel.symbol, unit.kernel)) return kernel;
    symbols.push_back(kernel.symbol);
  }
  if (is_loose(unit) && !unit.kernel.empty())
    throw bad_input("{} has no kernel '{}'; it has {}", unit.name, unit.kernel, join(symbols, ", "));
  return kernels.size() == 1 ? std::optional(kernels.front()) : std::nullopt;
}

// The number before `unit` in a line of ptxas -v.
int64_t amount_of(std::string_view report, std::string_view unit) {
  const size_t end = report.find(unit);
  if (end == std::string_view::npos) return 0;
  std::string_view number = report.substr(report.substr(0, end).rfind(' ') + 1);
  return next_number(number);
}

std::vector<std::pair<std::string, int64_t>> statistics_of(const CubinKernel& kernel) {
  return {{"registers", kernel.registers}, {"stack_bytes", kernel.stack_bytes}, {"code_bytes", kernel.code_bytes}};
}

// Turns nvdisasm's comments on lines into links. Those that name a source that is not at hand stay.
void link_sass(std::string_view text, const CodeUnit& unit, bool has_ptx, StageResult& result) {
  const auto name_of_file = [](std::string_view path) { return path.substr(path.rfind('/') + 1); };
  const std::string_view source_name = unit.source_path.empty() ? own::kCuda : name_of_file(unit.source_path);
  const bool is_source_held = has_source(unit);
  std::string& kept = result.code.content;
  std::vector<int> source_lines;
  int source_line = 0;
  int ptx_line = 0;
  // An inlined instruction has a comment for each call, the innermost first.
  bool is_in_chain = false;
  while (!text.empty()) {
    const std::string_view line = next_line(text);
    const std::string_view content = trimmed(line);
    if (content.starts_with(".section")) source_line = ptx_line = 0;
    if (content.starts_with("//## File \"")) {
      const std::string_view place = after(content, "\"");
      const std::string_view file = place.substr(0, place.find('"'));
      const bool is_ptx = file.starts_with(".nv_debug_ptx_txt");
      const int number = number_after(place, "\", line ");
      if (is_ptx) {
        ptx_line = number;
      } else if (!std::exchange(is_in_chain, true) || source_line == 0) {
        source_line = name_of_file(file) == source_name ? number : 0;
      }
      if (is_ptx || is_source_held) continue;
    }
    kept.append(line).push_back('\n');
    const bool is_instruction = content.starts_with("/*");
    if (is_instruction) is_in_chain = false;
    source_lines.push_back(is_instruction ? source_line : 0);
    result.ptx_lines.push_back(is_instruction ? ptx_line : 0);
  }
  result.listing = make_listing({"sass", kept});
  if (is_source_held) result.listing.source_lines = std::move(source_lines);
  if (!has_ptx || std::ranges::all_of(result.ptx_lines, [](int line) { return line == 0; })) result.ptx_lines.clear();
}

}  // namespace

std::string held_architecture(const CodeUnit& unit, std::string_view stage) {
  std::string of_ptx = ptx_target(unit);
  if (stage == "ptx") return of_ptx;
  const Code* cubin = find_held(unit, "cubin");
  const int number = cubin != nullptr ? cubin_architecture(cubin->content) : 0;
  if (number == 0) return "";
  return number == number_of(of_ptx) ? of_ptx : fmt::format("sm_{}", number);
}

std::vector<StageTarget> nvidia_targets(const CodeUnit& unit, std::string_view stage) {
  // Held code is the default whatever it is for, so that it is never replaced unasked.
  const bool is_held = find_held(unit, stage == "ptx" ? "ptx" : "cubin") != nullptr;
  const std::string first = is_held ? held_architecture(unit, stage) : default_architecture(unit);
  std::vector<StageTarget> targets{{first, ""}};
  if (first.empty()) targets.front() = {std::string(kHeldTarget), "As it was captured"};
  // PTX compiles for its own target and later ones, unless a letter ties it to that one.
  const std::string lowest = find_held(unit, "cuda") == nullptr ? ptx_target(unit) : "";
  const bool is_tied = lowest.ends_with('a') || lowest.ends_with('f');
  for (const auto& [number, title] : kArchitectures) {
    const std::string name = fmt::format("sm_{}", number);
    if (number == number_of(targets.front().name)) {
      targets.front().title = title;
    } else if (!is_tied && number >= number_of(lowest)) {
      targets.push_back({name, std::string(title)});
    }
  }
  return targets;
}

StageResult cuda_to_ptx(const StepInput& input) {
  // A capture's kernels were compiled by NVRTC. A file may hold host code too, which only nvcc reads.
  const std::optional<std::string> nvcc = is_loose(input.unit) ? find_tool("nvcc") : std::nullopt;
  if (!nvcc) return compile_with_nvrtc(input, own::kPtx);
  const Scratch scratch;
  scratch.write(own::kCuda, input.from.code.content);
  ToolCall call{{*nvcc, "--ptx", "--gpu-architecture=" + input.target, "--std=c++17", "--generate-line-info", "-o",
                 own::kPtx, own::kCuda},
                scratch.folder(),
                {"TMPDIR=" + scratch.folder()}};
  for (std::string& flag : nvcc_preprocessor_flags(input.unit, scratch)) call.command.push_back(std::move(flag));
  return collect(input, scratch, {*nvcc, own::kCuda, own::kPtx}, run_tool(call, input.progress));
}

StageResult cuda_to_cubin(const StepInput& input) { return compile_with_nvrtc(input, own::kCubin); }

StageResult ptx_to_cubin(const StepInput& input) {
  const std::string& ptx = input.from.code.content;
  if (const int lowest = number_of(directive_in(ptx, ".target")); number_of(input.target) < lowest)
    throw bad_input("the PTX is for sm_{}, so it cannot be compiled for {}", lowest, input.target);
  const std::string ptxas = require_tool("ptxas", "it is in the CUDA toolkit, and in conda-forge's cuda-nvcc-tools");
  const Scratch scratch;
  const auto assemble = [&](const std::string& text) {
    scratch.write(own::kPtx, text);
    return run_tool(
        {{ptxas, "--gpu-name=" + input.target, "--generate-line-info", "--verbose", "-o", own::kCubin, own::kPtx},
         scratch.folder()},
        input.progress);
  };
  ToolOutput output = assemble(ptx);
  // Compilers such as Triton's declare the newest version that they know, whatever the code needs.
  const std::string_view declared = directive_in(ptx, ".version");
  const std::string_view rest = after(after(output.err, "Unsupported .version"), "current version is '");
  const std::string newest(declared.empty() ? "" : rest.substr(0, rest.find('\'')));
  if (!newest.empty())
    output = assemble(std::string(ptx).replace(declared.data() - ptx.data(), declared.size(), newest));
  StageResult result = collect(input, scratch, {ptxas, own::kPtx, own::kCubin, true}, output);
  if (!newest.empty()) {
    result.diagnostics.push_back(
        {.stage = "ptx",
         .is_error = false,
         .message = fmt::format("PTX {} is newer than this ptxas, so it was read as PTX {}", declared, newest)});
  }
  if (result.failed) return result;
  if (const std::optional<CubinKernel> kernel = choose_kernel(input.unit, cubin_kernels(result.code.content))) {
    std::string_view report = after(output.err, "Function properties for " + kernel->symbol + "\n");
    report = report.substr(0, report.find("Compiling entry"));
    result.statistics = statistics_of(*kernel);
    result.statistics.insert(result.statistics.end(), {{"shared_bytes", amount_of(report, " bytes smem")},
                                                       {"spill_store_bytes", amount_of(report, " bytes spill stores")},
                                                       {"spill_load_bytes", amount_of(report, " bytes spill loads")}});
  }
  return result;
}

StageResult cubin_to_sass(const StepInput& input) {
  const std::string& cubin = input.from.code.content;
  if (cubin_architecture(cubin) == 0) {
    return failure("cubin", fmt::format("this is no cubin: it lacks the header of a CUDA ELF file{}",
                                        targets_of(input.unit, "sass").empty() ? "" : "; a target compiles a new one"));
  }
  const std::string nvdisasm =
      require_tool("nvdisasm", "it is in the CUDA toolkit, and in conda-forge's cuda-nvdisasm");
  const std::optional<CubinKernel> kernel = choose_kernel(input.unit, cubin_kernels(cubin));
  const Scratch scratch;
  scratch.write(own::kCubin, cubin);
  ToolCall call{{nvdisasm, "--print-code", "--print-line-info-inline", "--print-line-info-ptx", own::kCubin},
                scratch.folder()};
  if (kernel) call.command.push_back(fmt::format("--cuda-function-index={}", kernel->symbol_index));
  const ToolOutput output = run_tool(call, input.progress);
  if (output.status != 0) return failure("cubin", std::string(trimmed(output.err)));

  const bool is_held = input.from.tool.empty();
  StageResult result{.tool = is_held ? nvdisasm : input.from.tool + " and " + nvdisasm,
                     .statistics = input.from.statistics};
  if (kernel && result.statistics.empty()) result.statistics = statistics_of(*kernel);
  // A held cubin counts the lines of its whole module, of which the PTX stage may show a part.
  const Code* ptx = find_held(input.unit, "ptx");
  const bool has_ptx = !is_held || (ptx != nullptr && !is_cut_down(ptx->content));
  link_sass(output.out, input.unit, has_ptx, result);
  return result;
}

}  // namespace wg::capture
