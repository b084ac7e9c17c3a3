#include "capture/sources/program/kept_bytes.h"

#include <fmt/core.h>

#include <set>

#include "engine/base/text.h"

namespace wg::capture {
namespace {

ChunkHash hash_of_piece(SpooledBytes& bytes, size_t index) {
  const spool::Kept::Piece& piece = bytes.spooled(index);
  // The last piece loses its end where that is no whole element.
  if (piece.size != bytes.piece_size(index)) return hash_chunk(bytes.piece(index));
  return {piece.hash_low, piece.hash_high};
}

}  // namespace

bool KeptBytes::admit(SpooledBytes& bytes) {
  const int64_t room = std::max<int64_t>(budget_bytes_ - kept_bytes_, 0);
  if (bytes.piece_offset(bytes.piece_count()) <= room) return true;
  std::set<ChunkHash> seen;
  int64_t cost = 0;
  for (size_t i = 0; i < bytes.piece_count() && cost <= room; ++i) {
    const ChunkHash hash = hash_of_piece(bytes, i);
    if (seen.insert(hash).second && find_chunk(writer_.next_record(), hash) == 0) cost += bytes.piece_size(i);
  }
  if (cost <= room) return true;
  writer_.add_loss(
      {"budget", 1,
       fmt::format("snapshots kept as statistics alone, past the --budget of {}", format_bytes(budget_bytes_))});
  return false;
}

PlacedChunk KeptBytes::keep(SpooledBytes& bytes, size_t index) {
  const ChunkHash hash = hash_of_piece(bytes, index);
  Id chunk = find_chunk(writer_.next_record(), hash);
  if (chunk == 0) {
    const ByteSpan plain = bytes.piece(index);
    chunk = add_chunk(writer_.next_record(), hash, plain, packer_.pack(plain));
    kept_bytes_ += std::ssize(plain);
  }
  return {bytes.piece_offset(index), chunk};
}

}  // namespace wg::capture
