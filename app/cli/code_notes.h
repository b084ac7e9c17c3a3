// What `warpglass code` adds to a listing: the needs of PTX, the lines that a compiler pass leaves out, and stalls.
#pragma once

#include "app/cli/output.h"
#include "capture/code/stages.h"

namespace wg::cli {

struct CodeNotes {
  std::string text;  // The listing with its marks, line for line. Empty if it has none.
  std::vector<std::string> remarks;
  std::vector<std::pair<std::string, Json>> json;
};

CodeNotes note_ptx_needs(std::string_view ptx, bool marks_lines);
CodeNotes note_side(const capture::CodeUnit& unit, std::string_view source, const std::string& side,
                    const std::string& target, const Progress& progress);
// With `marks_lines`, each line starts with its share of the samples and their commonest reason.
void add_stalls(CodeNotes& notes, const capture::StallProfile& profile, const capture::StageResult& stage,
                bool marks_lines);

}  // namespace wg::cli
