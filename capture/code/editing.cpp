#include "capture/code/editing.h"

#include <algorithm>
#include <filesystem>

#include "capture/code/spirv.h"
#include "capture/code/steps.h"
#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace wg::capture {
namespace {

namespace fs = std::filesystem;

const Code* source_of(const CodeUnit& unit) {
  const auto found = std::ranges::find_if(unit.held, is_source_stage, &Code::stage);
  return found != unit.held.end() ? &*found : nullptr;
}

bool has_stage(const CodeUnit& unit, std::string_view stage) {
  return std::ranges::count(stages_in(unit), stage, &Stage::name) > 0;
}

std::string_view language_by_ending(std::string_view path) {
  static const std::map<std::string, std::string_view> languages{
      {".comp", "glsl"}, {".glsl", "glsl"}, {".hlsl", "hlsl"}, {".wgsl", "wgsl"}, {".cu", "cuda"}, {".py", "python"}};
  const auto found = languages.find(lower_case(fs::path(path).extension().string()));
  return found != languages.end() ? found->second : "";
}

// The compiler's first error. Not every compiler notes the macros that it was given.
std::string why_source_is_not_whole(const CodeUnit& unit, const Progress& progress) {
  const Code& source = *source_of(unit);
  if (source.stage != "source" || !unit.source_path.empty()) return "";
  const Scratch scratch;
  CodeUnit trial{.name = unit.name, .folder = scratch.folder(), .held = {{source_language(unit), source.content}}};
  add_original_build(trial, unit, scratch);
  const StageResult result = make_stage(trial, "spirv", {}, progress);
  const auto error = std::ranges::find(result.diagnostics, true, &Diagnostic::is_error);
  if (error == result.diagnostics.end()) return "";
  return fmt::format("its own source does not compile without its build's flags (line {}: {})", error->line,
                     error->message);
}

// An #include may have named the file by any ending of its path.
void write_included_file(const EmbeddedFile& file, const Scratch& scratch) {
  constexpr size_t kMostParts = 8;
  std::vector<fs::path> parts;
  for (const fs::path& part : fs::path(file.name).lexically_normal().relative_path()) parts.push_back(part);
  fs::path ending;
  for (size_t count = 0; count < kMostParts && !parts.empty() && parts.back() != ".."; ++count, parts.pop_back()) {
    ending = ending.empty() ? parts.back() : parts.back() / ending;
    std::error_code failed;
    fs::create_directories((scratch.folder() / ending).parent_path(), failed);
    if (!failed && ending.has_filename() && !fs::exists(scratch.folder() / ending, failed) && !failed)
      scratch.write(ending, file.text);
  }
}

}  // namespace

std::string source_language(const CodeUnit& unit) {
  const Code* source = source_of(unit);
  if (source == nullptr || source->stage != "source") return source != nullptr ? source->stage : "";
  if (!unit.source_path.empty()) return unit.source_path.ends_with(".py") ? "python" : "cuda";
  const Code* spirv = find_held(unit, "spirv");
  if (spirv != nullptr && is_from_slang(spirv->content)) return "slang";
  return std::string(shader_language(source->content, "glsl"));
}

std::optional<EditableStage> stage_for_file(const CodeUnit& unit, std::string_view path, const Progress& progress) {
  const std::string wanted(language_by_ending(path));
  if (wanted.empty()) return std::nullopt;
  const std::string own = source_language(unit);
  const bool decompiles = wanted == "glsl" && has_stage(unit, "decompiled");
  std::string why = own.empty() ? "" : "its source is in " + own;
  if (own == wanted) why = decompiles ? why_source_is_not_whole(unit, progress) : "";
  if (own == wanted && why.empty()) return EditableStage{source_of(unit)->stage, own};
  if (decompiles) return EditableStage{"decompiled", "glsl", why};
  const char* other = has_stage(unit, "ptx") ? "; a name that ends in .ptx saves its PTX" : "";
  throw bad_input("the kernel {} cannot be saved as {}: {}{}", unit.name, wanted,
                  own.empty() ? "the capture does not hold its source" : why, other);
}

bool has_editable_stage(const CodeUnit& unit) {
  return has_stage(unit, "spirv") || has_stage(unit, "ptx") || source_language(unit) == "cuda";
}

std::optional<EditableStage> editable_stage(const CodeUnit& unit, const Progress& progress) {
  const std::string own = source_language(unit);
  if (own == "cuda" || (own == "wgsl" && can_compile_wgsl(progress))) return EditableStage{source_of(unit)->stage, own};
  if (own == "hlsl" && why_source_is_not_whole(unit, progress).empty())
    return EditableStage{source_of(unit)->stage, own};
  if (find_held(unit, "ptx") != nullptr) return EditableStage{"ptx", "ptx"};
  if (own != "glsl" && !has_stage(unit, "decompiled")) return std::nullopt;
  return stage_for_file(unit, "kernel.comp", progress);
}

void add_original_build(CodeUnit& edit, const CodeUnit& original, const Scratch& scratch) {
  std::vector<std::string>& folders = edit.flags.include_folders;
  std::error_code absent;
  if (const fs::path folder = fs::path(original.source_path).parent_path(); fs::is_directory(folder, absent))
    folders.push_back(folder);
  const Code* spirv = find_held(original, "spirv");
  if (spirv == nullptr) return;
  const std::vector<EmbeddedFile> files = embedded_files(spirv->content);
  for (size_t index = 1; index < files.size(); ++index) write_included_file(files[index], scratch);
  if (files.size() > 1) folders.push_back(scratch.folder());
  const auto name_in = [](const std::string& define) { return define.substr(0, define.find_first_of("=(")); };
  for (const std::string& define : embedded_macros(spirv->content)) {
    if (std::ranges::count(edit.flags.defines, name_in(define), name_in) == 0) edit.flags.defines.push_back(define);
  }
  edit.flags = checked(std::move(edit.flags));
}

}  // namespace wg::capture
