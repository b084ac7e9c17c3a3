#include "capture/code/steps.h"

#include <array>
#include <filesystem>

#include "capture/code/own_compilers.h"
#include "engine/base/error.h"
#include "engine/base/scan.h"

namespace wg::capture {
namespace {

using namespace scan;

struct Heading {
  size_t at = std::string_view::npos;
  bool is_error = false;
  std::string_view rest;
};

// The first of "error:", "ERROR:", "fatal   :", "warning #177-D:" and their like.
Heading find_severity(std::string_view line) {
  Heading first;
  for (const std::string_view word : {"error", "ERROR", "fatal", "warning", "WARNING"}) {
    for (size_t at = line.find(word); at < first.at; at = line.find(word, at + 1)) {
      const std::string_view rest = line.substr(at + word.size());
      const size_t colon = rest.find_first_not_of(" #-D0123456789");
      if (colon != std::string_view::npos && rest[colon] == ':')
        first = {at, word[0] != 'w' && word[0] != 'W', trimmed(rest.substr(colon + 1))};
    }
  }
  return first;
}

// The number in "FILE:12:", "FILE(12)" or "FILE, line 12;" at the start of the text.
int line_in(std::string_view text, std::string_view file) {
  if (text.starts_with("ptxas ")) next_word(text);
  text = trimmed(text);
  if (!text.starts_with(file)) return 0;
  for (const std::string_view mark : {":", "(", ", line "}) {
    if (text.substr(file.size()).starts_with(mark)) return number_after(text.substr(file.size()), mark);
  }
  return 0;
}

bool is_summary(std::string_view message) {
  return std::ranges::any_of(std::array{"compilation terminated", "compilation errors", "assembly aborted"},
                             [&](const char* words) { return contains(message, words); });
}

std::string without(std::string_view text, std::string_view part) {
  std::string kept;
  for (size_t at = 0; (at = text.find(part)) != std::string_view::npos; text.remove_prefix(at + part.size()))
    kept += text.substr(0, at);
  return kept.append(text);
}

}  // namespace

const Code* find_held(const CodeUnit& unit, std::string_view stage) {
  const auto found = std::ranges::find(unit.held, stage, &Code::stage);
  return found != unit.held.end() ? &*found : nullptr;
}

bool has_source(const CodeUnit& unit) { return std::ranges::any_of(unit.held, is_source_stage, &Code::stage); }

std::vector<std::string> with_preprocessor_flags(std::vector<std::string> command, const CodeUnit& unit) {
  for (std::string& flag : preprocessor_arguments(unit.folder, unit.flags)) command.push_back(std::move(flag));
  return command;
}

// The window and the tests lie beside it, or in a folder beside its own.
std::string warpglass_program() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const std::filesystem::path& path : {folder / "warpglass", folder.parent_path() / "bin/warpglass"}) {
    if (std::filesystem::is_regular_file(path)) return path;
  }
  throw system_failure("the compilers are in the program warpglass, which is missing from {}", folder.string());
}

ToolOutput run_own_compiler(const Scratch& scratch, ToolCall call, const Progress& progress) {
  call.command.insert(call.command.begin(), {warpglass_program(), std::string(own::kCommand)});
  call.folder = scratch.folder();
  ToolOutput output = run_tool(call, progress);
  if (output.status <= 1) return output;
  const std::string_view own_words = trimmed(after(output.err, "warpglass: "));
  throw Error(
      output.status == static_cast<int>(Cause::BadInput) ? Cause::BadInput : Cause::System,
      own_words.empty() ? fmt::format("{} failed: {}", call.title, trimmed(output.err)) : std::string(own_words));
}

std::vector<Diagnostic> parse_diagnostics(std::string_view log, std::string_view file, const std::string& stage) {
  std::vector<Diagnostic> diagnostics;
  while (!log.empty()) {
    const std::string_view line = next_line(log);
    const Heading severity = find_severity(line);
    // An indented line quotes the source.
    if (severity.rest.empty() || line.starts_with(' ') || is_summary(severity.rest)) continue;
    Diagnostic diagnostic{.stage = stage, .line = line_in(line, file), .is_error = severity.is_error};
    if (severity.at == 0) {
      // glslang gives the place after the severity.
      diagnostic.line = line_in(severity.rest, file);
      diagnostic.message = diagnostic.line > 0 ? after(severity.rest, ": ") : severity.rest;
    } else {
      diagnostic.message = diagnostic.line > 0 ? severity.rest : trimmed(line);
    }
    diagnostic.message = std::string(trimmed(diagnostic.message));
    diagnostics.push_back(std::move(diagnostic));
  }
  return diagnostics;
}

StageResult collect(const StepInput& input, const Scratch& scratch, const Compilation& compilation,
                    const ToolOutput& output) {
  const std::string prefix = scratch.folder() + "/";
  const std::string log = without(output.out + output.err, prefix);
  const std::string& stage = input.from.code.stage;
  StageResult result{.tool = compilation.tool, .diagnostics = parse_diagnostics(log, compilation.input_file, stage)};
  std::optional<std::string> made = scratch.read(compilation.output_file);
  if (output.status == 0 && made) {
    result.code = {.content = compilation.binary ? std::move(*made) : without(*made, prefix),
                   .binary = compilation.binary};
    return result;
  }
  result.failed = true;
  result.listing.text = log;
  if (trimmed(log).empty())
    result.listing.text = fmt::format("{} made nothing, and ended with status {}\n", compilation.tool, output.status);
  if (std::ranges::none_of(result.diagnostics, &Diagnostic::is_error))
    result.diagnostics.push_back({.stage = stage, .message = std::string(trimmed(result.listing.text))});
  return result;
}

StageResult failure(const std::string& stage, const std::string& message) {
  return {.listing = {.text = message + "\n"}, .diagnostics = {{.stage = stage, .message = message}}, .failed = true};
}

}  // namespace wg::capture
