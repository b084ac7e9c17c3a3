// Cuts a buffer's bytes into pieces at fixed places in it, and hashes them.
#pragma once

#include <span>

#include "capture/recorders/spool/values.h"

namespace wg::spool {

// `bytes` lie at `offset` in their buffer. The pieces have no positions yet.
Kept cut_into_pieces(std::span<const std::byte> bytes, int64_t offset);

}  // namespace wg::spool
