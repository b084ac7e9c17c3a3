#include "capture/sources/program/kept_bytes.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

ChunkHash hash_of_piece(SpooledBytes& bytes, size_t index) {
  const spool::Kept::Piece& piece = bytes.spooled(index);
  // The last piece loses its end where that is no whole element.
  if (piece.size != bytes.piece_size(index)) return hash_chunk(bytes.piece(index));
  return {piece.hash_low, piece.hash_high};
}

// Which of a snapshot's pieces the capture has.
struct Inventory {
  Inventory(Database& database, SpooledBytes& bytes) {
    hashes.reserve(bytes.piece_count());
    for (size_t index = 0; index < bytes.piece_count(); ++index) hashes.push_back(hash_of_piece(bytes, index));
    const std::vector<Id> found = find_chunks(database, hashes);
    for (size_t index = 0; index < hashes.size(); ++index) {
      if (chunks.try_emplace(hashes[index], found[index]).second && found[index] == 0) lacking.push_back(index);
    }
  }

  std::vector<ChunkHash> hashes;  // by piece
  std::map<ChunkHash, Id> chunks;
  std::vector<size_t> lacking;  // the first piece of each hash
};

}  // namespace

bool KeptBytes::admit(SpooledBytes& bytes) {
  const int64_t room = std::max<int64_t>(budget_bytes_ - kept_bytes_, 0);
  if (bytes.piece_offset(bytes.piece_count()) <= room) return true;
  int64_t cost = 0;
  for (const size_t index : Inventory(writer_.next_record(), bytes).lacking) cost += bytes.piece_size(index);
  if (cost <= room) return true;
  writer_.add_loss(
      {"budget", 1,
       fmt::format("snapshots kept as statistics alone, past the --budget of {}", format_bytes(budget_bytes_))});
  return false;
}

std::vector<PlacedChunk> KeptBytes::keep(SpooledBytes& bytes) {
  Inventory inventory(writer_.next_record(), bytes);
  packers_.pack(bytes, inventory.lacking, [&](size_t index, ByteSpan plain, ByteSpan packed) {
    const ChunkHash& hash = inventory.hashes[index];
    inventory.chunks[hash] = add_chunk(writer_.next_record(), hash, plain, packed);
    kept_bytes_ += std::ssize(plain);
  });
  std::vector<PlacedChunk> placed;
  placed.reserve(bytes.piece_count());
  for (const ChunkHash& hash : inventory.hashes)
    placed.push_back({bytes.piece_offset(placed.size()), inventory.chunks[hash]});
  return placed;
}

}  // namespace wg::capture
