// Which passes have snapshots of their own, which in a long recording may be few, and of which types.
#pragma once

#include "capture/store/reader.h"

namespace wg::capture {

// In order of id.
std::vector<Id> passes_with_snapshots(const Reader& reader);

// The types of the values, each once, without the guessed ones.
std::vector<DType> known_value_types(const Reader& reader);

}  // namespace wg::capture
