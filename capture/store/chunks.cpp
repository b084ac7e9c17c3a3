#include "capture/store/chunks.h"

#include <xxhash.h>
#include <zstd.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "capture/store/reader.h"
#include "capture/store/weight_folder.h"
#include "engine/base/error.h"

namespace wg::capture {
namespace {

constexpr auto kChunkSize = static_cast<size_t>(Reader::kChunkSize);

// The row starts with a chunk's hash, compressed and content, and `out` has its plain size.
void unpack(const Database& database, Statement& row, std::span<std::byte> out) {
  const bool is_shared = row.integer(1) == kChunkInWeightFolder;
  const SharedBytes shared = is_shared ? read_weight_chunk(database.path(), row.text(0), row.text(2)) : SharedBytes();
  const ByteSpan content = is_shared ? shared.span : row.bytes(2);
  size_t size = content.size();
  if (row.integer(1) != 0 && !is_shared) {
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
  if (is_small) slot.hash = hash_chunk(plain);
  slot.packed = std::async(is_small ? std::launch::deferred : std::launch::async, [&slot, is_small] {
    if (!is_small) slot.hash = hash_chunk(slot.plain);
    return slot.packer.pack(slot.plain);
  });
}

void ChunkWriter::flush(Database& database) {
  for (size_t i = 0; i < slots_.size(); ++i) store(database, slots_[(oldest_ + i) % slots_.size()]);
}

void ChunkWriter::store(Database& database, Slot& slot) {
  if (!slot.packed.valid()) return;
  std::future<ByteSpan> packing = std::move(slot.packed);
  if (packing.wait_for(std::chrono::seconds(0)) != std::future_status::deferred) packing.wait();
  Id id = find_chunk(database, slot.hash);
  if (id == 0) id = add_chunk(database, slot.hash, slot.plain, packing.get());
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
