// Finds where a sequence of launches starts to repeat itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wg::capture {

// The place of the last element of each repetition, in order. Empty unless most of the later half repeats.
// Equal launches have equal symbols, which count from 0.
std::vector<size_t> find_repetition_ends(const std::vector<uint32_t>& symbols);

}  // namespace wg::capture
