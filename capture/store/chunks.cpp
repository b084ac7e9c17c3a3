#include "capture/store/chunks.h"

#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <future>

#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr auto kChunkSize = static_cast<size_t>(Reader::kChunkSize);

std::string hash_of(ByteSpan bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

// Empty unless it saves a fifth. Dense floats save about a tenth, which is not worth the time.
std::vector<std::byte> compress(ByteSpan bytes) {
  std::vector<std::byte> packed(ZSTD_compressBound(bytes.size()));
  const size_t size = ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1);
  if (ZSTD_isError(size) != 0 || size > bytes.size() / 5 * 4) return {};
  packed.resize(size);
  return packed;
}

std::vector<std::byte> compress_if_sample_does(ByteSpan bytes) {
  constexpr size_t kSampleSize = 8192;
  if (bytes.size() > 4 * kSampleSize && compress(bytes.subspan(bytes.size() / 2, kSampleSize)).empty()) return {};
  return compress(bytes);
}

Id find_chunk(const Database& database, const std::string& hash) {
  Statement row = database.query("SELECT id FROM chunk WHERE hash = ?", as_bytes(hash));
  return row.step() ? row.integer(0) : 0;
}

}  // namespace

void write_chunks(Database& database, Id value, int64_t offset, ByteSpan bytes) {
  struct Piece {
    ByteSpan plain;
    std::string hash;
    std::future<std::vector<std::byte>> packed;
  };
  std::vector<Piece> pieces;
  const auto policy = bytes.size() > kChunkSize ? std::launch::async : std::launch::deferred;
  for (size_t start = 0; start < bytes.size(); start += kChunkSize) {
    Piece& piece = pieces.emplace_back();
    piece.plain = bytes.subspan(start, std::min(kChunkSize, bytes.size() - start));
    piece.hash = hash_of(piece.plain);
    if (find_chunk(database, piece.hash) == 0) piece.packed = std::async(policy, compress_if_sample_does, piece.plain);
  }
  int64_t position = offset / Reader::kChunkSize;
  for (Piece& piece : pieces) {
    // Asked again, since an earlier piece of this batch may be equal.
    Id chunk = find_chunk(database, piece.hash);
    if (chunk == 0) {
      const std::vector<std::byte> packed = piece.packed.get();
      chunk = database.write("INSERT INTO chunk VALUES (NULL, ?, ?, ?)", as_bytes(piece.hash), !packed.empty(),
                             packed.empty() ? piece.plain : ByteSpan(packed));
    }
    database.write("INSERT OR REPLACE INTO value_chunk VALUES (?, ?, ?)", value, position++, chunk);
  }
}

void read_chunk(const Database& database, Id value, int64_t position, std::span<std::byte> out) {
  Statement row = database.query(
      "SELECT c.hash, c.compressed, c.content FROM value_chunk v JOIN chunk c ON c.id = v.chunk "
      "WHERE v.value = ? AND v.position = ?",
      value, position);
  if (!row.step()) throw bad_input("{} is damaged: some of a tensor's bytes are missing", database.path());
  const ByteSpan content = row.bytes(2);
  size_t size = content.size();
  if (row.integer(1) != 0) {
    size = ZSTD_decompress(out.data(), out.size(), content.data(), content.size());
  } else if (size == out.size()) {
    std::copy(content.begin(), content.end(), out.begin());
  }
  if (size != out.size() || hash_of(out) != row.text(0)) {
    throw bad_input("{} is damaged: a tensor's bytes do not match their checksum", database.path());
  }
}

}  // namespace wg::capture
