#include "capture/store/shared_chunks.h"

#include <xxhash.h>
#include <zstd.h>

#include "capture/store/database.h"

namespace wg::capture {
namespace {

XXH128_canonical_t canonical(const ChunkHash& hash) {
  XXH128_canonical_t bytes;
  XXH128_canonicalFromHash(&bytes, {hash.low, hash.high});
  return bytes;
}

ByteSpan bytes_of(const XXH128_canonical_t& hash) { return std::as_bytes(std::span(hash.digest)); }

}  // namespace

ChunkHash hash_chunk(ByteSpan bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return {hash.low64, hash.high64};
}

Id find_chunk(Database& database, const ChunkHash& hash) { return find_chunks(database, {&hash, 1}).front(); }

std::vector<Id> find_chunks(Database& database, std::span<const ChunkHash> hashes) {
  Statement row(database, "SELECT id FROM chunk WHERE hash = ?");
  std::vector<Id> ids;
  ids.reserve(hashes.size());
  for (const ChunkHash& hash : hashes) {
    const XXH128_canonical_t key = canonical(hash);
    ids.push_back(row.with(bytes_of(key)).step() ? row.integer(0) : 0);
  }
  return ids;
}

Id add_chunk(Database& database, const ChunkHash& hash, ByteSpan plain, ByteSpan packed) {
  const XXH128_canonical_t key = canonical(hash);
  return database.write("INSERT OR FAIL INTO chunk VALUES (NULL, ?, ?, ?)", bytes_of(key), !packed.empty(),
                        packed.empty() ? plain : packed);
}

void set_chunks(Database& database, Id value, const std::vector<PlacedChunk>& chunks) {
  for (const PlacedChunk& placed : chunks)
    database.write("INSERT OR REPLACE INTO value_chunk VALUES (?, ?, ?)", value, placed.position, placed.chunk);
  database.write("UPDATE value SET has_bytes = 1 WHERE id = ?", value);
}

ByteSpan ChunkPacker::pack(ByteSpan plain) {
  constexpr size_t kSampleSize = 8192;
  if (!context_) context_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
  packed_.resize(std::max(packed_.size(), plain.size()));
  // It must save a fifth. Dense floats save about a tenth, which is not worth the time.
  const auto compress = [&](ByteSpan bytes) {
    const size_t size =
        ZSTD_compressCCtx(context_.get(), packed_.data(), bytes.size() / 5 * 4, bytes.data(), bytes.size(), 1);
    return ByteSpan(packed_).first(ZSTD_isError(size) != 0 ? 0 : size);
  };
  if (plain.size() > 4 * kSampleSize && compress(plain.subspan(plain.size() / 2, kSampleSize)).empty()) return {};
  return compress(plain);
}

}  // namespace wg::capture
