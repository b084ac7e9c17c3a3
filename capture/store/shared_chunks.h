// Stores chunks whose hashes are known already, so that their bytes are neither hashed again nor copied on the way.
#pragma once

#include "capture/store/records.h"

struct ZSTD_CCtx_s;

namespace wg::capture {

class Database;

// XXH3-128 of a chunk's bytes.
struct ChunkHash {
  uint64_t low = 0;
  uint64_t high = 0;
  auto operator<=>(const ChunkHash&) const = default;
};
ChunkHash hash_chunk(ByteSpan bytes);

// 0 if the capture lacks it.
Id find_chunk(Database& database, const ChunkHash& hash);
std::vector<Id> find_chunks(Database& database, std::span<const ChunkHash> hashes);

// A chunk, and the offset of its first byte in a value.
struct PlacedChunk {
  int64_t position = 0;
  Id chunk = 0;
};
// Gives a value all of its bytes.
void set_chunks(Database& database, Id value, const std::vector<PlacedChunk>& chunks);

// Compresses a chunk where that pays.
class ChunkPacker {
 public:
  // Nothing if it is better stored plain. The result lasts until the next call.
  ByteSpan pack(ByteSpan plain);

 private:
  std::shared_ptr<ZSTD_CCtx_s> context_;
  std::vector<std::byte> packed_;  // Serves chunk after chunk, since fresh pages cost more than a copy.
};

// For a chunk that the capture lacks, of at most Reader::kChunkSize. `packed` is what ChunkPacker made of it.
Id add_chunk(Database& database, const ChunkHash& hash, ByteSpan plain, ByteSpan packed);

}  // namespace wg::capture
