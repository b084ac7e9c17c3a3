// Which text of a captured kernel can be edited, and what it needs to compile as it did in the program.
#pragma once

#include "capture/code/stages.h"
#include "capture/code/tool.h"

namespace wg::capture {

// Of the unit's source: "glsl", "hlsl", "wgsl", "slang", "cuda" or "python". Empty where it has none.
std::string source_language(const CodeUnit& unit);

struct EditableStage {
  std::string stage;
  std::string language;  // As above, or "ptx".
  std::string why;       // Why it is not the kernel's own source, where there is one.
};

// The stage to save in a file with that name. Nothing for an ending that is no source language's. Throws where the
// kernel cannot be had in that language.
std::optional<EditableStage> stage_for_file(const CodeUnit& unit, std::string_view path, const Progress& progress);
// The stage that is best edited, if any is. Both may run a compiler, to see that an embedded source is whole.
std::optional<EditableStage> editable_stage(const CodeUnit& unit, const Progress& progress);
// This runs nothing.
bool has_editable_stage(const CodeUnit& unit);

// Gives an edit the macros and the included files that the captured kernel's debug information holds. The user's own
// come first. The files are written to `scratch`.
void add_original_build(CodeUnit& edit, const CodeUnit& original, const Scratch& scratch);

}  // namespace wg::capture
