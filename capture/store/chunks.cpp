#include "capture/store/chunks.h"

#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>
#include <utility>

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

// The packed size, or 0 unless that saves a fifth. Dense floats save about a tenth, which is not worth the time.
size_t compress(ZSTD_CCtx* context, ByteSpan bytes, std::byte* packed) {
  const size_t size = ZSTD_compressCCtx(context, packed, bytes.size() / 5 * 4, bytes.data(), bytes.size(), 1);
  return ZSTD_isError(size) != 0 ? 0 : size;
}

size_t compress_if_sample_does(ZSTD_CCtx* context, ByteSpan bytes, std::byte* packed) {
  constexpr size_t kSampleSize = 8192;
  if (bytes.size() > 4 * kSampleSize && compress(context, bytes.subspan(bytes.size() / 2, kSampleSize), packed) == 0)
    return 0;
  return compress(context, bytes, packed);
}

Id find_chunk(const Database& database, const std::string& hash) {
  Statement row = database.query("SELECT id FROM chunk WHERE hash = ?", as_bytes(hash));
  return row.step() ? row.integer(0) : 0;
}

}  // namespace

void ChunkWriter::add(Database& database, Id value, int64_t offset, ByteSpan bytes, bool is_last) {
  Batch& batch = spare_;
  batch.value = value;
  batch.first_position = offset / Reader::kChunkSize;
  batch.is_last = is_last;
  batch.chunks.resize(divide_up(std::ssize(bytes), Reader::kChunkSize));
  if (batch.room.size() < bytes.size()) batch.room.resize(bytes.size());

  std::atomic<size_t> next = 0;
  const auto prepare = [&](const std::shared_ptr<ZSTD_CCtx>& context) {
    for (size_t index = next++; index < batch.chunks.size(); index = next++) {
      const size_t start = index * kChunkSize;
      const ByteSpan plain = bytes.subspan(start, std::min(kChunkSize, bytes.size() - start));
      const size_t packed_size = compress_if_sample_does(context.get(), plain, &batch.room[start]);
      if (packed_size == 0) std::memcpy(&batch.room[start], plain.data(), plain.size());
      batch.chunks[index] = {
          hash_of(plain), packed_size > 0, {&batch.room[start], packed_size > 0 ? packed_size : plain.size()}};
    }
  };
  {
    const size_t thread_count =
        bytes.size() < kChunkSize ? 0 : std::min<size_t>(batch.chunks.size(), std::thread::hardware_concurrency() - 1);
    while (contexts_.size() <= thread_count) contexts_.emplace_back(ZSTD_createCCtx(), ZSTD_freeCCtx);
    std::vector<std::jthread> threads(thread_count);
    for (size_t i = 0; i < thread_count; ++i) threads[i] = std::jthread(prepare, contexts_[i + 1]);
    flush(database);
    prepare(contexts_[0]);
  }
  std::swap(ready_, spare_);
}

void ChunkWriter::flush(Database& database) {
  const Id value = std::exchange(ready_.value, 0);
  if (value == 0) return;
  int64_t position = ready_.first_position;
  for (const Chunk& chunk : ready_.chunks) {
    Id id = find_chunk(database, chunk.hash);
    if (id == 0)
      id = database.write("INSERT INTO chunk VALUES (NULL, ?, ?, ?)", as_bytes(chunk.hash), chunk.compressed,
                          chunk.content);
    database.write("INSERT OR REPLACE INTO value_chunk VALUES (?, ?, ?)", value, position++, id);
  }
  if (ready_.is_last) database.write("UPDATE value SET has_bytes = 1 WHERE id = ?", value);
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
