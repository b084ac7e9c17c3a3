#include "capture/sources/program/kept_bytes.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <set>
#include <thread>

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

// Compressing takes several times as long as storing, so threads share it.
void KeptBytes::prepare(SpooledBytes& bytes, size_t first) {
  constexpr size_t kLeastShare = 8;
  std::vector<size_t> lacking;
  for (size_t index = first; index < std::min(first + kPreparedPieces, bytes.piece_count()); ++index) {
    const ChunkHash hash = hash_of_piece(bytes, index);
    if (find_chunk(writer_.next_record(), hash) != 0) continue;
    prepared_[index % kPreparedPieces].hash = hash;
    lacking.push_back(index);
  }
  const size_t share_count = std::clamp<size_t>(
      lacking.size() / kLeastShare, 1, std::clamp<size_t>(std::thread::hardware_concurrency(), 1, packers_.size()));
  const auto take_share = [&](size_t share) {
    for (size_t place = share; place < lacking.size(); place += share_count) {
      Prepared& piece = prepared_[lacking[place] % kPreparedPieces];
      piece.plain.resize(bytes.piece_size(lacking[place]));
      bytes.read_piece(lacking[place], piece.plain.data());
      const ByteSpan packed = packers_[share].pack(piece.plain);
      piece.packed.assign(packed.begin(), packed.end());
    }
  };
  std::vector<std::future<void>> others;
  for (size_t share = 1; share < share_count; ++share)
    others.push_back(std::async(std::launch::async, take_share, share));
  take_share(0);
  for (std::future<void>& other : others) other.get();
}

PlacedChunk KeptBytes::keep(SpooledBytes& bytes, size_t index) {
  const ChunkHash hash = hash_of_piece(bytes, index);
  Id chunk = find_chunk(writer_.next_record(), hash);
  if (chunk == 0) {
    const Prepared& piece = prepared_[index % kPreparedPieces];
    if (piece.hash != hash) prepare(bytes, index);
    chunk = add_chunk(writer_.next_record(), hash, piece.plain, piece.packed);
    kept_bytes_ += std::ssize(piece.plain);
  }
  return {bytes.piece_offset(index), chunk};
}

}  // namespace wg::capture
