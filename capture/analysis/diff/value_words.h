// The values' part of a diff, in sentences.
#pragma once

#include "capture/analysis/diff/diff.h"

namespace wg::capture {

std::string summarise_values(const Readers& readers, const ValueDiff& values);
// What to bear in mind, such as other inputs or weights.
std::vector<std::string> note_values(const ValueDiff& values);

}  // namespace wg::capture
