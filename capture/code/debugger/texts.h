// The source and assembly texts that a debugged kernel's steps point into.
#pragma once

#include "capture/code/debugger/steps.h"

namespace wg::debugger {

struct Text {
  std::string name;
  std::string stage;               // As the Code view names a language.
  std::vector<std::string> lines;  // Empty where the file is neither in the capture nor on this machine.
  bool is_from_disk = false;       // Then it may have changed since the kernel was compiled.
};

class Texts {
 public:
  // `code` is the SPIR-V or PTX that the program was lowered from.
  Texts(const emulator::Program& program, const std::string& stage, const std::string& code);

  const Text& text_of(const Line& line) const { return line.file == Line::kAssembly ? assembly_ : files_[line.file]; }
  // Its number in that text, from 1, and back.
  int number_of(const Line& line) const;
  Line line_at(uint32_t file, int number) const;
  // Without its indentation.
  std::string_view content_of(const Line& line) const;
  // "sum.comp:12".
  std::string describe(const Line& line) const;
  bool has_any_source() const;

 private:
  std::vector<Text> files_;
  Text assembly_;
  int assembly_shift_ = 0;  // From Place::assembly to a line of the text.
};

}  // namespace wg::debugger
