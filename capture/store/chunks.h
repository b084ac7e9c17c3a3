// A value's bytes, cut into chunks that are stored once each and compressed where that pays. Private to the store.
#pragma once

#include "capture/store/database.h"
#include "capture/store/records.h"

namespace wg::capture {

// `offset` is a multiple of the chunk size, and so is the length unless these are the value's last bytes.
void write_chunks(Database& database, Id value, int64_t offset, ByteSpan bytes);

// `out` has the chunk's plain size. Throws unless the bytes match their hash.
void read_chunk(const Database& database, Id value, int64_t position, std::span<std::byte> out);

}  // namespace wg::capture
