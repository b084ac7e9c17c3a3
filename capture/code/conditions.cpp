// A mark is defined after each conditional directive. The preprocessor is then asked only which files the source
// depends on, and each mark that it met adds a made-up file. So no text of an included file ever comes back.
#include "capture/code/conditions.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <set>
#include <utility>

#include "capture/code/directives.h"
#include "capture/code/tool.h"
#include "engine/base/error.h"
#include "engine/base/text.h"
#include "engine/ptx/table.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

constexpr std::string_view kSourceFile = "warpglass-source.h";
constexpr std::string_view kOurFiles = "warpglass-";
constexpr std::string_view kLastMark = "warpglass-end";

std::string mark_file(int line) { return fmt::format("warpglass-mark-{}", line); }

bool opens(const Directive& directive) {
  return directive.name == "if" || directive.name == "ifdef" || directive.name == "ifndef";
}

bool is_conditional(const Directive& directive) {
  return opens(directive) || directive.name.starts_with("elif") || directive.name == "else" ||
         directive.name == "endif";
}

int number_after(std::string_view text, std::string_view label) {
  int number = 0;
  if (const size_t at = text.find(label); at != std::string_view::npos)
    std::from_chars(text.data() + at + label.size(), text.data() + text.size(), number);
  return number;
}

const PtxTarget& device_target(std::string_view name) {
  const auto found = std::ranges::find(ptx_targets(), name, &PtxTarget::name);
  if (found == ptx_targets().end())
    throw bad_input("'{}' is no compiler pass: choose host, cpp, or an architecture such as sm_90 or sm_90a", name);
  return *found;
}

std::string find_preprocessor() {
  for (const char* name : {"cpp", "g++", "clang++"}) {
    if (const auto path = find_tool(name)) return *path;
  }
  return require_tool("cpp", "install GCC's or Clang's C++ compiler");
}

// The macros and headers that nvcc gives its own preprocessor.
Strings pass_flags(const ConditionsRequest& request, const std::optional<std::string>& nvcc, const Progress& progress) {
  const fs::path headers = nvcc ? fs::canonical(*nvcc).parent_path().parent_path() / "include" : fs::path();
  const bool has_headers = nvcc && fs::exists(headers / "cuda_runtime.h");
  const fs::path folder = request.folder.empty() ? fs::path() : fs::absolute(request.folder);
  Strings flags = preprocessor_arguments(folder, request.flags);
  if (has_headers) flags.insert(flags.end(), {"-isystem", headers, "-isystem", headers / "cccl"});
  if (request.pass == SourcePass::PlainCpp) return flags;

  const PtxTarget& target = device_target(request.target);
  const auto define = [&](const std::string& name, int value) { flags.push_back(fmt::format("-D{}={}", name, value)); };
  if (has_headers) flags.insert(flags.end(), {"-include", "cuda_runtime.h"});
  define("__CUDACC__", 1);
  define("__NVCC__", 1);
  define("__NVCC_DIAG_PRAGMA_SUPPORT__", 1);
  define("__CUDA_ARCH_LIST__", target.number * 10);
  const std::string version = nvcc ? run_tool({{*nvcc, "--version"}}, progress).out : "V" + ptx_releases().back().cuda;
  const std::string_view numbers = std::string_view(version).substr(std::min(version.rfind('V'), version.size()));
  for (const std::string prefix : {"__CUDACC_VER_", "__CUDA_API_VER_"}) {
    define(prefix + "MAJOR__", number_after(numbers, "V"));
    define(prefix + "MINOR__", number_after(numbers, "."));
  }
  define("__CUDACC_VER_BUILD__", number_after(numbers.substr(numbers.find('.') + 1), "."));
  if (request.pass == SourcePass::Host) return flags;

  define("__CUDA_ARCH__", target.number * 10);
  define("CUDA_DOUBLE_MATH_FUNCTIONS", 1);
  if (!target.is_plain()) define("__CUDA_ARCH_FAMILY_SPECIFIC__", target.number * 10);
  if (target.name.ends_with('a')) {
    define("__CUDA_ARCH_SPECIFIC__", target.number * 10);
    define(fmt::format("__CUDA_ARCH_FEAT_SM{}_ALL", target.number), 1);
  }
  return flags;
}

// Returns the file to preprocess.
std::string write_marked(const Scratch& scratch, const std::vector<std::string_view>& lines,
                         const std::vector<Directive>& directives) {
  std::string marked;
  std::string main = fmt::format("#include \"{}\"\n", kSourceFile);
  int done = 0;
  const auto copy_through = [&](int line) {
    for (; done < line; ++done) marked.append(lines[done]).append("\n");
  };
  for (const Directive& directive : directives) {
    if (!is_conditional(directive)) continue;
    copy_through(directive.last_line);
    marked += fmt::format("#define WARPGLASS_MARK_{}\n#line {}\n", done, done + 1);
    main += fmt::format("#ifdef WARPGLASS_MARK_{}\n#include \"{}\"\n#endif\n", done, mark_file(done));
  }
  copy_through(static_cast<int>(lines.size()));
  scratch.write(std::string(kSourceFile), marked);
  scratch.write("warpglass-main.cpp", main + fmt::format("#include \"{}\"\n", kLastMark));
  return "warpglass-main.cpp";
}

