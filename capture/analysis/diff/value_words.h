// The values' part of a diff, in sentences.
#pragma once

#include "capture/analysis/diff/diff.h"

namespace wg::capture {

std::string summarise_values(const Readers& readers, const ValueDiff& values);
// What to bear in mind, such as other inputs or weights.
std::vector<std::string> note_values(const ValueDiff& values);
// Where in the program it is computed, by the side that knows more. Empty where neither knows.
std::string describe_site(const TensorChange& change);

Gate value_gate(const Readers& readers, const ValueDiff& values);

}  // namespace wg::capture
