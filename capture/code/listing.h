// A kernel's code as text that can be read, with its lines linked to the source.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

struct InstructionCount {
  std::string name;
  int64_t count = 0;
};

struct Listing {
  std::string stage;
  std::string text;
  // For each line of the text, the line of the source stage that it came from, counted from 1; 0 where unknown.
  // Empty for a stage with no such links.
  std::vector<int> source_lines;
  // The instructions in function bodies, commonest first. Empty for a source language.
  std::vector<InstructionCount> instruction_mix;
  // The text only says what the stage is, so saving it means saving the binary.
  bool opaque = false;
};

// Whether it is the stage that the others' lines are linked to.
bool is_source_stage(std::string_view stage);

// The kernel's stages. Where none is its source and its SPIR-V holds that, it comes first, as the stage "source".
std::vector<Code> stages_of(const Reader& reader, Id kernel);
std::vector<Code> with_embedded_source(std::vector<Code> stages);

// SPIR-V is disassembled, and it and PTX are linked to the source. Where a binary cannot be read, the text says why.
// `source_path` tells PTX's own file from its headers.
Listing make_listing(const Code& code, const std::string& source_path = {});

// "40 registers", "shared 4.00 KiB", "theoretical occupancy 75%": one for each of the kernel's properties.
std::vector<std::string> describe_resources(const Kernel& kernel);

}  // namespace wg::capture
