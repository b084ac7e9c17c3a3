// Whether a capture says what kind of work each group does.
#pragma once

#include <algorithm>

#include "capture/store/reader.h"

namespace wg::capture {

// A kind is "matmul", "conv" and the like. A group that only gathers one kernel's or one label's passes has none.
inline bool has_kinds(const Reader& reader) {
  return std::ranges::any_of(reader.groups(),
                             [](const Group& group) { return group.kind != "kernel" && group.kind != "label"; });
}

}  // namespace wg::capture
