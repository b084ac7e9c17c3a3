// The faults that a capture holds, in words.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// "root makes 1 NaN at [5, 17]".
std::string headline(const Reader& reader, const Fault& fault);
// "[5, 17]".
std::string format_index(const Shape& index);
// "x = -1, y = 0.5".
std::string format_operands(const Fault& fault);

}  // namespace wg::capture
