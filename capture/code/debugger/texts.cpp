#include "capture/code/debugger/texts.h"

#include <algorithm>
#include <filesystem>

#include "capture/code/spirv.h"
#include "engine/base/error.h"
#include "engine/base/file.h"
#include "engine/base/scan.h"
#include "engine/spirv/instructions.h"

namespace wg::debugger {
namespace {

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::string_view line = scan::next_line(text);
    lines.emplace_back(line.substr(0, line.find_last_not_of('\r') + 1));
  }
  return lines;
}

Text source_text(const emulator::SourceFile& file) {
  constexpr size_t kMostSourceBytes = size_t{16} << 20;
  const std::filesystem::path path = file.name;
  const bool is_hlsl = path.extension() == ".hlsl" || path.extension() == ".slang";
  Text text{path.filename(), is_hlsl ? "hlsl" : "source", lines_of(file.text)};
  if (!text.lines.empty()) return text;
  try {
    const SharedBytes bytes = map_file(file.name);
    text.is_from_disk = bytes.span.size() <= kMostSourceBytes;
    if (text.is_from_disk) text.lines = lines_of(as_text(bytes.span));
  } catch (const Error&) {
    // The steps still have their line numbers.
  }
  return text;
}

}  // namespace

Texts::Texts(const emulator::Program& program, const std::string& stage, const std::string& code) {
  for (const emulator::SourceFile& file : program.files) files_.push_back(source_text(file));
  if (stage != "spirv") {
    assembly_ = {"PTX", stage, lines_of(code)};
    return;
  }
  assembly_ = {"SPIR-V", stage, lines_of(capture::disassemble_spirv(code))};
  // Functions end the module, and there each instruction takes one line.
  const spirv::Words words = spirv::words_of(code);
  assembly_shift_ = static_cast<int>(std::ssize(assembly_.lines) - std::ssize(spirv::split(words).list));
}

int Texts::number_of(const Line& line) const {
  return static_cast<int>(line.number) + (line.file == Line::kAssembly ? assembly_shift_ : 0);
}

Line Texts::line_at(uint32_t file, int number) const {
  return {file, static_cast<uint32_t>(number - (file == Line::kAssembly ? assembly_shift_ : 0))};
}

std::string_view Texts::content_of(const Line& line) const {
  const std::vector<std::string>& lines = text_of(line).lines;
  const auto index = static_cast<size_t>(number_of(line) - 1);
  return index < lines.size() ? scan::trimmed(lines[index]) : std::string_view();
}

std::string Texts::describe(const Line& line) const {
  const std::string& name = text_of(line).name;
  return fmt::format("{}{}", name.empty() ? "line " : name + ":", number_of(line));
}

bool Texts::has_any_source() const {
  return std::ranges::any_of(files_, [](const Text& text) { return !text.lines.empty(); });
}

}  // namespace wg::debugger