// Of a rule for make. A file that was found has a full path, and a missing one is as it was written.
std::set<std::string> missing_files(std::string_view rule) {
  std::set<std::string> files;
  std::string word;
  for (size_t at = rule.find(':') + 1; at < rule.size(); ++at) {
    if (rule[at] == '\\' && at + 1 < rule.size()) {
      if (rule[++at] != '\n') word += rule[at];
    } else if (rule[at] != ' ' && rule[at] != '\n') {
      word += rule[at];
    } else if (const std::string file = std::exchange(word, {}); !file.empty()) {
      std::error_code ignored;
      if (!file.starts_with('/') || !fs::exists(file, ignored)) files.insert(file);
    }
  }
  return files;
}

std::vector<bool> excluded_lines(size_t count, const std::vector<Directive>& directives,
                                 const std::set<std::string>& missing) {
  std::vector<bool> excluded;
  std::vector<bool> outer;
  bool here = false;
  for (const Directive& directive : directives) {
    if (!is_conditional(directive)) continue;
    excluded.resize(directive.first_line - 1, here);
    if (opens(directive)) outer.push_back(here);
    excluded.resize(directive.last_line, !outer.empty() && outer.back());
    if (directive.name == "endif" && !outer.empty()) outer.pop_back();
    here = !missing.contains(mark_file(directive.last_line));
  }
  excluded.resize(count, here);
  return excluded;
}

// The preprocessor's own words can quote included files, so only its line numbers are used.
Strings notes_on(const std::vector<Directive>& directives, const std::vector<bool>& excluded,
                 std::set<std::string> missing, std::string_view log) {
  std::set<int> faulty;
  for (const std::string_view line : split_lines(log)) {
    if (line.find(" error: ") == std::string_view::npos && line.find(" note: in expansion") == std::string_view::npos)
      continue;
    faulty.insert(number_after(line.substr(0, line.find(' ')), std::string(kSourceFile) + ":"));
  }
  Strings notes;
  for (const Directive& directive : directives) {
    if (excluded[directive.first_line - 1]) continue;
    const std::string& rest = directive.rest;
    const auto fault = faulty.lower_bound(directive.first_line);
    if (directive.name == "error") {
      notes.push_back(fmt::format("line {} stops this pass: #error {}", directive.first_line, rest));
    } else if (directive.name == "include" && rest.size() > 2 && missing.erase(rest.substr(1, rest.size() - 2)) > 0) {
      notes.push_back(fmt::format("line {}: {} was not found, so its macros are missing", directive.first_line, rest));
    } else if (fault != faulty.end() && *fault <= directive.last_line) {
      notes.push_back(fmt::format("line {}: the preprocessor rejects this #{}", directive.first_line, directive.name));
    }
  }
  const int64_t others = std::ranges::count_if(
      missing, [](const std::string& file) { return !fs::path(file).filename().string().starts_with(kOurFiles); });
  if (others > 0)
    notes.push_back(counted(others, "indirectly included header was", "indirectly included headers were") +
                    " not found");
  if (faulty.contains(0)) notes.emplace_back("an included file has errors in this pass");
  return notes;
}

}  // namespace

ConditionsRequest parse_source_pass(std::string_view name) {
  if (name == "host" || name == "cpp") return {name == "host" ? SourcePass::Host : SourcePass::PlainCpp};
  return {SourcePass::Device, device_target(name).name};
}

Conditions evaluate_conditions(std::string_view source, const ConditionsRequest& request, const Progress& progress) {
  const std::vector<std::string_view> lines = split_lines(source);
  const std::vector<Directive> directives = find_directives(lines);
  const std::string preprocessor = find_preprocessor();
  const std::optional<std::string> nvcc = find_tool("nvcc");
  const Scratch scratch;

  // An included file may have no end, so memory is limited as well as time.
  ToolCall call{.command = {"/bin/sh", "-c", "ulimit -v 2097152; exec \"$@\"", "sh", preprocessor, "-x", "c++",
                            "-std=c++17", "-M", "-MG"},
                .folder = scratch.folder(),
                .environment = {"LC_ALL=C"},
                .title = "the preprocessor"};
  for (std::string& flag : pass_flags(request, nvcc, progress)) call.command.push_back(std::move(flag));
  call.command.push_back(write_marked(scratch, lines, directives));
  const ToolOutput output = run_tool(call, progress);
  const std::set<std::string> missing = missing_files(output.out);
  if (!missing.contains(std::string(kLastMark))) {
    throw bad_input("{} gave up before the end of the source: it may lack C++, or an included file cannot be read",
                    preprocessor);
  }

  Conditions conditions{excluded_lines(lines.size(), directives, missing), fs::path(preprocessor).filename()};
  conditions.notes = notes_on(directives, conditions.excluded, missing, output.err);
  if (!nvcc && request.pass != SourcePass::PlainCpp) {
    conditions.notes.push_back(fmt::format("nvcc is not installed, so CUDA {} is assumed, without its headers' macros",
                                           ptx_releases().back().cuda));
  }
  return conditions;
}

}  // namespace wg::capture
