#include "capture/recorders/spool/pieces.h"

#include <algorithm>
#include <csignal>
#include <future>

// A recorder brings no shared library into the program.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace wg::spool {
namespace {

void hash_pieces(const std::byte* bytes, std::span<Kept::Piece> pieces) {
  for (Kept::Piece& piece : pieces) {
    const XXH128_hash_t hash = XXH3_128bits(bytes, piece.size);
    piece.hash_low = hash.low64;
    piece.hash_high = hash.high64;
    bytes += piece.size;
  }
}

// Signals are for the program's own threads. Where no thread can be had, the work is done once it is waited for.
std::future<void> hash_on_another_thread(const std::byte* bytes, std::span<Kept::Piece> pieces) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::future<void> done = std::async(std::launch::async | std::launch::deferred, hash_pieces, bytes, pieces);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return done;
}

}  // namespace

Kept cut_into_pieces(std::span<const std::byte> bytes, int64_t offset) {
  constexpr int64_t kPieceBytes = int64_t{64} << 10;
  constexpr size_t kLeastShare = 24;
  constexpr size_t kMostShares = 6;
  Kept kept;
  for (const int64_t end = offset + std::ssize(bytes); offset < end; offset += kept.pieces.back().size)
    kept.pieces.push_back({.size = std::min(end - offset, kPieceBytes - offset % kPieceBytes)});

  // One core reads memory several times more slowly than a device fills it.
  std::span<Kept::Piece> rest = kept.pieces;
  const std::byte* start = bytes.data();
  std::vector<std::future<void>> others;
  for (size_t shares = std::min(rest.size() / kLeastShare, kMostShares); shares > 1; --shares) {
    const std::span<Kept::Piece> share = rest.first(rest.size() / shares);
    others.push_back(hash_on_another_thread(start, share));
    for (const Kept::Piece& piece : share) start += piece.size;
    rest = rest.subspan(share.size());
  }
  hash_pieces(start, rest);
  for (std::future<void>& other : others) other.get();
  return kept;
}

}  // namespace wg::spool
