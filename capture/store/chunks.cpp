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

// The row starts with a chunk's hash, compressed and content, and `out` has its plain size.
void unpack(const Database& database, Statement& row, std::span<std::byte> out) {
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

}  // namespace

std::string hash_of(ByteSpan bytes) {
  XXH128_canonical_t hash;
  XXH128_canonicalFromHash(&hash, XXH3_128bits(bytes.data(), bytes.size()));
  return {std::begin(hash.digest), std::end(hash.digest)};
}

ChunkWriter::ChunkWriter() : slots_(std::clamp<size_t>(size_t{2} * std::thread::hardware_concurrency(), 2, 32)) {}

void ChunkWriter::add(Database& database, Id value, int64_t offset, ByteSpan plain, bool is_last) {
  Slot& slot = slots_[std::exchange(oldest_, (oldest_ + 1) % slots_.size())];
  store(database, slot);
  slot.value = value;
  slot.position = offset;
  slot.is_last = is_last;
  slot.plain.assign(plain.data(), plain.data() + plain.size());
  // A small chunk is not worth a thread, and is compressed only if it turns out to be new.
  const bool is_small = plain.size() <= kChunkSize / 16;
  if (is_small) slot.hash = hash_of(plain);
  slot.packed_size = std::async(is_small ? std::launch::deferred : std::launch::async, [&slot, is_small] {
    if (!slot.context) slot.context.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    slot.packed.resize(std::max(slot.packed.size(), slot.plain.size()));
    if (!is_small) slot.hash = hash_of(slot.plain);
    return compress_if_sample_does(slot.context.get(), slot.plain, slot.packed.data());
  });
}

void ChunkWriter::flush(Database& database) {
  for (size_t i = 0; i < slots_.size(); ++i) store(database, slots_[(oldest_ + i) % slots_.size()]);
}

void ChunkWriter::store(Database& database, Slot& slot) {
  if (!slot.packed_size.valid()) return;
  std::future<size_t> packing = std::move(slot.packed_size);
  if (packing.wait_for(std::chrono::seconds(0)) != std::future_status::deferred) packing.wait();
  Id id = find_chunk(database, slot.hash);
  if (id == 0) {
    const size_t packed_size = packing.get();
    id = database.write("INSERT INTO chunk VALUES (NULL, ?, ?, ?)", as_bytes(slot.hash), packed_size > 0,
                        packed_size > 0 ? ByteSpan(slot.packed).first(packed_size) : ByteSpan(slot.plain));
  }
  database.write("INSERT OR REPLACE INTO value_chunk VALUES (?, ?, ?)", slot.value, slot.position, id);
  if (slot.is_last) database.write("UPDATE value SET has_bytes = 1 WHERE id = ?", slot.value);
}

void read_chunks(const Database& database, Id value, int64_t size, int64_t offset, std::span<std::byte> out) {
  std::vector<std::byte> whole;
  while (!out.empty()) {
    // A chunk ends where the next one starts.
    Statement row = database.query(
        "SELECT c.hash, c.compressed, c.content, v.position, "
        "ifnull((SELECT min(position) FROM value_chunk WHERE value = ?1 AND position > ?2), ?3) "
        "FROM value_chunk v JOIN chunk c ON c.id = v.chunk "
        "WHERE v.value = ?1 AND v.position <= ?2 ORDER BY v.position DESC LIMIT 1",
        value, offset, size);
    if (!row.step() || row.integer(3) < 0 || row.integer(4) <= offset ||
        row.integer(4) - row.integer(3) > Reader::kChunkSize)
      throw bad_input("{} is damaged: some of a tensor's bytes are missing", database.path());
    const auto chunk_size = static_cast<size_t>(row.integer(4) - row.integer(3));
    const auto skipped = static_cast<size_t>(offset - row.integer(3));
    const size_t count = std::min(out.size(), chunk_size - skipped);
    if (count == chunk_size) {
      unpack(database, row, out.first(count));
    } else {
      whole.resize(chunk_size);
      unpack(database, row, whole);
      std::copy_n(&whole[skipped], count, out.begin());
    }
    out = out.subspan(count);
    offset += static_cast<int64_t>(count);
  }
}

}  // namespace wg::capture
