#include "capture/store/chunks.h"

#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "capture/store/reader.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr auto kChunkSize = static_cast<size_t>(Reader::kChunkSize);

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

std::string hash_of(ByteSpan bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

ChunkWriter::ChunkWriter() : slots_(std::clamp<size_t>(size_t{2} * std::thread::hardware_concurrency(), 2, 32)) {}

void ChunkWriter::add(Database& database, Id value, int64_t offset, ByteSpan bytes, bool is_last) {
  for (size_t start = 0; start < bytes.size(); start += kChunkSize) {
    Slot& slot = slots_[std::exchange(oldest_, (oldest_ + 1) % slots_.size())];
    store(database, slot);
    const ByteSpan plain = bytes.subspan(start, std::min(kChunkSize, bytes.size() - start));
    slot.value = value;
    slot.position = (offset + static_cast<int64_t>(start)) / Reader::kChunkSize;
    slot.is_last = is_last && start + plain.size() == bytes.size();
    slot.plain.assign(plain.data(), plain.data() + plain.size());
    slot.packed_size = std::async(plain.size() < kChunkSize / 16 ? std::launch::deferred : std::launch::async, [&slot] {
      if (!slot.context) slot.context.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
      slot.packed.resize(std::max(slot.packed.size(), slot.plain.size()));
      slot.hash = hash_of(slot.plain);
      return compress_if_sample_does(slot.context.get(), slot.plain, slot.packed.data());
    });
  }
}

void ChunkWriter::flush(Database& database) {
  for (size_t i = 0; i < slots_.size(); ++i) store(database, slots_[(oldest_ + i) % slots_.size()]);
}

void ChunkWriter::store(Database& database, Slot& slot) {
  if (!slot.packed_size.valid()) return;
  const size_t packed_size = slot.packed_size.get();
  Id id = find_chunk(database, slot.hash);
  if (id == 0) {
    id = database.write("INSERT INTO chunk VALUES (NULL, ?, ?, ?)", as_bytes(slot.hash), packed_size > 0,
                        packed_size > 0 ? ByteSpan(slot.packed).first(packed_size) : ByteSpan(slot.plain));
  }
  database.write("INSERT OR REPLACE INTO value_chunk VALUES (?, ?, ?)", slot.value, slot.position, id);
  if (slot.is_last) database.write("UPDATE value SET has_bytes = 1 WHERE id = ?", slot.value);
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
