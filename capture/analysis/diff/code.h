// Whether the kernels of a match changed, and in which lines. Comments and spacing are no change.
#pragma once

#include "capture/analysis/diff/alignment.h"

namespace wg::capture {

enum class CodeVerdict { Unknown, Same, Changed, OtherApi };
std::string_view name_of(CodeVerdict verdict);

// One for each match, by the earliest stage that both sides hold.
std::vector<CodeVerdict> diff_code(const Readers& readers, const Alignment& alignment,
                                   const Progress& progress = no_progress);

// The side's distinct kernels, in order of first execution.
std::vector<Id> kernels_of(const Reader& reader, const std::vector<Id>& launches);

struct LineDiff {
  Both<std::vector<int>> changed;  // The lines with no counterpart, counted from 1.
  std::vector<Both<int>> paired;
  // The changed lines, marked with - and +, among a few of their neighbours. Each stretch starts with a line of @@.
  std::string unified;
};

// The stage ("glsl", "spirv", ...) says what starts a comment.
LineDiff diff_lines(const Both<std::string_view>& texts, std::string_view stage,
                    const Progress& progress = no_progress);

}  // namespace wg::capture
