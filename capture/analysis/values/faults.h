// The faults that a capture holds, in words.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// Why finding no fault in the capture proves nothing, and what to do about it. Empty if it was examined to the end.
std::string why_unexamined(const Reader& reader);

// "root makes 1 NaN at [5, 17]".
std::string headline(const Reader& reader, const Fault& fault);
// "[5, 17]".
std::string format_index(const Shape& index);
// "x = -1, y = 0.5".
std::string format_operands(const Fault& fault);

}  // namespace wg::capture
