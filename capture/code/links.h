// Which lines of one stage belong to a line of another.
#pragma once

#include "capture/code/stages.h"

namespace wg::capture {

// Lines count from 1. SASS and the PTX that it was made from are linked directly, and the rest through the source.
std::vector<int> linked_lines(const CodeUnit& unit, const StageResult& from, int line, const StageResult& to);

}  // namespace wg::capture
